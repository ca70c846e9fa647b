"""Dask workers on one machine get distinct ranks, by which they select GPUs."""

from acutance.plugins.farm.dask import get_rank_on_host


def test_workers_are_ranked_within_their_host():
    addresses = ["tls://alpha:7002", "tls://beta:7001", "tls://alpha:7001"]
    assert [get_rank_on_host(address, addresses) for address in addresses] == [1, None, 0]
