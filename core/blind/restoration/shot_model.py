"""Upscale's first pass for one shot as a single module, which can be traced and then run without Python."""

from torch import Tensor, nn

from acutance.core.arrays.dispatch import use_torch_only
from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.phases import to_phases
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.blind.restoration.burn_ins import BurnInGuard
from acutance.core.blind.restoration.excess import add_excess, get_max_stored_value, split_excess
from acutance.core.blind.restoration.frame_blur import FrameBlur
from acutance.core.blind.restoration.luma import LumaUpsampler
from acutance.core.blind.restoration.postprocess import (
    POSTPROCESS_MARGIN,
    PostprocessSettings,
    TileInputs,
    postprocess_tile,
)
from acutance.core.compiled.neighbourhood import pad_mirrored
from acutance.core.compiled.tensor_energy import conserve_tensor_energy


class ShotModel(nn.Module):
    """Upscales an RGB frame of any size by 2, as `TiledUpscaler` does with the frame as one tile.

    `field` must be uniform, and the networks frozen and on the CPU.
    """

    def __init__(self, generator: Generator, field: KernelField, settings: PostprocessSettings) -> None:
        super().__init__()
        self.generator = generator
        # As a submodule, its weights are part of a trace.
        self.chroma_cleaner = settings.chroma_cleaner
        self._settings = settings
        self._blur = FrameBlur.build(field, in_light=settings.transform.in_light)
        self._burn_in_guard = BurnInGuard.build(field, settings.transform)

    @use_torch_only()
    def forward(self, plate: Tensor) -> Tensor:
        """Return the (1, 3, 2h, 2w) result for a (1, 3, h, w) `plate`. Both are stored values."""
        transform = self._settings.transform
        colours, excess = split_excess(plate, get_max_stored_value(transform))
        plate_luma = compute_luma(transform.to_working(colours))
        blur = self._blur
        if guard := self._burn_in_guard:
            blur = blur.overlay(guard.neutral, guard.compute_weight(blur, plate_luma, None))
        luma = LumaUpsampler(plate_luma, blur, transform).upsample_tile(self.generator, None)
        luma_phases = to_phases(pad_mirrored(luma[None, None], 2 * POSTPROCESS_MARGIN))
        tile = TileInputs(pad_mirrored(colours, POSTPROCESS_MARGIN), luma_phases)
        result = postprocess_tile(tile, blur.crop(None, POSTPROCESS_MARGIN), self._settings)
        result = add_excess(result, None if excess is None else excess[0])
        if transform.linear:
            result = conserve_tensor_energy(plate[0], result, white=transform.curve_white)
        return result[None]
