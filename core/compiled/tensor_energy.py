"""Energy conservation for tensors. The rule is that of `energy`, whose primitives are given here in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.dispatch import can_use_compiled
from acutance.core.arrays.window import Window
from acutance.core.compiled import energy
from acutance.core.compiled.neighbourhood import compute_local_mean, pad_mirrored


def conserve_tensor_energy(
    plate: Tensor, result: Tensor, *, has_alpha: bool = False, area: Window | None = None, white: float | None = None
) -> Tensor:
    """Return `result` with the energy of `plate`, as `energy.conserve_energy` defines it. It may work in place.

    `result` is larger by an even factor.
    """
    if can_use_compiled(plate, result):
        energy.conserve_energy(plate.numpy(), result.numpy(), has_alpha=has_alpha, area=area, white=white)
        return result
    factor = int(result.shape[1] // plate.shape[1])
    if area:
        if not area.is_empty:
            target = result[:, *area.scale(factor).to_slices()]
            target.copy_(conserve_tensor_energy(plate[:, *area.to_slices()], target, has_alpha=has_alpha, white=white))
        return result
    balancer = TensorBalancer(factor, energy.get_energy_radius(white))
    colours = balancer.balance_planes(plate.unbind(), result.unbind(), white, has_alpha=has_alpha)
    return torch.stack([*colours, result[-1]] if has_alpha else colours)


def upsample_bilinearly(images: Tensor, factor: int) -> Tensor:
    """Return (n, channels, h, w) `images` upsampled by `factor`, edge to edge, with their edges replicated."""
    upsampled: Tensor = functional.interpolate(images, scale_factor=factor, mode="bilinear")
    return upsampled


class TensorBalancer(energy.Balancer[Tensor]):
    """Applies the rule to (h, w) tensors whose results are larger by an even `factor`. It never reads their values."""

    def __init__(self, factor: int, radius: int) -> None:
        super().__init__(radius)
        self._factor = factor

    def reduce(self, plane: Tensor) -> Tensor:
        factor = self._factor
        # The triangle filter is the convolution of these three boxes.
        smoothed = functional.avg_pool2d(pad_mirrored(plane[None, None], factor // 2), 2, 1)
        return functional.avg_pool2d(functional.avg_pool2d(smoothed, factor, 1), factor)[0, 0]

    def _upsample(self, plane: Tensor) -> Tensor:
        return upsample_bilinearly(plane[None, None], self._factor)[0, 0]

    def _pad(self, plane: Tensor) -> Tensor:
        return pad_mirrored(plane, 1)

    def _smooth(self, plane: Tensor) -> Tensor:
        radius = self._radius
        padded = pad_mirrored(plane[None, None], radius)
        for _ in range(3):
            padded = compute_local_mean(padded, radius // 3)
        return padded[0, 0, radius:-radius, radius:-radius]

    def _may_have_any(self, mask: Tensor) -> bool:
        return True
