"""The Upscale node."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import Field, model_validator

from acutance.core.arrays.array_types import Pixels, ResultCache
from acutance.core.arrays.window import Placement, Window
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.blind.shot import BACKGROUND, Shot, check_matte_names
from acutance.core.errors import AcutanceError
from acutance.core.plate import mattes, straight_alpha
from acutance.core.plate.layers import Layer, Treatment, classify_layers, find_beauty, select_beauties
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.plane_store import Plane
from acutance.core.resize.plate_resizer import Resize
from acutance.core.resize.view_resizer import LayerUpscaler
from acutance.core.resize.wrap_modes import EdgeMode, pad_wrapped_edges
from acutance.core.video.shot_list import ShotList, ShotSpan, Transition
from acutance.nodes.declaration import ImageNode, Request
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.framework.fields import ForAnalysis, ListedLast, NotInHosts, Prominent, Resizes, Runtime, Unit
from acutance.nodes.framework.parameters import Format, ListText, make_text_validator
from acutance.nodes.framework.placeholders import (
    add_placeholder_channels,
    describe_resized_plate,
    make_placeholder_part,
)
from acutance.nodes.framework.step import create_result_cache
from acutance.nodes.upscale.compression import COMPRESSION_LEVELS, Compression, RepairedFrame
from acutance.nodes.upscale.crop import locate_crop, parse_crop
from acutance.nodes.upscale.cuts import find_shots
from acutance.nodes.upscale.estimate_kernel import EstimateKernel
from acutance.nodes.upscale.estimation import KernelEstimationNode
from acutance.nodes.upscale.kernel_spec import KernelSpec, OptionalKernelSource
from acutance.nodes.upscale.lineariser import Lineariser
from acutance.nodes.upscale.neighbours import MatchedFrame, MatchingSettings, get_matching_step
from acutance.nodes.upscale.previews import (
    PreviewMode,
    compute_sigma_planes,
    render_difference,
    render_kernel_map,
    render_wipe,
)
from acutance.nodes.upscale.regions import render_matte
from acutance.nodes.upscale.select_page import SelectPage, has_pages

# These need torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.restoration.upscaler import TiledUpscaler
    from acutance.nodes.upscale.frame_upscaler import FrameUpscaler

log = logging.getLogger(__name__)

MAX_SCALE = 8
# The largest scales that one and two upsamplings by 2 serve. A little past 4, a Lanczos resize does as well as a third.
_PASS_SCALE_LIMITS = 2, 4.9
# In plate pixels: the margin around a window that can affect it, through every pass.
_WINDOW_MARGIN = 128
# In plate pixels: the margin around a window in which the final resize and the other layers read the upscaled beauty.
_BEAUTY_MARGIN = 12
# The parameters that only combine the upscaled result with the baseline resize.
_BLEND_PARAMETERS = ("mix", "view", "wipe")
# The parameters that affect neither the kernel fields nor the networks' output.
_POSTPROCESS_PARAMETERS = (*_BLEND_PARAMETERS, "grain")
_SIGMA_CHANNELS = ("sigmas.major", "sigmas.minor", "sigmas.angle")


class Upscale(KernelEstimationNode, ImageNode):
    """Upscales a plate while undoing the blur that it went through.

    The kernel is measured once for each shot, from its sharpest detail, unless `kernel` or `estimate` gives it.
    """

    models: ClassVar[tuple[str, ...]] = (
        *KernelEstimationNode.models,
        "chroma",
        "matte",
        "neighbours",
        "detail",
        "codec",
    )

    estimate: Annotated[EstimateKernel | None, NotInHosts] = None
    """Kernels measured by an EstimateKernel node, on this shot or another."""
    paint: ImageNode | None = None
    """A painted matte that says where `sharpness` applies."""
    scale: Annotated[float, Resizes, Prominent] = Field(2.0, ge=1, le=MAX_SCALE)
    """How much larger to make the image. At 1 it is only deblurred, to sharpen a soft plate at its own size."""
    format: Annotated[Format | None, NotInHosts] = None
    """The size to fit the image into, in place of `scale`: such as `3840x2160`, `HD`, `UHD`, `4K` or `8K`.
    `3840x` and `x2160` fix one dimension. Non-square pixels come out square."""
    kernel: Annotated[OptionalKernelSource, NotInHosts, ForAnalysis] = None
    """The kernel to undo, in place of measuring it: a shot file, an image of its taps, or text such as
    `bicubic:1.2,0.8,30` or `disk:1+sharpen:0.8,2`. Give one to treat several shots from a camera alike. `auto`
    measures it."""
    mix: Annotated[float, Prominent] = Field(1.0, ge=0, le=1)
    """Dials the result back towards a Lanczos resize, at 0. Lower it if the plate looks too crisp beside other
    shots."""
    grain: Annotated[float, Prominent] = Field(1.0, ge=0, le=1)
    """How much of the plate's grain to keep, from clean to all of it. Lower it to take out noise, as when you will
    regrain the comp."""
    deblock: Annotated[Compression, Prominent] = "auto"
    """How much a codec has damaged the plate. Its blocks and mosquito noise are removed and its chroma is rebuilt, and
    grain is kept. `auto` measures it, unless a shot file says. Choose `none` to repair nothing, `chroma` if only that
    was subsampled, or a level if artefacts remain or texture is lost."""
    sharpness: Annotated[float, Prominent] = Field(0.0, ge=-2, le=2)
    """Undo more blur than was measured, or less. Raise it if the result is still soft, and lower it if edges get halos.
    It is added to the kernel's sigmas."""
    neighbours: Annotated[int, Prominent, Unit("frames")] = Field(3, ge=0, le=4)
    """How many frames on each side to draw real detail from, which also steadies fine detail. 0 is faster, and treats
    each frame alone, as you would unrelated images."""
    view: Annotated[PreviewMode, Prominent] = "result"
    """What to show, in order to judge the `result`: a `plain` Lanczos resize, a `wipe` from that to the result, their
    `difference` times four, or the map of `kernels`, from blue for sharp to red for soft."""
    wipe: Annotated[float, Prominent] = Field(0.5, ge=0, le=1)
    """Where the wipe lies, as a fraction of the width. The Lanczos resize is on its left."""
    edges: Annotated[EdgeMode, NotInHosts] = "auto"
    """What lies beyond the image's edges: its opposite edge with `wrap`, as in a tiling texture, or more of the edge
    with `clamp`. `auto` wraps lat-long maps, and textures that are tagged periodic."""
    crop: Annotated[Annotated[ListText, make_text_validator(parse_crop)] | None, NotInHosts] = None
    """Render only `x,y,width,height`, in the plate's pixels from its top left, to try settings quickly."""
    sigma_layer: Annotated[bool, NotInHosts] = False
    """Add a `sigmas` layer: how wide the kernel was at each pixel, along its long and short axes, and their angle.
    Look at it to check mattes, paint and `local`."""
    tile: Annotated[int | None, Runtime, ListedLast, Unit("pixels")] = Field(None, ge=32, le=8192)
    """The size of the tiles. Smaller ones need less memory and more time, and give the same image."""

    @model_validator(mode="after")
    def _reject_conflicting_parameters(self) -> Self:
        if self.kernel and self.estimate:
            raise ValueError("give a kernel or an estimate, not both")
        if self.track_blur and (self.kernel or self.estimate):
            raise ValueError("track_blur measures kernels, so give it to whatever measured the kernel or the estimate")
        if self.format and "scale" in self.model_fields_set:
            raise ValueError(f"give a scale ({self.scale:g}) or a format ({self.format}), not both")
        return self

    @property
    @memoised
    def _kernel_spec(self) -> KernelSpec | None:
        """The kernels from `kernel` or `estimate`, or None if this node measures them."""
        owner = get_current_evaluator().get_analysis_owner(self)
        if owner is not self:
            return owner._kernel_spec
        if self.estimate:
            return KernelSpec("the estimate", self.estimate.shot)
        return KernelSpec.load(self.kernel) if self.kernel else None

    def check(self) -> None:
        super().check()
        if self.estimate:
            check_matte_names(list(self.estimate.mattes), list(self.mattes), "the estimate")
        elif (spec := self._kernel_spec) and not spec.applies_to_all_regions:
            spec.shot.select_regions(list(self.mattes), spec.name)
            if spec.shot.shots:
                _ = self.shot_list
            if self.local and not spec.shot.measured_from.local:
                raise AcutanceError(f"{spec.name}: was not measured with local on; estimate it again with local on")
        elif spec and self.local:
            raise AcutanceError(f"local measures kernels, so it cannot be combined with kernel {spec.name!r}")

    def check_frame(self, frame: int) -> None:
        super().check_frame(frame)
        if self.paint and self.sharpness:
            mattes.extract_matte(self.paint.description(frame))

    def describe(self, frame: int) -> Plate:
        full_frame = self.source.description(frame)
        resize = self._plan_resize(full_frame)
        crop = locate_crop(self.crop, full_frame) if self.crop else None
        result = describe_resized_plate(full_frame.crop(crop) if crop else full_frame, resize)
        if self.sigma_layer and (beauty := find_beauty(full_frame, self.layers)):
            result = result.with_part(beauty.part, add_placeholder_channels(result.parts[beauty.part], _SIGMA_CHANNELS))
        if crop:
            window = resize.placement.map_window(crop)
            parts = tuple(replace(make_placeholder_part(part, window), display_window=window) for part in result.parts)
            result = replace(result, parts=parts)
        return result

    @property
    @memoised
    def shot_list(self) -> ShotList:
        """The source's shots: those of the given shot file if it is an edit or is fixed, and otherwise of `cuts`."""
        spec = self._kernel_spec
        frames = self.source.frames
        if spec and spec.shot.shots and frames:
            return self._convert_edit(spec, frames)
        if spec and spec.shot.shots:
            log.warning("%s: has %d shots, and a still takes the longest one's kernel", spec.name, len(spec.shot.shots))
        is_complete = spec and (spec.shot.fixed or (self.cuts == "auto" and self._was_measured_from_source(spec.shot)))
        return find_shots(self.source, "none" if is_complete else self.cuts)

    def _convert_edit(self, spec: KernelSpec, frames: list[int]) -> ShotList:
        """Return the shots of the edit in `spec` over the source's `frames`, which it must cover."""
        spans = [shot.frames for shot in spec.shot.shots]
        if self.cuts != "auto":
            raise AcutanceError(f"{spec.name}: has its own cuts, so cuts cannot be {self.cuts}")
        spec.check_coverage(frames)
        transitions = [Transition(span.start, previous.stop - span.start) for previous, span in pairwise(spans)]
        # The list has the file's frames, so that a dissolve keeps its weights when the plate has only a part of it.
        return ShotList.from_transitions(range(spans[0].start, spans[-1].stop), transitions)

    def analyse_shot(self, span: ShotSpan) -> Shot:
        """Return any specified kernels for `span`, with the values that they lack measured on this source."""
        spec = self._kernel_spec
        if spec is None:
            return self.measure(span)
        shot = spec.shot
        if self.source.frames:
            shot = next((each for each in shot.shots if each.first_frame == span.frames.start), shot)
        shot = shot.model_copy(update={"shots": ()})
        names = [BACKGROUND, *self.mattes]
        if spec.applies_to_all_regions:
            regions = [shot.regions[BACKGROUND]] * len(names)
        else:
            regions = shot.select_regions(names[1:], spec.name)
        has_valid_domain = shot.blurred_in is not None and self.domain_override in (None, shot.blurred_in)
        has_noise = all(region.noise is not None for region in regions)
        if has_valid_domain and has_noise and (shot.fixed or self._was_measured_from_source(shot)):
            return shot
        measured = self.measure(span, needs_kernels=False, known_domain=shot.blurred_in)
        updated_regions = {
            name: region.model_copy(update={"noise": measured.regions[name].noise})
            for name, region in zip(names, regions, strict=True)
        }
        return measured.model_copy(update={"regions": updated_regions})

    def _was_measured_from_source(self, shot: Shot) -> bool:
        """Return whether `shot` was measured from this node's source, so that its noise and exposure are valid."""
        origin = shot.measured_from
        if not origin.frames or origin.frames[0] not in (self.source.frames or origin.frames):
            return False
        try:
            plate = self.source.plate(origin.frames[0])
        except AcutanceError:
            return False
        has_same_transfer = Lineariser.from_plate(plate).is_linear == origin.linear
        return has_same_transfer and self.compute_fingerprint(plate) == origin.fingerprint

    @property
    def measures_kernels(self) -> bool:
        return not (self.kernel or self.estimate)

    def get_effective_analysis(self, frame: int) -> object:
        taps = self._kernel_spec.taps if self._kernel_spec else None
        return super().get_effective_analysis(frame), None if taps is None else taps.tolist()

    def needs(self, request: Request) -> list[Request]:
        steps = self._get_matching_step(request.frame), self._get_repair_step(request.frame)
        return [*super().needs(request), *(Request(step, request.frame) for step in steps if step)]

    def _get_compression_level(self, frame: int) -> float:
        """Return the level of the codec's artefacts to repair at `frame`, or 0. A proxy's resize has hidden them."""
        if self.proxy_scale != 1:
            return 0.0
        if self.deblock != "auto":
            return COMPRESSION_LEVELS[self.deblock]
        return self.get_frame_analysis(frame).shot.compression or 0.0

    def _get_repair_step(self, frame: int) -> RepairedFrame | None:
        """Return the step that repairs the codec's artefacts in `frame`, or None if there are none to repair."""
        if not (level := self._get_compression_level(frame)):
            return None
        analysis = self.get_frame_analysis(frame)
        key = analysis.shot.frames, level, analysis.shot.exposure, analysis.shot.peak, analysis.is_dissolve
        steps = self._get_repair_steps()
        if key not in steps:
            steps[key] = RepairedFrame.create(
                source=self.source,
                matched=self._get_matching_step(frame),
                level=level,
                exposure=analysis.shot.exposure,
                peak=analysis.shot.peak,
                **{name: getattr(self, name) for name in ("layers", "edges", "weights", "device")},
            )
        return steps[key]

    @memoised
    def _get_repair_steps(self) -> dict[Hashable, RepairedFrame]:
        """Return the run's steps by their settings. The evaluator retains results by a step's identity."""
        return {}

    def _get_matching_step(self, frame: int) -> MatchedFrame | None:
        """Return the step that matches `frame` to its shot's other frames. A proxy has none, for speed."""
        if not (self.neighbours and self.source.frames and self.proxy_scale == 1):
            return None
        analysis = self.get_frame_analysis(frame)
        if analysis.is_dissolve:
            return None
        settings = MatchingSettings(
            layers=tuple(self.layers.items()),
            edges=self.edges,
            exposure=analysis.shot.exposure,
            peak=analysis.shot.peak,
            blurred_in=self.domain_override or analysis.shot.blurred_in,
        )
        return get_matching_step(self.source, settings, self.neighbours, analysis.shot.frames)

    def render(self, frame: int) -> Plate:
        return self._render_cropped(frame, None)

    def render_window(self, frame: int, window: Window) -> Plate:
        return self._render_cropped(frame, window)

    def _render_cropped(self, frame: int, window: Window | None) -> Plate:
        """Render at least `window` of `frame`. The `crop` limits that window, and becomes the display window."""
        plate = self.source.plate(frame)
        if not self.crop:
            return self._upscale_plate(plate, frame, window)
        display = self._plan_resize(plate).placement.map_window(locate_crop(self.crop, plate))
        result = self._upscale_plate(plate, frame, window.intersect(display) if window else display)
        return replace(
            result, parts=tuple(replace(part.reframe(display), display_window=display) for part in result.parts)
        )

    def _upscale_plate(self, original: Plate, frame: int, window: Window | None) -> Plate:
        """Return `original` upscaled, over at least `window` in the result's pixels, or else over the full frame."""
        full_frame = pad_wrapped_edges(original, self.edges)
        resize = self._plan_resize(full_frame)
        plate, region_of_interest = _crop_source(full_frame, resize.placement, window)
        request = Request(self, frame, region_of_interest or plate.parts[0].data_window)
        network_cache = create_result_cache(request, _POSTPROCESS_PARAMETERS)
        resize = replace(resize, cache=create_result_cache(request, _BLEND_PARAMETERS), baseline_cache=network_cache)

        if self.mix and self.view not in ("plain", "kernels"):
            upscaler = self._create_frame_upscaler(full_frame, frame, resize, region_of_interest, network_cache)
            result = resize.apply(plate, self._add_repair(upscaler.to_layer_upscaler(), full_frame, frame))
            kernel_fields = upscaler.kernel_fields
        else:
            result = resize.apply(plate)
            kernel_fields = {}

        beauty = find_beauty(plate, self.layers)
        if self.view == "wipe":
            result = render_wipe(
                resize.apply(plate), result, resize.placement.map_window(original.parts[0].data_window), self.wipe
            )
        elif beauty and self.view == "difference":
            result = render_difference(resize.apply(plate), result, beauty)
        if beauty and (self.view == "kernels" or self.sigma_layer):
            field = kernel_fields.get(beauty.part) or self._get_kernel_field(full_frame, beauty, frame, network_cache)
            source = plate.parts[beauty.part].data_window
            data = full_frame.parts[beauty.part].data_window
            field = field.crop(source.translate(-data.x, -data.y))
            result = self._add_sigma_previews(result, beauty, field, resize.placement, source)
        return resize.trim_padding(result, original)

    def _add_repair(self, upscaler: LayerUpscaler, full_frame: Plate, frame: int) -> LayerUpscaler:
        """Return `upscaler` with each beauty repaired first. The baseline resize keeps the plate as it is."""

        def upscale_beauty(part: Part, layer: Layer) -> Pixels | Sequence[Plane]:
            node = self._get_estimation_node(full_frame, layer)
            if step := node._get_repair_step(frame):
                corrections = step.result(frame)
                # A later page's node has only that page's correction.
                correction = corrections.get(layer) if node is self else next(iter(corrections.values()), None)
                part = correction.apply_to(part, layer) if correction else part
            return upscaler.beauty(part, layer)

        return replace(upscaler, beauty=upscale_beauty)

    def _add_sigma_previews(
        self, result: Plate, beauty: Layer, field: KernelField, placement: Placement, source: Window
    ) -> Plate:
        """Return `result` with the kernel map and the `sigmas` layer, if enabled. `field` covers `source`."""
        sigmas = compute_sigma_planes(field, placement, source, result.parts[beauty.part].data_window)
        if self.view == "kernels":
            result = render_kernel_map(result, beauty, sigmas[..., :2].mean(2))
        if self.sigma_layer:
            result = result.with_part(beauty.part, result.parts[beauty.part].with_pixels(_SIGMA_CHANNELS, sigmas))
        return result

    def _plan_resize(self, plate: Plate) -> Resize:
        """Return the resize of `plate`. Raise `AcutanceError` if `format` implies a scale that is out of range."""
        resize = replace(
            Resize.for_scale_or_format(plate, self.scale, self.format, self.layers), mix=self.mix, edges=self.edges
        )
        if self.format and not 1 <= (scale := float(max(resize.placement.scales))) <= MAX_SCALE:
            raise AcutanceError(f"{plate.name}: {self.format} is {scale:.2f} times its size, not 1 to {MAX_SCALE}")
        return resize

    def _create_frame_upscaler(
        self, full_frame: Plate, frame: int, resize: Resize, region_of_interest: Window | None, cache: ResultCache
    ) -> FrameUpscaler:
        """Collect the kernels, networks and neighbouring frames with which `resize` upscales `full_frame`."""
        from acutance.core.blind.temporal.fusion import Fusion
        from acutance.nodes.upscale.frame_upscaler import FrameUpscaler

        scale = max(resize.placement.scales)
        pass_count = 1 + len([limit for limit in _PASS_SCALE_LIMITS if scale > limit])
        beauties_by_view = select_beauties(classify_layers(full_frame, resize.treatments))
        guides = _select_guide_layers(full_frame, resize.treatments, beauties_by_view)
        step = self._get_matching_step(frame)
        neighbours = {
            beauty: step.get_neighbours(frame, (beauty, full_frame.colorspace))
            for beauty in beauties_by_view.values()
            if step
        }
        fusion = self.network(Fusion) if any(neighbours.values()) else None
        return FrameUpscaler(
            full_frame=full_frame,
            lineariser=Lineariser.from_plate(full_frame),
            beauties=beauties_by_view,
            kernel_fields={guide.part: self._get_kernel_field(full_frame, guide, frame, cache) for guide in guides},
            tiled_upscalers={
                guide.part: replace(self._create_tiled_upscaler(full_frame, guide, frame, pass_count), fusion=fusion)
                for guide in guides
            },
            neighbours=neighbours,
            pass_count=pass_count,
            proxy_scale=self.proxy_scale,
            region_of_interest=region_of_interest,
            cache=cache,
        )

    def _create_tiled_upscaler(self, plate: Plate, layer: Layer, frame: int, pass_count: int) -> TiledUpscaler:
        from acutance.core.blind.networks.chroma import ChromaCleaner
        from acutance.core.blind.networks.detail import DetailNetwork
        from acutance.core.blind.networks.generator import Generator
        from acutance.core.blind.networks.matte import MatteGenerator
        from acutance.core.blind.restoration.upscaler import TiledUpscaler

        return TiledUpscaler(
            generator=self.network(Generator),
            chroma_cleaner=self.network(ChromaCleaner),
            matte_generator=self.network(MatteGenerator),
            transform=self._get_estimation_node(plate, layer).get_value_transform(plate, frame),
            grain=self.grain,
            tile_size=self.tile,
            detail_network=self.network(DetailNetwork) if pass_count > 1 else None,
        )

    def _get_kernel_field(self, plate: Plate, layer: Layer, frame: int, cache: ResultCache) -> KernelField:
        """Return the kernels to undo over the data window of `layer`, through `cache`."""
        node = self._get_estimation_node(plate, layer)
        field: KernelField = cache(("kernel_field", layer), partial(node._compute_sharpened_field, plate, layer, frame))
        return field

    def _compute_sharpened_field(self, plate: Plate, layer: Layer, frame: int) -> KernelField:
        """Return the kernel field over the data window of `layer`, with `sharpness` and `paint` applied."""
        spec = self._kernel_spec
        field = self.compute_kernel_field(plate, layer, frame, spec.taps if spec else None)
        paint = render_matte(self.paint, frame, plate.parts[layer.part]) if self.paint and self.sharpness else None
        return field.adjust_sharpness(self.sharpness, paint)

    def _get_estimation_node(self, plate: Plate, layer: Layer) -> Upscale:
        """Return the node whose analysis applies to `layer`: this one, or a copy of it that reads a later page."""
        return self._copy_for_page(layer.part) if layer.part and has_pages(plate) else self

    @memoised
    def _copy_for_page(self, page: int) -> Upscale:
        return self.model_copy(update={"source": SelectPage(source=self.source, page=page)})


