"""The networks that upscale scans and recover tone from binary plates."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.tiles import split_into_bands
from acutance.core.compiled.layers import Convolution, apply_residual_pairs
from acutance.core.compiled.neighbourhood import compute_local_mean
from acutance.core.halftone.measure import MEASUREMENT_COUNT
from acutance.core.weights import Network

# The length of the learned embedding of a scan's measurements.
_EMBEDDING_SIZE = 48
# In input pixels: the size of the linear upsampling filters, which is enough to undo a soft scanner.
_FILTER_SIZE = 7
# Their taps affect the result directly, so they must learn in smaller steps than the layers do.
_FILTER_GAIN = 0.05
# The measurements blend this many output layers, so that the one for fine screens can be disabled on other pages.
_READOUT_COUNT = 6
# Rows that a scan network's wide last layers process at a time, so that their features stay in the processor's cache.
_BAND_HEIGHT = 62


class _ResidualBlock(nn.Module):
    """A residual pair of convolutions, for `_run_blocks`."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = Convolution(width, width, dilation=dilation)
        self.second = Convolution(width, width)


def _run_blocks(features: Tensor, blocks: Iterable[nn.Module], gains: Iterable[Tensor | None] = repeat(None)) -> Tensor:
    pairs = zip(blocks, gains, strict=False)
    return apply_residual_pairs(
        features, [(block.get_submodule("first"), block.get_submodule("second"), gain) for block, gain in pairs]
    )


