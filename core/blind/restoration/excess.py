"""Values too large for the networks, which are split off and upsampled bilinearly."""

from torch import Tensor

from acutance.core.arrays.dispatch import is_readable
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.compiled.tensor_energy import upsample_bilinearly

# The limit for display-encoded colour and for mattes.
MAX_CODE_VALUE = 1e4
# In exposed light. The square of a larger value would overflow float32.
_MAX_EXPOSED_VALUE = 1e12
# The curve does not compress highlights, so an outlier over this multiple of the shot's peak would ring.
_MAX_PEAK_RATIO = 2.0


def get_max_stored_value(transform: ValueTransform) -> float:
    """Return the largest stored colour value that the networks may be given under `transform`."""
    if not transform.linear:
        return MAX_CODE_VALUE
    if transform.in_light or not transform.peak:
        return _MAX_EXPOSED_VALUE / transform.gain
    return _MAX_PEAK_RATIO * max(transform.peak, 1 / transform.gain)


def split_excess(planes: Tensor, limit: float) -> tuple[Tensor, Tensor | None]:
    """Return `planes` clipped to ±`limit`, and the excess that this removed, or None if it is known to be zero."""
    if is_readable(planes) and max(planes.max(), -planes.min()) <= limit:
        return planes, None
    clipped = planes.clamp(-limit, limit)
    return clipped, planes - clipped


def add_excess(result: Tensor, excess: Tensor | None) -> Tensor:
    """Add (channels, h, w) `excess`, upsampled bilinearly, to (channels, 2h, 2w) `result` in place, and return that."""
    return result if excess is None else result.add_(upsample_bilinearly(excess[None], 2)[0])
