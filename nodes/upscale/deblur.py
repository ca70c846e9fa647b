"""The Deblur node."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.frame_analysis import FrameAnalysis
from acutance.core.blind.physics.kernel_field import compute_region_weights
from acutance.core.blind.shot import BACKGROUND, Shot
from acutance.core.errors import AcutanceError
from acutance.core.plate import mattes
from acutance.core.plate.layers import Layer, classify_layers, find_beauty, select_beauties
from acutance.core.plate.model import Plate
from acutance.core.resize.plate_resizer import Resize
from acutance.core.resize.wrap_modes import EdgeMode, pad_wrapped_edges
from acutance.kernels.point_spread import PointSpread
from acutance.nodes.declaration import ImageNode, Request, RunsNetworks
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import ListedLast, NotInHosts, Prominent, Runtime, Unit
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.framework.step import create_result_cache
from acutance.nodes.upscale.kernel_spec import KernelSpec, OptionalKernelSource
from acutance.nodes.upscale.lineariser import Lineariser
from acutance.nodes.upscale.neighbours import get_frame_set
from acutance.nodes.upscale.previews import SIGMA_RANGE, PreviewMode, render_difference, render_kernel_map, render_wipe
from acutance.nodes.upscale.regions import Mattes, create_sample, render_matte

# These need torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.estimation.point_spread import Displacement, SpreadEstimate
    from acutance.core.blind.estimation.samples import FrameSample
    from acutance.core.blind.physics.encoding import ValueTransform
    from acutance.core.blind.restoration.deblur import RegionDeblurrer

log = logging.getLogger(__name__)

# The parameters that only combine the deblurred result with the plate.
_BLEND_PARAMETERS = ("mix", "view", "wipe")
# In plate pixels: the blur's extent that the map of kernels shows as red.
_MAX_MAPPED_EXTENT = 20.0


class _RegionBlur(NamedTuple):
    """The blur of the region under the (h, w) `weight`. `noise` is a standard deviation in encoded units."""

    spread: PointSpread
    weight: Pixels
    noise: float
    transform: ValueTransform


class Deblur(RunsNetworks, ImageNode):
    """Removes missed focus or camera shake from a plate, at its own size.

    The blur is measured on each frame, unless `kernel` gives it. A frame without any passes through unchanged.
    """

    models: ClassVar[tuple[str, ...]] = ("generator", "chroma", "matte")

    source: ImageNode
    """The plate."""
    mattes: Mattes = {}
    """Named regions that are each measured and deblurred on their own. Whatever no matte covers is then left as it is.
    Use one to rescue a soft face and keep the background's bokeh."""
    kernel: Annotated[OptionalKernelSource, Prominent] = None
    """The blur to remove, in place of measuring it: `defocus:RADIUS` or `motion:LENGTH,ANGLE`, in the plate's pixels
    and in degrees clockwise, or a shot file that has them. Give one if a blur is missed, or to hold it for a shot."""
    mix: Annotated[float, Prominent] = Field(1.0, ge=0, le=1)
    """Dials the result back towards the plate, at 0. Lower it if the result looks processed."""
    grain: Annotated[float, Prominent] = Field(1.0, ge=0, le=1)
    """How much of the plate's grain to keep where it is deblurred. Lower it if you will regrain the comp."""
    view: Annotated[PreviewMode, Prominent] = "result"
    """What to show, in order to judge the `result`: the `plain` plate, a `wipe` from that to the result, their
    `difference` times four, or the map of `kernels`, from blue for untouched to red for a blur 20 pixels across."""
    wipe: Annotated[float, Prominent] = Field(0.5, ge=0, le=1)
    """Where the wipe lies, as a fraction of the width. The plate is on its left."""
    blurred_in: Literal["auto", "light", "curve"] = "auto"
    """Where the blur happened, and so where it is undone: in `light`, as in a camera, or in a display `curve`, as when
    a graded image is blurred. `auto` measures it, and is `light` for a given kernel. Try the other if edges ring."""
    edges: Annotated[EdgeMode, NotInHosts] = "auto"
    """What lies beyond the image's edges: its opposite edge with `wrap`, as in a tiling texture, or more of the scene
    with `clamp`. `auto` wraps lat-long maps, and textures that are tagged periodic."""
    layers: Layers = {}
    tile: Annotated[int | None, Runtime, ListedLast, Unit("pixels")] = Field(None, ge=32, le=8192)
    """The size of the networks' tiles. Smaller ones need less memory and more time, and give the same image."""

    @property
    @memoised
    def _kernel_spec(self) -> KernelSpec | None:
        return KernelSpec.load(self.kernel) if self.kernel else None

    def _list_spreads(self, spec: KernelSpec, shot: Shot) -> list[PointSpread | None]:
        """Return the blur that `shot`, from `spec`, gives each matte, or else the full frame."""
        if spec.applies_to_all_regions:
            return [shot.regions[BACKGROUND].point_spread] * max(len(self.mattes), 1)
        regions = shot.select_regions(list(self.mattes), spec.name)[1 if self.mattes else 0 :]
        return [region.point_spread for region in regions]

    def _get_given_spreads(self, frame: int) -> list[PointSpread | None] | None:
        """Return each region's blur at `frame`, or None without `kernel`."""
        if not (spec := self._kernel_spec):
            return None
        return self._list_spreads(
            spec, FrameAnalysis.from_shot_file(spec.shot, frame if self.source.frames else None).shot
        )

    def check(self) -> None:
        super().check()
        if not (spec := self._kernel_spec):
            return
        spec.check_coverage(self.source.frames)
        if not any(any(self._list_spreads(spec, shot)) for shot in spec.shot.shots or [spec.shot]):
            raise AcutanceError(
                f"{spec.name}: has no defocus or motion blur; give a kernel such as defocus:4 or motion:12,30, "
                "or use Upscale at a scale of 1"
            )

    def check_frame(self, frame: int) -> None:
        find_beauty(self.source.description(frame), self.layers)
        for matte in self.mattes.values():
            mattes.extract_matte(matte.description(frame))

    def needs(self, request: Request) -> list[Request]:
        neighbours = [Request(self.source, frame) for frame in self._list_adjacent_frames(request.frame)]
        return [*super().needs(request), *neighbours]

    def _list_adjacent_frames(self, frame: int) -> list[int]:
        """Return the frames whose motion is a hint of the blur at `frame`."""
        return [] if self.kernel else [other for other in (frame - 1, frame + 1) if other in get_frame_set(self.source)]

    def render(self, frame: int) -> Plate:
        original = self.source.plate(frame)
        if self.view == "plain" or (self.view == "result" and not self.mix):
            return original
        plate = pad_wrapped_edges(original, self.edges)
        resize = replace(Resize.for_scale_or_format(plate, 1, None, self.layers), mix=self.mix, edges=self.edges)
        request = Request(self, frame)
        measurement_cache = create_result_cache(request, (*_BLEND_PARAMETERS, "grain"))
        beauties = select_beauties(classify_layers(plate, resize.treatments))
        blurs: dict[str, list[_RegionBlur]] = {
            view: measurement_cache(("blurs", layer), partial(self._find_blurs, plate, layer, frame))
            for view, layer in beauties.items()
        }
        result = original
        if any(blurs.values()) and self.view != "kernels":
            from acutance.nodes.upscale.frame_deblurrer import FrameDeblurrer

            deblurrer = FrameDeblurrer(
                lineariser=Lineariser.from_plate(plate),
                regions={view: [self._create_deblurrer(blur) for blur in blurs[view]] for view in blurs},
                data_windows={view: plate.parts[layer.part].data_window for view, layer in beauties.items()},
            )
            resize = replace(resize, cache=create_result_cache(request, _BLEND_PARAMETERS))
            result = resize.trim_padding(resize.apply(plate, deblurrer.to_layer_upscaler()), original)

        beauty = find_beauty(original, self.layers)
        if self.view == "wipe":
            return render_wipe(original, result, original.parts[0].data_window, self.wipe)
        if beauty and self.view == "difference":
            return render_difference(original, result, beauty)
        if beauty and self.view == "kernels":
            padded_window = plate.parts[beauty.part].data_window
            extents = np.zeros((padded_window.height, padded_window.width), np.float32)
            for blur in blurs.get(beauty.view, ()):
                extents += blur.weight * (blur.spread.extent / self.proxy_scale)
            extents = extents[original.parts[beauty.part].data_window.to_slices(padded_window)]
            sigmas = np.interp(extents, (0, _MAX_MAPPED_EXTENT), SIGMA_RANGE).astype(np.float32)
            return render_kernel_map(original, beauty, sigmas)
        return result

    def _find_blurs(self, plate: Plate, layer: Layer, frame: int) -> list[_RegionBlur]:
        """Return the blur of each region of the beauty `layer` that has one, and log what was measured."""
        from acutance.core.blind.estimation.point_spread import SpreadEstimator
        from acutance.core.blind.estimation.samples import compute_shot_exposure
        from acutance.core.blind.physics.encoding import ValueTransform

        sample = create_sample(plate, layer, frame)
        weights = [np.ones(sample.usable.shape, np.float32)]
        if self.mattes:
            part = plate.parts[layer.part]
            weights = compute_region_weights([render_matte(node, frame, part) for node in self.mattes.values()])[1:]
        given_spreads = self._get_given_spreads(frame)
        get_neighbours = cache(partial(self._create_adjacent_samples, layer, frame))
        blurs = []
        for index, (name, weight) in enumerate(zip(self.mattes or [""], weights, strict=True)):
            estimator = SpreadEstimator(
                sample, weight, None if self.blurred_in == "auto" else self.blurred_in == "light"
            )
            estimate = None
            if given_spreads is None:
                estimate = estimator.estimate(partial(_measure_motion, sample, get_neighbours, weight))
                frame_name = f"frame {frame}" if self.source.frames else ""
                subject = ", ".join(filter(None, (plate.name, frame_name, layer.view, name)))
                log.info("%s: %s", subject, _describe_estimate(estimate, self.proxy_scale))
            elif spread := given_spreads[index]:
                estimate = estimator.measure_noise(spread.scale(self.proxy_scale))
            if estimate and estimate.confidence and weight.any():
                transform = ValueTransform(
                    Lineariser.from_plate(plate).is_linear,
                    estimate.in_light,
                    compute_shot_exposure([sample]),
                    sample.peak,
                )
                noise = sample.encode_noise(estimate.noise, transform)
                blurs.append(_RegionBlur(estimate.spread, weight * estimate.confidence, noise, transform))
        return blurs

    def _create_adjacent_samples(self, layer: Layer, frame: int) -> list[FrameSample]:
        """Return the beauty `layer` in the frames beside `frame`, except any that cannot be read or lack it."""
        samples = []
        for other in self._list_adjacent_frames(frame):
            try:
                plate = pad_wrapped_edges(self.source.plate(other), self.edges)
            except AcutanceError:
                # The error recurs when that frame is rendered.
                continue
            if layer in classify_layers(plate, self.layers):
                samples.append(create_sample(plate, layer, other))
        return samples

    def _create_deblurrer(self, blur: _RegionBlur) -> RegionDeblurrer:
        from acutance.core.blind.networks.chroma import ChromaCleaner
        from acutance.core.blind.networks.generator import Generator
        from acutance.core.blind.networks.matte import MatteGenerator
        from acutance.core.blind.restoration.deblur import Deblurrer, RegionDeblurrer
        from acutance.core.blind.restoration.upscaler import TiledUpscaler

        upscaler = TiledUpscaler(
            generator=self.network(Generator),
            chroma_cleaner=self.network(ChromaCleaner),
            matte_generator=self.network(MatteGenerator),
            transform=blur.transform,
            grain=self.grain,
            tile_size=self.tile,
        )
        return RegionDeblurrer(Deblurrer(upscaler=upscaler, spread=blur.spread, noise=blur.noise), blur.weight)


def _measure_motion(
    sample: FrameSample, get_neighbours: Callable[[], list[FrameSample]], weight: Pixels
) -> list[Displacement]:
    """Return the displacement of the region under `weight` to each neighbour in which it can be followed."""
    from acutance.core.blind.temporal.displacement import measure_displacement

    return [motion for neighbour in get_neighbours() if (motion := measure_displacement(sample, neighbour, weight))]


def _describe_estimate(estimate: SpreadEstimate | None, proxy_scale: float) -> str:
    if estimate is None:
        return "too small or too flat to measure, so it is unchanged"
    if not estimate.confidence:
        return "no defocus or motion blur was found, so it is unchanged"
    spread = estimate.spread.scale(1 / proxy_scale)
    text = f"found {spread.describe()} ({spread.to_kernel()})"
    return text if estimate.confidence == 1 else f"{text}; uncertain, so only {estimate.confidence:.0%} is removed"