def _initialise_to_zero[Layer: nn.Module](layer: Layer) -> Layer:
    """Zero the parameters of `layer` and return it, so that an untrained network adds no correction."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


@cache
def _build_bicubic_filters() -> Tensor:
    """Return the (4, size, size) filters that give the phases of a bicubic upsampling by 2."""
    with torch.inference_mode(mode=False):
        impulse = functional.pad(torch.ones(1, 1, 1, 1), [_FILTER_SIZE // 2] * 4)
        response = functional.interpolate(impulse, scale_factor=2, mode="bicubic")
        return functional.pixel_unshuffle(response, 2)[0].flip(1, 2)


def _upsample_to_phases(images: Tensor, filter_offsets: Tensor | None = None) -> Tensor:
    """Return the (n, 4 channels, h, w) phases of `images` upsampled by 2.

    The filters are bicubic, plus any (n, 4, size, size) `filter_offsets`.
    """
    count, channels, height, width = images.shape
    filters = _build_bicubic_filters().to(images).expand(count, -1, -1, -1)
    filters = filters if filter_offsets is None else filters + filter_offsets
    # A copy of each plane for each phase makes this a depthwise convolution, which is three times as fast.
    planes = functional.pad(images, [_FILTER_SIZE // 2] * 4, "replicate").flatten(0, 1).repeat_interleave(4, 0)
    kernels = filters.repeat_interleave(channels, 0).flatten(0, 1)[:, None]
    phases = functional.conv2d(planes[None].contiguous(memory_format=torch.channels_last), kernels, groups=len(planes))
    return phases.reshape(count, -1, height, width)


class ScanNetwork(Network):
    """Upscales (n, 3, h, w) scans by 2, in either form of Novaes and Kim 2024.

    Halftone-EDSR has a skip connection across all its blocks. Halftone-Net has none, and doubles its width before the
    pixel shuffle. Unless `joint` is set, each channel is processed separately.
    """

    # In input pixels. With its margins, a tile's features stay under the 32 MiB that glibc keeps for reuse.
    tile = 368

    def __init__(self, form: str, *, joint: bool, width: int, dilations: Sequence[int]) -> None:
        super().__init__(form=form, joint=joint, width=width, dilations=list(dilations))
        self.long_skip = {"edsr": True, "net": False}[form]
        self.channels = 3 if joint else 1
        self.margin = 6 + sum(dilations) + len(dilations)
        self.head = nn.Conv2d(2 * self.channels + 1, width, 3, padding=1)
        self.blocks = nn.ModuleList(_ResidualBlock(width, dilation) for dilation in dilations)
        self.tail_width = width if self.long_skip else 2 * width
        last = _initialise_to_zero(nn.Conv2d(self.tail_width, 4 * self.channels, 1))
        self.tail = nn.Sequential(Convolution(width, self.tail_width), nn.ReLU(inplace=True), last)

    def forward(self, scans: Tensor, measurements: Tensor | None = None) -> Tensor:
        """Return the (n, 3, 2h, 2w) result. `measurements` is (n, 2 MEASUREMENT_COUNT), for a network that uses it."""
        images = scans.reshape(-1, self.channels, *scans.shape[2:])
        conditioning = self.compute_conditioning(
            None if measurements is None else measurements.repeat_interleave(3 // self.channels, 0)
        )
        detail = images - compute_local_mean(images, 2)
        # The correction is in units of local contrast, so flat paper stays exactly flat.
        contrast = compute_local_mean(detail.square().mean(1, keepdim=True), 2).sqrt()
        inputs = [detail / (contrast + 0.02), 2 * images.clamp(0, 1) - 1, (contrast.clamp(max=1) / 0.1 + 0.1).log()]
        head_features = self.head(torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last))
        if conditioning.offsets is not None:
            head_features += conditioning.offsets
        # The blocks may work in place.
        features = _run_blocks(
            head_features.clone() if self.long_skip else head_features, self.blocks, conditioning.gains
        )
        if self.long_skip:
            features = features + head_features
        correction = self._apply_tail(features, conditioning.readout) * contrast
        result = functional.pixel_shuffle(_upsample_to_phases(images, conditioning.filters) + correction, 2)
        return result.reshape(len(scans), -1, *result.shape[2:])

    @property
    def uses_measurements(self) -> bool:
        return False

    def compute_conditioning(self, measurements: Tensor | None) -> Conditioning:
        """Return the conditioning for `measurements`. By default they are ignored."""
        return Conditioning()

    def _apply_tail(self, features: Tensor, readout: Tensor | None) -> Tensor:
        hidden_layers = self.tail[:-1]
        output_layer = self.tail[-1]
        assert isinstance(output_layer, nn.Conv2d)
        # Each image has its own output weights.
        weight = output_layer.weight
        weights = weight.expand(len(features), -1, -1, -1, -1) if readout is None else weight + readout
        bands = []
        for rows in split_into_bands(features.shape[2], _BAND_HEIGHT):
            # The 3x3 convolution needs one more row on each side.
            top = max(rows.start - 1, 0)
            hidden = hidden_layers(features[:, :, top : rows.stop + 1])[:, :, rows.start - top : rows.stop - top]
            pairs = zip(hidden.split(1), weights, strict=True)
            bands.append(torch.cat([functional.conv2d(image, kernel, output_layer.bias) for image, kernel in pairs]))
        return torch.cat(bands, 2)


class Conditioning(NamedTuple):
    """The changes that a scan's measurements make to a `ScanNetwork`.

    `offsets` are added to its first features, and `gains` scale each block's hidden features; all are (n, width, 1, 1).
    The (n, 4, size, size) `filters` are added to those of the bicubic upsampling that it corrects, and the (n, outputs,
    inputs, 1, 1) `readout` to the weights of its output layer.
    """

    offsets: Tensor | None = None
    gains: Iterable[Tensor | None] = repeat(None)
    filters: Tensor | None = None
    readout: Tensor | None = None


class ScanUpscalingNetwork(ScanNetwork):
    """Predicts the scan from a scanner of twice the resolution, conditioned on the screen and the kernel."""

    name = "scan"

    def __init__(
        self, form: str = "net", *, joint: bool = True, width: int = 48, dilations: Sequence[int] = (1, 1, 2, 1, 2, 1)
    ) -> None:
        super().__init__(form, joint=joint, width=width, dilations=dilations)
        self.coder = nn.Sequential(
            nn.Linear(2 * MEASUREMENT_COUNT, 64), nn.SiLU(), nn.Linear(64, _EMBEDDING_SIZE), nn.SiLU()
        )
        self.offsets = _initialise_to_zero(nn.Linear(_EMBEDDING_SIZE, width))
        self.gains = nn.ModuleList(_initialise_to_zero(nn.Linear(_EMBEDDING_SIZE, width)) for _ in dilations)
        self.filters = _initialise_to_zero(nn.Linear(_EMBEDDING_SIZE, 4 * _FILTER_SIZE**2))
        self.readout_shares = nn.Linear(_EMBEDDING_SIZE, _READOUT_COUNT)
        self.readouts = _initialise_to_zero(nn.Linear(self.tail_width, _READOUT_COUNT * 4 * self.channels, bias=False))

    @property
    def uses_measurements(self) -> bool:
        """False for version 1 weights, until they are trained further."""
        return bool(self.filters.weight.any())

    def compute_conditioning(self, measurements: Tensor | None) -> Conditioning:
        embedding = self.coder(measurements)
        filters = _FILTER_GAIN * self.filters(embedding).view(-1, 4, _FILTER_SIZE, _FILTER_SIZE)
        readouts = self.readouts.weight.view(_READOUT_COUNT, -1, self.tail_width, 1, 1)
        return Conditioning(
            self.offsets(embedding)[..., None, None],
            [1 + gain(embedding)[..., None, None] for gain in self.gains],
            filters - filters.mean((2, 3), keepdim=True),
            torch.tensordot(self.readout_shares(embedding).tanh(), readouts, 1),
        )

    def from_version_1(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Upgrade version 1 `tensors`, which ignore the measurements."""
        added_prefixes = "coder.", "offsets.", "gains.", "filters.", "readout"
        return {name: tensor for name, tensor in self.state_dict().items() if name.startswith(added_prefixes)} | tensors


