"""The Recolour node."""

import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Placement, Window
from acutance.core.clipart import colours
from acutance.core.clipart.palette import parse_colour
from acutance.core.colour.conversion import convert_inks_to_rgb
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import Layer, extract_rgba, picture_layer
from acutance.core.plate.mattes import extract_matte, fit_matte
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.orientation import get_pixel_aspect
from acutance.core.resize.plate_resizer import Resize, downsample_plate
from acutance.nodes.artwork.srgb_conversion import convert_from_srgb, convert_to_srgb, extract_srgb
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.fields import NotInHosts, Resizes
from acutance.nodes.framework.parameters import ListText, make_text_validator
from acutance.nodes.framework.placeholders import add_placeholder_channels, describe_resized_plate

if TYPE_CHECKING:
    from acutance.core.clipart.shapes import Shapes

log = logging.getLogger(__name__)

# In sRGB from 0 to 1: the maximum distance of a pixel from a swap's source colour. It allows for 8-bit rounding.
_MAX_SWAP_DISTANCE = 2.5 / 255
# To select regions of outlines, they are rasterised at up to this many samples in x and y for each of the drawing's
# pixels, and at most this many in all.
_OUTLINE_OVERSAMPLING = 4
_MAX_OUTLINE_SAMPLES = 2**24


def _parse_swaps(text: str) -> list[tuple[Pixels, Pixels]]:
    """Return the (source, target) RGBA colours of each swap in `text`."""
    swaps = []
    for entry in filter(str.strip, text.split(",")):
        source, equals, target = entry.partition("=")
        if not equals:
            raise ValueError(f"{entry.strip()!r} is not a swap such as ff0000=0044cc")
        swaps.append((parse_colour(source), parse_colour(target)))
    return swaps


def _parse_points(text: str) -> list[tuple[float, float]]:
    """Return the (x, y) pairs in `text`, whose numbers are separated by commas, semicolons or spaces."""
    error = ValueError(f"{text!r} is not a list of points such as 12,30 or 12,30;40,8")
    try:
        numbers = [float(word) for word in text.replace(",", " ").replace(";", " ").split()]
    except ValueError:
        raise error from None
    if len(numbers) % 2 or not all(map(math.isfinite, numbers)):
        raise error
    return list(zip(numbers[::2], numbers[1::2], strict=True))


