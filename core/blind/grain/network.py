"""The denoiser: a learned merge of aligned frames, and then a small U-Net that estimates the remaining grain.

Every input is a difference in units of the grain's standard deviation, so the result does not depend on exposure. The
output is shaped by the grain's channel correlation, so monochrome grain causes no change in colour.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.blind.grain.model import CORRELATION_RADIUS, Grain, compute_matrix_power
from acutance.core.compiled.layers import Convolution, apply_residual_pairs
from acutance.core.weights import Network

# In plate pixels. A tile's origin and size are multiples of this.
ALIGNMENT = 4
# Luma, two colour differences, red and blue: the directions in which the grain's spectrum is described.
_DIRECTIONS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1], [1, 0, 0], [0, 0, 1]]) / np.sqrt([[3], [2], [6], [1], [1]])
# The (y, x) offsets at which it is described. Each is averaged with its rotation by a right angle.
_OFFSETS = ((0, 0), (0, 1), (1, 1), (0, 2))
_DESCRIPTOR_SIZE = len(_DIRECTIONS) * len(_OFFSETS)
_CODE_SIZE = 32
_GATE_WIDTH = 16
# Whitening treats a colour direction as having at least this variance, since monochrome grain has none in two.
_MIN_VARIANCE = 0.04
# In code values: avoids division by zero where there is no grain.
_MIN_DEVIATION = 1e-6
# In standard deviations: the limit of the inputs, and of the estimated grain.
_INPUT_LIMIT = 6.0
_OUTPUT_LIMIT = 8.0


class GrainCondition(NamedTuple):
    """The (n, 3, 3) square root `mixing` of the channel correlation, its inverse, and an (n, size) `descriptor`."""

    mixing: Tensor
    whitening: Tensor
    descriptor: Tensor

    @classmethod
    def from_grain(cls, grain: Grain, device: torch.device) -> GrainCondition:
        """Return the condition of one image that has `grain`."""
        correlation = np.roll(grain.get_correlation(), -CORRELATION_RADIUS, (2, 3))
        directional = np.einsum("kc,kd,cdyx->kyx", _DIRECTIONS, _DIRECTIONS, correlation)
        descriptor = np.array([(directional[:, y, x] + directional[:, x, -y]) / 2 for y, x in _OFFSETS])
        descriptor[1:] *= 2 / (descriptor[0].clip(0) + _MIN_VARIANCE)
        channels = correlation[:, :, 0, 0]
        arrays = compute_matrix_power(channels, 0.5), compute_matrix_power(channels, -0.5, _MIN_VARIANCE), descriptor
        mixing, whitening, flat = (torch.from_numpy(array).float().to(device)[None] for array in arrays)
        return cls(mixing, whitening, flat.flatten(1))


class _ResidualBlock(nn.Module):
    """Residual pairs of convolutions whose hidden channels the grain's code scales."""

    def __init__(self, width: int, pair_count: int) -> None:
        super().__init__()
        self.firsts = nn.ModuleList(Convolution(width, width) for _ in range(pair_count))
        self.seconds = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pair_count))
        self.gains = nn.Linear(_CODE_SIZE, pair_count * width)
        for parameter in self.gains.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, code: Tensor) -> Tensor:
        gains = (1 + self.gains(code))[:, :, None, None].chunk(len(self.firsts), 1)
        return apply_residual_pairs(features, list(zip(self.firsts, self.seconds, gains, strict=True)))


