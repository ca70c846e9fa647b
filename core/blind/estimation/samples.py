"""The frames that a shot is measured from: which of their pixels are usable, and which frames belong to the shot."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.srgb import GAMMA, decode_srgb, encode_srgb
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.blind.estimation.outliers import find_robust_peak, repair_outliers
from acutance.core.blind.physics.encoding import (
    MIDDLE_GREY,
    ValueTransform,
    compute_white_level,
    convert_noise_to_encoded,
    encode_asinh,
)
from acutance.core.blind.physics.letterbox import find_active_area
from acutance.core.compiled.fused import fuse

# The approximate maximum number of pixels from which a frame's exposure is measured.
_EXPOSURE_SAMPLE_COUNT = 2**16
# The rows that are converted at a time, so that they stay in the CPU's cache.
_BAND_HEIGHT = 64
# In pixels: the approximate length of a thumbnail's shorter edge.
_THUMBNAIL_SIZE = 64
# In multiples of white. Larger values could overflow when the estimator squares them, and add no information.
_MAX_RELATIVE_VALUE = 1e6
# Alpha within this of 0 or 1 counts as transparent or opaque.
_ALPHA_TOLERANCE = 0.01
# A frame belongs to the shot if its signature is within this distance of the medoid's, in units of typical contrast,
# or within this multiple of the median distance.
_SAME_SHOT_DISTANCE = 0.12
_MAX_DISTANCE_RATIO = 2.5
# A frame whose bright level is under this fraction of the other frames', five stops lower, is a black handle.
_MIN_BRIGHTNESS_RATIO = 0.03


@dataclass(frozen=True)
class FrameSample:
    """One frame as the estimator's input, which is independent of its exposure and its file's encoding.

    `lumas` are (2, h, w) sRGB luma and linear luma, after linear values are multiplied by `gain`. `usable` masks the
    pixels of the scene, and `weights` are each region's (empty without mattes). `exposure` is the log-average in stops
    above middle grey, or None for a black frame, and `peak` is the robust maximum. `soft_edge_fraction` is the fraction
    of a premultiplied element's pixels that are partly transparent. `thumbnail` is (channels, h, w) linear values.
    """

    frame: int
    lumas: Tensor
    gain: float
    usable: NDArray[np.bool_]
    weights: Sequence[NDArray[np.float16]]
    exposure: float | None
    peak: float
    soft_edge_fraction: float
    thumbnail: Pixels

    @classmethod
    def from_planes(
        cls, frame: int, planes: Pixels, *, has_alpha: bool, linear: bool, weights: Sequence[Pixels] = ()
    ) -> Self:
        """Prepare (channels, h, w) `planes`: colour, which is scene-linear if `linear`, followed by any alpha."""
        stored = planes[:-1] if has_alpha else planes
        colours = torch.from_numpy(repair_outliers(_make_finite(stored), ~np.isfinite(stored)))
        to_linear = partial(_decode_values, linear=linear)

        usable = np.zeros(planes.shape[1:], bool)
        usable[find_active_area(colours.numpy(), linear=linear).to_slices()] = True
        soft_edge_fraction = 0.0
        # An alpha that is zero everywhere is an unused channel, not a cut-out.
        if has_alpha and (is_covered := planes[-1] > 0).any():
            usable &= is_covered
            soft_edge_fraction = _measure_soft_edge_fraction(colours.numpy(), planes[-1])

        step = max(2, int((usable.size / _EXPOSURE_SAMPLE_COUNT) ** 0.5))
        sparse_luma = compute_luma(to_linear(colours[None, :, ::step, ::step]))[0, 0].numpy()
        exposure = _measure_exposure(sparse_luma[usable[::step, ::step]])
        peak = max(float(to_linear(torch.tensor(find_robust_peak(colours.numpy())))), 1e-30)
        gain = 1.0 if exposure is None else 1 / compute_white_level(exposure, peak)

        def compute_band_lumas(rows: slice) -> Tensor:
            encodings = _expose_values(colours[None, :, rows], gain, linear=linear)
            return torch.cat([compute_luma(values)[0] for values in encodings])

        thumbnail_step = _get_thumbnail_step(usable.shape)
        return cls(
            frame=frame,
            lumas=torch.cat([compute_band_lumas(rows) for rows in split_into_bands(len(usable), _BAND_HEIGHT)], 1),
            gain=gain,
            usable=usable,
            weights=[weight.astype(np.float16) for weight in weights],
            exposure=exposure,
            peak=peak,
            soft_edge_fraction=soft_edge_fraction,
            thumbnail=to_linear(colours[:, ::thumbnail_step, ::thumbnail_step]).numpy().copy(),
        )

    def encode_luma(self, lumas: Tensor, transform: ValueTransform) -> Tensor:
        """Convert `lumas`, a (..., 2, h, w) crop of this frame's, to the generator's (..., 1, h, w) input."""
        srgb_luma, linear_luma = lumas.split(1, -3)
        ratio = transform.gain / self.gain
        return encode_asinh(linear_luma * ratio) if transform.in_light else srgb_luma * ratio ** (1 / GAMMA)

    def encode_noise(self, noise: float, transform: ValueTransform) -> float:
        """Convert the standard deviation `noise` from the estimator's units for this frame to encoded units."""
        ratio = transform.gain / self.gain
        step = _get_thumbnail_step(self.usable.shape)
        linear_luma = self.lumas[1, ::step, ::step][torch.from_numpy(self.usable[::step, ::step])]
        if transform.in_light and len(linear_luma):
            return convert_noise_to_encoded(noise, linear_luma, ratio)
        return float(noise * ratio ** (1 / GAMMA))


