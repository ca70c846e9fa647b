"""The choice between a primitive's two implementations: compiled code for a CPU, and torch for everything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

_is_torch_only: ContextVar[bool] = ContextVar("is_torch_only", default=False)


@contextmanager
def use_torch_only() -> Iterator[None]:
    """Treat CPU tensors in the block as a GPU's: use only torch's operations, and never branch on their values."""
    with _is_torch_only.set(True):
        yield


def is_readable(tensor: Tensor) -> bool:
    """Return whether Python may read the values of `tensor`. That would stall a GPU, and be frozen in an export."""
    return tensor.is_cpu and not _is_torch_only.get()


def can_use_compiled(*tensors: Tensor) -> bool:
    """Return whether all `tensors` are readable and float32, and need no gradient."""
    return all(
        is_readable(tensor) and tensor.is_floating_point() and tensor.itemsize == 4 and not tensor.requires_grad
        for tensor in tensors
    )


def may_exceed(values: Tensor, threshold: float) -> bool:
    """Return False only if `values` are readable and none exceeds `threshold`.

    It lets a CPU skip work that would change nothing, so both branches must give the same result.
    """
    return not is_readable(values) or not values.max() <= threshold


def may_vary(planes: Tensor) -> bool:
    """Return False only if (..., h, w) `planes` are readable and each is constant. It is used as `may_exceed` is."""
    if not is_readable(planes):
        return True
    corner = planes[..., :1, :1]
    # A sparse comparison rejects most images.
    return bool((planes[..., ::16, ::16] != corner).any() or (planes != corner).any())