class Denoiser(Network):
    """Removes grain from RGB at the plate's size, with any number of aligned neighbouring frames.

    `pairs` is the depth at half size, then at quarter size, and then at half size again.
    """

    name = "denoiser"

    def __init__(self, width: int = 48, pairs: tuple[int, int, int] = (1, 2, 2)) -> None:
        super().__init__(width=width, pairs=list(pairs))
        self.coder = nn.Sequential(nn.Linear(_DESCRIPTOR_SIZE, 64), nn.SiLU(), nn.Linear(64, _CODE_SIZE))
        self.gate_head = Convolution(16, _GATE_WIDTH)
        self.gate_block = _ResidualBlock(_GATE_WIDTH, 1)
        self.gate_tail = Convolution(_GATE_WIDTH, 4)
        self.head = Convolution(41, width)
        self.encoder = _ResidualBlock(width, pairs[0])
        self.coarse_head = Convolution(width + 6, width)
        self.coarse_block = _ResidualBlock(width, pairs[1])
        self.decoder = _ResidualBlock(width, pairs[2])
        self.tail = Convolution(width, 12, bias=False)
        for parameter in self.tail.weight, self.gate_tail.weight:
            nn.init.zeros_(parameter)
        # In plate pixels: the radius of the receptive field, rounded up to a multiple of ALIGNMENT.
        self.margin = ALIGNMENT * (8 + pairs[0] + 2 * pairs[1] + pairs[2])

    def forward(self, frames: Tensor, deviations: Tensor, condition: GrainCondition) -> Tensor:
        """Return the (n, 3, h, w) grain of the first of (n, frame_count, 3, h, w) aligned `frames`, in code values.

        `deviations` is the grain's (n, 3, h / 2, w / 2) standard deviation. h and w are multiples of ALIGNMENT.
        """
        code = self.coder(condition.descriptor)
        phases = functional.pixel_unshuffle(frames, 2).unflatten(2, (3, 4))
        deviations = deviations[:, :, None] + _MIN_DEVIATION
        rms_deviation = deviations.square().mean(1, keepdim=True).sqrt()
        change, remaining = self._merge_frames(phases, deviations, condition, code)
        merged = phases[:, 0] + change
        remaining_deviations = deviations * remaining

        means = merged.mean(2)
        detail = merged - _compute_box_mean(means, 2)[:, :, None]
        normalised_detail, inverse_contrast = _normalise_contrast(detail / (rms_deviation * remaining))
        inputs = [
            normalised_detail,
            _clip_softly(_mix_channels(condition.whitening, detail / remaining_deviations), _INPUT_LIMIT),
            _clip_softly(_mix_channels(condition.whitening, change / deviations), _INPUT_LIMIT),
            inverse_contrast,
            remaining,
            deviations / rms_deviation - 1,
        ]
        features = self.encoder(self.head(_concatenate(inputs)), code)

        coarse_means = functional.avg_pool2d(means, 2)
        coarse_detail = 3 * (coarse_means - _compute_box_mean(coarse_means, 3))[:, :, None]
        coarse_deviations = functional.avg_pool2d(remaining_deviations[:, :, 0], 2)[:, :, None]
        coarse_inputs = [
            functional.avg_pool2d(features, 2)[:, :, None],
            _clip_softly(coarse_detail / coarse_deviations.mean(1, keepdim=True), _INPUT_LIMIT),
            _clip_softly(_mix_channels(condition.whitening, coarse_detail / coarse_deviations), _INPUT_LIMIT),
        ]
        coarse_features = self.coarse_block(self.coarse_head(_concatenate(coarse_inputs)), code)
        features = self.decoder(features + functional.interpolate(coarse_features, scale_factor=2), code)

        unit_grain = _clip_softly(self.tail(features).contiguous(), _OUTPUT_LIMIT).unflatten(1, (3, 4))
        grain = _mix_channels(condition.mixing, unit_grain) * remaining_deviations - change
        return functional.pixel_shuffle(grain.flatten(1, 2), 2)

    def _merge_frames(
        self, phases: Tensor, deviations: Tensor, condition: GrainCondition, code: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Average (n, frame_count, 3, 4, h, w) `phases` where they match the first frame.

        Return the (n, 3, 4, h, w) change to that frame, and the (n, 1, 1, h, w) fraction of its deviation that remains.
        """
        current = phases[:, 0]
        change = torch.zeros_like(current)
        weight_sum = square_sum = torch.ones_like(current[:, :1])
        if phases.shape[1] > 1:
            detail = (current - _compute_box_mean(current.mean(2), 1)[:, :, None]) / deviations
            log_contrast = detail.square().mean((1, 2), keepdim=True).log1p() / 2
        for neighbour in phases[:, 1:].unbind(1):
            difference = neighbour - current
            whitened = _mix_channels(condition.whitening, difference / deviations)
            power = whitened.square().mean((1, 2)).clamp(max=1e4)[:, None]
            mean_power = _compute_box_mean(whitened.mean(2), 1).square().mean(1, keepdim=True)
            powers = torch.cat([power, _compute_box_mean(power, 2), 16 * mean_power], 1).log1p() - 1
            inputs = _concatenate([_clip_softly(whitened, _INPUT_LIMIT) / 2, powers[:, :, None], log_contrast])
            logits = self.gate_tail(self.gate_block(self.gate_head(inputs), code)).contiguous()
            # The last term rejects a gross mismatch whatever the network gives.
            weight = (logits + 2 - 2 * powers[:, 1:2]).sigmoid()[:, None] / (1 + (power[:, None] / 100).square())
            change = change.addcmul(weight, difference)
            weight_sum = weight_sum + weight
            square_sum = square_sum.addcmul(weight, weight)
        return change / weight_sum, (square_sum / weight_sum.square()).mean(2, keepdim=True).sqrt()


def _concatenate(maps: list[Tensor]) -> Tensor:
    """Join (n, channels, phases, h, w) `maps` into one (n, channels, h, w) input."""
    return torch.cat([each.flatten(1, 2) for each in maps], 1)


def _mix_channels(matrices: Tensor, maps: Tensor) -> Tensor:
    """Multiply the channels of (n, 3, ...) `maps` by (n, 3, 3) `matrices`."""
    return (matrices @ maps.flatten(2)).view(maps.shape)


def _clip_softly(values: Tensor, limit: float) -> Tensor:
    return values * (values.square() / limit**2 + 1).rsqrt()


def _compute_box_mean(maps: Tensor, radius: int) -> Tensor:
    """Return the local mean of (n, channels, h, w) `maps`, at the same size. Edges are replicated."""
    padded = functional.pad(maps, [radius] * 4, "replicate")
    height, width = maps.shape[-2:]
    size = 2 * radius + 1
    rows = sum((padded[..., offset : offset + height, :] for offset in range(1, size)), padded[..., :height, :])
    return sum((rows[..., offset : offset + width] for offset in range(1, size)), rows[..., :width]) / size**2


def _normalise_contrast(detail: Tensor) -> tuple[Tensor, Tensor]:
    """Scale (n, 3, 4, h, w) `detail` down where it is far above 1. Return it and the (n, 1, 1, h, w) factor."""
    factor = (_compute_box_mean(detail.square().mean((1, 2))[:, None], 1) / 9 + 1).rsqrt()[:, None]
    return detail * factor, factor
