"""Upsampling a frame's luma by 2, tile by tile. It has nearly all the detail, so the generator gets nothing else."""

from dataclasses import dataclass
from functools import partial

from torch import Tensor

from acutance.core.arrays.dispatch import may_vary
from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.phases import from_phases, to_phases
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.physics.operators import NO_INSETS
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS
from acutance.core.blind.restoration.frame_blur import FrameBlur
from acutance.core.blind.restoration.precision import process_in_mixed_precision
from acutance.core.blind.temporal.fusion import Fusion
from acutance.core.blind.temporal.gather import TemporalContext
from acutance.core.compiled.neighbourhood import crop_with_margin

# In plate pixels: the mirrored padding that the networks process. More would be most of the work on a small frame.
_NETWORK_PADDING = 4


def compute_working_luma(colours: Tensor, transform: ValueTransform, tile_size: int) -> Tensor:
    """Return the (1, 1, h, w) luma, in working values, of (1, channels, h, w) stored `colours`."""
    luma = colours.new_empty(1, 1, *colours.shape[2:])

    def convert_tile(tile: Window) -> None:
        luma[..., *tile.to_slices()] = compute_luma(transform.to_working(colours[..., *tile.to_slices()]))

    process_tiles(Window.from_shape(luma.shape), tile_size, luma.device, convert_tile)
    return luma


@dataclass(frozen=True)
class LumaUpsampler:
    """Runs the networks on one frame's (1, 1, h, w) `plate_luma`, in working values.

    Results are (1, 1, 2h, 2w) encoded values, and are valid only over the `area` of the plate that was requested.
    A GPU has a `highlight_area` from `find_highlight_area`, away from which it may use float16.
    """

    plate_luma: Tensor
    blur: FrameBlur
    transform: ValueTransform
    highlight_area: Window | None = None

    def upsample(self, generator: Generator, area: Window, tile_size: int) -> Tensor:
        """Return the 2x luma that `generator` computes over `area` from this frame alone."""
        height, width = self.plate_luma.shape[2:]
        result = self.plate_luma.new_empty(1, 1, 2 * height, 2 * width)

        def fill_tile(tile: Window) -> None:
            result[0, 0][tile.scale(2).to_slices()] = self.upsample_tile(generator, tile)

        # In light, shadows show three times the error, which the generator exceeds if it is told too soft a kernel.
        highlight_area = None if self.transform.in_light else self.highlight_area
        process_area = partial(process_tiles, size=tile_size, device=generator.device, process_tile=fill_tile)
        process_in_mixed_precision(area, highlight_area, generator.margin, process_area)
        return result

    def upsample_tile(self, generator: Generator, tile: Window | None) -> Tensor:
        """Return the (2h, 2w) luma of `tile`, or of the full frame. It is a scalar if the tile is known to be flat."""
        margin = generator.margin
        plate = self.transform.encode(crop_with_margin(self.plate_luma, tile, margin))
        if not may_vary(plate):
            return plate[0, 0, 0, 0]
        height, width = self.plate_luma.shape[2:]
        edge_distances = (tile.x, width - tile.right, tile.y, height - tile.bottom) if tile else NO_INSETS
        phases, _ = generator(
            plate,
            self.blur.crop(tile, margin).blended,
            in_light=self.transform.in_light,
            uncorrected_insets=[max(margin - _NETWORK_PADDING - distance, 0) for distance in edge_distances],
        )
        return from_phases(phases)[0]

    def fuse(
        self, network: Fusion, single_frame_luma: Tensor, context: TemporalContext, area: Window, tile_size: int
    ) -> Tensor:
        """Return `single_frame_luma`, corrected over `area` so that it also fits the neighbours in `context`."""
        result = single_frame_luma.clone()
        sample_margin = network.margin - DOWNSAMPLING_RADIUS

        def fuse_tile(tile: Window) -> None:
            plate = self.transform.encode(crop_with_margin(self.plate_luma, tile, sample_margin))
            if not may_vary(plate):
                return
            samples = context.gather_window(plate, tile.expand(sample_margin))
            phases = to_phases(crop_with_margin(single_frame_luma, tile.scale(2), 2 * network.margin))
            blur = self.blur.crop(tile, network.margin)
            phases = network.correct_tile(phases, samples, blur.blended, blur.noise, in_light=self.transform.in_light)
            result[0, 0][tile.scale(2).to_slices()] = from_phases(phases)[0]

        process_area = partial(process_tiles, size=tile_size, device=result.device, process_tile=fuse_tile)
        process_in_mixed_precision(area, self.highlight_area, network.margin, process_area)
        return result
