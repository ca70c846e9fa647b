"""The matte generator: the generator's architecture at half its width, trained on coverage instead of photographs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.operators import Operators, crop_like
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_min, upsample_by_max

# A matte's noise is not measured. Its filters assume this standard deviation, and the network corrects the rest.
_ASSUMED_NOISE = 0.004
# Blur spreads part of a wire or a gap to the adjacent plate pixels, so no 2x pixel exceeds this multiple of theirs.
_MAX_CONCENTRATION = 6.0


class MatteGenerator(Generator):
    """Upsamples an alpha or a matte by 2. Coverage is blurred in its stored values, whatever the colour's domain."""

    name = "matte"

    def __init__(self, width: int = 16, pairs: Sequence[int] = (3, 3)) -> None:
        super().__init__(width, pairs)


def build_matte_operators(taps: Tensor) -> Operators:
    """Build the operators with which mattes are upsampled, for (n, SIZE, SIZE) `taps`."""
    noise = taps.new_full((len(taps),), _ASSUMED_NOISE)
    return Operators.build(taps, noise, in_light=taps.new_zeros(len(taps), dtype=torch.bool))


def clamp_coverage(phases: Tensor, plate: Tensor) -> Tensor:
    """Clamp a 2x matte's (n, 4, h, w) `phases` to 0..1, except where the (n, 1, h, w) `plate` exceeds that range.

    The result is also flat where `plate` is, and nearly transparent or opaque between plate pixels that are.
    """
    minimum = crop_like(compute_local_min(plate, 2), phases)
    maximum = crop_like(compute_local_max(plate, 2), phases)
    max_coverage = crop_like(upsample_by_max(_MAX_CONCENTRATION * plate.abs()), phases)
    max_transparency = crop_like(upsample_by_max(_MAX_CONCENTRATION * (1 - plate).abs()), phases)
    floor = torch.maximum(minimum.clamp(max=0), 1 - max_transparency)
    ceiling = torch.minimum(maximum.clamp(min=1), max_coverage)
    return torch.where(minimum == maximum, minimum, phases.clamp(floor, ceiling))
