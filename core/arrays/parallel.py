"""Processing tiles, or other jobs, in parallel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

import torch

from acutance.core.arrays.tiles import split_into_tiles
from acutance.core.arrays.window import Window
from acutance.core.system.progress import report_progress

# In pixels. Below this, margins take most of the memory, so halving again would not help.
_MIN_TILE_SIZE = 64


def process_tiles(area: Window, size: int, device: torch.device, process_tile: Callable[[Window], None]) -> None:
    """Call `process_tile` on every tile of `area`, without gradients, and report progress.

    Tiles are at most `size` pixels square. A CPU gives each thread its own, which scales better than sharing each step.
    """
    # The tiles do not depend on the number of threads, so neither does the rounding in a result.
    on_cpu = device.type == "cpu"
    process = process_tile if on_cpu else partial(_process_within_memory, process_tile)
    map_parallel(split_into_tiles(area, size, even_count=on_cpu), process, in_parallel=on_cpu)


def _process_within_memory(process_tile: Callable[[Window], None], tile: Window) -> None:
    """Call `process_tile` on `tile` or, if the GPU runs out of memory, on parts of half its size."""
    size = max(tile.width, tile.height)
    try:
        return process_tile(tile)
    except torch.OutOfMemoryError:
        if size <= _MIN_TILE_SIZE:
            raise
    # Outside the handler, whose traceback holds the failed attempt's tensors.
    for part in split_into_tiles(tile, (size + 1) // 2):
        _process_within_memory(process_tile, part)


def map_parallel[Job, Result](
    jobs: Sequence[Job], function: Callable[[Job], Result], *, in_parallel: bool = True
) -> list[Result]:
    """Return `function(job)` for each of `jobs`, without gradients, reporting progress. `in_parallel` uses threads."""
    function = torch.inference_mode()(function)
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, len(jobs)) if in_parallel else 1
    results = []
    if worker_count <= 1:
        for index, job in enumerate(jobs):
            report_progress(index / len(jobs))
            results.append(function(job))
        return results
    pool = ThreadPoolExecutor(worker_count, initializer=_set_thread_count, initargs=(thread_count // worker_count,))
    try:
        # Each job gets this thread's context, through which it learns of a cancellation.
        for index, future in enumerate([pool.submit(copy_context().run, function, job) for job in jobs]):
            report_progress(index / len(jobs))
            results.append(future.result())
        return results
    finally:
        pool.shutdown(cancel_futures=True)
        # Each thread has its own count, but the last one set is also what new threads start with.
        torch.set_num_threads(thread_count)


def _set_thread_count(count: int) -> None:
    # torch initialises a thread on its first call, which would otherwise undo the second.
    torch.get_num_threads()
    torch.set_num_threads(count)
