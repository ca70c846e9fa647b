"""Upsampling an alpha or a matte by 2, tile by tile."""

import torch
from torch import Tensor

from acutance.core.arrays.dispatch import may_exceed, may_vary
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.phases import from_phases
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.matte import MatteGenerator, clamp_coverage
from acutance.core.blind.physics.interpolation import upsample_lanczos
from acutance.core.blind.physics.operators import Blur, crop_like, crop_margin, downsample_phases
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS
from acutance.core.blind.restoration.excess import MAX_CODE_VALUE, add_excess, split_excess
from acutance.core.blind.restoration.frame_blur import FrameBlur
from acutance.core.compiled.neighbourhood import compute_tapered_mean, crop_with_margin

# A matte is mostly flat, and flat tiles cost a CPU nothing, so its tile size there is the colour's divided by this.
_TILE_SIZE_DIVISOR = 2
# In plate pixels: the radius within which `clamp_coverage` tests whether a pixel is flat.
_FLATNESS_RADIUS = 2
# In plate pixels: the radius over which missing coverage is redistributed.
_REDISTRIBUTION_RADIUS = 3
# The margin that `_restore_coverage` crops. A pixel's fraction depends on its neighbours' weights, hence two radii.
_COVERAGE_MARGIN = DOWNSAMPLING_RADIUS + 2 * _REDISTRIBUTION_RADIUS
# The weight of the plate in the image whose edges are found, so that a wire which the network lost is restored too.
_PLATE_WEIGHT = 0.02


def upsample_matte(network: MatteGenerator, plane: Tensor, frame_blur: FrameBlur, tile_size: int) -> Tensor:
    """Upsample the finite (h, w) matte `plane` by 2, inverting `frame_blur`. `tile_size` is the colour's, in pixels."""
    target = plane.new_empty(2 * len(plane), 2 * plane.shape[1])
    clipped, excess = split_excess(plane[None], MAX_CODE_VALUE)
    source = clipped[0]
    margin = network.margin + _COVERAGE_MARGIN

    def upsample_tile(tile: Window) -> None:
        neighbourhood = crop_with_margin(source, tile, _FLATNESS_RADIUS)
        if not may_vary(neighbourhood):
            target[tile.scale(2).to_slices()] = neighbourhood[0, 0]
            return
        plate = crop_with_margin(source, tile, margin)[None, None]
        blur = frame_blur.crop(tile, margin)
        phases = clamp_coverage(network(plate, blur.blended, in_light=False)[0], plate)
        phases = _restore_coverage(phases, plate, blur.blended)
        if may_exceed(1 - blur.mix, 0):
            baseline = crop_like(upsample_lanczos(plate), phases)
            phases = baseline.lerp(phases, crop_like(blur.compute_mix_map(plate), phases))
        phases = clamp_coverage(phases, crop_margin(plate, margin - _FLATNESS_RADIUS))
        target[tile.scale(2).to_slices()] = from_phases(phases)[0]

    divisor = _TILE_SIZE_DIVISOR if plane.is_cpu else 1
    process_tiles(Window.from_shape(plane.shape), tile_size // divisor, network.device, upsample_tile)
    return add_excess(target[None], excess)[0]


def _restore_coverage(phases: Tensor, plate: Tensor, blur: Blur) -> Tensor:
    """Add the coverage that (n, 4, h, w) `phases` lack relative to `plate` along their edges, so that no wire thins.

    The result is cropped by _COVERAGE_MARGIN on every edge.
    """
    predicted = downsample_phases(blur, phases)
    plate = crop_like(plate, predicted)
    phases = crop_like(phases, predicted)
    coverage = phases.lerp(plate, _PLATE_WEIGHT).clamp(0, 1)
    edge_weight = coverage * (1 - coverage)
    # The offset keeps a residual that no edge can absorb from accumulating on the faintest edge.
    total_weight = compute_tapered_mean(edge_weight.mean(1, keepdim=True), _REDISTRIBUTION_RADIUS) + 1e-3
    gain = compute_tapered_mean((plate - predicted) / total_weight, _REDISTRIBUTION_RADIUS)
    return crop_margin(torch.addcmul(phases, edge_weight, gain.clamp(-1, 1)), 2 * _REDISTRIBUTION_RADIUS)