def _decode_values(values: Tensor, *, linear: bool) -> Tensor:
    return values if linear else decode_srgb(values.clamp(-1e12, 1e12))


@fuse
def _expose_values(values: Tensor, gain: float, *, linear: bool) -> tuple[Tensor, Tensor]:
    """Return stored `values` times the linear `gain`, as sRGB and as linear values: the inputs of `compute_lumas`."""
    exposed = (_decode_values(values, linear=linear) * gain).clamp(-_MAX_RELATIVE_VALUE, _MAX_RELATIVE_VALUE)
    return encode_srgb(exposed), exposed


def compute_fingerprint(planes: Pixels, *, has_alpha: bool) -> str:
    """Return a digest of the luma of (channels, h, w) `planes`. Shot files store it, so it must not change."""
    colours = torch.from_numpy(_make_finite(planes[:-1] if has_alpha else planes))
    return hashlib.sha256(np.ascontiguousarray(compute_luma(colours[None]).numpy()).data).hexdigest()[:16]


def _get_thumbnail_step(shape: Sequence[int]) -> int:
    return max(1, min(shape) // _THUMBNAIL_SIZE)


def _make_finite(colours: Pixels) -> Pixels:
    return fill_non_finite(colours).clip(-1e30, 1e30)


def _measure_soft_edge_fraction(colours: Pixels, alpha: Pixels) -> float:
    """Return the fraction of an element's visible pixels whose `alpha` is partly transparent.

    It is zero if `colours` are not black where `alpha` is transparent, as in a plate whose alpha is only a matte.
    """
    colours = colours[:, ::2, ::2]
    alpha = alpha[::2, ::2]
    is_transparent = alpha < _ALPHA_TOLERANCE
    if not is_transparent.any() or np.abs(colours[:, is_transparent]).mean() > _ALPHA_TOLERANCE * np.abs(colours).max():
        return 0.0
    partial_count = np.count_nonzero(~is_transparent & (alpha < 1 - _ALPHA_TOLERANCE))
    return float(partial_count / max(int(np.count_nonzero(~is_transparent)), 1))


def _measure_exposure(linear_luma: Pixels) -> float | None:
    """Return the log-average of `linear_luma` in stops above middle grey, or None if no value is positive."""
    values = linear_luma[linear_luma > 0].astype(np.float64)
    if not values.size:
        return None
    # Without an offset, near-black pixels would lower the log-average without bound, as in a frame with only a glow.
    offset = (np.quantile(values, [0.75, 0.99]) * [0.02, 0.003]).max()
    return float(np.clip(np.log2(values + offset).mean() - np.log2(MIDDLE_GREY), -60, 60))


def compute_shot_exposure(samples: Sequence[FrameSample]) -> float:
    """Return the median exposure of `samples` in stops, rounded as in the shot file."""
    exposures = [sample.exposure for sample in samples if sample.exposure is not None]
    return round(float(np.median(exposures)), 2) if exposures else 0.0


def remove_slates_and_cuts(samples: Sequence[FrameSample]) -> list[FrameSample]:
    """Return `samples` without black handles, and without slates and cuts, whose colours are outliers."""
    candidates = [sample for sample in samples if np.ptp(sample.thumbnail) > 0 and _is_lit(sample, samples)]
    candidates = candidates or list(samples)
    if len(candidates) < 3:
        return candidates
    gain = 2 ** -compute_shot_exposure(candidates)
    signatures = [_compute_signature(sample, gain) for sample in candidates]
    distances = np.array([[np.abs(first - second).mean() for second in signatures] for first in signatures])
    medoid_distances = distances[np.median(distances, 1).argmin()]
    # The nearer half of the frames measures the variation within the shot.
    max_distance = max(_SAME_SHOT_DISTANCE, _MAX_DISTANCE_RATIO * np.sort(medoid_distances)[len(candidates) // 2])
    return [sample for sample, distance in zip(candidates, medoid_distances, strict=True) if distance <= max_distance]


def _is_lit(sample: FrameSample, samples: Sequence[FrameSample]) -> bool:
    """Return whether `sample` is brighter than a black handle, which may have slight noise or a burnt-in counter."""
    bright_levels = [np.quantile(other.thumbnail, 0.95) for other in samples]
    return bool(np.quantile(sample.thumbnail, 0.95) >= _MIN_BRIGHTNESS_RATIO * np.quantile(bright_levels, 0.75))


def _compute_signature(sample: FrameSample, gain: float) -> Pixels:
    """Return quantiles of each channel in each quadrant of `sample`, in units of a typical image's contrast."""
    exposed = torch.from_numpy(sample.thumbnail[[0, len(sample.thumbnail) // 2, -1]]) * gain
    encoded = encode_asinh(exposed.clamp(-1e9, 1e9)).numpy()
    row_halves, column_halves = (np.array_split(np.arange(max(size, 2)) % size, 2) for size in encoded.shape[1:])
    quadrants = [encoded[:, rows][:, :, columns] for rows in row_halves for columns in column_halves]
    quantiles = np.linspace(0.05, 0.95, 7)
    signature: Pixels = np.stack([np.quantile(quadrant, quantiles, (1, 2)) for quadrant in quadrants]) / 0.4
    return signature
