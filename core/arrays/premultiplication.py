"""Dividing premultiplied colour by its alpha."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


def unpremultiply[Array: NDArray[Any] | Tensor](
    colour: Array, alpha: Array, *, min_alpha: float = 0, fallback_alpha: float = 1
) -> Array:
    """Return `colour / alpha`, for arrays or tensors that broadcast together.

    Wherever `alpha` is not above `min_alpha`, the divisor is `fallback_alpha`. The default leaves that colour as it is,
    which keeps emission, and `min_alpha` makes the result continuous.
    """
    values: Any = alpha
    is_covered = values > min_alpha
    is_numpy = isinstance(values, np.ndarray | np.generic)
    divisor: Any = (
        np.where(is_covered, values, fallback_alpha) if is_numpy else values.where(is_covered, fallback_alpha)
    )
    return cast(Array, colour / divisor)
