"""The ClipArt node."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.limits import MAX_PIXELS, ArtworkKind
from acutance.core.clipart.palette import format_palette, read_kind, read_palette
from acutance.core.colour.conversion import convert_inks_to_rgb
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import Layer, find_beauty, picture_layer
from acutance.core.plate.model import Part, Plate
from acutance.core.resize.plate_resizer import Resize
from acutance.core.resize.view_resizer import LayerUpscaler
from acutance.nodes.artwork.srgb_conversion import convert_from_srgb, convert_to_layer_planes, extract_srgb
from acutance.nodes.declaration import File, ImageNode, Request, RunsNetworks, Step
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import NotInHosts, Output, Prominent, Resizes
from acutance.nodes.framework.parameters import Format, Layers
from acutance.nodes.framework.placeholders import describe_resized_plate
from acutance.nodes.framework.sampling import sample_frames

if TYPE_CHECKING:
    from acutance.core.clipart.method import Artwork
    from acutance.core.clipart.rendering import ArtworkRenderer
    from acutance.core.clipart.shapes import Shapes

# The number of frames of a sequence from which its palette is estimated.
_SAMPLED_FRAME_COUNT = 9
# The minimum number of pixels of one exact colour that add it to a sequence's palette for one frame.
_MIN_PATCH_PIXELS = 12
# The scale at which flat art is not anti-aliased by default: that of the method's own labels.
_ALIASED_SCALE = 2


class PredictedArtwork(RunsNetworks, Step["Artwork"]):
    """A frame's beauty with the network's prediction, which the analysis and the render share."""

    models: ClassVar[tuple[str, ...]] = ("clipart",)

    source: ImageNode
    simplify: float

    def compute(self, frame: int) -> Artwork:
        plate = convert_inks_to_rgb(self.source.plate(frame))
        artwork = self.create_artwork(plate, picture_layer(plate))
        # Force the prediction, so that the cache records the result's full size.
        _ = artwork.is_photograph or artwork.kind
        return artwork

    def create_artwork(self, plate: Plate, layer: Layer) -> Artwork:
        from acutance.core.clipart.method import Artwork
        from acutance.core.clipart.network import ClipArtNetwork
        from acutance.core.weights import load_network

        image = extract_srgb(plate, plate.parts[layer.part], layer)
        network = self.network(ClipArtNetwork)
        classifier = None if network.can_classify else load_network(ClipArtNetwork, None, self.device)
        return Artwork(np.ascontiguousarray(image), network, self.simplify, classifier)


class ClipArt(RunsNetworks, ImageNode):
    """Turns a small logo, icon or sprite into a larger one with no blur, in the artist's own colours.

    All the frames of a sequence share one palette.
    """

    models: ClassVar[tuple[str, ...]] = PredictedArtwork.models

    source: ImageNode
    """The drawing."""
    scale: Annotated[float, Resizes, Prominent] = Field(2.0, ge=0.25, le=64)
    """How much larger to make it."""
    format: Annotated[Format | None, NotInHosts] = None
    """The size to fit the image into, in place of `scale`: such as `1200x400`, `HD` or `4K`. `1200x` and `x400` fix
    one side."""
    antialias: Annotated[Literal["auto", "on", "off"], Prominent] = "auto"
    """Turn it on for edges that are ready to comp, or off for the artist's colours alone. `auto` is off for pixel art,
    and for flat art at a scale of 2, and is otherwise on."""
    simplify: Annotated[float, Prominent] = Field(0.5, ge=0, le=1)
    """Raise it to merge specks and rare colours, as in a drawing that was a JPEG. Lower it if small details vanish."""
    kind: Literal["auto", "flat", "shaded", "pixels"] = "auto"
    """What the drawing is, if `auto` gets it wrong or rejects it as a photograph. `flat` cuts any gradient into bands,
    `shaded` holds no area to a palette, and `pixels` keeps each pixel as a square."""
    palette: File | None = None
    """A palette file, whose colours are then the only ones used. Give one to hold a set of icons to exact colours."""
    write_palette: Annotated[File | None, Output, NotInHosts] = None
    """Where to write the palette that was found, to edit it or to use it for other drawings."""
    layers: Layers = {}

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.format and "scale" in self.model_fields_set:
            raise ValueError(f"scale is {self.scale:g} and format is {self.format}; give one, not both")
        if self.palette and self.kind == "shaded":
            raise ValueError(
                f"kind is shaded, which uses no palette, and palette is {self.palette}; give one, not both"
            )
        return self

    @property
    @memoised
    def _prediction_step(self) -> PredictedArtwork:
        return PredictedArtwork(source=self.source, simplify=self.simplify, weights=self.weights, device=self.device)

    def needs(self, request: Request) -> list[Request]:
        step_requests = (
            [Request(self._prediction_step, request.frame)] if request.frame in self.analysed_frames() else []
        )
        return [*super().needs(request), *step_requests]

    def check(self) -> None:
        super().check()
        if self.palette:
            read_palette(self.palette)

    def describe(self, frame: int) -> Plate:
        plate = convert_inks_to_rgb(self.source.description(frame))
        return describe_resized_plate(plate, self._plan_resize(plate))

    def _plan_resize(self, plate: Plate) -> Resize:
        resize = Resize.for_scale_or_format(plate, self.scale, self.format, self.layers)
        if layer := find_beauty(plate, self.layers):
            source = plate.parts[layer.part].data_window
            # The network upscales by 2 at any scale.
            windows = source.scale(2), resize.placement.map_window(source)
            if max(window.width * window.height for window in windows) > MAX_PIXELS:
                target = windows[1]
                raise AcutanceError(
                    f"{plate.name}: clip-art is limited to a result of {MAX_PIXELS >> 20} million pixels, and a source "
                    f"of {MAX_PIXELS >> 22} million; these are {target.width}x{target.height} and "
                    f"{source.width}x{source.height}"
                )
        return resize

    def analysed_frames(self) -> list[int]:
        needs_palette = self.source.frames is not None or self.write_palette is not None
        return sample_frames(self.source.frames, _SAMPLED_FRAME_COUNT) if needs_palette and not self.palette else []

    def analyse(self) -> str:
        if self.palette:
            return format_palette(read_palette(self.palette))
        artworks = []
        kind_counts = Counter[ArtworkKind]()
        for frame in self.analysed_frames():
            plate = self.source.plate(frame)
            self._plan_resize(convert_inks_to_rgb(plate))
            artworks.append(self._prediction_step.result(frame))
            kind_counts[self._classify_artwork(artworks[-1], plate)] += 1
        if not artworks:
            return ""
        # A blank frame is classified as pixel art, so a shot is pixel art only if all its frames are.
        kind: ArtworkKind = "pixels"
        if set(kind_counts) != {"pixels"}:
            kind = "shaded" if kind_counts["shaded"] > kind_counts["flat"] else "flat"
        palette = np.zeros((0, 4), np.float32)
        for artwork in artworks:
            palette = artwork.list_all_colours(palette) if kind == "pixels" else artwork.find_flat_colours(palette)
        # Exact colours from every frame come first, so that none is shadowed by an estimate of it.
        for artwork in artworks if kind != "pixels" else []:
            palette = artwork.estimate_palette(palette, quantise_gradients=self.kind == "flat")
        return format_palette(palette, kind)

    @classmethod
    def summarise(cls, analysis: str) -> str:
        colours = f"one palette of {len(read_palette(analysis))} colours for all frames"
        return {"flat": colours, "pixels": f"pixel art, with {colours}", "shaded": "shaded art"}[read_kind(analysis)]

    def _classify_artwork(self, artwork: Artwork, plate: Plate) -> ArtworkKind:
        """Return the kind of `artwork` alone. Raise `AcutanceError`, naming `plate`, if it is a photograph."""
        if self.kind != "auto":
            return self.kind
        if self.palette:
            return "pixels" if artwork.is_pixel_art else "flat"
        if artwork.is_photograph:
            raise AcutanceError(f"{plate.name}: not clip-art, but a photograph; use upscale, or set kind to shaded")
        return artwork.kind

    def _create_renderer(self, frame: int, plate: Plate, layer: Layer) -> ArtworkRenderer:
        from acutance.core.clipart.rendering import ArtworkRenderer

        was_analysed = frame in self.analysed_frames() and layer == picture_layer(plate)
        artwork = (
            self._prediction_step.result(frame) if was_analysed else self._prediction_step.create_artwork(plate, layer)
        )
        kind = self._classify_artwork(artwork, plate)
        if self.palette:
            return ArtworkRenderer(artwork, kind, read_palette(self.palette), keeps_shading=False)
        shared_palette = read_palette(self.analysis) if self.analysis else np.zeros((0, 4), np.float32)
        if self.analysis and self.kind == "auto":
            kind = read_kind(self.analysis)
        if kind == "pixels":
            palette = artwork.list_all_colours(shared_palette)
        elif self.analysis:
            # A colour that only this frame has is added if a large enough patch has it exactly, so it cannot flicker.
            palette = artwork.find_flat_colours(shared_palette, _MIN_PATCH_PIXELS)
        else:
            palette = artwork.estimate_palette(quantise_gradients=self.kind == "flat")
        return ArtworkRenderer(artwork, kind, palette, keeps_shading=self.kind != "flat")

    def render(self, frame: int) -> Plate:
        from acutance.core.clipart.rendering import TargetGrid

        plate = convert_inks_to_rgb(self.source.plate(frame))
        resize = self._plan_resize(plate)

        def upscale_layer(part: Part, layer: Layer) -> Pixels:
            renderer = self._create_renderer(frame, plate, layer)
            placement = resize.placement
            scale_x, scale_y = map(float, placement.scales)
            grid = TargetGrid(
                *placement.compute_positions(part.data_window, placement.map_window(part.data_window)), scale_x, scale_y
            )
            to_planes = partial(convert_to_layer_planes, plate, layer)
            return renderer.render_planes(grid, to_planes, antialias=self._is_antialiased(renderer.kind))

        return resize.apply_premultiplied(plate, LayerUpscaler(upscale_layer, covers_target_window=True))

    def _is_antialiased(self, kind: ArtworkKind) -> bool:
        if self.antialias != "auto":
            return self.antialias == "on"
        if kind == "flat":
            return bool(self.format) or self.scale != _ALIASED_SCALE
        return kind == "shaded"

    def render_shapes(self, frame: int) -> Shapes:
        plate = convert_inks_to_rgb(self.source.plate(frame))
        layer = picture_layer(plate)
        placement = self._plan_resize(plate).placement
        shapes = self._create_renderer(frame, plate, layer).trace_shapes()
        data_window = plate.parts[layer.part].data_window
        scale_x, scale_y = map(float, placement.scales)
        shapes = shapes.transform(1, 1, data_window.x - placement.source.x, data_window.y - placement.source.y)
        shapes = shapes.transform(scale_x, scale_y, placement.target.x, placement.target.y)
        return replace(shapes, palette=convert_from_srgb(plate, shapes.palette))
