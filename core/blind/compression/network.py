"""The network that removes a codec's artefacts from a frame, and rebuilds its chroma from its luma.

It works on 2x2 blocks of pixels, which is also the size of a 4:2:0 chroma sample. Values are display-encoded.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.luma import compute_luma, from_differences
from acutance.core.weights import Network

# In pixels: the cells in which neighbours are weighted. Heights, widths and tile origins are multiples of it.
CELL_SIZE = 4
# In cells: the widths of the windows over which a neighbour is compared with the frame.
_WINDOW_SIZES = (1, 3, 9)
_STATISTIC_COUNT = 6
# The number of differently weighted means of the neighbours.
_MEAN_COUNT = 3
_WEIGHTING_WIDTH = 24
_CONTEXT_SIZE = 8
# Detail and differences are small numbers. These gains normalise the inputs, and scale the output back.
_DETAIL_GAIN = 10.0
_DIFFERENCE_GAIN = 50.0
_OUTPUT_GAIN = 0.02
# In encoded units: a moderate codec's error, and the standard deviation below which a difference is rounding.
_TYPICAL_LEVEL = 0.015
_DEVIATION_FLOOR = 0.002
# The maximum change in a colour difference per unit of luma.
_MAX_LUMA_SLOPE = 4.0


def to_luma_and_differences(rgb: Tensor) -> Tensor:
    """Return (n, 3, h, w) `rgb` as luma, red minus luma, and blue minus luma."""
    luma = compute_luma(rgb)
    return torch.cat([luma, rgb[:, ::2] - luma], 1)


def compute_box_mean(image: Tensor, size: int) -> Tensor:
    """Return the means of (n, channels, h, w) `image` in odd windows of `size`, which its edges truncate."""
    if size == 1:
        return image
    image = functional.avg_pool2d(image, (size, 1), 1, (size // 2, 0), count_include_pad=False)
    return functional.avg_pool2d(image, (1, size), 1, (0, size // 2), count_include_pad=False)


def _upsample_by_2(image: Tensor) -> Tensor:
    return functional.interpolate(image, scale_factor=2.0, mode="bilinear")


class NeighbourWeighting(nn.Module):
    """Weights each aligned neighbour in each cell, by how well it matches and how much more detail its codec kept."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(_STATISTIC_COUNT * len(_WINDOW_SIZES) + 2, _WEIGHTING_WIDTH)
        self.own = nn.Linear(_WEIGHTING_WIDTH, _WEIGHTING_WIDTH)
        self.others = nn.Linear(_WEIGHTING_WIDTH, _WEIGHTING_WIDTH, bias=False)
        self.logits = nn.Linear(_WEIGHTING_WIDTH, _MEAN_COUNT)
        self.context = nn.Linear(_WEIGHTING_WIDTH, _CONTEXT_SIZE, bias=False)
        nn.init.constant_(self.logits.bias, -1.5)

    def forward(self, luma: Tensor, differences: Tensor, distances: Tensor, log_level: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n, neighbours, _MEAN_COUNT, h, w) weights, and their (n, _MEAN_COUNT + _CONTEXT_SIZE, h, w) summary.

        `luma` is the frame's (n, 4, h, w) phases. `differences` is (n, neighbours, 6, h, w): each neighbour minus the
        frame, as four phases of luma and two colour differences.
        """
        statistics = self._compute_statistics(luma, differences)
        scalars = torch.stack([distances - 2, log_level[:, None].expand_as(distances)], -1)[:, :, None, None]
        inputs = torch.cat([statistics, scalars.expand(*statistics.shape[:-1], -1)], -1)
        is_present = (distances > 0).to(inputs)[:, :, None, None, None]
        features = self.encoder(inputs).relu() * is_present
        mean_features = features.sum(1, keepdim=True) / (is_present.sum(1, keepdim=True) + 1)
        logits = self.logits((self.own(features) + self.others(mean_features)).relu())
        # The frame itself has the logit 0.
        weights = logits.clamp(max=10).exp() * is_present
        weights = (weights / (weights.sum(1, keepdim=True) + 1)).permute(0, 1, 4, 2, 3)
        summary = torch.cat([weights.sum(1), self.context(mean_features[:, 0]).permute(0, 3, 1, 2)], 1)
        return _upsample_by_2(weights.flatten(1, 2)).unflatten(1, weights.shape[1:3]), _upsample_by_2(summary)

    @staticmethod
    def _compute_statistics(luma: Tensor, differences: Tensor) -> Tensor:
        """Return (n, neighbours, h / 2, w / 2, features) that compare each neighbour with the frame."""
        luma_differences = differences[:, :, :4]
        detail = (luma - luma.mean(1, keepdim=True))[:, None]
        detail_change = luma_differences - luma_differences.mean(2, keepdim=True)
        products = [
            luma_differences.square().mean(2),
            differences[:, :, 4:].square().mean(2),
            detail_change.square().mean(2),
            (detail_change * detail).mean(2),
            detail.square().mean(2).expand_as(differences[:, :, 0]),
        ]
        moments = functional.avg_pool2d(torch.cat(products, 1).contiguous(memory_format=torch.channels_last), 2)
        floor = _DEVIATION_FLOOR**2
        statistics = []
        for size in _WINDOW_SIZES:
            error, colour_error, change, covariance, power = compute_box_mean(moments, size).chunk(len(products), 1)
            statistics += [
                *(((moment + floor) / _TYPICAL_LEVEL**2).log() / 2 for moment in (error, colour_error, change, power)),
                2 * covariance * ((change + floor) * (power + floor)).rsqrt(),
                # The neighbour's detail over the frame's: a codec removes detail from the frames that it codes badly.
                3 * (((power + 2 * covariance + change).clamp(min=0) + floor) / (power + floor)).log().tanh(),
            ]
        return torch.stack(statistics, -1)


class CodecRepairNetwork(Network):
    """Predicts a codec's error in a frame from the frame and its aligned neighbours. `pairs` is its depth.

    No 3x3 convolution has a bias and all their inputs are differences, so a flat area stays as it is.
    """

    name = "codec"

    def __init__(self, width: int = 48, pairs: int = 3) -> None:
        super().__init__(width=width, pairs=pairs)
        self.weighting = NeighbourWeighting()
        # Inputs: the frame's 12 phases, 8 of chroma detail as luma predicts it, and each mean of the neighbours.
        self.head = nn.Conv2d(20 + 6 * _MEAN_COUNT, width, 3, padding=1, bias=False)
        self.firsts = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(pairs))
        self.seconds = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(pairs))
        self.gains = nn.ModuleList(nn.Conv2d(_MEAN_COUNT + _CONTEXT_SIZE + 3, width, 1) for _ in range(pairs))
        # Outputs: 12 phases, then gains for two of the means and for the predicted detail of each colour difference.
        self.tail = nn.Conv2d(width, 16, 3, padding=1, bias=False)
        for parameter in self.tail.weight, *self.gains.parameters():
            nn.init.zeros_(parameter)
        # In pixels: the margin that a tile needs on every edge.
        self.margin = CELL_SIZE * (_WINDOW_SIZES[-1] // 2 + 1 + pairs + 1)

    def forward(self, frames: Tensor, distances: Tensor, level: Tensor) -> Tensor:
        """Return the (n, 3, h, w) correction to add to the first of (n, 1 + neighbours, 3, h, w) RGB `frames`.

        `distances` is each neighbour's (n, neighbours) distance in frames, or 0 where there is none. `level` is the
        (n,) root mean square of the codec's error in luma.
        """
        phases = functional.pixel_unshuffle(to_luma_and_differences(frames[:, 0]), 2)
        changes = to_luma_and_differences((frames[:, 1:] - frames[:, :1]).flatten(0, 1))
        differences = torch.cat(
            [functional.pixel_unshuffle(changes[:, :1], 2), functional.avg_pool2d(changes[:, 1:], 2)], 1
        ).unflatten(0, distances.shape)
        log_level = (level.square() + _DEVIATION_FLOOR**2).log() / 2 - torch.full_like(level, _TYPICAL_LEVEL).log()
        weights, summary = self.weighting(phases[:, :4], differences, distances, log_level)
        means = (weights[:, :, :, None] * differences[:, :, None]).sum(1)

        blocks = phases.unflatten(1, (3, 4)).mean(2)
        detail = (phases.unflatten(1, (3, 4)) - compute_box_mean(blocks, 3)[:, :, None]).flatten(1, 2)
        chroma_detail = _predict_chroma_detail(phases[:, :4], blocks)
        powers = torch.cat([part.square().mean(1, keepdim=True) for part in (detail[:, :4], detail[:, 4:])], 1)
        log_powers = ((compute_box_mean(powers, 3) + _DEVIATION_FLOOR**2) / _TYPICAL_LEVEL**2).log() / 2
        log_levels = log_level.view(-1, 1, 1, 1)
        context = torch.cat([summary, log_powers, log_levels.expand_as(powers[:, :1])], 1)
        inputs = [detail * _DETAIL_GAIN, *(part.flatten(1, 2) * _DIFFERENCE_GAIN for part in (chroma_detail, means))]
        outputs = self._apply_convolutions(torch.cat(inputs, 1), context)

        gains = outputs[:, 12:].tanh()
        luma = outputs[:, :4] * (_OUTPUT_GAIN * (log_levels / 2).exp())
        luma = luma + (1 + gains[:, :1]) * means[:, 0, :4] + gains[:, 1:2] * means[:, 1, :4]
        chroma = outputs[:, 4:12] * _OUTPUT_GAIN + ((0.5 + gains[:, 2:, None]) * chroma_detail).flatten(1, 2)
        # The change is limited by the nearby chroma, so grey stays grey.
        limit = _upsample_by_2(functional.max_pool2d(blocks[:, 1:].abs().sum(1, keepdim=True), 7, 1, 3))
        chroma = functional.pixel_shuffle(chroma, 2) + _upsample_by_2(means[:, 2, 4:])
        red, blue = chroma.clamp(-limit, limit).unbind(1)
        return functional.pixel_shuffle(luma, 2) + from_differences(red, blue)

    def _apply_convolutions(self, inputs: Tensor, context: Tensor) -> Tensor:
        context = context.contiguous(memory_format=torch.channels_last)
        features = self.head(inputs.contiguous(memory_format=torch.channels_last))
        for first, second, gain in zip(self.firsts, self.seconds, self.gains, strict=True):
            hidden = first(features).relu()
            features = features + second(torch.addcmul(hidden, hidden, gain(context)))
        outputs: Tensor = self.tail(features)
        return outputs


def _predict_chroma_detail(luma: Tensor, blocks: Tensor) -> Tensor:
    """Return the (n, 2, 4, h, w) chroma detail that the (n, 4, h, w) `luma` implies, as in a guided filter.

    `blocks` is the (n, 3, h, w) mean of each block's luma and colour differences.
    """
    means, products = compute_box_mean(torch.cat([blocks, blocks * blocks[:, :1]], 1), 3).chunk(2, 1)
    covariances = products - means * means[:, :1]
    slopes = covariances[:, 1:] / (covariances[:, :1] + _TYPICAL_LEVEL**2)
    luma_detail = luma - functional.pixel_unshuffle(_upsample_by_2(blocks[:, :1]), 2)
    return slopes.clamp(-_MAX_LUMA_SLOPE, _MAX_LUMA_SLOPE)[:, :, None] * luma_detail[:, None]
