"""Upscaling an image or a matte whose kernels are known, in 2x passes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels, ResultCache, compute_uncached
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.phases import to_phases
from acutance.core.arrays.transfer import download, to_tensor, upload
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.chroma import ChromaCleaner, compute_colour_differences
from acutance.core.blind.networks.detail import DetailNetwork
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.networks.matte import MatteGenerator
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.blind.physics.letterbox import restore_bars
from acutance.core.blind.physics.operators import crop_margin
from acutance.core.blind.restoration import postprocess
from acutance.core.blind.restoration.bounds import TileAlpha
from acutance.core.blind.restoration.burn_ins import BurnInGuard
from acutance.core.blind.restoration.detail import upsample_with_detail
from acutance.core.blind.restoration.excess import get_max_stored_value
from acutance.core.blind.restoration.frame_blur import FrameBlur
from acutance.core.blind.restoration.luma import LumaUpsampler, compute_working_luma
from acutance.core.blind.restoration.matte import upsample_matte
from acutance.core.blind.restoration.pass_buffers import PassBuffers
from acutance.core.blind.restoration.postprocess import POSTPROCESS_MARGIN, PostprocessSettings, TileInputs
from acutance.core.blind.restoration.precision import find_highlight_area
from acutance.core.blind.temporal.colour import COLOUR_NOISE_RADIUS, estimate_colour_noise
from acutance.core.blind.temporal.frames import PixelOffset
from acutance.core.blind.temporal.fusion import Fusion
from acutance.core.blind.temporal.gather import Neighbour, NeighbourTensors, TemporalContext
from acutance.core.compiled.energy import get_energy_margin
from acutance.core.compiled.layers import use_half_precision
from acutance.core.compiled.neighbourhood import crop_with_margin
from acutance.core.compiled.tensor_energy import conserve_tensor_energy
from acutance.core.errors import AcutanceError
from acutance.core.system.device import get_max_tile_size
from acutance.kernels.space import Kernel

# The kernel that relates a pass's output to the ideal image of twice its size.
_LATER_PASS_KERNEL = Kernel("lanczos")
_MATTE_TRANSFORM = ValueTransform(linear=False, in_light=False)
# In plate pixels. The generator has three times the other steps' margin, so a CPU gives it larger tiles.
_CPU_TILE_SIZE = 512
_CPU_GENERATOR_TILE_SIZE = 640
# An upper bound on the bytes that a GPU needs for each pixel of a tile, with eight neighbours.
_GPU_BYTES_PER_PIXEL = 3000


class _FrameInputs(NamedTuple):
    """All that the passes over one image read, so that it reaches a GPU in one transfer.

    `planes` are (channels, h, w), and `mix` is (h, w) or a scalar. If alpha varies, each pass has one of `alpha_blurs`.
    """

    planes: Tensor
    blur: FrameBlur
    burn_in_guard: BurnInGuard | None
    alpha_blurs: list[FrameBlur]
    constant_alpha: float | None
    context: TemporalContext | None
    mix: Tensor
    highlight_area: Window | None


@dataclass(frozen=True, kw_only=True)
class TiledUpscaler:
    """Upscales images and mattes with a set of networks.

    `grain` is the fraction of the plate's grain to preserve. `tile_size` affects memory and speed, never the result.
    Without `fusion`, neighbouring frames are ignored. `detail_network` is needed only above 2x. `cache` may store the
    networks' outputs for the first pass over one image, which do not depend on `grain`.
    """

    generator: Generator
    chroma_cleaner: ChromaCleaner
    matte_generator: MatteGenerator
    transform: ValueTransform
    grain: float = 1.0
    tile_size: int | None = None
    fusion: Fusion | None = None
    detail_network: DetailNetwork | None = None
    cache: ResultCache = compute_uncached

    def upscale_image(
        self,
        planes: Pixels,
        field: KernelField,
        passes: int,
        *,
        has_alpha: bool,
        active_area: Window | None = None,
        neighbours: Sequence[Neighbour] = (),
        origin: PixelOffset = (0, 0),
        region_of_interest: Window | None = None,
    ) -> Pixels:
        """Upscale (channels, h, w) `planes`, premultiplied colour followed by any alpha, by 2 ** `passes`.

        `active_area` is the part inside any letterbox bars, by default the full frame. Its edges are treated as frame
        edges. The first pass also uses `neighbours`, in whose coordinates `planes` start at `origin`. Pixels outside
        `region_of_interest` may be left black.
        """
        planes = fill_non_finite(planes)
        active_area = active_area or Window.from_shape(planes.shape)
        source = planes[:, *active_area.to_slices()]
        if not source.size:
            return restore_bars(source, planes, active_area, 2**passes)

        field = field.crop(active_area)
        source_window = Window.from_shape(source.shape)
        context = None
        if neighbours and self.fusion:
            tensors = [NeighbourTensors.from_neighbour(each, needs_colour=self.grain < 1) for each in neighbours]
            context = TemporalContext(tensors, (origin[0] + active_area.y, origin[1] + active_area.x), source_window)
        white = self.transform.curve_white
        area = None
        if region_of_interest and passes == 1:
            area = region_of_interest.translate(-active_area.x, -active_area.y)
            if self.transform.linear:
                area = area.expand(get_energy_margin(white)).intersect(source_window)

        colours = source[:-1] if has_alpha else source
        is_alpha_constant = has_alpha and source[-1].min() == source[-1].max()
        host_inputs = _FrameInputs(
            planes=to_tensor(source),
            blur=FrameBlur.build(field, in_light=self.transform.in_light),
            burn_in_guard=BurnInGuard.build(field, self.transform),
            alpha_blurs=_build_matte_blurs(field, passes) if has_alpha and not is_alpha_constant else [],
            constant_alpha=float(source[-1, 0, 0]) if is_alpha_constant else None,
            context=context,
            mix=torch.as_tensor(field.compute_mix() if passes > 1 else 1, dtype=torch.float32),
            # Above 2x, float16's error would exceed a quarter of a code.
            highlight_area=self._find_highlight_area(colours, self.transform) if passes == 1 else None,
        )

        # In light, only fusion is accurate enough in float16, and it selects its own precision.
        highlight_areas = [None if self.transform.in_light else host_inputs.highlight_area]
        if host_inputs.alpha_blurs:
            # Alpha bounds the colour, and near black a small error in linear values is a large one in code values.
            is_linear = self.transform.linear
            highlight_areas.append(None if is_linear else self._find_highlight_area(source[-1:], _MATTE_TRANSFORM))

        def run_passes(inputs: _FrameInputs) -> Tensor:
            result = self._run_first_pass(inputs, area or source_window)
            for index in range(1, passes):
                result = self._run_detail_pass(result, inputs, index)
            if not self.transform.linear:
                return result
            return conserve_tensor_energy(inputs.planes, result, has_alpha=has_alpha, area=area, white=white)

        result = self._run_on_device(run_passes, host_inputs, highlight_areas)
        return restore_bars(result, planes, active_area, 2**passes)

    def upscale_matte(self, plane: Pixels, field: KernelField, passes: int) -> Pixels:
        """Upscale the (h, w) matte `plane` by 2 ** `passes`, exactly as an alpha is upscaled."""

        def run_passes(inputs: tuple[Tensor, list[FrameBlur]]) -> Tensor:
            return reduce(self._upsample_matte, inputs[1], inputs[0])

        source = fill_non_finite(plane)
        highlight_area = self._find_highlight_area(source[None], _MATTE_TRANSFORM)
        return self._run_on_device(run_passes, (to_tensor(source), _build_matte_blurs(field, passes)), [highlight_area])

    def _find_highlight_area(self, planes: Pixels, transform: ValueTransform) -> Window | None:
        """Return the area of `planes` that needs float32, or None on a CPU, which uses nothing else."""
        return None if self.generator.device.type == "cpu" else find_highlight_area(to_tensor(planes), transform)

    @torch.inference_mode()
    def _run_on_device[Inputs](
        self, run_passes: Callable[[Inputs], Tensor], inputs: Inputs, highlight_areas: Sequence[Window | None]
    ) -> Pixels:
        """Upload `inputs`, and download the result of `run_passes`. Raise `AcutanceError` if that is not finite.

        The networks use float16 by default if all `highlight_areas` are empty.
        """
        with use_half_precision(is_enabled=all(area is not None and area.is_empty for area in highlight_areas)):
            device_result = run_passes(upload(inputs, self.generator.device))
        result = download(device_result)
        if not torch.stack(result.aminmax()).isfinite().all():
            raise AcutanceError("the upscaled image is not finite; the kernel or the weights are unusable")
        return result.numpy()

    def _run_first_pass(self, inputs: _FrameInputs, area: Window) -> Tensor:
        """Upsample `area` of the planes in `inputs` by 2 with the generator."""
        planes = inputs.planes
        context = inputs.context
        alpha: Tensor | float | None = inputs.constant_alpha
        if inputs.alpha_blurs:
            alpha = self._call_cached("alpha", partial(self._upsample_matte, planes[-1], inputs.alpha_blurs[0]))
        buffers = PassBuffers.allocate(planes, alpha, get_max_stored_value(self.transform))
        frame_blur, luma = self._call_cached("luma", partial(self._upsample_luma, buffers.colours, inputs, area))
        settings = PostprocessSettings(self.transform, self.grain, self.chroma_cleaner)

        def upsample_tile(tile: Window, plate: Tensor, alpha: TileAlpha | None) -> Tensor:
            luma_phases = to_phases(crop_with_margin(luma, tile.scale(2), 2 * POSTPROCESS_MARGIN))
            estimate_noise = None
            if context:
                estimate_noise = partial(self._estimate_colour_noise, buffers.colours, tile, frame_blur, context)

            def cache_for_tile(name: Hashable, function: Callable[[], Any]) -> Any:
                return self._call_cached((name, tile), function)

            tile_inputs = TileInputs(plate, luma_phases, alpha, estimate_noise, cache_for_tile)
            return postprocess.postprocess_tile(tile_inputs, frame_blur.crop(tile, POSTPROCESS_MARGIN), settings)

        process_tiles(
            area.intersect(Window.from_shape(planes.shape)),
            self._effective_tile_size,
            self.generator.device,
            lambda tile: buffers.fill_tile(tile, POSTPROCESS_MARGIN, upsample_tile),
        )
        return buffers.finish()

    def _run_detail_pass(self, planes: Tensor, inputs: _FrameInputs, pass_index: int) -> Tensor:
        """Upsample `planes`, the output of the pass before `pass_index`, by 2 again."""
        network = self.detail_network
        assert network is not None
        alpha: Tensor | float | None = inputs.constant_alpha
        if inputs.alpha_blurs:
            alpha = self._upsample_matte(planes[-1], inputs.alpha_blurs[pass_index])
        buffers = PassBuffers.allocate(planes, alpha, get_max_stored_value(self.transform))
        mix_map = inputs.mix
        if mix_map.dim():
            mix_map = functional.interpolate(mix_map[None, None], scale_factor=2 ** (pass_index - 1))[0, 0]

        def upsample_tile(tile: Window, image: Tensor, alpha: TileAlpha | None) -> Tensor:
            half_tile = Window(*(value // 2 for value in tile))
            tile_mix = mix_map[half_tile.to_slices()] if mix_map.dim() else mix_map
            return upsample_with_detail(network, image, tile_mix, self.transform, alpha)

        # Tiles start on even pixels, so that the network gets the same phases however the frame is tiled.
        process_tiles(
            Window(0, 0, planes.shape[2] // 2, planes.shape[1] // 2),
            self._effective_tile_size // 2,
            self.generator.device,
            lambda half_tile: buffers.fill_tile(half_tile.scale(2), 2 * network.margin, upsample_tile),
        )
        return buffers.finish()

    def _call_cached(self, name: Hashable, function: Callable[[], Any]) -> Any:
        # The device is part of no digest, and the result's tensors are on it.
        return self.cache((name, str(self.generator.device)), function)

    def _upsample_matte(self, plane: Tensor, blur: FrameBlur) -> Tensor:
        return upsample_matte(self.matte_generator, plane, blur, self._effective_tile_size)

    def _upsample_luma(self, colours: Tensor, inputs: _FrameInputs, area: Window) -> tuple[FrameBlur, Tensor]:
        """Return the frame's blur, and the encoded 2x luma that post-processing needs for `area` of `colours`."""
        tile_size = self._effective_tile_size
        plate_luma = compute_working_luma(colours, self.transform, tile_size)
        guard = inputs.burn_in_guard
        blur = guard.protect(inputs.blur, plate_luma, tile_size) if guard else inputs.blur
        upsampler = LumaUpsampler(plate_luma, blur, self.transform, inputs.highlight_area)
        has_default_cpu_tiles = colours.is_cpu and not self.tile_size
        generator_tile_size = _CPU_GENERATOR_TILE_SIZE if has_default_cpu_tiles else tile_size
        context = inputs.context

        # Each step is computed only over the margin that the later steps read.
        def expand_area(margin: int) -> Window:
            return area.expand(margin).intersect(Window.from_shape(colours.shape))

        if not (context and self.fusion):
            return blur, upsampler.upsample(self.generator, expand_area(POSTPROCESS_MARGIN), generator_tile_size)
        generator_area = expand_area(POSTPROCESS_MARGIN + self.fusion.margin)
        single_frame_luma = upsampler.upsample(self.generator, generator_area, generator_tile_size)
        return blur, upsampler.fuse(self.fusion, single_frame_luma, context, expand_area(POSTPROCESS_MARGIN), tile_size)

    def _estimate_colour_noise(
        self, colours: Tensor, tile: Window, blur: FrameBlur, context: TemporalContext
    ) -> Tensor:
        """Return the encoded colour noise in `tile` of (1, 3, h, w) stored `colours`, with POSTPROCESS_MARGIN."""
        margin = POSTPROCESS_MARGIN + COLOUR_NOISE_RADIUS
        encoded = self.transform.encode(self.transform.to_working(crop_with_margin(colours, tile, margin)))
        differences = compute_colour_differences(encoded).split(1, 1)
        red, blue = (
            context.gather_window(plane, tile.expand(margin), index) for index, plane in enumerate(differences)
        )
        deviation = blur.crop(tile, margin).compute_noise_map(encoded)
        return crop_margin(estimate_colour_noise(red, blue, deviation), COLOUR_NOISE_RADIUS)

    @property
    def _effective_tile_size(self) -> int:
        device = self.generator.device
        return self.tile_size or (
            _CPU_TILE_SIZE if device.type == "cpu" else get_max_tile_size(device, _GPU_BYTES_PER_PIXEL)
        )


def _build_matte_blurs(field: KernelField, passes: int) -> list[FrameBlur]:
    """Return the blur that each of `passes` inverts in a matte whose plate has `field`."""
    later_field = KernelField.from_taps(_LATER_PASS_KERNEL.taps(), 0)
    return [FrameBlur.build(later_field if index else field, is_matte=True) for index in range(passes)]
