"""The discrete cosine transform of small blocks, as a matrix."""

import numpy as np
from numpy.typing import NDArray


def build_cosine_basis(size: int) -> NDArray[np.float64]:
    """Return the orthonormal (size, size) DCT-II matrix. `basis @ block @ basis.T` transforms a block."""
    indices = np.arange(size)
    basis = np.cos(np.pi * np.outer(indices, indices + 0.5) / size)
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))
