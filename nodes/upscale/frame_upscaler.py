"""The blind method for one frame: its beauties, mattes and albedos. It takes plain data, and refers to no node."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from acutance.core.arrays.array_types import Pixels, ResultCache
from acutance.core.arrays.window import Window, reframe
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.blind.physics.letterbox import find_active_area
from acutance.core.blind.restoration.deblur import Deblurrer, RegionDeblurrer, deblur_regions
from acutance.core.blind.restoration.upscaler import TiledUpscaler
from acutance.core.blind.temporal.gather import Neighbour
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part, Plate
from acutance.core.resize.view_resizer import LayerUpscaler
from acutance.kernels.point_spread import PointSpread
from acutance.nodes.upscale.lineariser import Lineariser


@dataclass(frozen=True, kw_only=True)
class FrameUpscaler:
    """Upsamples layers by 2, `pass_count` times. They may be cropped from `full_frame`.

    `kernel_fields`, which cover the data windows of `full_frame`, and `tiled_upscalers` are keyed by part index.
    A layer uses those of the part that holds its view's entry in `beauties` or, without one, those of its own part.
    `neighbours` is keyed by beauty. A beauty need be valid only inside `region_of_interest`, in plate pixels.
    `cache` may store results that depend on neither mix nor grain.
    """

    full_frame: Plate
    lineariser: Lineariser
    beauties: Mapping[str, Layer]
    kernel_fields: Mapping[int, KernelField]
    tiled_upscalers: Mapping[int, TiledUpscaler]
    neighbours: Mapping[Layer, Sequence[Neighbour]]
    pass_count: int
    proxy_scale: float
    region_of_interest: Window | None
    cache: ResultCache

    def to_layer_upscaler(self) -> LayerUpscaler:
        """Return this upscaler as `Resize.apply` takes it."""
        return LayerUpscaler(self.upscale_beauty, self.upscale_matte, self.upscale_albedo)

    def upscale_beauty(self, part: Part, layer: Layer) -> Pixels:
        """Return the upscaled (channels, h, w) planes of the beauty `layer` in `part`."""
        planes = self.lineariser.decode_layer(part, layer)
        field = self._crop_kernel_field(layer.part, part.data_window)
        region = self.region_of_interest and _get_relative_overlap(self.region_of_interest, part.data_window)

        def cache_for_layer(name: Hashable, function: Callable[[], Any]) -> Any:
            return self.cache((layer, name), function)

        active_area = cache_for_layer("active_area", partial(self._find_active_area, part, layer, planes, field))
        neighbours = self.neighbours.get(layer, ())
        if any(kernel.spread for kernel in field.kernels):
            planes = self._deblur_beauty(part, layer)
            # They still have the blur.
            neighbours = ()
        upscaler = replace(self.tiled_upscalers[layer.part], cache=cache_for_layer)
        upscaled = upscaler.upscale_image(
            planes,
            field,
            self.pass_count,
            has_alpha=layer.alpha is not None,
            active_area=active_area,
            neighbours=neighbours,
            origin=(part.data_window.y, part.data_window.x),
            region_of_interest=region,
        )
        return self.lineariser.encode_planes(upscaled, layer)

    def upscale_matte(self, layer: Layer, planes: Pixels, window: Window) -> Pixels:
        """Upscale the (1, h, w) `planes` of the matte `layer`, which cover `window`."""
        part_index = self.beauties.get(layer.view, layer).part
        field = self._crop_kernel_field(part_index, window)
        plane = planes[0]
        for deblurrer, weight in self._list_deblurrers(part_index, window):
            plane = deblurrer.deblur_matte(plane, weight)
        return self.tiled_upscalers[part_index].upscale_matte(plane, field, self.pass_count)[None]

    def upscale_albedo(self, layer: Layer, planes: Pixels, window: Window) -> Pixels:
        """Upscale the (channels, h, w) `planes` of the albedo `layer`, which cover `window`."""
        part_index = self.beauties[layer.view].part
        upscaler = self.tiled_upscalers[part_index]
        # An albedo lies between 0 and 1, whatever the shot's exposure.
        upscaler = replace(upscaler, transform=replace(upscaler.transform, exposure=0.0, peak=1.0))
        decoded = self.lineariser.decode_planes(planes.copy(), layer)
        field = self._crop_kernel_field(part_index, window)
        upscaled = upscaler.upscale_image(decoded, field, self.pass_count, has_alpha=False)
        return self.lineariser.encode_planes(upscaled, layer)

    def _deblur_beauty(self, part: Part, layer: Layer) -> Pixels:
        """Return the decoded planes of the beauty `layer` in `part`, without their kernels' defocus or motion blur."""
        # The full frame is deblurred, so that a crop has the same pixels.
        full_part = self.full_frame.parts[layer.part]
        source = part if part.data_window == full_part.data_window else full_part
        regions = self._list_deblurrers(layer.part, source.data_window)
        planes = deblur_regions(self.lineariser.decode_layer(source, layer), regions, has_alpha=layer.alpha is not None)
        return np.stack([reframe(plane, source.data_window, part.data_window) for plane in planes])

    def _list_deblurrers(self, part_index: int, window: Window) -> list[RegionDeblurrer]:
        """Return a deblurrer over `window` for each defocus or motion blur in the kernels of part `part_index`."""
        # `grain` applies when the result is upscaled.
        upscaler = replace(self.tiled_upscalers[part_index], grain=1.0)
        regions: dict[PointSpread, RegionDeblurrer] = {}
        for kernel in self._crop_kernel_field(part_index, window).kernels:
            if spread := kernel.spread:
                weight = np.ones((window.height, window.width), np.float32) if kernel.weight is None else kernel.weight
                deblurrer = Deblurrer(upscaler=upscaler, spread=spread, noise=kernel.noise)
                regions[spread] = RegionDeblurrer(
                    deblurrer, weight + (regions[spread].weight if spread in regions else 0)
                )
        return list(regions.values())

    def _find_active_area(self, part: Part, layer: Layer, planes: Pixels, field: KernelField) -> Window:
        """Return the area of `planes`, the decoded `layer` of `part`, that lies inside any letterbox bars."""
        # Bars are detected in the full frame, so that a crop has the same pixels.
        full_part = self.full_frame.parts[layer.part]
        if part.data_window != full_part.data_window:
            planes = self.lineariser.decode_layer(full_part, layer)
        taps = [kernel.taps for kernel in field.kernels]
        area = find_active_area(planes[: len(layer.channels)], linear=self.lineariser.is_linear, kernels=taps)
        return _get_relative_overlap(area.translate(full_part.data_window.x, full_part.data_window.y), part.data_window)

    def _crop_kernel_field(self, part_index: int, window: Window) -> KernelField:
        """Return the kernels of part `part_index` over `window`, scaled for the proxy."""
        data = self.full_frame.parts[part_index].data_window
        return self.kernel_fields[part_index].crop(window.translate(-data.x, -data.y)).scale_for_proxy(self.proxy_scale)


def _get_relative_overlap(window: Window, data: Window) -> Window:
    """Return the intersection of `window` and `data`, relative to the origin of `data`."""
    return window.intersect(data).translate(-data.x, -data.y)
