"""Vectors of sixteen floats. LLVM fits them to whatever the processor has."""

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

Floats = NDArray[np.float32]

LANES = 16
CPU_FEATURES: str = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES  # type: ignore
# AVX-512 has four times the register capacity of AVX2, and needs more independent sums to fill its pipeline.
HAS_AVX512 = "+avx512f" in CPU_FEATURES


def allocate_aligned(size: int) -> Floats:
    """Return `size` zeros that start on a cache line, so that no vector straddles two. numpy aligns to 16 bytes."""
    buffer = np.zeros(size + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + size]
