"""Conserving each plane's energy, the sum of its values times their pixel area, through a resize.

There is one rule. The energy that the result lacks at a source pixel, negative where it has too much, is divided among
the pixels within a radius, in proportion to the square of their magnitude. Every part is placed, so the totals agree.
The correction falls on a highlight, not on its surroundings, and black and flat areas get none. Energy that deblurring
only moved within the radius is taken from and returned to the same pixels, which cancels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.tiles import split_into_bands
from acutance.core.arrays.window import Window
from acutance.core.compiled.fused import apply_box_filter, fuse
from acutance.core.compiled.resample import Resampler
from acutance.core.compiled.simd import LANES, Floats
from acutance.kernels.filters import Curve

# In source pixels: how far deblurring moves energy, and so how far a correction may be moved.
_DEBLUR_RADIUS = 6
# Blur in a display curve loses energy wherever there is contrast, so a right result has a surplus at every edge. Taking
# it back this widely, and evenly below white, costs 40% less fidelity than taking it from the brightest pixels.
_CURVE_RADIUS = 24
# Weights stop growing at this magnitude, where they reach the maximum below, so that weighted sums fit in float32.
_MAX_WEIGHTED_VALUE = 1e9
_MAX_WEIGHT = 1e-2
_MIN_TOTAL = 1e-30
# Energy is dropped if the pixels within the radius hold less than this fraction of it, as when they are all flat.
_MIN_ENERGY_FRACTION = 1e-6
# This fraction of a neighbourhood's minimum is background, which has no weight, so that a highlight gets no ring.
_BACKGROUND_FRACTION = 0.8
# A result is scaled up by at most this fraction. One that lacks more has the wrong shape, and scaling would spike.
_MAX_GAIN = 0.25
# The rest fills the headroom below this multiple of a bilinear resize, of which every pixel keeps a minimum fraction.
_HEADROOM_RATIO = 1.5
_MIN_HEADROOM_FRACTION = 0.02
# Result pixels that are corrected at a time, to stay in the cache.
_BAND_PIXELS = 2**17


def get_energy_margin(white: float | None) -> int:
    """Return the distance in source pixels within which `conserve_energy` reads, for one pixel of its result."""
    return 2 * get_energy_radius(white) + 4


def get_energy_radius(white: float | None) -> int:
    """Return the distance in source pixels over which a correction is spread. `white` is as in `conserve_energy`."""
    return _DEBLUR_RADIUS if white is None else _CURVE_RADIUS


def conserve_energy(
    plate: Floats, result: Floats, *, has_alpha: bool = False, area: Window | None = None, white: float | None = None
) -> None:
    """Give `result` the energy of `plate`, in place. Both are (channels, h, w) scene-linear, premultiplied planes.

    `result` is larger by any integer factor. If `has_alpha`, the last plane is alpha, which is not changed.
    With an `area` of the plate, only that is read, and the result is exact inside `get_energy_margin`.
    For a plate that was blurred in a display curve, `white` is the value at which that curve reaches one.
    """
    factor = result.shape[1] // plate.shape[1]
    if area:
        plate = plate[:, *area.to_slices()]
        result = result[:, *area.scale(factor).to_slices()]
    if not plate.size:
        return
    rows, columns = ((np.arange(size) + 0.5) / factor - 0.5 for size in result.shape[1:])
    balancer = EnergyBalancer(plate.shape[1:], rows, columns, (factor, factor), get_energy_radius(white))
    with ThreadPoolExecutor(oiio.get_int_attribute("threads")) as pool:
        balancer.balance_planes(list(plate), list(result), white, has_alpha=has_alpha, map_function=pool.map)


class Correction[Plane = Floats](NamedTuple):
    """The energy to add at each source pixel is `gain * abs(source)`. `magnitude` is the reduced absolute result."""

    source: Plane
    magnitude: Plane
    gain: Plane


class Balancer[Plane: Any](ABC):
    """The rule, for the (h, w) planes of a subclass that has its primitives. `radius` is a multiple of 3 pixels."""

    def __init__(self, radius: int) -> None:
        self._radius = radius

    def balance_planes(
        self,
        sources: Sequence[Plane],
        results: Sequence[Plane],
        white: float | None,
        *,
        has_alpha: bool,
        map_function: Callable[..., Iterable[Plane]] = map,
    ) -> list[Plane]:
        """Return the corrected colour planes of `results`. `white` and `has_alpha` are as in `conserve_energy`."""

        def plan_correction(index: int) -> Correction[Plane]:
            result = results[index]
            reduced = self.reduce(result)
            magnitude = self.reduce(abs(result)) if self._may_have_any(result < 0) else reduced
            return self.plan_correction(sources[index], sources[index] - reduced, magnitude, white or 0.0)

        # Alpha has its own conservation. Leaving out the part that it shares keeps unpremultiplied colour constant.
        has_varying_alpha = has_alpha and self._may_have_any(sources[-1] != sources[-1][:1, :1])
        alpha_gain = plan_correction(-1).gain if has_varying_alpha else 0

        def correct_plane(index: int) -> Plane:
            correction = plan_correction(index)
            return self.apply_correction(results[index], correction._replace(gain=correction.gain - alpha_gain))

        return list(map_function(correct_plane, range(len(sources) - int(has_alpha))))

    def plan_correction(
        self, source: Plane, missing: Plane, magnitude: Plane, offset: float = 0.0
    ) -> Correction[Plane]:
        """Divide the `missing` energy among source pixels. `magnitude` is `reduce(abs(result))`.

        `offset` is added to each value's weight, so that values well below it get the same gain.
        """
        padded = self._pad(abs(source))
        neighbourhood = [padded[y : y - 2 or None, x : x - 2 or None] for y in range(3) for x in range(3)]
        weights, weighted_values = _compute_weights(neighbourhood, offset)
        gain = weights * self._smooth(_divide_by_totals(missing, self._smooth(weighted_values)))
        return Correction(source, magnitude, gain)

    def apply_correction(self, result: Plane, correction: Correction[Plane]) -> Plane:
        """Return `result` with a correction's energy added. No value becomes negative. Arrays change in place."""
        relative_change, remainder = _split_energy(*correction)
        result = self._scale_result(result, relative_change)
        if self._may_have_any(remainder != 0):
            headroom = _compute_headroom(self._upsample(abs(correction.source)), result)
            headroom *= self._upsample(_divide_by_magnitude(remainder, self.reduce(headroom)))
            result += headroom
        return result

    def _scale_result(self, result: Plane, relative_change: Plane) -> Plane:
        scaled: Plane = _apply_relative_change(result, self._upsample(relative_change))
        return scaled

    @abstractmethod
    def reduce(self, plane: Plane) -> Plane:
        """Return a result's `plane` at the source's size, by the transpose of `_upsample`, so that sums agree."""

    @abstractmethod
    def _upsample(self, plane: Plane) -> Plane:
        """Return a source's `plane` interpolated bilinearly at the result's pixels."""

    @abstractmethod
    def _pad(self, plane: Plane) -> Plane:
        """Return `plane` with its edges replicated by one pixel."""

    @abstractmethod
    def _smooth(self, plane: Plane) -> Plane:
        """Return the mean within the radius, as three box filters, so that no square outline shows.

        Edges are mirrored, which makes it its own transpose.
        """

    @abstractmethod
    def _may_have_any(self, mask: Any) -> bool:
        """Return False only if the boolean `mask` is known to be false everywhere."""


