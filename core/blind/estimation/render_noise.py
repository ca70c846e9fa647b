"""Recognising the noise of an undenoised path-traced render, which deblurring would turn into worms.

Each pixel has its own samples, so the noise is white, which little in a scene is. A camera's grain may be white too,
but it is Gaussian and depends only on brightness. Sampling noise has heavy tails, and differs between surfaces.
"""

from collections.abc import Sequence

import numpy as np

from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.physics.cosine_basis import build_cosine_basis

# In pixels.
_BLOCK_SIZE = 12
# The maximum number of blocks, which bounds the time.
_MAX_BLOCK_COUNT = 6000
# A block is skipped if more than this fraction of it is black, or at the frame's maximum.
_MAX_CLIPPED_FRACTION = 0.01
# In cosine coefficients: lower frequencies are shading, and mid frequencies end at the second.
_MID_BAND = 2.5, 7
# A block is white if its mid frequencies have under this multiple of the power of its high ones, and if the strongest
# of the three high quadrants has under the second multiple of the weakest.
_MAX_SLOPE = 1.7
_MAX_ANISOTROPY = 2.5
# The minimum fraction of the blocks that are white, and their minimum count.
_MIN_WHITE_FRACTION = 0.1
_MIN_WHITE_COUNT = 10
# In code values: the minimum deviation of a white block, and of the noise at `_NOISE_QUANTILE` of those blocks.
_MIN_BLOCK_DEVIATION = 1 / 255
_MIN_NOISE_DEVIATION = 5 / 255
_NOISE_QUANTILE = 0.9
# Noise is a render's if the log deviations of blocks of equal brightness differ by this median, or if it has this
# excess kurtosis. Grain measures about 0.07 and -0.1.
_MIN_DISPERSION = 0.3
_MIN_KURTOSIS = 0.25


def measure_render_noise(samples: Sequence[FrameSample]) -> float | None:
    """Return the deviation of the path-tracing noise in `samples`, or None unless most of them have it.

    It is that of the noisier areas, in the sRGB code values that `FrameSample.encode_noise` takes.
    """
    deviations = [deviation for sample in samples if (deviation := _measure_frame(sample))]
    return float(np.median(deviations)) if 2 * len(deviations) > len(samples) else None


def _measure_frame(sample: FrameSample) -> float | None:
    luma = sample.lumas[0].cpu().numpy()
    if min(luma.shape) < _BLOCK_SIZE:
        return None
    stride = max(_BLOCK_SIZE, int(np.sqrt(luma.size / _MAX_BLOCK_COUNT)))
    blocks, usable = (
        np.lib.stride_tricks.sliding_window_view(plane, (_BLOCK_SIZE, _BLOCK_SIZE))[::stride, ::stride]
        for plane in (luma, sample.usable)
    )
    # Clipping gives grain heavy tails.
    is_clipped = np.isin(blocks, (0, luma.max())).mean((2, 3)) > _MAX_CLIPPED_FRACTION
    blocks = blocks[usable.all((2, 3)) & ~is_clipped].astype(np.float64)

    basis = build_cosine_basis(_BLOCK_SIZE)
    coefficients = basis @ blocks @ basis.T
    power = np.square(coefficients)
    frequencies = np.hypot(*np.indices(basis.shape))
    mid_power = power[:, (frequencies > _MID_BAND[0]) & (frequencies < _MID_BAND[1])].mean(1)
    half = _BLOCK_SIZE // 2
    quadrant_powers = power.reshape(-1, 2, half, 2, half).mean((2, 4)).reshape(-1, 4)[:, 1:]
    high_power = quadrant_powers.mean(1)
    is_white = (
        (mid_power < _MAX_SLOPE * high_power)
        & (quadrant_powers.max(1) < _MAX_ANISOTROPY * quadrant_powers.min(1))
        & (high_power > _MIN_BLOCK_DEVIATION**2)
    )
    if is_white.sum() < max(_MIN_WHITE_FRACTION * len(blocks), _MIN_WHITE_COUNT):
        return None

    deviations = np.sqrt(high_power[is_white])
    dispersion = np.median(np.abs(np.diff(np.log(deviations)[coefficients[is_white, 0, 0].argsort()])))
    noise = basis.T @ (coefficients[is_white] * (frequencies > _MID_BAND[0])) @ basis
    kurtosis = np.median((noise**4).mean((1, 2)) / np.square(noise).mean((1, 2)) ** 2) - 3
    deviation = float(np.quantile(deviations, _NOISE_QUANTILE))
    is_render_noise = dispersion > _MIN_DISPERSION or kurtosis > _MIN_KURTOSIS
    return deviation if is_render_noise and deviation > _MIN_NOISE_DEVIATION else None
