"""Resizing a view's layers to match its resized beauty, so that a comp that was built on them still works."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.plate.layers import Layer, get_cryptomatte_name, is_alpha
from acutance.core.plate.plane_store import Plane
from acutance.core.resize.baseline import BaselineResizer
from acutance.core.resize.cryptomatte import resize_cryptomatte
from acutance.core.resize.guided_nearest import PixelMoves, find_pixel_moves
from acutance.core.resize.normal_maps import resize_normal_map
from acutance.core.resize.pass_decomposition import PassRelations, get_layer_key
from acutance.core.resize.pass_resizer import PassResizer
from acutance.core.resize.view_resizer import ViewResizer, reframe_plane

# A raw light may be this many times the brightest adjacent source pixel. Any excess goes into its filter, up to white.
_MAX_LIGHT_RATIO = 1.5
# A darker filter does not determine the light on it, which is then resized with a triangle filter.
_MIN_FILTER_VALUE = 1e-5
# Mattes whose sum stays below this, which allows for rounding, partition each pixel.
_MAX_PARTITION_SUM = 1.01


class ResizedChannel(NamedTuple):
    """One channel of `layer`, whose `plane` covers its part's target data window."""

    layer: Layer
    name: str
    plane: Plane


class LayerResizer:
    """Resizes the layers of `view`, guided by `resized_beauty`, the result of `view.resize_beauty`."""

    def __init__(self, view: ViewResizer, resized_beauty: Mapping[str, Plane]) -> None:
        self._view = view
        self._resized_beauty = resized_beauty
        self._pass_resizers: dict[str, PassResizer] = {}

    def resize_blended_layers(self, relations: PassRelations) -> Iterator[ResizedChannel]:
        """Yield every channel except those of data and vector layers, which are never blended.

        Layers are computed on demand, so that the caller can store each one before the next takes memory.
        """
        view = self._view
        if view.beauty:
            yield from self._fit_planes_to_part(view.beauty, self._resized_beauty)
        for layer in view.layers:
            if layer.treatment == "colour":
                if layer is not view.beauty and get_layer_key(layer) not in relations.filters:
                    yield from self._resize_colour_layer(layer, relations)
            elif layer.treatment == "matte":
                yield from self._resize_matte_layer(layer)
            elif layer.treatment == "normal":
                planes = resize_normal_map(view.plate.parts[layer.part], layer, view.create_baseline([layer]))
                yield from (ResizedChannel(layer, name, plane) for name, plane in planes.items())
        rank_layers = sorted(
            (layer for layer in view.layers if layer.treatment == "cryptomatte"), key=get_cryptomatte_name
        )
        for _, layers in groupby(rank_layers, get_cryptomatte_name):
            yield from self._resize_cryptomatte(list(layers))

    def find_data_moves(self) -> PixelMoves | None:
        """Return the moves that align data layers with the upscaled beauty, or None if the view lacks either."""
        view = self._view
        data_layers = [layer for layer in view.layers if layer.treatment in ("data", "vector")]
        if not (view.beauty and view.upscaler and data_layers):
            return None
        data_planes = (
            [view.plate.parts[layer.part].get_plane(name, view.baseline.source) for name in layer.channels]
            for layer in data_layers
        )
        colours = [self._resized_beauty[name][:] for name in view.beauty.channels]
        alpha = self._resized_beauty[view.beauty.alpha][:] if view.beauty.alpha else None
        return find_pixel_moves(data_planes, colours, alpha, view.baseline)

    def _resize_colour_layer(self, layer: Layer, relations: PassRelations) -> Iterator[ResizedChannel]:
        """Resize a pass, or a filter together with the raw lights that it multiplies."""
        view = self._view
        key = get_layer_key(layer)
        if key in relations.albedos:
            planes = self._resize_albedo(layer)
            lights = [
                light
                for light in view.layers
                if light.treatment == "colour" and relations.filters.get(get_layer_key(light)) == key
            ]
            if lights:
                yield from self._resize_raw_lights(lights, layer, planes)
        elif (containment := relations.containment.get(key, 0.0)) > 0:
            planes = {
                name: self._resize_as_pass(view.get_source_plane(layer, name), index)
                for index, name in enumerate(layer.channels)
            }
            planes |= self._resize_pass_alpha(layer)
            if containment < 1:
                planes = {
                    name: baseline + containment * (planes[name] - baseline)
                    for name, baseline in view.resize_with_baseline(layer).items()
                }
        else:
            planes = view.resize_with_baseline(layer)
        yield from self._fit_planes_to_part(layer, planes)

    def _resize_albedo(self, layer: Layer) -> dict[str, Pixels]:
        view = self._view
        if not (view.upscaler and view.upscaler.albedo):
            return view.resize_with_baseline(layer)
        window = view.baseline.source
        sources = np.stack([view.get_source_plane(layer, name) for name in layer.channels])
        upscaled = view.fit_to_target(view.upscaler.albedo(layer, sources, window), window, len(sources))
        planes = [plane.clip(None, max(1, source.max())) for plane, source in zip(upscaled, sources, strict=True)]
        return view.mix_with_baseline(layer, [*planes, *self._resize_pass_alpha(layer).values()])

    def _resize_raw_lights(
        self, lights: Sequence[Layer], albedo: Layer, filters: dict[str, Pixels]
    ) -> Iterator[ResizedChannel]:
        """Resize `lights` so that each one, times the resized `filters` of `albedo`, is its term of the beauty.

        Where a light would become a firefly, its entry in `filters` is raised in place.
        """
        view = self._view
        triangle = view.baseline.triangle
        for index, name in enumerate(albedo.channels):
            source_filter = view.get_source_plane(albedo, name)
            source_lights = [view.get_source_plane(light, light.channels[index]) for light in lights]
            terms = [self._resize_as_pass(plane * source_filter, index) for plane in source_lights]
            max_lights = (-_MAX_LIGHT_RATIO * triangle.compute_minimum(-np.abs(plane)) for plane in source_lights)
            lower_bounds = (np.abs(term) / limit.clip(1e-20) for term, limit in zip(terms, max_lights, strict=True))
            min_filter = reduce(np.maximum, lower_bounds).clip(0, max(1, source_filter.max()))
            filters[name] = np.where(min_filter > 0, np.maximum(filters[name], min_filter), filters[name])
            is_black = np.abs(filters[name]) < _MIN_FILTER_VALUE
            for light, source_light, term in zip(lights, source_lights, terms, strict=True):
                plane = np.divide(term, filters[name], out=triangle(source_light), where=~is_black)
                yield self._fit_to_part(light, light.channels[index], plane, view.baseline.target)
        for light in lights:
            yield from self._fit_planes_to_part(light, self._resize_pass_alpha(light))

    def _resize_matte_layer(self, layer: Layer) -> Iterator[ResizedChannel]:
        baseline = self._view.create_baseline([layer])
        sources = {name: self._view.get_source_plane(layer, name, baseline.source) for name in layer.channels}
        planes = {name: self._resize_matte(layer, source, baseline) for name, source in sources.items()}
        # Mattes that partition each pixel, as a puzzle matte's do, must keep their sum.
        names = [name for name in sources if not is_alpha(name) and sources[name].min() >= 0]
        if len(names) > 1 and (total := reduce(np.add, (sources[name] for name in names))).max() < _MAX_PARTITION_SUM:
            target_sum = self._resize_matte(layer, total, baseline)
            actual_sum = reduce(np.add, (planes[name] for name in names))
            gain = np.divide(target_sum, actual_sum, out=np.zeros_like(target_sum), where=actual_sum > 1e-6)
            planes |= {name: np.minimum(planes[name] * gain, sources[name].max(initial=1)) for name in names}
        yield from (ResizedChannel(layer, name, plane) for name, plane in planes.items())

    def _resize_matte(self, layer: Layer, plane: Pixels, baseline: BaselineResizer) -> Pixels:
        """Resize the matte `plane` of `layer` from the source window of `baseline` to its target window."""
        view = self._view
        if (min_value := plane.min()) == plane.max():
            return np.full((baseline.target.height, baseline.target.width), min_value)
        beauty = view.beauty
        if (
            beauty
            and beauty.alpha
            and baseline.source == view.baseline.source
            and np.array_equal(plane, view.get_source_plane(beauty, beauty.alpha))
        ):
            return self._resized_beauty[beauty.alpha][:]
        if not (view.upscaler and view.upscaler.matte):
            return baseline.resize_matte(plane)
        (upscaled,) = view.fit_to_target(
            view.upscaler.matte(layer, plane[None], baseline.source), baseline.source, colour_count=0
        )
        return upscaled if view.mix == 1 else view.mix * upscaled + (1 - view.mix) * baseline.resize_matte(plane)

    def _resize_cryptomatte(self, layers: Sequence[Layer]) -> Iterator[ResizedChannel]:
        view = self._view
        baseline = view.create_baseline(layers)
        resize_matte = partial(self._resize_matte, layers[0], baseline=baseline)
        refines_edges = bool(view.upscaler and view.upscaler.matte)
        for layer, name, plane in resize_cryptomatte(
            view.plate, layers, baseline, resize_matte, refines_edges=refines_edges
        ):
            yield self._fit_to_part(layer, name, plane, baseline.target)

    def _resize_pass_alpha(self, layer: Layer) -> dict[str, Pixels]:
        """Resize the alpha of the pass `layer`, if it has one. It is blended as its colour is, to stay in register."""
        if not layer.alpha:
            return {}
        view = self._view
        beauty = view.beauty
        alpha = view.get_source_plane(layer, layer.alpha)
        if not (beauty and beauty.alpha) or alpha.min() == alpha.max():
            return {layer.alpha: view.baseline.triangle(alpha)}
        if np.array_equal(alpha, view.get_source_plane(beauty, beauty.alpha)):
            return {layer.alpha: self._resized_beauty[beauty.alpha][:]}
        return {layer.alpha: np.minimum(self._resize_as_pass(alpha, len(beauty.channels)), alpha.max(initial=1))}

    def _resize_as_pass(self, plane: Pixels, channel_index: int) -> Pixels:
        """Resize `plane` as an additive component of the beauty's channel at `channel_index`."""
        view = self._view
        assert view.beauty
        name = view.beauty.all_channels[channel_index]
        if name not in self._pass_resizers:
            self._pass_resizers[name] = PassResizer.from_beauty(
                view.baseline, view.get_source_plane(view.beauty, name), self._resized_beauty[name][:]
            )
        return self._pass_resizers[name].resize_plane(plane)

    def _fit_planes_to_part(self, layer: Layer, planes: Mapping[str, Plane]) -> Iterator[ResizedChannel]:
        """Yield the channels of `layer` from `planes`, which cover the target window of the view's baseline."""
        for name, plane in planes.items():
            yield self._fit_to_part(layer, name, plane, self._view.baseline.target)

    def _fit_to_part(self, layer: Layer, name: str, plane: Plane, window: Window) -> ResizedChannel:
        """Reframe `plane`, which covers `window`, to the target data window of the part that holds `layer`."""
        part_window = self._view.placement.map_window(self._view.plate.parts[layer.part].data_window)
        return ResizedChannel(layer, name, reframe_plane(plane, window, part_window))