class Recolour(ImageNode):
    """Changes the flat colours of a ClipArt result, everywhere or in chosen connected regions.

    It can also anti-alias the result back to the drawing's size.
    """

    source: ImageNode
    """An image of flat colours."""
    matte: ImageNode | None = None
    """Selects the connected regions to change. Each patch of it takes the regions that it mostly covers or, if there
    are none, the one that it overlaps most. So draw roughly around a region, or put a dab inside it."""
    reference: Annotated[ImageNode | None, NotInHosts] = None
    """The drawing before ClipArt, if `point` and `matte` refer to its pixels and not to those of `source`."""
    swap: Annotated[ListText, make_text_validator(_parse_swaps)] = ""
    """Old and new sRGB colours, as in `ff0000=0044cc, ffffff=00000000`. Two more digits give alpha. With `point` or
    `matte`, only the selected regions change."""
    point: Annotated[ListText, make_text_validator(_parse_points), NotInHosts] = ""
    """Selects the connected region at a pixel, as `X,Y` from the top left. Give several as `12,30;40,8`."""
    fill: Annotated[str, make_text_validator(parse_colour)] | None = None
    """The new sRGB colour of the selected regions, whatever their old one, such as `0044cc`. `swap` overrides it."""
    reduce: Annotated[Literal[1, 2, 4, 8], Resizes] = 1
    """Divide the size by this, which anti-aliases the edges. Use ClipArt's `scale` to get the drawing's size back."""

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        if self.fill and not self._has_selection:
            raise ValueError(f"fill is {self.fill}, but no region is selected; give a point or a matte")
        if self._points and not self._target_colours:
            raise ValueError(f"point is {self.point}, but there is no new colour; give fill or swap")
        return self

    @property
    def _swaps(self) -> list[tuple[Pixels, Pixels]]:
        return _parse_swaps(self.swap)

    @property
    def _points(self) -> list[tuple[float, float]]:
        return _parse_points(self.point)

    @property
    def _has_selection(self) -> bool:
        return bool(self._points or self.matte)

    @property
    def _target_colours(self) -> list[Pixels]:
        return [target for _, target in self._swaps] + ([parse_colour(self.fill)] if self.fill else [])

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        if self._target_colours:
            self._map_points(frame)
            if self.matte:
                extract_matte(self.matte.description(frame))
            plate = convert_inks_to_rgb(plate)
            layer = picture_layer(plate)
            part, names, alpha = self._add_target_channels(plate.parts[layer.part], layer)
            plate = plate.with_part(layer.part, add_placeholder_channels(part, (*names, alpha) if alpha else names))
        return describe_resized_plate(plate, Resize.for_downsampling(plate, self.reduce, {}))

    def render(self, frame: int) -> Plate:
        plate = self.source.plate(frame)
        if self._target_colours:
            plate = self._recolour_plate(frame, convert_inks_to_rgb(plate))
        return plate if self.reduce == 1 else downsample_plate(plate, self.reduce, {}, self._downsample_by_box)

    def render_shapes(self, frame: int) -> Shapes | None:
        if not (shapes := self.source.get_shapes(frame)):
            return None
        plate = self.source.description(frame)
        palette, is_changed = self._change_colours(plate, shapes.palette, convert_to_srgb(plate, shapes.palette))
        if self._has_selection:
            is_selected = self._select_border_sides(frame, shapes, is_changed)
            sides = shapes.sides + len(palette) * is_selected
            shapes = replace(shapes, sides=sides, palette=np.concatenate([shapes.palette, palette]))
        else:
            shapes = replace(shapes, palette=palette)
        return shapes.transform(1 / self.reduce, 1 / self.reduce)

    def _change_colours(self, plate: Plate, values: Pixels, srgb: Pixels) -> tuple[Pixels, NDArray[np.bool_]]:
        """Return the (..., 4) `values` swapped or filled, and a mask of those. `srgb` holds `values` in sRGB."""
        result = values.copy()
        is_changed = np.full(values.shape[:-1], bool(self.fill))
        if self.fill:
            result[:] = convert_from_srgb(plate, parse_colour(self.fill))
        for source, target in self._swaps:
            is_match = colours.compute_distance(srgb, source) < _MAX_SWAP_DISTANCE
            result[is_match] = convert_from_srgb(plate, target)
            is_changed |= is_match
        return result, is_changed

    def _recolour_plate(self, frame: int, plate: Plate) -> Plate:
        from acutance.core.clipart.edges import EdgeBlends
        from acutance.core.clipart.regions import label_colours

        layer = picture_layer(plate)
        part = plate.parts[layer.part]
        before = extract_rgba(part, layer)
        srgb = extract_srgb(plate, part, layer)
        blends = EdgeBlends.from_image(before)
        if self._has_selection:
            srgb = blends.remove_antialiasing(srgb)
        after, is_changed = self._change_colours(plate, before, srgb)
        if self._has_selection:
            is_selected = self._select_pixels(frame, label_colours(srgb), is_changed, part.data_window)
            np.copyto(after, before, where=~is_selected[..., None])
        pixels = blends.propagate_change(before, after)
        part, names, alpha = self._add_target_channels(part, layer)
        part = part.with_pixels(names, pixels[..., : len(names)])
        return plate.with_part(layer.part, part.with_pixels([alpha], pixels[..., 3:]) if alpha else part)

    def _get_reference_placement(self, frame: int) -> Placement:
        """Return the mapping to `source` from the display window that `point` and `matte` refer to."""
        plate = self.source.description(frame)
        display = plate.display_window
        if not self.reference:
            return Placement(display, display)
        reference = self.reference.description(frame)
        pixel_aspect = get_pixel_aspect(reference.parts[0]) / get_pixel_aspect(plate.parts[0])
        fitted = Placement.from_format(reference.display_window, display.width, display.height, pixel_aspect)
        return replace(fitted, target=fitted.target.translate(display.x, display.y))

    def _map_points(self, frame: int) -> list[tuple[float, float]]:
        """Return each point's pixel centre in `source`, as (x, y). Raise `AcutanceError` if one is outside it."""
        placement = self._get_reference_placement(frame)
        _, _, width, height = placement.source
        for x, y in self._points:
            if not (0 <= x < width and 0 <= y < height):
                name = (self.reference or self.source).description(frame).name
                raise AcutanceError(f"{name}: point {x:g},{y:g} is outside the image, which is {width}x{height}")
        scale_x, scale_y = map(float, placement.scales)
        target = placement.target
        return [(target.x + (x + 0.5) * scale_x, target.y + (y + 0.5) * scale_y) for x, y in self._points]

    def _select_pixels(
        self, frame: int, labels: NDArray[np.int16], is_changed: NDArray[np.bool_], window: Window, factor: int = 1
    ) -> NDArray[np.bool_]:
        """Return a mask of the selected regions of `labels`, within the mask `is_changed`.

        They cover `window` of `source`, at `factor` times its size. Log a warning if nothing is selected.
        """
        from acutance.core.clipart.regions import select_regions

        window = window.scale(factor)
        indices = (
            (math.floor(y * factor) - window.y, math.floor(x * factor) - window.x) for x, y in self._map_points(frame)
        )
        points = [(row, column) for row, column in indices if 0 <= row < window.height and 0 <= column < window.width]
        matte = None
        if self.matte:
            display = self._get_reference_placement(frame).target.scale(factor)
            matte = fit_matte(extract_matte(self.matte.plate(frame)), display, window)
        is_selected = select_regions(labels, is_changed, points, matte)
        if not is_selected.any():
            name = self.source.description(frame).name
            log.warning("%s: no region is recoloured, since none that is selected has a colour to change", name)
        return is_selected

    def _select_border_sides(self, frame: int, shapes: Shapes, is_changed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return a mask of the `shapes.sides` of selected regions, of the colours that `is_changed` flags."""
        from acutance.core.clipart.regions import rasterise_labels, select_border_sides

        plate = self.source.description(frame)
        window = plate.parts[picture_layer(plate).part].data_window
        max_factor = math.isqrt(_MAX_OUTLINE_SAMPLES // (window.width * window.height))
        factor = max(1, min(math.ceil(_OUTLINE_OVERSAMPLING / shapes.pixel_size), max_factor))
        shapes = shapes.transform(factor, factor, -factor * window.x, -factor * window.y)
        labels = rasterise_labels(shapes, factor * window.height, factor * window.width)
        return select_border_sides(
            shapes, labels, self._select_pixels(frame, labels, is_changed[labels], window, factor)
        )

    def _add_target_channels(self, part: Part, layer: Layer) -> tuple[Part, tuple[str, ...], str | None]:
        """Return `part`, its colour channels and its alpha, with RGB or alpha added if the target colours need them."""
        names = layer.channels
        alpha = layer.alpha or ("A" if any(target[3] < 1 for target in self._target_colours) else None)
        if len(names) < 3 and any(np.ptp(target[:3]) for target in self._target_colours):
            return part.to_rgb(names), ("R", "G", "B"), alpha
        return part, names, alpha

    def _downsample_by_box(self, planes: Pixels, _layer: Layer) -> Pixels:
        blocks = planes.reshape(len(planes), -1, self.reduce, planes.shape[2] // self.reduce, self.reduce)
        means: Pixels = blocks.mean((2, 4))
        return means
