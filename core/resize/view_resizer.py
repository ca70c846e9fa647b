"""Resizing one view's beauty, and the operations that the view's other layers share with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from acutance.core.arrays.array_types import Pixels, ResultCache, compute_uncached
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.window import Placement, Window, reframe
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.plane_store import Plane
from acutance.core.resize.baseline import BaselineResizer


@dataclass(frozen=True)
class LayerUpscaler:
    """The functions with which a method upscales each type of layer.

    Each returns planes that cover the source window at an integer multiple of its size. `beauty` returns a layer's
    (channels, h, w) planes. `matte` and `albedo` take a layer, its (channels, h, w) planes and their window. Without
    them, those layers get the baseline resize, except a matte that equals the beauty's alpha.
    """

    beauty: Callable[[Part, Layer], Pixels | Sequence[Plane]]
    matte: Callable[[Layer, Pixels, Window], Pixels] | None = None
    albedo: Callable[[Layer, Pixels, Window], Pixels] | None = None
    # Whether `beauty` returns planes that cover the target window instead, at any scale.
    covers_target_window: bool = False


@dataclass(frozen=True, kw_only=True)
class ViewResizer:
    """The `layers` of one view of `plate`, with the settings for resizing them by `placement`.

    `mix` blends from the baseline resize, at 0, to the result of `upscaler`, at 1. `cache` may store the beauty's
    upscaled planes, which do not depend on `mix`, and `baseline_cache` its baseline resize, which does not depend on
    `upscaler` either.
    """

    plate: Plate
    layers: Sequence[Layer]
    beauty: Layer | None
    placement: Placement
    upscaler: LayerUpscaler | None
    mix: float
    cache: ResultCache = compute_uncached
    baseline_cache: ResultCache = compute_uncached

    @cached_property
    def baseline(self) -> BaselineResizer:
        """The baseline resizer that covers the view's colour layers or, if it has none, all its layers."""
        return self.create_baseline([layer for layer in self.layers if layer.treatment == "colour"] or self.layers)

    def create_baseline(self, layers: Sequence[Layer]) -> BaselineResizer:
        """Return a baseline resizer whose source window covers the data windows of `layers`."""
        source = reduce(Window.merge, (self.plate.parts[layer.part].data_window for layer in layers))
        return BaselineResizer.from_placement(self.placement, source)

    def get_source_plane(self, layer: Layer, channel: str, window: Window | None = None) -> Pixels:
        """Return `channel` of `layer`, with finite values, over `window`: by default the baseline's source window."""
        return fill_non_finite(self.plate.parts[layer.part].get_plane(channel, window or self.baseline.source))

    def resize_beauty(self) -> Mapping[str, Plane]:
        """Return the beauty's planes by channel, over the baseline's target window. Without a beauty, return none."""
        if not self.beauty:
            return {}
        if not self.upscaler:
            return self.resize_with_baseline(self.beauty)
        planes = self.cache(("upscaled", self.beauty), partial(self._upscale_beauty, self.upscaler, self.beauty))
        return self.mix_with_baseline(self.beauty, planes)

    def _upscale_beauty(self, upscaler: LayerUpscaler, beauty: Layer) -> list[Plane]:
        part = self.plate.parts[beauty.part]
        planes: list[Plane] = list(upscaler.beauty(part, beauty))
        if not upscaler.covers_target_window:
            planes = self.fit_to_target(planes, part.data_window, len(beauty.channels))
        return [
            reframe_plane(plane, self.placement.map_window(part.data_window), self.baseline.target) for plane in planes
        ]

    def resize_with_baseline(self, layer: Layer) -> dict[str, Pixels]:
        """Return the baseline resize of the colour layer `layer`, by channel."""

        def resize_planes() -> list[Pixels]:
            source_planes = [self.get_source_plane(layer, name) for name in layer.all_channels]
            return self.baseline.resize_image(source_planes, len(layer.channels))

        planes = self.baseline_cache(("baseline", layer), resize_planes) if layer is self.beauty else resize_planes()
        return dict(zip(layer.all_channels, planes, strict=True))

    def mix_with_baseline[P: Plane](self, layer: Layer, upscaled_planes: Sequence[P]) -> dict[str, P | Pixels]:
        """Return the blend, by `mix`, from the baseline resize of `layer` to its `upscaled_planes`, by channel."""
        upscaled: dict[str, P | Pixels] = dict(zip(layer.all_channels, upscaled_planes, strict=True))
        if self.mix == 1:
            return upscaled
        baseline = self.resize_with_baseline(layer)
        mixed = {name: np.empty_like(plane) for name, plane in baseline.items()}

        def mix_band(band: slice) -> None:
            for name, result in mixed.items():
                np.add(baseline[name][band], self.mix * (upscaled[name][band] - baseline[name][band]), out=result[band])

        self.baseline.process_bands(mix_band)
        return {**mixed}

    def fit_to_target[P: Plane](self, planes: Iterable[P], source: Window, colour_count: int) -> list[P | Pixels]:
        """Resize the upscaled `planes` of `source` by the remaining scale. The first `colour_count` are colour."""
        upscaled: list[P | Pixels] = list(planes)
        factor = upscaled[0].shape[1] // source.width
        remaining_placement = self.placement.scale_source(factor)
        if all(scale == 1 for scale in remaining_placement.scales):
            return upscaled
        resizer = BaselineResizer.from_placement(remaining_placement, source.scale(factor))
        return [*resizer.resize_image([plane[:] for plane in upscaled], colour_count)]


def reframe_plane(plane: Plane, source: Window, target: Window) -> Plane:
    """Crop or pad `plane` from `source` to `target`. A disk-backed plane stays on disk if the windows are equal."""
    return plane if source == target else reframe(plane[:], source, target)
