"""Telling a codec's artefacts from grain and from softness, and measuring their level, from the pixels alone."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.core.blind.compression.network import to_luma_and_differences
from acutance.core.blind.physics.cosine_basis import build_cosine_basis
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.shot import MAX_COMPRESSION
from acutance.core.weights import Network

# In pixels. Patches start on multiples of _MACROBLOCK_SIZE, so that they share the phase of a codec's grid.
PATCH_SIZE = 64
_MACROBLOCK_SIZE = 16
_BLOCK_SIZE = 8
# In encoded units: the level of a plate whose chroma is subsampled and whose luma is intact.
MIN_LEVEL = 0.001
# A frame's patches are the most detailed of a grid with at most this many rows and columns.
_GRID_SIZE = 6
_PATCH_COUNT = 16
# The fewest patches that count as evidence. One patch of a clean image can resemble a codec's output.
_MIN_PATCH_COUNT = 4
# In encoded units: the mean difference between adjacent pixels below which a patch is flat, and is no evidence.
_MIN_CONTRAST = 0.0005
# The log odds above which a shot is compressed. It is positive, so that an uncertain shot stays unchanged.
_MIN_LOG_ODDS = 1.0
# In encoded units: magnitudes are compared linearly below this, which is half an 8-bit code value, and as logs above.
_KNEE = 0.002
# The most detailed patches have more error than the whole frame. This ratio was measured on held-out clips.
_LEVEL_CALIBRATION = 0.8
_STATISTIC_COUNT = 200
_LOG_LEVEL_OFFSET = -4.5


class CodecDetector(Network):
    """Classifies a shot as compressed or not from its statistics, and estimates the level of the codec's error."""

    name = "codec_detector"

    def __init__(self, width: int = 64) -> None:
        super().__init__(width=width)
        self.layers = nn.Sequential(
            nn.Linear(_STATISTIC_COUNT, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2)
        )

    def forward(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (n,) log odds and log level for rows of `statistics`, each a mean of `compute_statistics`."""
        log_odds, log_level = self.layers(statistics).unbind(1)
        return log_odds, log_level + _LOG_LEVEL_OFFSET


def compute_statistics(patches: Tensor) -> Tensor:
    """Return (n, _STATISTIC_COUNT) statistics of display-encoded (n, 3, PATCH_SIZE, PATCH_SIZE) RGB `patches`.

    Grain and texture have no grid. A codec has one, on which it leaves steps, smooths edges and zeroes coefficients.
    """
    components = to_luma_and_differences(patches).contiguous() / _KNEE
    statistics = [*_compute_grid_statistics(components), *_compute_cosine_statistics(components)]
    return torch.cat([statistic.flatten(1) for statistic in statistics], 1)


def _merge_chroma(values: Tensor) -> Tensor:
    """Return (n, 3, ...) `values` as (n, 2, ...): luma's, and the mean of the two colour differences'."""
    return torch.stack([values[:, 0], values[:, 1:].mean(1)], 1)


def _compute_grid_statistics(components: Tensor) -> Iterator[Tensor]:
    """Yield how the first three derivatives of `components` vary with the position in a block."""
    derivatives = torch.stack([components, components.mT], 2)
    for _ in range(3):
        derivatives = derivatives.diff(dim=-2)
        magnitudes = derivatives[..., : PATCH_SIZE - _BLOCK_SIZE, :].abs().add_(1).log_()
        profiles = _merge_chroma(magnitudes.mean(-1).unflatten(-1, (-1, _BLOCK_SIZE)).mean(-2))
        mean = profiles.mean((2, 3), keepdim=True)
        yield mean - 1
        yield 10 * (profiles - mean).mean(2)
        # The amplitudes at periods of 8, 4 and 2 pixels survive a crop that moves the grid.
        yield 2 * torch.fft.rfft(profiles).abs().mean(2)[..., [1, 2, 4]]


def _compute_cosine_statistics(components: Tensor) -> Iterator[Tensor]:
    """Yield the size, sparsity and variation of the blocks' cosine coefficients, in 4x4 bands of frequency."""
    basis = torch.tensor(build_cosine_basis(_BLOCK_SIZE)).to(components)

    def compute_magnitudes(offset: int) -> Tensor:
        blocks = components[..., offset:, offset:].unfold(2, _BLOCK_SIZE, _BLOCK_SIZE)
        blocks = blocks.unfold(3, _BLOCK_SIZE, _BLOCK_SIZE).flatten(2, 3)
        blocks = blocks - blocks.mean((3, 4), keepdim=True)
        return (blocks.flatten(3) @ torch.kron(basis, basis).T).abs().add_(1).view_as(blocks)

    def pool_bands(values: Tensor) -> Tensor:
        pooled: Tensor = functional.avg_pool2d(values.flatten(0, 1), 2).unflatten(0, values.shape[:2])
        return pooled

    aligned = compute_magnitudes(0)
    logs = pool_bands(aligned.log())
    mean_logs = logs.mean(2)
    yield _merge_chroma(mean_logs) - 1
    yield 5 * _merge_chroma(pool_bands(compute_magnitudes(_BLOCK_SIZE // 2).log()).mean(2) - mean_logs)
    yield 10 * _merge_chroma(pool_bands(aligned).log().mean(2) - mean_logs) - 1
    yield 3 * _merge_chroma(logs.std(2)) - 1


def extract_patches(colours: Pixels, alpha: Pixels | None) -> Pixels:
    """Return (n, 3, PATCH_SIZE, PATCH_SIZE) opaque and finite patches of the grey or RGB (channels, h, w) `colours`."""
    rows, columns = map(_list_patch_origins, colours.shape[1:])
    windows = [np.s_[..., y : y + PATCH_SIZE, x : x + PATCH_SIZE] for y in rows for x in columns]
    # An alpha that is zero everywhere is an unused channel.
    if alpha is not None and alpha.any():
        windows = [window for window in windows if alpha[window].min() >= 1]
    patches = [colours[window] for window in windows if np.isfinite(colours[window]).all()]
    shape = -1, len(colours), PATCH_SIZE, PATCH_SIZE
    return np.array(patches, np.float32).reshape(shape).repeat(3 // len(colours), 1)


@torch.no_grad()
def measure_compression(detector: CodecDetector, frame_patches: list[Pixels], transform: ValueTransform) -> float:
    """Return the root mean square of a codec's error in encoded luma, or 0 if the shot is not compressed.

    `frame_patches` has `extract_patches` of each measured frame, in the stored values of `transform`.
    """
    selections = [_select_detailed_patches(patches, transform) for patches in frame_patches]
    if sum(map(len, selections)) < _MIN_PATCH_COUNT:
        return 0.0
    statistics = compute_statistics(torch.cat(selections)).mean(0, keepdim=True)
    log_odds, log_level = detector(statistics.to(detector.device))
    if log_odds < _MIN_LOG_ODDS:
        return 0.0
    return round(float((_LEVEL_CALIBRATION * log_level.exp()).clamp(MIN_LEVEL, MAX_COMPRESSION)), 4)


def _select_detailed_patches(patches: Pixels, transform: ValueTransform) -> Tensor:
    """Return the encoded values of at most _PATCH_COUNT of `patches`, without the flattest."""
    encoded = transform.to_working(torch.from_numpy(patches).clamp(-1e6, 1e6)).clamp(-1, 2)
    contrast = (encoded[..., 1:, 1:] - encoded[..., :-1, :-1]).abs().mean((1, 2, 3))
    indices = contrast.argsort(descending=True, stable=True)[:_PATCH_COUNT]
    return encoded[indices[contrast[indices] > _MIN_CONTRAST]]


def _list_patch_origins(size: int) -> list[int]:
    """Return the origins of evenly spaced patches along an edge of `size` pixels. They overlap by half at most."""
    if size < PATCH_SIZE:
        return []
    origin_count = (size - PATCH_SIZE) // _MACROBLOCK_SIZE + 1
    patch_count = min(_GRID_SIZE, (origin_count + 1) // 2)
    return [_MACROBLOCK_SIZE * index for index in sample_indices_evenly(origin_count, patch_count)]
