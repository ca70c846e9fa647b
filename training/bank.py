"""Caches of the examples that need a CPU. Each draw of examples is generated once and sampled many times."""

import gc
import multiprocessing
import queue
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from acutance.core.system.threads import set_thread_count
from acutance.training.examples import Examples, concatenate_rows
from acutance.training.stepping import CAPTURE_LOCK

DrawFunction = Callable[[np.random.Generator], Examples]

# A CPU's bank holds this many of the latest draws.
_SEEDED_WINDOW_SIZE = 64
_SEEDED_DRAWS_PER_ROUND = 10
# The fraction of a GPU's memory that its bank may fill.
_GPU_MEMORY_FRACTION = 0.3
# Training blocks for new draws rather than sample each more often than this, on average.
_MAX_USES_PER_DRAW = 40


class Bank(Protocol):
    def advance(self, round_index: int) -> None:
        """Add the draws for round `round_index`. No step may be running on the device."""

    def sample(self, rng: np.random.Generator, draw_count: int) -> Examples:
        """Concatenate `draw_count` random draws that have the same key."""

    def close(self) -> None: ...


class SeededBank:
    """A CPU's bank, for draws with one key. It depends only on `seed` and the round, so a resumed run reproduces it."""

    def __init__(self, draw: DrawFunction, seed: int) -> None:
        self._get_draw = lru_cache(2 * _SEEDED_WINDOW_SIZE)(lambda index: draw(np.random.default_rng([seed, index, 1])))
        self._end_index = 0

    def advance(self, round_index: int) -> None:
        self._end_index = (round_index + 1) * _SEEDED_DRAWS_PER_ROUND

    def sample(self, rng: np.random.Generator, draw_count: int) -> Examples:
        indices = rng.integers(max(self._end_index - _SEEDED_WINDOW_SIZE, 0), self._end_index, draw_count)
        draws = [self._get_draw(index) for index in indices.tolist()]
        return Examples(draws[0].key, concatenate_rows([draw.tensors for draw in draws]))

    def close(self) -> None:
        self._get_draw.cache_clear()


class WorkerBank:
    """A GPU's bank, which `process_count` workers fill continuously. It keeps the latest `byte_limit` on `device`."""

    def __init__(
        self, draw: DrawFunction, seed: list[int], device: torch.device, *, process_count: int, byte_limit: int
    ) -> None:
        self._device = device
        self._byte_limit = byte_limit
        self._draws_by_key = defaultdict[Hashable, deque[tuple[Tensor, ...]]](deque)
        self._received_counts = Counter[Hashable]()
        self._keys_by_age = deque[Hashable]()
        self._byte_count = 0
        self._use_count = 0
        self._queue = queue.SimpleQueue[Examples | Exception]()
        self._is_open = True
        # A forked process would deadlock on the libraries' thread pools, which it does not inherit.
        self._previous_thread_count = torch.get_num_threads()
        set_thread_count(1)
        # A forked process must not be the one to free unreachable CUDA objects.
        gc.collect()
        # Without fork, each process would need its own copy of the photographs, so one thread draws.
        context = "fork" if process_count and "fork" in multiprocessing.get_all_start_methods() else None
        worker_count = process_count if context else 0
        loader = DataLoader(
            _DrawStream(draw, seed), None, num_workers=worker_count, multiprocessing_context=context, in_order=False
        )
        self._receiver_thread = threading.Thread(target=self._receive_draws, args=(iter(loader),), daemon=True)
        self._receiver_thread.start()

    @property
    def draw_count(self) -> int:
        """The number of draws received, including evicted ones."""
        return self._received_counts.total()

    def advance(self, round_index: int) -> None:
        while not self._queue.empty() or self.draw_count * _MAX_USES_PER_DRAW <= self._use_count:
            draw = self._queue.get()
            if isinstance(draw, Exception):
                raise draw
            self._draws_by_key[draw.key].append(draw.tensors)
            self._received_counts[draw.key] += 1
            self._keys_by_age.append(draw.key)
            self._byte_count += sum(tensor.nbytes for tensor in draw.tensors)
        while self._byte_count > self._byte_limit and len(self._keys_by_age) > 1:
            evicted = self._draws_by_key[self._keys_by_age.popleft()].popleft()
            self._byte_count -= sum(tensor.nbytes for tensor in evicted)

    def sample(self, rng: np.random.Generator, draw_count: int) -> Examples:
        self._use_count += draw_count
        key = self._keys_by_age[rng.integers(len(self._keys_by_age))]
        draws = self._draws_by_key[key]
        return Examples(key, concatenate_rows([draws[index] for index in rng.integers(len(draws), size=draw_count)]))

    def close(self) -> None:
        self._is_open = False
        self._receiver_thread.join()
        set_thread_count(self._previous_thread_count)

    def _receive_draws(self, draws: Iterator[Any]) -> None:
        try:
            for examples in draws:
                if not self._is_open:
                    break
                with CAPTURE_LOCK:
                    self._queue.put(examples.to(self._device))
        except Exception as error:
            self._queue.put(error)


class _DrawStream(IterableDataset[Examples]):
    def __init__(self, draw: DrawFunction, seed: list[int]) -> None:
        self.draw = draw
        self.seed = seed

    def __iter__(self) -> Iterator[Examples]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self.seed, worker.id if worker else 0, 2])
        while True:
            yield self.draw(rng)


def open_bank(draw: DrawFunction, seed: int, first_step: int, device: torch.device) -> Bank:
    """Return the bank for `device`. The caller must close it."""
    if device.type == "cpu":
        return SeededBank(draw, seed)
    byte_limit = int(_GPU_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory)
    process_count = torch.get_num_threads() - 1
    return WorkerBank(draw, [seed, first_step], device, process_count=process_count, byte_limit=byte_limit)
