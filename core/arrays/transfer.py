"""Copying a frame's tensors to a GPU in one transfer, and its result back in another."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acutance.core.system.device import run_overlapped_work

# In bytes. Each tensor starts on a multiple of this, as it would in an allocation of its own.
_ALIGNMENT = 256
# Page-locked memory is copied without waiting, and faster, but the system cannot swap it and torch retains it.
_MAX_PINNED_BYTES = 2**29


def to_tensor(array: NDArray[Any]) -> Tensor:
    """Return `array` as a CPU tensor that shares its memory, or a copy if it is read-only."""
    return torch.from_numpy(np.require(array, requirements="W"))


def upload[Tree](tree: Tree, device: torch.device) -> Tree:
    """Return `tree` with the CPU tensors in its tuples, lists and dataclasses copied to `device`, in one transfer."""
    if device.type == "cpu":
        return tree
    tensors: list[Tensor] = []
    _map_tensors(tree, tensors.append)
    offsets = [0, *accumulate(tensor.nbytes + -tensor.nbytes % _ALIGNMENT for tensor in tensors)]

    def unpack(buffer: Tensor) -> list[Tensor]:
        return [
            buffer[offset : offset + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            for tensor, offset in zip(tensors, offsets, strict=False)
        ]

    is_pinned = _should_pin(offsets[-1], device)
    staging = torch.empty(offsets[-1], dtype=torch.uint8, pin_memory=is_pinned)
    for target, tensor in zip(unpack(staging), tensors, strict=True):
        target.copy_(tensor)
    uploaded = iter(unpack(staging.to(device, non_blocking=is_pinned)))
    result: Tree = _map_tensors(tree, lambda _: next(uploaded))
    return result


def download(tensor: Tensor) -> Tensor:
    """Return `tensor` on the CPU. While a GPU finishes computing it, the host does any overlapped work."""
    if tensor.is_cpu:
        return tensor
    run_overlapped_work()
    staging = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=_should_pin(tensor.nbytes, tensor.device))
    return staging.copy_(tensor)


def allocate_zeros(shape: Sequence[int], device: torch.device) -> Tensor:
    """Return float32 zeros of `shape` on `device`. On a CPU, pages that are never written take no memory."""
    return torch.from_numpy(np.zeros(shape, np.float32)) if device.type == "cpu" else torch.zeros(shape, device=device)


def _should_pin(byte_count: int, device: torch.device) -> bool:
    return device.type == "cuda" and byte_count <= _MAX_PINNED_BYTES


def _map_tensors(tree: Any, function: Callable[[Tensor], Any]) -> Any:
    """Return a copy of `tree` with `function` applied to each tensor, always in the same order."""
    if isinstance(tree, Tensor):
        return function(tree)
    if is_dataclass(tree) and not isinstance(tree, type):
        return replace(
            tree, **{field.name: _map_tensors(getattr(tree, field.name), function) for field in fields(tree)}
        )
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([_map_tensors(item, function) for item in tree])
    return tree
