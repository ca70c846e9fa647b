"""The chain of corrections that turns the generator's 2x luma into a final tile: colour, grain, highlights and alpha.

Plates are (channels, 1, h, w), and 2x images are (channels, 4, h, w) phases. Values are stored, working or encoded, as
`ValueTransform` defines them. Each correction is one function, called through its module so that
`benchmarks/finishing.py` can disable it and measure its effect.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from acutance.core.arrays.array_types import ResultCache, compute_uncached
from acutance.core.arrays.dispatch import may_exceed
from acutance.core.arrays.luma import LUMA_WEIGHTS, compute_luma
from acutance.core.blind.networks.chroma import ChromaCleaner, compute_chroma
from acutance.core.blind.physics.encoding import ValueTransform, decode_asinh, encode_asinh
from acutance.core.blind.physics.interpolation import LANCZOS_RADIUS, upsample_lanczos
from acutance.core.blind.physics.operators import crop_like, crop_margin, filter_channels, get_margin
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS, WIENER_RADIUS
from acutance.core.blind.restoration import bounds, colour, highlights, regrain
from acutance.core.blind.restoration.frame_blur import TileBlur
from acutance.core.compiled.fused import fuse

# In plate pixels: the margin that `postprocess_tile` crops from every edge.
POSTPROCESS_MARGIN = WIENER_RADIUS + DOWNSAMPLING_RADIUS + LANCZOS_RADIUS + 1


@dataclass(frozen=True)
class TileInputs:
    """The inputs for one tile of h by w plate pixels. H and W include POSTPROCESS_MARGIN on every edge.

    `plate` is (1, channels, H, W) stored colour, and `luma` is the generator's (1, 4, H, W) encoded phases.
    `estimate_colour_noise` returns the part of the encoded plate's (1, 3, H, W) noise that neighbouring frames reveal.
    `cache` may store the tile's results that do not depend on `grain`.
    """

    plate: Tensor
    luma: Tensor
    alpha: bounds.TileAlpha | None = None
    estimate_colour_noise: Callable[[], Tensor] | None = None
    cache: ResultCache = compute_uncached


@dataclass(frozen=True)
class PostprocessSettings:
    """The settings that all tiles of a frame share. `grain` is the fraction of the plate's grain to preserve."""

    transform: ValueTransform
    grain: float
    chroma_cleaner: ChromaCleaner


def postprocess_tile(tile: TileInputs, blur: TileBlur, settings: PostprocessSettings) -> Tensor:
    """Return the final (channels, 2h, 2w) colour of `tile` in stored values. `blur` covers the tile and its margin."""
    transform = settings.transform
    in_light = transform.in_light
    grain = settings.grain
    working = transform.to_working(tile.plate)
    plate_luma = transform.encode(compute_luma(working))
    working = working.transpose(0, 1)
    encoded = transform.encode(working)
    deviation = blur.compute_noise_map(tile.plate)
    floor = bounds.compute_floor(encoded, transform)
    ceiling = bounds.compute_ceiling(encoded, working, blur.blended, transform)

    phases = colour.upsample_colour(encoded, plate_luma, tile.luma, blur.blended, deviation)

    def compute_clean_chroma() -> Tensor:
        cleaner_plate = encoded
        cleaner_phases = phases
        if tile.estimate_colour_noise:
            cleaner_plate = encoded - tile.estimate_colour_noise().transpose(0, 1)
            cleaner_phases = colour.upsample_colour(cleaner_plate, plate_luma, tile.luma, blur.blended, deviation)
        chroma: Tensor = settings.chroma_cleaner(cleaner_plate[None], cleaner_phases[None], deviation, blur.blended)
        return chroma

    needs_clean_chroma = grain < 1 and len(encoded) == len(LUMA_WEIGHTS)
    clean_chroma = tile.cache("clean_chroma", compute_clean_chroma) if needs_clean_chroma else None
    phases, deblurred = _clamp_and_decode(phases, bounds.crop_bounds(floor, ceiling, phases), in_light=in_light)

    # The grain is the plate's residual against the reprojected result. Synthetic grain would flicker.
    predicted = filter_channels(blur.blended, deblurred, blur.blended.operators.downsampling)
    residual = _compute_residual(crop_like(encoded, predicted), predicted, in_light=in_light)
    grain_phases = regrain.upsample_grain(residual, regrain.compute_grain_limit(crop_like(deviation, predicted)))
    phases = crop_like(phases, grain_phases)

    # Areas that have only grain get the baseline resize.
    detail_mask, high_power = regrain.compute_detail_mask(encoded, deviation)
    baseline = encoded if grain == 1 else regrain.denoise_plate(encoded, deviation, high_power, 1 - grain)
    baseline = upsample_lanczos(crop_margin(baseline, get_margin(baseline, phases) - LANCZOS_RADIUS))
    phases = _blend_with_grain(baseline, phases, grain_phases, grain, crop_like(detail_mask, phases))
    if clean_chroma is not None:
        phases = phases + (1 - grain) * (crop_like(clean_chroma, phases) - compute_chroma(phases[None]))[0]
    limits = bounds.crop_bounds(floor, ceiling, phases)
    phases = _decode_within_bounds(phases, limits, in_light=in_light)

    if in_light and may_exceed(working, highlights.ALIGNMENT_THRESHOLD):
        phases = highlights.align_highlights(phases, working, deblurred, predicted)
    else:
        phases = crop_margin(phases, 1)

    if may_exceed(1 - blur.mix, 0):
        baseline = _decode_within_bounds(baseline, limits, in_light=in_light)
        phases = crop_like(baseline, phases).lerp(phases, crop_like(blur.compute_mix_map(tile.plate), phases))

    return bounds.constrain_to_plate(phases, tile.plate.transpose(0, 1), working, transform, tile.alpha)


@fuse
def _compute_residual(encoded: Tensor, predicted: Tensor, *, in_light: bool) -> Tensor:
    return encoded - (encode_asinh(predicted) if in_light else predicted)


@fuse
def _blend_with_grain(baseline: Tensor, phases: Tensor, grain_phases: Tensor, grain: float, weight: Tensor) -> Tensor:
    return baseline.lerp(phases + grain * grain_phases, weight)


@fuse
def _clamp_and_decode(phases: Tensor, limits: Sequence[Any], *, in_light: bool) -> tuple[Tensor, Tensor]:
    clamped = bounds.clamp_to_bounds(phases, *limits)
    return clamped, decode_asinh(clamped) if in_light else clamped


@fuse
def _decode_within_bounds(phases: Tensor, limits: Sequence[Any], *, in_light: bool) -> Tensor:
    clamped = bounds.clamp_to_bounds(phases, *limits)
    return decode_asinh(clamped) if in_light else clamped
