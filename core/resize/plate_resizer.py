"""Resizing a plate: its windows, its headers, and every layer according to its treatment."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.array_types import Pixels, ResultCache, compute_uncached
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.window import Placement, Window
from acutance.core.compiled.resample import resample, resample_nearest
from acutance.core.plate import straight_alpha
from acutance.core.plate.layers import Layer, Treatment, classify_layers, select_beauties
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.orientation import get_pixel_aspect
from acutance.core.plate.plane_store import Plane, PlaneStore, check_size
from acutance.core.resize.data_layers import resize_data_channel
from acutance.core.resize.guided_nearest import PixelMoves
from acutance.core.resize.headers import resize_header
from acutance.core.resize.layer_report import log_guessed_treatments, log_layer_roles
from acutance.core.resize.layer_resizer import LayerResizer
from acutance.core.resize.normal_maps import find_normal_maps
from acutance.core.resize.normalised_vectors import find_normalised_vectors
from acutance.core.resize.pass_decomposition import PassRelations, find_pass_relations
from acutance.core.resize.resolutions import parse_format
from acutance.core.resize.straight_alpha_resizer import resize_with_straight_alpha
from acutance.core.resize.view_resizer import LayerUpscaler, ViewResizer
from acutance.core.resize.wrap_modes import (
    BorderAlignment,
    EdgeMode,
    close_seam,
    get_wrapped_axes,
    has_samples_on_border,
    pad_wrapped_edges,
)

# A pixel aspect within this distance of 1 results only from the rounding of two densities.
_SQUARE_PIXEL_TOLERANCE = 0.002

# A part's index and a channel's name.
_ChannelKey = tuple[int, str]


@dataclass(frozen=True)
class Resize:
    """A change of size, with the treatment of a plate's layers and edges.

    `display` is the target display window. `mix` blends from the baseline resize, at 0, to the upscaler's result.
    `full_frame` is the plate in which pass relations are found, so that a crop of it is treated identically.
    `squares_pixels` means that `placement` removes the plate's pixel aspect. The caches are as in `ViewResizer`.
    """

    placement: Placement
    display: Window
    treatments: Mapping[str, Treatment] = field(default_factory=dict)
    mix: float = 1.0
    edges: EdgeMode = "auto"
    full_frame: Plate | None = None
    squares_pixels: bool = False
    cache: ResultCache = compute_uncached
    baseline_cache: ResultCache = compute_uncached

    @classmethod
    def for_scale_or_format(
        cls, plate: Plate, scale: float, size: str | None = None, treatments: Mapping[str, Treatment] = {}
    ) -> Self:
        """Return the resize of `plate` by `scale`, or into the format `size` as displayed if that is given."""
        detected = find_normal_maps(plate) | find_normalised_vectors(plate)
        # The user's treatments come last, so they override the detected ones.
        treatments = {name: value for name, value in detected.items() if name not in treatments} | dict(treatments)
        if size is None:
            placement = Placement.from_scale(plate.display_window, scale)
            return cls(placement, placement.target, treatments, full_frame=plate)
        width, height = parse_format(size)
        pixel_aspect = get_pixel_aspect(plate.parts[0])
        is_square = abs(pixel_aspect - 1) < _SQUARE_PIXEL_TOLERANCE
        placement = Placement.from_format(plate.display_window, width, height, 1 if is_square else pixel_aspect)
        display = Window(0, 0, width or placement.target.width, height or placement.target.height)
        return cls(placement, display, treatments, full_frame=plate, squares_pixels=not is_square)

    @classmethod
    def for_downsampling(cls, plate: Plate, factor: int, treatments: Mapping[str, Treatment]) -> Self:
        """Return the resize by which `downsample_plate` reduces `plate` by the integer `factor`."""
        placement = Placement(Window(0, 0, factor, factor), Window(0, 0, 1, 1))
        return cls(placement, placement.map_window(plate.display_window), treatments)

    def check_target_size(self, plate: Plate) -> None:
        """Raise `AcutanceError` if `plate` would exceed the size limits once resized."""
        for part in plate.parts:
            for window in self.placement.map_window(part.data_window), self.display:
                check_size(f"{plate.name}, once resized", window.width, window.height, len(part.channels))

    def get_target_display(self, plate: Plate, part: Part) -> Window:
        """Return the display window of `part`, which belongs to `plate`, once resized."""
        return (
            self.display
            if part.display_window == plate.display_window
            else self.placement.map_window(part.display_window)
        )

    def get_target_header(self, part: Part) -> oiio.ImageSpec:
        """Return the header of `part` once resized."""
        return resize_header(part.header, self.placement, squares_pixels=self.squares_pixels)

    def apply(self, plate: Plate, upscaler: LayerUpscaler | None = None) -> Plate:
        """Return `plate` resized, with `upscaler` if there is one. Handle straight alpha and wrapped edges."""
        layers = classify_layers(plate, self.treatments)
        resize_premultiplied = partial(self.apply_premultiplied, upscaler=upscaler)
        padded_plate = pad_wrapped_edges(plate, self.edges)
        result = resize_with_straight_alpha(padded_plate, layers, self.placement, resize_premultiplied)
        return self.trim_padding(result, plate)

    def trim_padding(self, result: Plate, original: Plate) -> Plate:
        """Return `result` without the padding that `pad_wrapped_edges` added to `original`."""
        for index, source in enumerate(original.parts):
            if not any(get_wrapped_axes(source, self.edges)):
                continue
            part = result.parts[index]
            window = self.placement.map_window(source.data_window)
            if has_samples_on_border(source):
                alignment = Resize(
                    BorderAlignment(source.data_window, window), result.display_window, self.treatments, edges="clamp"
                )
                part = replace(alignment.apply(result).parts[index], display_window=part.display_window)
                if part.data_window == window:
                    part = close_seam(part, source)
            result = result.with_part(index, part.reframe(part.data_window.intersect(window)))
        return result

    def apply_premultiplied(self, plate: Plate, upscaler: LayerUpscaler | None = None) -> Plate:
        """Resize the colour and alpha of `plate` together, as some upscalers require.

        Colour under zero alpha is only interpolated.
        """
        self.check_target_size(plate)
        store = PlaneStore()
        blended_planes: dict[_ChannelKey, Plane] = {}
        moves_by_view: dict[str, PixelMoves | None] = {}
        for index, view in enumerate(self._split_into_views(plate, upscaler if self.mix else None)):
            relations = self._find_pass_relations(view)
            if self.full_frame and index == 0:
                log_layer_roles(view.layers, view.beauty, relations)
            resizer = LayerResizer(view, view.resize_beauty())
            for layer, name, plane in resizer.resize_blended_layers(relations):
                blended_planes[layer.part, name] = store.add_plane(plane)
            moves_by_view[view.layers[0].view] = resizer.find_data_moves()
        return self.assemble_plate(plate, blended_planes, store, moves_by_view)

    def _split_into_views(self, plate: Plate, upscaler: LayerUpscaler | None) -> Iterator[ViewResizer]:
        layers = classify_layers(plate, self.treatments)
        beauties_by_view = select_beauties(layers)
        for view_name in dict.fromkeys(layer.view for layer in layers):
            yield ViewResizer(
                plate=plate,
                layers=[layer for layer in layers if layer.view == view_name],
                beauty=beauties_by_view.get(view_name),
                placement=self.placement,
                upscaler=upscaler,
                mix=self.mix,
                cache=self.cache,
                baseline_cache=self.baseline_cache,
            )

    def _find_pass_relations(self, view: ViewResizer) -> PassRelations:
        if not view.beauty:
            return PassRelations()
        passes = [layer for layer in view.layers if layer.treatment == "colour" and layer is not view.beauty]
        return find_pass_relations(self.full_frame or view.plate, view.beauty, passes)

    def assemble_plate(
        self,
        plate: Plate,
        blended_planes: Mapping[_ChannelKey, Plane],
        store: PlaneStore,
        moves_by_view: Mapping[str, PixelMoves | None] = {},
    ) -> Plate:
        """Return `plate` resized, from its `blended_planes`. Resize every other channel as data, into `store`.

        `moves_by_view` gives the data pixels that do not come from the nearest source pixel.
        """
        layers = {
            (layer.part, name): layer
            for layer in classify_layers(plate, self.treatments)
            for name in layer.all_channels
        }
        log_guessed_treatments(layers.values())
        parts = []
        for index, part in enumerate(plate.parts):
            channels = {}
            for name in part.channels:
                plane = blended_planes.get((index, name))
                if plane is None:
                    layer = layers[index, name]
                    moves = moves_by_view.get(layer.view)
                    plane = store.add_plane(resize_data_channel(part, layer, name, self.placement, moves))
                channels[name] = plane
            # A constant fill colour is dropped, because interpolating it would add invisible colours to flat artwork.
            hidden_names = part.hidden_planes if straight_alpha.has_hidden_image(part) else {}
            hidden = {
                name: self._resize_hidden_plane(part, name, interpolate=(index, name) in blended_planes)
                for name in hidden_names
            }
            data = self.placement.map_window(part.data_window)
            parts.append(
                Part(channels, data, self.get_target_display(plate, part), self.get_target_header(part), hidden)
            )
        return replace(plate, parts=tuple(parts))

    def _resize_hidden_plane(self, part: Part, channel: str, *, interpolate: bool) -> Plane:
        positions = self.placement.compute_positions(part.data_window, self.placement.map_window(part.data_window))
        plane = straight_alpha.unpremultiply_plane(part, channel)
        return resample(plane, *positions, "triangle") if interpolate else resample_nearest(plane, *positions)


def downsample_plate(
    plate: Plate, factor: int, treatments: Mapping[str, Treatment], downsample_layer: Callable[[Pixels, Layer], Pixels]
) -> Plate:
    """Downsample `plate` by exactly the integer `factor`, so an indivisible size is rounded up and never stretched.

    `downsample_layer` takes each colour or matte layer's (channels, h, w) planes, edge-padded to complete blocks.
    """
    resize = Resize.for_downsampling(plate, factor, treatments)
    store = PlaneStore()
    blended_planes: dict[_ChannelKey, Plane] = {}
    padded_plate = pad_wrapped_edges(plate, "auto")
    for layer in classify_layers(plate, treatments):
        if layer.treatment in ("colour", "matte"):
            part = padded_plate.parts[layer.part]
            blocks = resize.placement.map_window(part.data_window).scale(factor)
            padding_y = part.data_window.y - blocks.y, blocks.bottom - part.data_window.bottom
            padding_x = part.data_window.x - blocks.x, blocks.right - part.data_window.right
            planes = fill_non_finite(part.pixels(layer.all_channels).transpose(2, 0, 1))
            planes = np.pad(planes, ((0, 0), padding_y, padding_x), "edge")
            for name, plane in zip(layer.all_channels, downsample_layer(planes, layer), strict=True):
                blended_planes[layer.part, name] = store.add_plane(plane)
    return resize.trim_padding(resize.assemble_plate(padded_plate, blended_planes, store), plate)
