"""Measuring grain, from the differences between aligned frames or from a still's flattest areas.

Both give small blocks of grain plus some texture. The blocks with least texture give the grain's spectrum. Its strength
at each brightness then comes from the high frequencies of blocks that are selected by their low frequencies. Texture is
weakest there, and the selection does not favour blocks whose grain happens to be weak.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.grain.alignment import (
    EncodedImage,
    build_guides,
    compute_guide_deviation,
    compute_positions,
    match_guides,
)
from acutance.core.blind.grain.model import CORRELATION_RADIUS, CORRELATION_SIZE, Grain, normalise_covariance
from acutance.core.blind.physics.cosine_basis import build_cosine_basis
from acutance.core.blind.temporal.motion import Motion

# In pixels.
_BLOCK_SIZE = 12
_MOTION_RING_RADIUS = 16
# The maximum number of blocks from one frame, which bounds the time.
_MAX_BLOCK_COUNT = 4000
# With fewer blocks than this there is nothing to measure.
_MIN_BLOCK_COUNT = 4
# Blocks are sorted into at most this many brightness bands, of at least this many blocks.
_MAX_BAND_COUNT = 8
_MIN_BAND_SIZE = 30
# The largest ratio of powers among a still's flattest blocks that grain alone explains, and the lowest fraction of
# their power that is taken for grain when the ratio is larger.
_MAX_GRAIN_SPREAD = 1.15
_MIN_GRAIN_FRACTION = 0.5
# The minimum number of blocks that are selected as flat.
_MIN_FLAT_COUNT = 8
# The fraction of the grain's power that counts as its high frequencies.
_HIGH_POWER_FRACTION = 0.45
# A band has texture if its ratio of low to high frequencies is this multiple of the grain's.
_MAX_TEXTURE_RATIO = 1.6
# A block's channel is clipped if more than this fraction of its pixels equal its minimum or its maximum.
_MAX_CLIPPED_FRACTION = 0.1
# In code values: weaker variation is rounding error.
_MIN_DEVIATION = 2e-5
# Damps the correction of the correlation for each block's subtracted plane, which would amplify any texture.
_CORRELATION_DAMPING = 0.05
# Flat blocks are dropped if their power exceeds these multiples of the others', at low and at high frequencies.
_MAX_SCORE_RATIO = 2.0
_MAX_LEVEL_RATIO = 3.0
# The detail that leaks into a difference is fitted to this fraction of each band, and its subtraction leaves at least
# the second fraction of the measured power.
_LEAKAGE_FRACTION = 0.6
_MIN_LEVEL_FRACTION = 0.35
# The deviation varies at most as `(code value + offset) ** ±max_exponent`, within this factor in power.
_BRIGHTNESS_OFFSET = 0.1
_LEVEL_TOLERANCE = 1.2

Levels = NDArray[np.float64]


class _Limits(NamedTuple):
    """The fractions of all blocks for the spectrum and of a band for its level, and the steepest response."""

    spectrum_fraction: float
    flat_fraction: float
    max_exponent: float


_TEMPORAL_LIMITS = _Limits(0.06, 0.15, 1.5)
# A still's blocks hold all of their texture, so fewer are flat, and a steep response is more often an error.
_SPATIAL_LIMITS = _Limits(0.02, 0.06, 0.7)


class _Blocks(NamedTuple):
    """(n, 3, size, size) `residuals`, the (n, 3) mean `codes` and `is_clipped`, and an (n,) measure of `texture`.

    `shared_power` is the (n, 3) power of the detail that two frames have in common, which is zero for a still.
    """

    residuals: Pixels
    codes: Pixels
    is_clipped: NDArray[np.bool_]
    texture: Pixels
    shared_power: Pixels


class GrainSampler:
    """Collects blocks from a shot's frames, so that only two frames are in memory at a time."""

    def __init__(self) -> None:
        self._spatial_blocks: list[_Blocks] = []
        self._temporal_blocks: list[_Blocks] = []

    def add_frame(self, image: EncodedImage, neighbour: EncodedImage | None = None) -> None:
        """Sample `image`, and its difference from the adjacent frame `neighbour` if they can be aligned."""
        if min(image.code_values.shape[:2]) < _BLOCK_SIZE + 2:
            return
        spatial_blocks = _sample_still(image)
        # A held frame is sampled once.
        if not any(np.array_equal(spatial_blocks.codes, each.codes) for each in self._spatial_blocks):
            self._spatial_blocks.append(spatial_blocks)
        if neighbour is None:
            return
        deviation = compute_guide_deviation(_fit_grain([spatial_blocks], _SPATIAL_LIMITS))
        guide, neighbour_guide = build_guides(image, [neighbour], deviation)
        if not guide.is_duplicate_of(neighbour_guide) and (motion := match_guides(guide, neighbour_guide)):
            self._temporal_blocks.append(_sample_difference(image, neighbour, motion))

    def fit_grain(self) -> Grain:
        """Return the grain of the frames. Without a pair that differs and can be aligned, it is that of a still."""
        if sum(len(blocks.codes) for blocks in self._temporal_blocks) >= _MIN_BLOCK_COUNT:
            return _fit_grain(self._temporal_blocks, _TEMPORAL_LIMITS)
        return _fit_grain(self._spatial_blocks, _SPATIAL_LIMITS)


