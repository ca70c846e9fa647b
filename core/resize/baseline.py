"""The baseline resize: Lanczos, without its ringing around highlights."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.arrays.window import Placement, Window
from acutance.core.compiled.energy import Correction, EnergyBalancer
from acutance.core.compiled.resample import Resampler, resample_nearest

# The maximum difference between Lanczos and a filter without lobes, as a fraction of the latter's result.
_MAX_RINGING = 0.75
# The maximum undershoot, as a fraction of the darkest adjacent source pixel. More is visible as a dark speck.
_MAX_UNDERSHOOT = 0.09
# A negative lobe that is clipped by this much, in units of white, belongs to a highlight, whose positive outer lobes
# would be visible as a ghost. Lobes are faded out between the two values.
_HIGHLIGHT_CLIPPING_RANGE = (0.15, 0.3)
# In source pixels. The energy error from limiting the lobes lies within this distance of its cause.
_LANCZOS_RADIUS = 3
# Lobes could make any larger value overflow a float32.
_MAX_VALUE = 1e38
# Alpha at this fraction of its maximum is opaque, allowing for rounding.
_MIN_OPAQUE_FRACTION = 0.9999
# Pixels in a band of rows: few enough for its intermediate arrays to stay in the CPU cache.
_BAND_PIXEL_COUNT = 2**18
_MIN_BAND_HEIGHT = 32


@dataclass(frozen=True)
class BaselineResizer:
    """Resizes (h, w) planes from the window `source` to the window `target`, without a network.

    `positions` are the centres of the target's rows and columns, as source indices. `scales` is (y, x).
    """

    source: Window
    target: Window
    positions: tuple[NDArray[np.float64], NDArray[np.float64]]
    scales: Sequence[float]
    triangle: Resampler
    lanczos: Resampler

    @classmethod
    def from_placement(cls, placement: Placement, source: Window) -> Self:
        """Build the filters that resize the window `source` by `placement`."""
        target = placement.map_window(source)
        positions = placement.compute_positions(source, target)
        shape = source.height, source.width
        return cls(
            source=source,
            target=target,
            positions=positions,
            scales=[float(scale) for scale in reversed(placement.scales)],
            triangle=Resampler(shape, *positions, "triangle"),
            lanczos=Resampler(shape, *positions, "lanczos"),
        )

    def resize_image(self, planes: Sequence[Pixels], colour_count: int) -> list[Pixels]:
        """Resize `planes` with Lanczos, suppressing ringing and conserving energy.

        The first `colour_count` planes are colour, and any other is alpha.
        """
        lobe_weights = self._compute_lobe_weights(planes[:colour_count], planes[colour_count:])
        results = [np.empty_like(lobe_weights) for _ in planes]
        withheld_gain: Pixels | int = 0
        # Alpha comes first. An opaque pixel stays opaque, and the gain that it cannot take is withheld from colour too.
        for index in reversed(range(len(planes))):
            if correction := self._resize_plane(planes[index], lobe_weights, results[index]):
                if index >= colour_count:
                    is_opaque = correction.source >= _MIN_OPAQUE_FRACTION * planes[index].max(initial=1)
                    withheld_gain = np.where(is_opaque, correction.gain, 0)
                self._balancer.apply_correction(
                    results[index], correction._replace(gain=correction.gain - withheld_gain)
                )
        for alpha, source_alpha in zip(results[colour_count:], planes[colour_count:], strict=True):
            max_alpha = source_alpha.max(initial=1)
            exceeds_max = alpha > max_alpha
            for result in results[:colour_count]:
                result[exceeds_max] *= max_alpha / alpha[exceeds_max]
            alpha[exceeds_max] = max_alpha
        return results

    def resize_matte(self, plane: Pixels) -> Pixels:
        """Resize `plane` with Lanczos, clamped to its original range."""
        return self.lanczos(plane.clip(-_MAX_VALUE, _MAX_VALUE)).clip(plane.min(), plane.max())

    def resize_nearest(self, plane: Pixels) -> Pixels:
        """Resize `plane` by nearest-neighbour sampling."""
        return resample_nearest(plane, *self.positions)

    def process_bands(self, process_band: Callable[[slice], None]) -> None:
        """Call `process_band` with each band of the target's rows, on several threads."""
        band_height = max(_MIN_BAND_HEIGHT, _BAND_PIXEL_COUNT // self.target.width)
        with ThreadPoolExecutor(oiio.get_int_attribute("threads")) as pool:
            list(pool.map(process_band, split_into_bands(self.target.height, band_height)))

    def _compute_lobe_weights(self, colours: Iterable[Pixels], alphas: Iterable[Pixels]) -> Pixels:
        """Return each target pixel's largest weight for Lanczos's lobes at which no plane rings and alpha is in 0..1.

        All the planes share one weight map, so that their ratios are preserved.
        """
        lobe_weights = np.ones((self.target.height, self.target.width), np.float32)
        clipped_amounts = np.zeros_like(lobe_weights)
        alphas_and_complements = [plane for alpha in alphas for plane in (alpha, alpha.max(initial=1) - alpha)]
        for planes in colours, alphas_and_complements:
            for plane in planes:
                self._limit_lobes(lobe_weights, clipped_amounts, plane.clip(-_MAX_VALUE, _MAX_VALUE))
        start, end = _HIGHLIGHT_CLIPPING_RANGE
        if clipped_amounts.max() > start:
            from scipy.ndimage import maximum_filter

            radius = math.ceil(_LANCZOS_RADIUS * max(1.0, *self.scales))
            lobe_weights *= (end - maximum_filter(clipped_amounts, 2 * radius + 1).clip(start, end)) / (end - start)
        return lobe_weights

    def _limit_lobes(self, lobe_weights: Pixels, clipped_amounts: Pixels, plane: Pixels) -> None:
        """Lower `lobe_weights` to what `plane` allows, and raise `clipped_amounts` to its clipped negative lobes."""

        def process_band(band: slice) -> None:
            smooth = self.triangle(plane, band)
            ringing = self.lanczos(plane, band)
            ringing -= smooth
            lower_bound = self.triangle.compute_minimum(plane, band)
            lower_bound -= _MAX_UNDERSHOOT * np.abs(lower_bound)
            max_undershoot = np.maximum(smooth - lower_bound, 0)
            limit = _MAX_RINGING * np.abs(smooth)
            limit = np.where(ringing < 0, np.minimum(limit, max_undershoot), limit)
            np.maximum(clipped_amounts[band], -ringing - limit, out=clipped_amounts[band])
            # Where the limit and the ringing are both zero the ratio is NaN, which `fmin` ignores.
            with np.errstate(all="ignore"):
                limit /= np.abs(ringing)
            np.fmin(lobe_weights[band], limit, out=lobe_weights[band])

        self.process_bands(process_band)

    def _resize_plane(self, plane: Pixels, lobe_weights: Pixels, result: Pixels) -> Correction | None:
        """Write `triangle + lobe_weights * (lanczos - triangle)` to `result`, and return any energy correction."""
        min_value = plane.min()
        if min_value == plane.max():
            result[:] = min_value
            return None
        plane = plane.clip(-_MAX_VALUE, _MAX_VALUE)
        residual = np.empty_like(lobe_weights)

        def process_band(band: slice) -> None:
            smooth = self.triangle(plane, band)
            sharp = self.lanczos(plane, band)
            blended = sharp - smooth
            blended *= lobe_weights[band]
            blended += smooth
            blended.clip(0 if min_value >= 0 else -np.inf, np.inf, out=result[band])
            np.subtract(sharp, result[band], out=residual[band])

        self.process_bands(process_band)
        if lobe_weights.min() == 1:
            return None
        # Unlimited Lanczos conserves energy at any scale, so it is the reference.
        balancer = self._balancer
        source = plane if min(self.scales) >= 1 else self.triangle(plane)
        return balancer.plan_correction(
            source, balancer.reduce(residual), balancer.reduce(result if min_value >= 0 else np.abs(result))
        )

    @cached_property
    def _balancer(self) -> EnergyBalancer:
        """The energy balancer, which works on the coarser of the source and target grids."""
        if min(self.scales) >= 1:
            source_shape = self.source.height, self.source.width
            return EnergyBalancer(source_shape, *self.positions, self.scales, _LANCZOS_RADIUS)
        rows, columns = (np.arange(size, dtype=np.float64) for size in (self.target.height, self.target.width))
        return EnergyBalancer((len(rows), len(columns)), rows, columns, (1, 1), _LANCZOS_RADIUS)
