"""The Halftone node."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.window import Placement
from acutance.core.colour import conversion
from acutance.core.halftone.bands import Band, split_page, upscale_in_bands
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import INKS, Part, Plate
from acutance.core.plate.plane_store import Plane, concatenate_bands
from acutance.core.resize.baseline import BaselineResizer
from acutance.core.resize.plate_resizer import Resize
from acutance.core.resize.view_resizer import LayerUpscaler
from acutance.nodes.artwork.srgb_conversion import convert_to_layer_planes, extract_srgb
from acutance.nodes.declaration import ImageNode, RunsNetworks
from acutance.nodes.framework.fields import NotInHosts, Resizes
from acutance.nodes.framework.parameters import Format, Layers
from acutance.nodes.framework.placeholders import describe_resized_plate

# The methods need torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.halftone.methods import PageUpscaler

log = logging.getLogger(__name__)

# The number of each resolution unit in an inch.
_UNITS_PER_INCH = {"cm": 2.54, "centimeter": 2.54, "m": 0.0254, "meter": 0.0254, "mm": 25.4}


def _get_dots_per_inch(part: Part) -> float | None:
    density = part.header.get_float_attribute("XResolution")
    # JPEG stores a density of 1 when it has none.
    return density * _UNITS_PER_INCH.get(part.header.get_string_attribute("ResolutionUnit"), 1) if density > 1 else None


class Halftone(RunsNetworks, ImageNode):
    """Upscales halftone print and keeps its dots.

    Binary plates come out as binary plates with the same screen in pixels, so a larger result has more dots across.
    In a scan the dots grow with the image.
    """

    models: ClassVar[tuple[str, ...]] = ("preprint", "scanner", "scan", "descreen")

    source: ImageNode
    """CMYK or one-ink plates, or an RGB, CMYK or grey scan."""
    scale: Annotated[float, Resizes] = Field(2.0, ge=1, le=16)
    """How much larger to make the image. Binary plates are screened again at that size."""
    format: Annotated[Format | None, NotInHosts] = None
    """The size to fit the image into, in place of `scale`: such as `3840x2160`, `UHD` or `4K`. `3840x` and `x2160` fix
    one dimension."""
    kind: Literal["auto", "preprint", "scan"] = "auto"
    """What the source is: `preprint` gives crisp binary dots, and `scan` keeps the soft dots of paper. `auto` takes an
    image whose every ink is on or off for pre-print. Choose `scan` for a one-bit scan of a printed page."""
    descreen: bool = False
    """Remove the dots, and keep the lettering sharp. Use it where the print will be shown small, and would shimmer."""
    layers: Layers = {}

    @model_validator(mode="after")
    def _reject_scale_with_format(self) -> Self:
        if self.format and "scale" in self.model_fields_set:
            raise ValueError(f"scale is {self.scale:g} and format is {self.format}; give one, not both")
        return self

    def _plan_resize(self, plate: Plate) -> Resize:
        return Resize.for_scale_or_format(plate, self.scale, self.format, self.layers)

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        return describe_resized_plate(plate, self._plan_resize(plate))

    def render(self, frame: int) -> Plate:
        plate = self.source.plate(frame)
        resize = self._plan_resize(plate)
        upscale_layer = partial(self._upscale_layer, plate, resize.placement)
        return resize.apply(plate, LayerUpscaler(upscale_layer, covers_target_window=True))

    def _upscale_layer(self, plate: Plate, placement: Placement, part: Part, layer: Layer) -> Sequence[Plane]:
        from acutance.core.halftone import cut_out, methods

        window = part.data_window
        has_alpha = bool(layer.alpha) and layer.channels != INKS

        def read_rows(rows: slice) -> tuple[Pixels, Pixels]:
            """Return the transmittance of `rows` of the layer, and of the opaque page that it was cut from."""
            transmittance = _to_transmittance(plate, part.slice_rows(rows.start, rows.stop), layer)
            return transmittance, cut_out.recover_page(transmittance) if has_alpha else transmittance

        def upscale_band(band: Band) -> Pixels:
            rows, _ = band.network_window.to_slices(window)
            transmittance, page = read_rows(rows)
            if isinstance(upscaler, methods.BinaryPlateUpscaler):
                upscaled = upscaler.rescreen_band(page, band)
            else:
                upscaled = _resize_to_target(band.crop_for_resize(upscaler.upscale_band(page, rows.start), 2), band)
            if has_alpha:
                upscaled = cut_out.reapply_alpha(
                    upscaled, band.crop_for_resize(page, 1), band.crop_for_resize(transmittance, 1), band
                )
            return _from_transmittance(plate, layer, upscaled)

        # The full page is in memory only while it is measured.
        full_page = np.empty((_count_page_channels(layer), window.height, window.width), np.float32)
        for rows in split_page(window.height, window.width):
            _, full_page[:, rows] = read_rows(rows)
        upscaler = self._create_upscaler(full_page, plate.name, part, layer)
        del full_page
        bands = upscale_in_bands(upscale_band, window, placement, upscaler.margin)
        return concatenate_bands(bands, placement.map_window(window).height)

    def _create_upscaler(self, page: Pixels, name: str, part: Part, layer: Layer) -> PageUpscaler:
        """Return the upscaler that suits `page`, and log its measurements under the plate's `name`."""
        from acutance.core.halftone import measure, methods, networks, preprint

        if self.kind == "preprint" or (self.kind == "auto" and preprint.is_binary(page)):
            upscaler = methods.BinaryPlateUpscaler(self.network(networks.ToneRecoverer), page)
            ink_names = layer.channels if len(upscaler.screens) > 1 else ["ink"]
            for ink, screen, transmittance in zip(ink_names, upscaler.screens, page, strict=False):
                fallback_description = "no regular screen" if transmittance.min() < 0.5 else "empty"
                log.info(
                    "%s: %s: %s",
                    name,
                    ink,
                    screen.describe(_get_dots_per_inch(part)) if screen else fallback_description,
                )
            return methods.DescreeningUpscaler(upscaler) if self.descreen else upscaler
        if self.descreen:
            return methods.DescreeningUpscaler(methods.ScanUpscaler(self.network(networks.Descreener)))
        measurements = measure.measure_scan(self.network(measure.ScanEstimator), page)
        log.info("%s: %s", name, measure.describe_measurements(measurements))
        return methods.ScanUpscaler(self.network(networks.ScanUpscalingNetwork), measurements)