def _get_block_corners(image: EncodedImage) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the (rows, columns) top and left of a grid of blocks, each with a margin of one pixel inside `image`."""
    height, width = image.code_values.shape[:2]
    stride = max(_BLOCK_SIZE, int(np.sqrt(height * width / _MAX_BLOCK_COUNT)))
    tops, lefts = np.mgrid[0 : height - _BLOCK_SIZE - 1 : stride, 0 : width - _BLOCK_SIZE - 1 : stride]
    return tops, lefts


def _extract_blocks(image: EncodedImage, tops: NDArray[np.intp], lefts: NDArray[np.intp]) -> Pixels:
    """Return the (n, 3, size + 2, size + 2) blocks of `image` at `tops` and `lefts`, with their margins."""
    windows = np.lib.stride_tricks.sliding_window_view(image.code_values, (_BLOCK_SIZE + 2,) * 2, (0, 1))
    return np.ascontiguousarray(windows[tops.ravel(), lefts.ravel()])


def _sample_still(image: EncodedImage) -> _Blocks:
    blocks = _extract_blocks(image, *_get_block_corners(image))[..., 1:-1, 1:-1]
    residuals = _subtract_planes(blocks)
    texture: Pixels = np.square(residuals).mean((1, 2, 3), np.float32)
    return _Blocks(residuals, blocks.mean((2, 3)), _find_clipped(blocks), texture, np.zeros_like(blocks[..., 0, 0]))


def _sample_difference(image: EncodedImage, neighbour: EncodedImage, motion: Motion) -> _Blocks:
    """Return differences between blocks of `image` and `neighbour`, scaled to the deviation of one frame's grain.

    Blocks are aligned to the nearest pixel, since interpolation would filter the grain. Their texture is measured on
    their sum, whose grain is independent of the difference's.
    """
    tops, lefts = (corners.ravel() for corners in _get_block_corners(image))
    moved = np.stack([tops, lefts], 1) + _compute_block_offsets(image, motion, tops, lefts) - neighbour.origin
    is_inside = ((moved >= 0) & (moved + _BLOCK_SIZE + 2 <= neighbour.code_values.shape[:2])).all(1)
    first = _extract_blocks(image, tops[is_inside], lefts[is_inside])
    second = _extract_blocks(neighbour, *moved[is_inside].T) if is_inside.any() else first
    total = (first + second) * np.float32(0.5**0.5)
    inner = ..., slice(1, -1), slice(1, -1)
    difference = _subtract_planes((first - second)[inner] * np.float32(0.5**0.5))
    detail = _subtract_planes(total[inner])
    # A subpixel offset, a change of blur and a change of exposure are linear in these.
    left, right = total[..., 1:-1, :-2], total[..., 1:-1, 2:]
    above, below = total[..., :-2, 1:-1], total[..., 2:, 1:-1]
    predictors = [_subtract_planes(each) for each in (right - left, below - above, left + right, above + below)]
    design = np.stack([detail, *predictors], 1).reshape(len(total), 5, 3 * _BLOCK_SIZE**2).astype(np.float64)
    coefficients = np.linalg.pinv(design @ design.mT, 1e-8, hermitian=True) @ (
        design @ difference.reshape(len(total), 3 * _BLOCK_SIZE**2, 1)
    )
    prediction = (coefficients.mT @ design).reshape(difference.shape).astype(np.float32)
    detail_power = np.square(detail).mean((1, 2, 3))
    # Where the sum has only grain, the prediction would remove a part of the difference's grain.
    shared_fraction = 1 - 1.5 * np.square(difference - prediction).mean((1, 2, 3)) / (detail_power + 1e-30)
    residuals = difference - prediction * shared_fraction.clip(0)[:, None, None, None] ** 0.25
    # The second term excludes blocks in which something appears or is misaligned.
    texture = np.maximum(detail_power, np.square(residuals).mean((1, 2, 3)) / 1.5)
    shared_power = _compute_gradient_power(detail) - _compute_gradient_power(residuals)
    return _Blocks(residuals, first[inner].mean((2, 3)), _find_clipped(first[inner]), texture, shared_power)


def _compute_block_offsets(
    image: EncodedImage, motion: Motion, tops: NDArray[np.intp], lefts: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return the (n, 2) y and x to add to the corners of blocks in `image`, for their positions after `motion`.

    Each is the median motion around its block. In a flat area the block's own motion would align the grain itself.
    """
    height, width = image.code_values.shape[:2]
    ring = _MOTION_RING_RADIUS * np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])
    rows = (tops + _BLOCK_SIZE // 2 + ring[:, :1]).clip(0, height - 1)
    columns = (lefts + _BLOCK_SIZE // 2 + ring[:, 1:]).clip(0, width - 1)
    offsets = compute_positions(motion, image.window)[rows, columns, ::-1] - np.stack([rows, columns], 2)
    return np.asarray(np.median(offsets, 0).round(), np.intp)


def _compute_gradient_power(blocks: Pixels) -> Pixels:
    return np.asarray(sum(np.square(np.diff(blocks, axis=axis)).mean((2, 3)) for axis in (2, 3)), np.float32)


def _find_clipped(blocks: Pixels) -> NDArray[np.bool_]:
    """Return whether each channel of (n, 3, size, size) `blocks` is partly at one limit, as in bars and highlights."""
    is_at_minimum = blocks == blocks.min((2, 3), keepdims=True)
    is_at_maximum = blocks == blocks.max((2, 3), keepdims=True)
    fractions = np.maximum(is_at_minimum.mean((2, 3)), is_at_maximum.mean((2, 3)))
    # Weak grain in an 8-bit plate also repeats its extremes, but they are then about one code value from the mean.
    is_weak = np.ptp(blocks, (2, 3)) < 4.5 / 255
    is_at_limit = (blocks == 0).any((2, 3)) | (blocks == 1).any((2, 3))
    return np.asarray((fractions > _MAX_CLIPPED_FRACTION) & (is_at_limit | ~is_weak))


def _fit_grain(samples: Sequence[_Blocks], limits: _Limits) -> Grain:
    if not samples:
        return Grain()
    blocks = _Blocks(*map(np.concatenate, zip(*samples, strict=True)))
    power = np.square(blocks.residuals, dtype=np.float64).mean((2, 3))
    has_grain = power.max(1) > _MIN_DEVIATION**2
    # Detail that is identical in two frames has no grain. If most is, what moves in front of it has none either.
    if np.count_nonzero(~has_grain & (blocks.shared_power.max(1) > _MIN_DEVIATION**2)) > has_grain.sum():
        return Grain()
    # A channel that is clipped nearly everywhere, as on a saturated screen, does not exclude a block.
    is_clipped = blocks.is_clipped[:, blocks.is_clipped[has_grain].sum(0) < 0.9 * has_grain.sum()]
    usable = np.flatnonzero(has_grain & ~is_clipped.any(1))
    if len(usable) < _MIN_BLOCK_COUNT:
        usable = np.flatnonzero(has_grain)
    if len(usable) < _MIN_BLOCK_COUNT:
        return Grain()
    residuals = blocks.residuals[usable]
    codes = blocks.codes[usable].T
    texture = blocks.texture[usable]
    shared_power = blocks.shared_power[usable].T
    flattest = _select_lowest(texture, limits.spectrum_fraction)
    normalised = residuals[flattest] / np.sqrt(power[usable][flattest] + _MIN_DEVIATION**2 / 100)[:, :, None, None]
    covariance = _fit_covariance(normalised)
    low_levels, high_levels = _compute_levels(residuals, normalised)
    variances = covariance[:, :, CORRELATION_RADIUS, CORRELATION_RADIUS].diagonal().clip(0)
    if not shared_power.any():
        variances = variances * _estimate_grain_fraction(texture, len(flattest))
    scores = low_levels.mean(1)
    curves = [
        _fit_response(*channel, scores=scores, limits=limits)
        for channel in zip(codes, low_levels.T, high_levels.T, shared_power, strict=True)
    ]
    return Grain(
        codes=[knots.round(5).tolist() for knots, _ in curves],
        deviations=[
            np.sqrt(levels * variance).round(6).tolist()
            for (_, levels), variance in zip(curves, variances, strict=True)
        ],
        correlation=normalise_covariance(covariance).round(3).tolist(),
    )


def _estimate_grain_fraction(powers: Pixels, flat_count: int) -> float:
    """Return the fraction of the power in a still's `flat_count` flattest blocks that is grain.

    Blocks that have only grain are alike. If `powers` keep rising beyond them, those blocks have texture too.
    """
    flat_power, next_power = np.sort(powers).take([flat_count // 2, 2 * flat_count], mode="clip")
    return float(np.clip((_MAX_GRAIN_SPREAD * flat_power / next_power) ** 2, _MIN_GRAIN_FRACTION, 1))


def _select_lowest(scores: NDArray[np.floating], fraction: float) -> NDArray[np.intp]:
    return scores.argsort(kind="stable")[: max(int(fraction * len(scores)), _MIN_FLAT_COUNT)]


def _compute_levels(residuals: Pixels, grain_blocks: NDArray[np.floating]) -> list[NDArray[np.float64]]:
    """Return the (n, 3) power of `residuals` at low and at high frequencies, relative to that of `grain_blocks`."""
    basis = build_cosine_basis(_BLOCK_SIZE)
    order = np.hypot(*np.indices(basis.shape)).argsort(None, kind="stable")

    def compute_power(blocks: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.square(basis @ blocks @ basis.T).reshape(len(blocks), 3, -1)[..., order]

    spectrum = compute_power(grain_blocks).mean(0) + 1e-12
    is_high = spectrum.cumsum(1) > (1 - _HIGH_POWER_FRACTION) * spectrum.sum(1, keepdims=True)
    power = compute_power(residuals)
    return [(power * mask).sum(2) / (spectrum * mask).sum(1) for mask in (~is_high, is_high)]


def _fit_response(
    codes: Pixels, low_levels: Levels, high_levels: Levels, shared_power: Pixels, *, scores: Levels, limits: _Limits
) -> tuple[Levels, Levels]:
    """Return ascending code values from one channel's `codes`, and the grain's level at each. All inputs are (n,)."""
    band_count = int(np.clip(len(codes) // _MIN_BAND_SIZE, 1, _MAX_BAND_COUNT))
    bands = np.array_split(codes.argsort(kind="stable"), band_count)
    leakage = _fit_leakage(
        high_levels, shared_power, [band[_select_lowest(scores[band], _LEAKAGE_FRACTION)] for band in bands]
    )
    knots = np.empty(band_count)
    levels = np.empty(band_count)
    texture_ratios = np.empty(band_count)
    for index, band in enumerate(bands):
        flat = band[_select_lowest(scores[band], limits.flat_fraction)]
        flat = flat[scores[flat] <= _MAX_SCORE_RATIO * scores[flat[len(flat) // 4]]]
        flat = flat[high_levels[flat] <= _MAX_LEVEL_RATIO * np.median(high_levels[flat])]
        knots[index] = np.median(codes[flat])
        level = high_levels[flat].mean()
        levels[index] = np.clip(level - leakage * shared_power[flat].mean(), _MIN_LEVEL_FRACTION * level, level)
        texture_ratios[index] = np.median(low_levels[flat]) / max(level, 1e-30)
    # A band without a flat block has at most the grain of the nearest bands that have one.
    is_flat = texture_ratios <= max(_MAX_TEXTURE_RATIO, texture_ratios.min())
    levels = np.minimum(levels, np.interp(knots, knots[is_flat], levels[is_flat]))
    return _extend_response(knots, _limit_slope(knots, levels, limits.max_exponent), codes)


def _fit_leakage(levels: Levels, shared_power: Pixels, bands: Sequence[NDArray[np.intp]]) -> float:
    """Return how much `levels` rise for each unit of `shared_power`, because aliased detail differs between frames."""
    level_step = power_step = 0.0
    for band in bands:
        plain, detailed = np.array_split(band[shared_power[band].argsort(kind="stable")], 2)
        level_step += float(np.median(levels[detailed]) - np.median(levels[plain]))
        power_step += float(np.median(shared_power[detailed]) - np.median(shared_power[plain]))
    return max(level_step / power_step, 0) if power_step > 0 else 0


def _limit_slope(knots: Levels, levels: Levels, max_exponent: float) -> Levels:
    """Lower `levels` until the deviation varies with brightness no faster than a power of `max_exponent`."""
    log_brightness = np.log(knots.clip(0) + _BRIGHTNESS_OFFSET)
    limits = levels * np.exp(2 * max_exponent * np.abs(log_brightness[:, None] - log_brightness)) * _LEVEL_TOLERANCE
    return np.asarray(np.minimum(levels, limits.min(1)))


def _extend_response(knots: Levels, levels: Levels, codes: Pixels) -> tuple[Levels, Levels]:
    """Add knots at the ends of `codes`, by the power law that fits the others, which lie inside their bands."""
    ends = np.quantile(codes, (0.02, 0.98))
    all_knots = np.array([min(ends[0], knots[0]), *knots, max(ends[1], knots[-1])])
    log_brightness = np.log(all_knots.clip(0) + _BRIGHTNESS_OFFSET)
    inner = log_brightness[1:-1] - log_brightness[1:-1].mean()
    # The added constant gives a slope of zero where the knots span too little brightness to show one.
    slope = inner @ np.log(levels + 1e-30) / (inner @ inner + 0.02)
    gains = np.exp(slope * (log_brightness[[0, -1]] - log_brightness[[1, -2]])).clip(0.5, 2)
    return all_knots, np.array([gains[0] * levels[0], *levels, gains[1] * levels[-1]])


def _subtract_planes[Array: NDArray[np.floating]](blocks: Array) -> Array:
    """Return each of (..., size, size) `blocks` minus its least-squares plane."""
    ramps = np.indices((_BLOCK_SIZE, _BLOCK_SIZE)).reshape(2, -1) - (_BLOCK_SIZE - 1) / 2
    basis = (ramps / np.linalg.norm(ramps, axis=1, keepdims=True)).astype(blocks.dtype)
    rows = blocks.reshape(-1, _BLOCK_SIZE**2)
    # Subtracting one pixel first makes a constant block exactly zero.
    detail = rows - rows[:, :1]
    detail -= detail.mean(1, keepdims=True)
    detail -= detail @ basis.T @ basis
    return cast(Array, detail.reshape(blocks.shape))


def _fit_covariance(blocks: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the (3, 3, CORRELATION_SIZE, CORRELATION_SIZE) covariance of the grain in (n, 3, size, size) `blocks`."""
    spectra = np.fft.rfft2(blocks, (2 * _BLOCK_SIZE,) * 2)
    products = np.fft.irfft2(np.einsum("ncyx,ndyx->cdyx", spectra, spectra.conj())) / len(blocks)
    measured = np.roll(products, CORRELATION_RADIUS, (2, 3))[..., :CORRELATION_SIZE, :CORRELATION_SIZE]
    return np.asarray(measured.reshape(3, 3, -1) @ _build_covariance_solver().T).reshape(measured.shape)


@cache
def _build_covariance_solver() -> NDArray[np.float64]:
    """Return the matrix from a block's summed products at each offset to the covariance before `_subtract_planes`."""
    pixel_count = _BLOCK_SIZE**2
    projection = _subtract_planes(np.eye(pixel_count).reshape(-1, _BLOCK_SIZE, _BLOCK_SIZE)).reshape(pixel_count, -1)
    offsets = range(-CORRELATION_RADIUS, CORRELATION_RADIUS + 1)
    shifts = np.array([np.kron(np.eye(_BLOCK_SIZE, k=y), np.eye(_BLOCK_SIZE, k=x)) for y in offsets for x in offsets])
    response = shifts.reshape(len(shifts), -1) @ (projection @ shifts @ projection).reshape(len(shifts), -1).T
    distances = np.hypot(*np.meshgrid(offsets, offsets)).ravel() / CORRELATION_RADIUS
    return np.linalg.inv(response + np.diag(_CORRELATION_DAMPING * pixel_count * distances**2))
