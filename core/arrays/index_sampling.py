"""Sampling indices at even intervals."""


def sample_indices_evenly(length: int, count: int) -> list[int]:
    """Return the distinct indices at the centres of `count` equal intervals of `length` items."""
    return sorted({(2 * index + 1) * length // (2 * count) for index in range(count)})
