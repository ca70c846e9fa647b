"""The transforms of Winograd's F(6, 3), which gives six outputs of a three-tap filter with eight products.

They evaluate polynomials at 0, ±1, ±2, ±1/2 and infinity (Lavin and Gray 2016). Each works along one axis.
Points of opposite sign share their even and odd terms.
"""

from collections.abc import Sequence

import numpy as np

from acutance.core.compiled.expressions import Expression

Vectors = Sequence[Expression]

# Outputs, and inputs, along one axis of a block.
OUTPUT_SIZE, INPUT_SIZE = 6, 8
_POINTS = np.array([0, 1, -1, 2, -2, 1 / 2, -1 / 2])
# The factors that `transform_inputs` omits, so that its own factors are few and exact.
_SCALES = np.array([1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45])
_AXIS_TRANSFORM = np.vstack([_SCALES[:, None] * _POINTS[:, None] ** np.arange(3), [0, 0, 1]])
# From a filter's nine taps to its INPUT_SIZE² transformed ones.
FILTER_TRANSFORM = np.kron(_AXIS_TRANSFORM, _AXIS_TRANSFORM).astype(np.float32)


def transform_inputs(inputs: Vectors) -> Vectors:
    """Transform eight `inputs`."""
    d0, d1, d2, d3, d4, d5, d6, d7 = inputs
    even, odd = d2 + d6 - 4.25 * d4, d1 + d5 - 4.25 * d3
    far_even, far_odd = d6 + 0.25 * d2 - 1.25 * d4, 0.5 * d1 - 2.5 * d3 + 2.0 * d5
    near_even, near_odd = d6 + 4.0 * d2 - 5.0 * d4, 2.0 * d1 - 2.5 * d3 + 0.5 * d5
    first, last = d0 - d6 + 5.25 * (d4 - d2), d7 - d1 + 5.25 * (d3 - d5)
    far, near = (far_even + far_odd, far_even - far_odd), (near_even + near_odd, near_even - near_odd)
    return first, even + odd, even - odd, far[0], far[1], near[0], near[1], last


def transform_sums(sums: Vectors) -> Vectors:
    """Transform eight `sums` of products to six outputs."""
    m0, m1, m2, m3, m4, m5, m6, m7 = sums
    even, odd, far_even, far_odd, near_even, near_odd = m1 + m2, m1 - m2, m3 + m4, m3 - m4, m5 + m6, m5 - m6
    return (
        m0 + even + far_even + near_even,
        odd + 2.0 * far_odd + 1 / 2 * near_odd,
        even + 4.0 * far_even + 1 / 4 * near_even,
        odd + 8.0 * far_odd + 1 / 8 * near_odd,
        even + 16.0 * far_even + 1 / 16 * near_even,
        odd + 32.0 * far_odd + 1 / 32 * near_odd + m7,
    )


def transform_gradients(gradients: Vectors) -> Vectors:
    """Apply the transpose of `transform_sums`: from six outputs' `gradients` to those of eight sums."""
    d0, d1, d2, d3, d4, d5 = gradients
    even, odd = d0 + d2 + d4, d1 + d3 + d5
    far_even, far_odd = d0 + 4.0 * d2 + 16.0 * d4, 2.0 * d1 + 8.0 * d3 + 32.0 * d5
    near_even = d0 + 1 / 4 * d2 + 1 / 16 * d4
    near_odd = 1 / 2 * d1 + 1 / 8 * d3 + 1 / 32 * d5
    far, near = (far_even + far_odd, far_even - far_odd), (near_even + near_odd, near_even - near_odd)
    return d0, even + odd, even - odd, far[0], far[1], near[0], near[1], d5