def _resize_to_target(upscaled: Pixels, band: Band) -> Pixels:
    """Return the (channels, h, w) `upscaled`, which covers `band`'s resize window at 2x, over its target window.

    A second pass of the network would restore a finer screen that does not exist, as coloured speckle in the blacks.
    """
    placement = band.placement.scale_source(2)
    if all(scale == 1 for scale in placement.scales):
        return upscaled
    resizer = BaselineResizer.from_placement(placement, band.resize_window.scale(2))
    resized = np.stack(resizer.resize_image(list(upscaled), len(upscaled)))
    return resized.clip(upscaled.min(initial=0), upscaled.max(initial=1), out=resized)


def _count_page_channels(layer: Layer) -> int:
    """Return the number of channels in `layer`'s page: 1 for grey, 3 for RGB and 4 for inks."""
    if layer.channels == INKS:
        return len(INKS)
    return 3 if len(layer.channels) > 1 else 1


def _to_transmittance(plate: Plate, part: Part, layer: Layer) -> Pixels:
    """Return `layer` as (channels, h, w): the transmittance of each channel or ink, then a colour layer's alpha."""
    if layer.channels == INKS:
        return 1 - fill_non_finite(part.pixels(INKS).transpose(2, 0, 1))
    planes = extract_srgb(plate, part, layer).transpose(2, 0, 1)
    alpha_indices = [3] if layer.alpha else []
    return planes[[*range(_count_page_channels(layer)), *alpha_indices]]


def _from_transmittance(plate: Plate, layer: Layer, transmittance: Pixels) -> Pixels:
    """Return `transmittance` as `layer`'s planes, the inverse of `_to_transmittance`. It may work in place."""
    if layer.channels == INKS:
        return np.subtract(1, transmittance, out=transmittance)
    channel_count = _count_page_channels(layer)
    if conversion.get_transfer_type(plate.colorspace) != "linear" and channel_count == len(layer.channels):
        return transmittance
    alpha = transmittance[channel_count] if layer.alpha else np.ones_like(transmittance[0])
    return convert_to_layer_planes(
        plate, layer, np.moveaxis(np.stack([*transmittance[:channel_count]] * (3 // channel_count) + [alpha]), 0, -1)
    )
