"""The bounds that a plate sets on its upsampled pixels. Shapes and units are as in `postprocess`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from acutance.core.arrays.dispatch import may_exceed, may_vary
from acutance.core.arrays.phases import from_phases
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.blind.physics.encoding import MIN_ALPHA, ValueTransform, convert_to_stored, encode_asinh
from acutance.core.blind.physics.operators import BlendedBlur, crop_like, crop_margin, filter_channels, get_margin
from acutance.core.blind.physics.wiener import WIENER_RADIUS
from acutance.core.compiled.fused import fuse
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_min, upsample_by_max

# The plate pixels within this radius of a 2x pixel are its neighbourhood, whose range may bound it.
NEIGHBOURHOOD_RADIUS = 2
# Exposed light above this, over four stops above middle grey, is a highlight.
_HIGHLIGHT_THRESHOLD = 4.0
# Over these ranges of encoded values a bright pixel becomes a specular: 4 to 30 times white, or 9 to 45.
_SPECULAR_RANGE_IN_LIGHT = (1.0, 1.4)
_SPECULAR_RANGE_IN_CURVE = (2.5, 5.0)
# Blur spreads part of a point's energy to the adjacent plate pixels, so no 2x pixel exceeds this multiple of theirs.
_MAX_CONCENTRATION = 12.0


class TileAlpha(NamedTuple):
    """A tile's alpha: the (1, 1, H, W) `plate`, with a margin, and the (1, 4, h, w) `phases` upsampled from it."""

    plate: Tensor
    phases: Tensor


def compute_floor(encoded: Tensor, transform: ValueTransform, ringing_radius: int = WIENER_RADIUS) -> Tensor:
    """Return the minimum encoded value at each pixel: black, or the neighbourhood's minimum if that is negative.

    Within `ringing_radius` pixels of a specular, deblurring would undershoot into a black ring, so there the floor
    rises to the neighbourhood's minimum.
    """
    minimum = compute_local_min(encoded, NEIGHBOURHOOD_RADIUS)
    low, high = _SPECULAR_RANGE_IN_LIGHT if transform.in_light else _SPECULAR_RANGE_IN_CURVE
    if not may_exceed(encoded, low):
        return minimum.clamp(max=0)
    specular_weight = ((compute_local_max(encoded, ringing_radius) - low) / (high - low)).clamp(0, 1)
    return torch.minimum(minimum, minimum * specular_weight)


def compute_ceiling(encoded: Tensor, working: Tensor, blur: BlendedBlur, transform: ValueTransform) -> Tensor | None:
    """Return the maximum encoded value at each pixel, or None if no pixel has one.

    In light, only highlights have one. In the curve, it is the plate's clipping point or the neighbourhood's maximum.
    """
    if not transform.in_light:
        return compute_local_max(encoded, NEIGHBOURHOOD_RADIUS).clamp(min=transform.clipping_point)
    if not may_exceed(working, _HIGHLIGHT_THRESHOLD):
        return None
    # A small error in encoded values is a large factor in light, which would concentrate a lamp's energy into a
    # flickering spike. So a highlight is limited to its peak after a Wiener filter.
    wiener_peak = filter_channels(blur, working, blur.operators.start[:, 4:]).amax(1, keepdim=True)
    plate_peak = crop_like(compute_local_max(working, 1), wiener_peak)
    return torch.where(
        plate_peak > _HIGHLIGHT_THRESHOLD, encode_asinh(torch.maximum(wiener_peak, plate_peak)), torch.inf
    )


def get_highlight_threshold(transform: ValueTransform) -> float:
    """Return the encoded value above which a pixel is a highlight, or may have been clipped."""
    if transform.in_light:
        return float(transform.encode(torch.tensor(_HIGHLIGHT_THRESHOLD)))
    return transform.clipping_point


def crop_bounds(floor: Tensor, ceiling: Tensor | None, phases: Tensor) -> tuple[Tensor, Tensor | float]:
    """Return `floor` and `ceiling`, which may have a wider margin, as `clamp_to_bounds` takes them for `phases`."""
    return crop_like(floor, phases), math.inf if ceiling is None else crop_like(ceiling, phases)


@fuse
def clamp_to_bounds(phases: Tensor, floor: Tensor, ceiling: Any) -> Tensor:
    """Clamp `phases` between `floor` and `ceiling`, which is a tensor or a number."""
    return phases.maximum(floor).clamp(max=ceiling)


