"""Selection of the torch device, its memory, and the work that the host does while it computes."""

import logging
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Literal

from acutance.core.errors import AcutanceError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

# Hosts' projects store an index into these, so new names go at the end.
DeviceName = Literal[
    "auto", "cpu", "cuda", "mps", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7"
]

# In pixels. The largest tile holds an HD frame, and saturates a GPU. Sizes are multiples of the smallest.
_MAX_TILE_SIZE = 2048
_MIN_TILE_SIZE = 256
# The fraction of a GPU's memory that one tile may use. The rest holds the frame, and other programs' data.
_TILE_MEMORY_FRACTION = 0.5

_overlapped_work: ContextVar[Callable[[], None] | None] = ContextVar("overlapped_work", default=None)
# This process's index among the workers on its machine, if a farm adapter has set it.
_worker_rank: int | None = None


def set_worker_rank(rank: int | None) -> None:
    """Make `auto` and `cuda` take the supported GPU at index `rank`, modulo their number, or else the emptiest."""
    global _worker_rank
    _worker_rank = rank


def select_device(name: DeviceName = "auto") -> torch.device:
    """Return the device `name`. `auto` is CUDA if torch can run on a GPU here, and otherwise the CPU."""
    import torch

    if name == "mps":
        if not torch.backends.mps.is_available():
            raise AcutanceError("device mps: torch finds no Apple GPU here; use the cpu device")
        return torch.device("mps")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise AcutanceError(f"device {name}: torch finds no CUDA GPU here; use the cpu device")
    architectures = torch.cuda.get_arch_list()
    gpu_count = torch.cuda.device_count()
    requested_index = None if name == "auto" else torch.device(name).index
    if requested_index is not None and requested_index >= gpu_count:
        raise AcutanceError(f"device {name}: the last CUDA GPU that torch finds here is cuda:{gpu_count - 1}")
    indices = range(gpu_count) if requested_index is None else [requested_index]
    supported_indices = tuple(
        index for index in indices if _has_kernels(torch.cuda.get_device_capability(index), architectures)
    )
    if not supported_indices:
        gpu_name = torch.cuda.get_device_name(indices[0])
        reason = f"this build of torch has no code for the {gpu_name}, only {' '.join(architectures)}"
        if name != "auto":
            raise AcutanceError(f"device {name}: {reason}; use the cpu device")
        _warn_once(f"{reason}; using the CPU")
        return torch.device("cpu")
    # TF32 keeps ten bits of mantissa, which would show as tile seams and as differences between farm machines.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    if gpu_count == 1:
        return torch.device("cuda")
    if _worker_rank is None and len(supported_indices) > 1:
        return torch.device("cuda", _choose_gpu(supported_indices))
    return torch.device("cuda", supported_indices[(_worker_rank or 0) % len(supported_indices)])


def _has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Return whether torch's `architectures` include code for a GPU of compute `capability`, (major, minor).

    A binary, `sm_XY`, runs on later minor versions of X. PTX, `compute_XY`, runs on any later version.
    """
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    # A build for another vendor's GPUs lists none.
    return not targets or any(
        (int(major), int(minor)) <= capability and (target == "compute" or int(major) == capability[0])
        for target, major, minor in targets
    )


@cache
def _choose_gpu(indices: tuple[int, ...]) -> int:
    """Return the index in `indices` with the most free memory, which balances processes. Fixed for the process."""
    import torch

    return max(indices, key=lambda index: torch.cuda.mem_get_info(index)[0])


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def check_device(name: DeviceName) -> None:
    """Raise `AcutanceError` if `name` is a GPU that is not usable. Other names skip torch's slow import."""
    if name not in ("auto", "cpu"):
        select_device(name)


def get_max_tile_size(device: torch.device, bytes_per_pixel: int) -> int:
    """Return the size in pixels of a square tile that suits the GPU `device`, if each pixel takes `bytes_per_pixel`.

    It follows the total memory, not the free memory, so that a GPU always gives the same result.
    """
    import torch

    is_cuda = device.type == "cuda"
    total_bytes = (
        torch.cuda.get_device_properties(device).total_memory if is_cuda else torch.mps.recommended_max_memory()
    )
    size = int(math.sqrt(_TILE_MEMORY_FRACTION * total_bytes / bytes_per_pixel))
    return min(max(size - size % _MIN_TILE_SIZE, _MIN_TILE_SIZE), _MAX_TILE_SIZE)


def release_unused_memory() -> None:
    """Return to the driver the GPU memory that torch retains and that no tensor uses. It initialises no GPU."""
    if torch := sys.modules.get("torch"):
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        if torch.backends.mps.is_available():
            torch.mps.empty_cache()


@contextmanager
def set_overlapped_work(function: Callable[[], None]) -> Iterator[None]:
    """Call `function` on this thread whenever the block is about to wait for a GPU's result."""
    with _overlapped_work.set(function):
        yield


def run_overlapped_work() -> None:
    """Call the function that `set_overlapped_work` has set, if any."""
    if function := _overlapped_work.get():
        function()