def _crop_source(full_frame: Plate, placement: Placement, window: Window | None) -> tuple[Plate, Window | None]:
    """Return the crop of `full_frame` that affects the target `window`, and the region in which its beauty is read.

    Without a crop, the region is None.
    """
    # Classifying straight alpha as a cut-out's or a texture's requires the full frame.
    if not window or any(
        straight_alpha.has_straight_alpha(part) and part.get_plane("A").min() < 1 for part in full_frame.parts
    ):
        return full_frame, None
    source_window = Placement(placement.target, placement.source).map_window(window)
    return full_frame.crop(source_window.expand(_WINDOW_MARGIN)), source_window.expand(_BEAUTY_MARGIN)


def _select_guide_layers(
    plate: Plate, treatments: Mapping[str, Treatment], beauties_by_view: Mapping[str, Layer]
) -> list[Layer]:
    """Return one layer for each part of `plate` whose kernels are needed. Local kernels are estimated on that layer."""
    guides: dict[int, Layer] = {}
    for layer in classify_layers(plate, treatments):
        # A straight alpha may be upscaled as a matte, even beside normals.
        has_straight_alpha = layer.alpha == "A" and straight_alpha.has_straight_alpha(plate.parts[layer.part])
        if layer.treatment in ("colour", "matte", "cryptomatte") or has_straight_alpha:
            guide = beauties_by_view.get(layer.view, layer)
            if guide.part not in guides:
                _, guides[guide.part] = straight_alpha.prepare_for_estimation(plate.parts[guide.part], guide)
    return list(guides.values())
