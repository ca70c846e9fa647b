"""An LRU cache that is bounded by size."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np


class Cache:
    """A thread-safe cache that evicts the least recently used values once their total size exceeds `max_size`.

    The newest value is retained whatever its size, because its caller holds it in memory anyway.
    """

    def __init__(self, max_size: int) -> None:
        self.max_size = max_size
        self.total_size = 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        """Return the value for `key`, or None if it is not cached."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: Any, size: int | None = None) -> None:
        """Store `value` under `key`. The default `size` is the number of bytes in its arrays."""
        size = _count_array_bytes(value) if size is None else size
        with self._lock:
            self._remove_entry(key)
            self._entries[key] = value, size
            self.total_size += size
            while self.total_size > self.max_size and len(self._entries) > 1:
                self._remove_entry(next(iter(self._entries)))

    def discard(self, predicate: Callable[[Any], bool]) -> None:
        """Evict the values whose keys satisfy `predicate`."""
        with self._lock:
            for key in list(filter(predicate, self._entries)):
                self._remove_entry(key)

    def discard_gpu_values(self) -> None:
        """Evict the values that hold a tensor in a GPU's memory."""
        with self._lock:
            for key, (value, _) in list(self._entries.items()):
                if not all(getattr(array, "is_cpu", True) for array in _find_arrays(value)):
                    self._remove_entry(key)

    def _remove_entry(self, key: Hashable) -> None:
        self.total_size -= self._entries.pop(key, (None, 0))[1]


def _count_array_bytes(value: object) -> int:
    """Return the bytes that the arrays and tensors inside `value` keep alive. A buffer that views share counts once."""
    buffer_sizes: dict[int, int] = {}
    for array in _find_arrays(value):
        if isinstance(array, np.ndarray):
            owner = array.base if isinstance(array.base, np.ndarray) else array
            buffer_sizes[id(owner)] = owner.nbytes
        else:
            storage = array.untyped_storage()
            buffer_sizes[storage.data_ptr()] = storage.nbytes()
    return sum(buffer_sizes.values())


def _find_arrays(value: object) -> Iterator[Any]:
    """Yield each array and tensor inside `value`."""
    torch = sys.modules.get("torch")
    stack = [value]
    visited_ids: set[int] = set()
    while stack:
        item = stack.pop()
        if id(item) in visited_ids:
            continue
        visited_ids.add(id(item))
        if isinstance(item, np.ndarray) or (torch and isinstance(item, torch.Tensor)):
            yield item
        elif isinstance(item, dict):
            stack += item.values()
        elif isinstance(item, list | tuple):
            stack += item
        elif not callable(item):
            # Networks and functions are shared by every value, so they are skipped.
            stack += getattr(item, "__dict__", {}).values()