class Descreener(ScanNetwork):
    """Predicts the continuous-tone image that was printed, at twice the scan's size."""

    name = "descreen"

    def __init__(
        self, form: str = "net", *, joint: bool = True, width: int = 32, dilations: Sequence[int] = (1, 2, 4, 2, 1)
    ) -> None:
        super().__init__(form, joint=joint, width=width, dilations=dilations)


class ToneRecoverer(Network):
    """Predicts the tones of four binary plates at twice the size, from the plates and their thresholds.

    Each pixel shows only whether the tone exceeded its threshold. Every stage receives the pixels where the current
    estimate contradicts that, and corrects it. The stages run at half size, which doubles their receptive field.
    """

    name = "preprint"
    # In input pixels, as for a `ScanNetwork`.
    tile = 544

    def __init__(self, width: int = 48, stages: int = 4) -> None:
        super().__init__(width=width, stages=stages)
        self.margin = 32
        self.heads = nn.ModuleList(
            Convolution(64, width) if stage == 0 else nn.Conv2d(64, width, 1) for stage in range(stages)
        )
        self.blocks = nn.ModuleList(_ResidualBlock(width, 2 if stage < stages - 1 else 1) for stage in range(stages))
        self.tails = nn.ModuleList(_initialise_to_zero(Convolution(width, 16)) for _ in range(stages))
        self.finish = _initialise_to_zero(nn.Conv2d(width, 64, 1))

    def forward(self, plates_and_thresholds: Tensor) -> Tensor:
        """Return the (n, 4, 2h, 2w) tones, from `plates_and_thresholds`: (n, 8, h, w), with the plates first.

        h and w must be even. A plate without a screen has thresholds of -1.
        """
        smooth = compute_local_mean(compute_local_mean(plates_and_thresholds[:, :4], 2), 2)
        # From here on, each ink is held as its four phases.
        plates, thresholds, tone = (
            functional.pixel_unshuffle(values, 2).contiguous(memory_format=torch.channels_last)
            for values in (*plates_and_thresholds.chunk(2, 1), smooth)
        )
        has_screen = (thresholds >= 0).float()
        sign = 2 * plates - 1
        features = None
        for head, block, tail in zip(self.heads, self.blocks, self.tails, strict=True):
            # The signed distance from the threshold, which is positive where the plate agrees with the tone.
            margin = (tone - thresholds) * sign
            residual = torch.lerp(plates - tone, sign * torch.sigmoid(margin * -16), has_screen)
            inputs = torch.cat(
                [
                    2 * tone - 1,
                    3 * residual,
                    6 * sign * has_screen * (-margin).relu(),
                    sign * (1 - margin * has_screen).clamp(0, 1),
                ],
                1,
            )
            head_features = head(inputs)
            features = _run_blocks(head_features if features is None else head_features + features, [block])
            tone = tone.add(tail(features), alpha=0.1)
        upsampled = functional.pixel_shuffle(_upsample_to_phases(functional.pixel_shuffle(tone, 2).contiguous()), 2)
        return upsampled.add(functional.pixel_shuffle(self.finish(features).contiguous(), 4), alpha=0.1)
