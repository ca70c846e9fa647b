"""A kernel field's operators, which are built once on the CPU and selected for each tile."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.dispatch import may_exceed
from acutance.core.arrays.transfer import to_tensor
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.matte import build_matte_operators
from acutance.core.blind.physics.encoding import NOISE_FLOOR
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.blind.physics.operators import NO_INSETS, BlendedBlur, Operators
from acutance.core.compiled.neighbourhood import crop_with_margin
from acutance.kernels.space import SIZE

# The kernels whose operators are retained from frame to frame. `local` has about this many.
_MAX_CACHED_KERNELS = 64


class TileBlur(NamedTuple):
    """The blur over one tile and its margin, with the (n,) `noise` and `mix` of its n kernels."""

    blended: BlendedBlur
    noise: Tensor
    mix: Tensor

    def compute_noise_map(self, reference: Tensor) -> Tensor:
        """Return the noise's standard deviation in encoded units, as a (1, 1, h, w) map the size of `reference`."""
        return self._to_map(self.noise.clamp(min=NOISE_FLOOR), reference)

    def compute_mix_map(self, reference: Tensor) -> Tensor:
        """Return the mix as a (1, 1, h, w) map the size of `reference`."""
        return self._to_map(self.mix, reference)

    def _to_map(self, values: Tensor, reference: Tensor) -> Tensor:
        return self.blended.to_pixel_map(values[:, None], NO_INSETS).expand(1, 1, *reference.shape[-2:])


@dataclass(frozen=True)
class FrameBlur:
    """The operators, (n,) `noise` and (n,) `mix` of a field's n kernels. Unless n is 1, each has (h, w) `weights`."""

    operators: Operators
    weights: tuple[Tensor, ...]
    noise: Tensor
    mix: Tensor

    @classmethod
    def build(cls, field: KernelField, *, in_light: bool = False, is_matte: bool = False) -> Self:
        """Build the filters of `field` on the CPU: for colour that was blurred `in_light` or not, or for a matte."""
        kernels = field.kernels
        operators = [
            _build_operators(
                kernel.taps.astype(np.float32).tobytes(),
                kernel.noise,
                kernel.uncertainty,
                in_light=in_light,
                is_matte=is_matte,
            )
            for kernel in kernels
        ]
        weights = [to_tensor(kernel.weight) for kernel in kernels if kernel.weight is not None and len(kernels) > 1]
        noise, mix = torch.tensor([(kernel.noise, kernel.mix) for kernel in kernels], dtype=torch.float32).unbind(1)
        return cls(Operators.concatenate(operators), tuple(weights), noise, mix)

    def overlay(self, other: FrameBlur, weight: Tensor) -> FrameBlur:
        """Return this blur with the single kernel of `other` composited over it by the (h, w) `weight`."""
        remainder = 1 - weight
        return FrameBlur(
            Operators.concatenate([self.operators, other.operators]),
            (*([each * remainder for each in self.weights] or [remainder]), weight),
            torch.cat([self.noise, other.noise]),
            torch.cat([self.mix, other.mix]),
        )

    def crop(self, tile: Window | None, margin: int) -> TileBlur:
        """Return the blur over `tile` and `margin` more pixels. A CPU skips the kernels that have no weight there."""
        crops = [crop_with_margin(weight, tile, margin) for weight in self.weights]
        active_indices = [index for index, crop in enumerate(crops) if may_exceed(crop, 0)] or [0]
        selection = slice(None) if len(active_indices) == len(self.noise) else torch.tensor(active_indices)
        weights = torch.stack([crops[index] for index in active_indices]) if len(active_indices) > 1 else None
        return TileBlur(BlendedBlur(self.operators[selection], weights), self.noise[selection], self.mix[selection])


@lru_cache(maxsize=_MAX_CACHED_KERNELS)
@torch.inference_mode(mode=False)
def _build_operators(taps: bytes, noise: float, uncertainty: float, *, in_light: bool, is_matte: bool) -> Operators:
    """Return the operators of one kernel, whose float32 `taps` are given as bytes, which can be hashed."""
    taps_tensor = torch.frombuffer(bytearray(taps), dtype=torch.float32).view(1, SIZE, SIZE)
    if is_matte:
        return build_matte_operators(taps_tensor)
    noise_tensor, uncertainty_tensor = taps_tensor.new_tensor([[noise], [uncertainty]])
    return Operators.build(taps_tensor, noise_tensor, torch.tensor([in_light]), uncertainty_tensor)
