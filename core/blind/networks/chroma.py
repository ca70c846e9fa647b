"""The chroma cleaner. The generator processes only luma, so colour noise needs a separate network."""

import torch
from torch import Tensor

from acutance.core.arrays.luma import compute_luma, from_differences
from acutance.core.blind.networks.generator import Stage, build_kernel_coder
from acutance.core.blind.physics.operators import Blur, crop_like, get_margin
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean, compute_local_min
from acutance.core.weights import Network

# The residual pairs have a radius of eight plate pixels, which fits in a tile's unused margin when the cleaner runs.
_PAIR_COUNT = 3
# Detail and noise are small numbers. These gains normalise them.
_DETAIL_GAIN = 12.0
_NOISE_GAIN = 40.0


def compute_colour_differences(rgb: Tensor) -> Tensor:
    """Return the (n, 2, h, w) red and blue of (n, 3, h, w) `rgb`, minus its luma."""
    return rgb[:, ::2] - compute_luma(rgb)


def compute_chroma(rgb: Tensor) -> Tensor:
    """Return (n, 3, phases, h, w) `rgb` minus its luma."""
    return rgb - compute_luma(rgb.flatten(2, 3)).view_as(rgb[:, :1])


class ChromaCleaner(Network):
    """Removes noise and compression artefacts from a 2x image's chroma, guided by its luma, which it preserves."""

    name = "chroma"

    def __init__(self, width: int = 32) -> None:
        super().__init__(width=width)
        self.coder = build_kernel_coder()
        # Inputs: the phases of luma and of two colour differences, the plate's two differences, and the noise.
        # Outputs: the phases of two colour differences.
        self.stage = Stage(width, _PAIR_COUNT, inputs=15, outputs=8)

    def forward(self, plate: Tensor, phases: Tensor, deviation: Tensor, blur: Blur) -> Tensor:
        """Return the denoised chroma of (n, 3, 4, h, w) `phases`, which are upsampled from an (n, 3, 1, h, w) `plate`.

        Values are encoded. `deviation` is the (n, 1, h, w) noise in luma. It and `plate` may have a wider margin.
        """
        chroma = compute_chroma(phases)
        luma = phases[:, 0] - chroma[:, 0]
        plate_differences = compute_colour_differences(plate[:, :, 0])
        mean_differences = crop_like(compute_local_mean(plate_differences, 2), phases)
        mean_luma = crop_like(compute_local_mean(compute_luma(plate[:, :, 0]), 2), phases)
        details = [
            luma - mean_luma,
            (chroma[:, ::2] - mean_differences[:, :, None]).flatten(1, 2),
            crop_like(plate_differences, phases) - mean_differences,
        ]
        inputs = torch.cat([torch.cat(details, 1) * _DETAIL_GAIN, crop_like(deviation, phases) * _NOISE_GAIN], 1)
        code = self.coder(blur.operators.descriptor)
        change, _ = self.stage(inputs, None, code, blur, [get_margin(plate, phases)] * 4)
        change = blur.trim(change, self.stage.radius).unflatten(1, (2, 4))
        # The change is limited to the local range of the plate's chroma, so grey stays grey.
        limit = crop_like(compute_local_max(plate_differences, 2) - compute_local_min(plate_differences, 2), change)[
            :, :, None
        ]
        return crop_like(chroma, change) + from_differences(*change.clamp(-limit, limit).unbind(1))
