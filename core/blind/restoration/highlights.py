"""Correcting the position of bright highlights. Shapes and units are as in `postprocess`."""

from torch import Tensor

from acutance.core.blind.physics.interpolation import upsample_separably
from acutance.core.blind.physics.operators import crop_like, crop_margin
from acutance.core.blind.physics.wiener import WIENER_RADIUS
from acutance.core.compiled.neighbourhood import compute_local_max

# In exposed light: only highlights above this are aligned. Near dimmer ones the residual is mostly the kernel's error.
ALIGNMENT_THRESHOLD = 32.0
# The correction is at most this fraction of the plate's value, and this fraction of the 2x pixel's.
_MAX_ALIGNMENT_FRACTION = 0.2
_MAX_ALIGNMENT_GAIN = 0.2
# Over this range of its brightest neighbour's ratio to a plate pixel, a glow becomes a sharp highlight.
_GLOW_STEEPNESS_RANGE = (4.0, 8.0)
_BILINEAR_TAPS = ((0.25, 0.75, 0), (0, 0.75, 0.25))


def align_highlights(phases: Tensor, plate: Tensor, deblurred: Tensor, predicted: Tensor) -> Tensor:
    """Return `phases`, cropped by one pixel on every edge, with their residual against `plate` added near highlights.

    A small error in encoded values is large in a highlight, and would shift a glow's centroid. `deblurred` is the
    image before its grain was added, and `predicted` is the plate that it would give. All are in working values.
    """
    added_grain = (phases - crop_like(deblurred, phases)).mean(1, keepdim=True)
    residual = crop_like(plate, phases) - crop_like(predicted, phases) - added_grain
    is_near_highlight = crop_like(compute_local_max(plate, WIENER_RADIUS), phases) > ALIGNMENT_THRESHOLD
    limit = crop_like(plate, phases).clamp(min=0).mul_(_MAX_ALIGNMENT_FRACTION).mul_(is_near_highlight)
    change = upsample_separably(residual.clamp_(-limit, limit), _BILINEAR_TAPS)
    phases = crop_margin(phases, 1)
    max_change = _MAX_ALIGNMENT_GAIN * phases.clamp(min=0)
    # A glow's tail needs energy where deblurring left almost none. Beside a sharp highlight that would be a halo.
    steepness = crop_like(compute_local_max(plate, 1), phases) / crop_like(plate, phases).clamp(min=1e-6)
    low, high = _GLOW_STEEPNESS_RANGE
    glow_weight = ((high - steepness) / (high - low)).clamp_(0, 1)
    return phases + change.clamp(-max_change, max_change).lerp_(change.clamp(min=-2 * max_change), glow_weight)