def constrain_to_plate(
    phases: Tensor, plate: Tensor, working: Tensor, transform: ValueTransform, alpha: TileAlpha | None
) -> Tensor:
    """Convert working `phases` to a stored (channels, 2h, 2w) image, within the bounds that `plate` sets.

    `plate` is in stored values, with a margin, and `working` is the same in working values.
    """
    magnitude = crop_margin(working, get_margin(working, phases) - 1).abs()
    nearest_peak = crop_margin(upsample_by_max(magnitude), 1)
    extremes = [crop_like(each, phases) for each in compute_local_range(plate)]
    phases = _convert_within_range(
        phases, nearest_peak, extremes, transform.gain, linear=transform.linear, in_light=transform.in_light
    )
    if alpha is not None and may_vary(alpha.plate):
        unused_margin = get_margin(plate, phases) - NEIGHBOURHOOD_RADIUS
        phases = clamp_to_alpha(
            phases, alpha.phases, crop_margin(plate, unused_margin), crop_margin(alpha.plate, unused_margin)
        )
    return from_phases(phases)


@fuse
def compute_local_range(plate: Tensor) -> tuple[Tensor, Tensor]:
    """Return the minimum and the maximum of each pixel's neighbourhood in `plate`."""
    return compute_local_min(plate, NEIGHBOURHOOD_RADIUS), compute_local_max(plate, NEIGHBOURHOOD_RADIUS)


@fuse
def _convert_within_range(
    phases: Tensor, nearest_peak: Tensor, extremes: Sequence[Tensor], gain: float, *, linear: bool, in_light: bool
) -> Tensor:
    stored = convert_to_stored(limit_concentration(phases, nearest_peak), gain, linear=linear, in_light=in_light)
    minimum, maximum = extremes
    return preserve_flat_areas(clamp_to_range(stored, minimum, maximum, linear=linear), minimum, maximum)


def limit_concentration(phases: Tensor, nearest_peak: Tensor) -> Tensor:
    """Clamp `phases` to a multiple of the `nearest_peak` of their four plate pixels, so that black stays black."""
    limit = _MAX_CONCENTRATION * nearest_peak
    return phases.clamp(-limit, limit)


def clamp_to_range(phases: Tensor, minimum: Tensor, maximum: Tensor, *, linear: bool) -> Tensor:
    """Clamp `phases` so that they add no negative values and, unless `linear`, no values above white.

    `minimum` and `maximum` are the range of each pixel's neighbourhood in the plate. All are stored values.
    """
    return phases.clamp(minimum.clamp(max=0), None if linear else maximum.clamp(min=1))


def preserve_flat_areas(phases: Tensor, minimum: Tensor, maximum: Tensor) -> Tensor:
    """Return `phases` with the plate's exact value wherever a neighbourhood's `minimum` equals its `maximum`."""
    return minimum.where(minimum == maximum, phases)


def clamp_to_alpha(phases: Tensor, alpha_phases: Tensor, plate: Tensor, plate_alpha: Tensor) -> Tensor:
    """Clamp the unpremultiplied colour of `phases` near its neighbours' along alpha edges, which prevents fringes.

    `phases` and `alpha_phases` are upsampled from `plate` and `plate_alpha`, which have a margin of
    NEIGHBOURHOOD_RADIUS pixels.
    """

    def reduce_neighbourhood(reduction: Callable[[Tensor, int], Tensor], values: Tensor) -> Tensor:
        return crop_margin(reduction(values, NEIGHBOURHOOD_RADIUS), NEIGHBOURHOOD_RADIUS)

    is_covered = plate_alpha > MIN_ALPHA
    straight = unpremultiply(plate, plate_alpha, min_alpha=MIN_ALPHA)
    minimum = reduce_neighbourhood(compute_local_min, torch.where(is_covered, straight, 1e30))
    maximum = reduce_neighbourhood(compute_local_max, torch.where(is_covered, straight, -1e30))
    # Deblurring may double the neighbours' range.
    tolerance = (maximum - minimum).clamp(min=0) / 2
    # Negative alpha is noise or a filter's lobe, and would invert the bounds.
    alpha_phases = alpha_phases.clamp(min=0)
    floor = alpha_phases * torch.maximum(minimum - tolerance, minimum.clamp(max=0))
    clamped = phases.clamp(floor, alpha_phases * (maximum + tolerance))
    # A glow has more colour than its alpha accounts for, and must not be clamped.
    emission = reduce_neighbourhood(compute_local_max, torch.where(is_covered, 0, plate.abs()))
    is_glow = emission > 2 * MIN_ALPHA * torch.maximum(maximum.abs(), minimum.abs())
    is_alpha_flat = reduce_neighbourhood(compute_local_min, plate_alpha) == reduce_neighbourhood(
        compute_local_max, plate_alpha
    )
    is_transparent = maximum < minimum
    return torch.where(is_alpha_flat | is_transparent | is_glow, phases, clamped)
