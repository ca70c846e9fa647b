"""Upsampling a tile of a final 2x image to 4x: a Lanczos resize, plus the detail that the detail network predicts."""

import torch
from torch import Tensor

from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.phases import to_phases
from acutance.core.blind.networks.detail import DetailNetwork
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.physics.interpolation import LANCZOS_RADIUS, upsample_lanczos
from acutance.core.blind.physics.operators import crop_like, crop_margin
from acutance.core.blind.physics.wiener import WIENER_RADIUS
from acutance.core.blind.restoration.bounds import TileAlpha, compute_floor, constrain_to_plate, get_highlight_threshold
from acutance.core.blind.restoration.colour import fit_luma_slope
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_min

# In encoded units: colour gets luma's detail only where luma varies by more than this.
_MIN_LUMA_DEVIATION = 0.002
# In 2x pixels: the margin that colour needs, which is the radius of a specular's ringing at 2x.
_COLOUR_MARGIN = 2 * WIENER_RADIUS


def upsample_with_detail(
    network: DetailNetwork, image: Tensor, mix: Tensor, transform: ValueTransform, alpha: TileAlpha | None
) -> Tensor:
    """Return the (channels, 4h, 4w) stored colour of a (1, channels, 2h, 2w) stored `image`.

    `image` and `alpha.plate` have a margin of 2 * `network.margin` pixels. `mix` scales the detail, and is (h, w) or a
    scalar.
    """
    working = transform.to_working(image)
    luma = transform.encode(compute_luma(working))
    detail = crop_margin(network(to_phases(luma)), network.margin) * mix
    # From (row phase at 2x, row phase at 4x, column phase at 2x, column phase at 4x, h, w) to phases of the 2x image.
    height, width = detail.shape[-2:]
    detail = detail.reshape(2, 2, 2, 2, height, width).permute(1, 3, 4, 0, 5, 2).reshape(1, 4, 2 * height, 2 * width)

    unused_margin = 2 * network.margin - _COLOUR_MARGIN
    image, working, luma = (crop_margin(planes, unused_margin).transpose(0, 1) for planes in (image, working, luma))
    if alpha is not None:
        alpha = alpha._replace(plate=crop_margin(alpha.plate, unused_margin))
    encoded = transform.encode(working)
    slope = fit_luma_slope(encoded - luma, luma, luma.new_full((), _MIN_LUMA_DEVIATION))
    phases = upsample_lanczos(crop_margin(encoded, _COLOUR_MARGIN - LANCZOS_RADIUS))
    phases = phases.addcmul_(crop_like(slope, detail) + 1, detail)
    # Overshoot is limited to the size of the neighbourhood's range, and a highlight's peak does not rise again.
    minimum = compute_local_min(encoded, 2)
    maximum = compute_local_max(encoded, 2)
    floor = torch.maximum(compute_floor(encoded, transform, _COLOUR_MARGIN), 2 * minimum - maximum)
    ceiling = torch.minimum(maximum.clamp(min=get_highlight_threshold(transform)), 2 * maximum - minimum)
    phases = phases.clamp_(crop_like(floor, phases), crop_like(ceiling, phases))
    return constrain_to_plate(transform.decode(phases), image, working, transform, alpha)