class EnergyBalancer(Balancer[Floats]):
    """Applies the rule to arrays, whose pixels lie at fractional `rows` and `columns` of a source of `source_shape`.

    `scales` are result pixels per source pixel in y and x.
    """

    def __init__(
        self, source_shape: Sequence[int], rows: Curve, columns: Curve, scales: Sequence[float], radius: int
    ) -> None:
        super().__init__(radius)
        axes = zip(source_shape, (rows, columns), scales, strict=True)
        source_rows, source_columns = ((np.arange(size) - positions[0]) * scale for size, positions, scale in axes)
        self._upsampler = Resampler(tuple(source_shape), rows, columns, "triangle")
        self._reducer = Resampler(
            (len(rows), len(columns)), source_rows, source_columns, "triangle", spacings=scales, padding="symmetric"
        )

    def reduce(self, plane: Floats) -> Floats:
        return self._reducer(plane)

    def _upsample(self, plane: Floats) -> Floats:
        return self._upsampler(plane)

    def _scale_result(self, result: Floats, relative_change: Floats) -> Floats:
        for band in split_into_bands(len(result), max(LANES, _BAND_PIXELS // result.shape[1])):
            result[band] = _apply_relative_change(result[band], self._upsampler(relative_change, band))
        return result

    def _pad(self, plane: Floats) -> Floats:
        return np.pad(plane, 1, "edge")

    def _smooth(self, plane: Floats) -> Floats:
        (height, width) = plane.shape
        radius = self._radius
        padded: Floats = _apply_three_boxes(np.pad(plane, radius, "symmetric"), radius=radius // 3)
        return padded[radius : radius + height, radius : radius + width]

    def _may_have_any(self, mask: Any) -> bool:
        return bool(mask.any())


@fuse
def _apply_three_boxes(plane: Any, *, radius: int) -> Any:
    for _ in range(3):
        plane = apply_box_filter(plane, radius=radius, statistic="mean")
    return plane


def _get_weight(value: Any) -> Any:
    return value.clamp(max=_MAX_WEIGHTED_VALUE) * (_MAX_WEIGHT / _MAX_WEIGHTED_VALUE)


@fuse
def _compute_weights(neighbourhood: Sequence[Any], offset: float) -> tuple[Any, Any]:
    """Return each pixel's weight, and that times its magnitude, from the nine magnitudes in its `neighbourhood`."""
    low = reduce(lambda first, second: first.minimum(second), neighbourhood)
    high = reduce(lambda first, second: first.maximum(second), neighbourhood)
    value = neighbourhood[len(neighbourhood) // 2]
    weight = _get_weight(value - _BACKGROUND_FRACTION * low + offset).where(low < high, 0.0)
    return weight, weight * value


@fuse
def _divide_by_totals(missing: Any, totals: Any) -> Any:
    min_total = (_MIN_ENERGY_FRACTION * missing.abs() * _get_weight(missing.abs())).clamp(min=_MIN_TOTAL)
    return (missing / totals).where(totals > min_total, 0.0)


@fuse
def _divide_by_magnitude(energy: Any, magnitude: Any) -> Any:
    return (energy / magnitude).where(magnitude > _MIN_ENERGY_FRACTION * energy.abs(), 0.0)


@fuse
def _split_energy(source: Any, magnitude: Any, gain: Any) -> tuple[Any, Any]:
    """Return the relative change to the result at each source pixel, and the energy beyond _MAX_GAIN."""
    energy = gain * source.abs()
    max_energy = _MAX_GAIN * magnitude
    return _divide_by_magnitude(energy.minimum(max_energy), magnitude), (energy - max_energy).clamp(min=0)


@fuse
def _apply_relative_change(result: Any, relative_change: Any) -> Any:
    return result.addcmul(result.abs(), relative_change.clamp(min=-1))


@fuse
def _compute_headroom(bilinear: Any, result: Any) -> Any:
    return (_HEADROOM_RATIO * bilinear - result.abs()).maximum(_MIN_HEADROOM_FRACTION * bilinear)
