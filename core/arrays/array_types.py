"""Array types shared by every method."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Images are (height, width, channels) and mattes (height, width), with the top row first.
Pixels = NDArray[np.float32]

# Takes a key for a costly result and a function that computes it, and returns that result, possibly from a cache.
ResultCache = Callable[[Hashable, Callable[[], Any]], Any]


def compute_uncached(_name: Hashable, compute: Callable[[], Any]) -> Any:
    """Return `compute()`. This is the `ResultCache` that stores nothing."""
    return compute()


def make_placeholder(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return a read-only array of zeros that takes no memory, for a plane that is described and not loaded."""
    return np.broadcast_to(np.zeros((), dtype), shape)
