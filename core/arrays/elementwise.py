"""Elementwise functions of tensors, or of a fused function's expressions. A CPU uses numpy, which is faster."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.dispatch import can_use_compiled


def _is_plain_cpu_tensor(values: Tensor) -> bool:
    return isinstance(values, Tensor) and can_use_compiled(values)


def _build_dispatcher(numpy_function: np.ufunc) -> Callable[[Tensor], Tensor]:
    def apply_function(values: Tensor) -> Tensor:
        if not _is_plain_cpu_tensor(values):
            result: Tensor = getattr(values, numpy_function.__name__)()
            return result
        result = torch.empty_like(values)
        # torch does not warn of an infinity or a NaN either.
        with np.errstate(all="ignore"):
            numpy_function(values.numpy(), result.numpy())
        return result

    return apply_function


log = _build_dispatcher(np.log)
exp = _build_dispatcher(np.exp)
cos = _build_dispatcher(np.cos)
sin = _build_dispatcher(np.sin)


def sum_products(weights: Sequence[Tensor], values: Sequence[Tensor]) -> Tensor:
    """Return the sum of each of `weights` times the one of `values` at its index."""
    total = weights[0] * values[0]
    for weight, value in zip(weights[1:], values[1:], strict=True):
        total = total.addcmul(weight, value)
    return total


def copy_sign(magnitude: Tensor, reference: Tensor) -> Tensor:
    """Return the non-negative `magnitude` with the sign of `reference`. ONNX has no such operator."""
    if _is_plain_cpu_tensor(magnitude):
        return magnitude.copysign(reference)
    return magnitude.where(reference >= 0, -magnitude)
