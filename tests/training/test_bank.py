"""The banks that cache training examples."""

import time
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch

from acutance.core.errors import AcutanceError
from acutance.training.bank import SeededBank, WorkerBank
from acutance.training.examples import Examples

CPU = torch.device("cpu")


def draw_squares(rng, delay_seconds=0.01):
    """Return three numbers and their squares. The key is their sign."""
    sign = int(rng.choice([-1, 1]))
    numbers = torch.from_numpy(sign * rng.uniform(1, 2, 3))
    time.sleep(delay_seconds)
    return Examples(sign, (numbers, numbers.square()))


@pytest.mark.slow
@pytest.mark.parametrize("process_count", [0, 2])
def test_worker_bank_serves_complete_rows_for_each_key(process_count):
    thread_count = torch.get_num_threads()
    signs = set()
    rng = np.random.default_rng(0)
    with closing(WorkerBank(draw_squares, [0], CPU, process_count=process_count, byte_limit=2**20)) as bank:
        while len(signs) < 2:
            bank.advance(0)
            sign, (numbers, squares) = bank.sample(rng, 4)
            assert len(numbers) == 12
            assert (numbers.sign() == sign).all()
            assert torch.equal(numbers.square(), squares)
            signs.add(sign)
    assert torch.get_num_threads() == thread_count


@pytest.mark.slow
def test_worker_bank_evicts_above_byte_limit_and_blocks_at_reuse_limit():
    rng = np.random.default_rng(0)
    bytes_per_draw = 2 * 3 * 8
    with closing(WorkerBank(draw_squares, [0], CPU, process_count=0, byte_limit=2 * bytes_per_draw)) as bank:
        bank.advance(0)
        bank.sample(rng, 800)
        bank.advance(1)
        assert bank.draw_count > 20
        assert len(torch.cat([bank.sample(rng, 20).tensors[0] for _ in range(20)]).unique()) == 2 * 3


@pytest.mark.slow
def test_worker_error_propagates_to_caller():
    def raise_error(_rng):
        raise AcutanceError("unreadable photograph")

    bank = WorkerBank(raise_error, [0], CPU, process_count=1, byte_limit=2**20)
    with closing(bank), pytest.raises(AcutanceError, match="unreadable"):
        bank.advance(0)


def test_seeded_bank_depends_only_on_round_index():
    continuous, resumed = (SeededBank(partial(draw_squares, delay_seconds=0), seed=3) for _ in range(2))
    for round_index in range(30):
        continuous.advance(round_index)
        expected = continuous.sample(np.random.default_rng(round_index), 8)
    resumed.advance(29)
    assert torch.equal(resumed.sample(np.random.default_rng(29), 8).tensors[0], expected.tensors[0])
