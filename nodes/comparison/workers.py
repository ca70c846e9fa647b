"""The threads that sample shots."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def start_workers(worker_count: int, cancelled: threading.Event) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool of `worker_count` threads, among which torch's threads are divided.

    If the block raises, as on Ctrl-C, `cancelled` is set, so that the tasks in progress stop promptly.
    """
    import torch

    thread_count = torch.get_num_threads()
    # A new thread starts with the count that was last set.
    torch.set_num_threads(thread_count // worker_count)
    pool = ThreadPoolExecutor(worker_count)
    try:
        yield pool
    except BaseException:
        cancelled.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
