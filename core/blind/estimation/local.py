"""Estimating spatially varying blur without mattes.

A few local kernels, from sharp to soft, are measured once for the shot. Each frame determines only their weights, so
the kernels cannot flicker and the filters are built once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.core.blind.estimation.cells import CellGrid
from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.networks.estimator import CELL_SIZE, EVIDENCE_SIZE, Estimator
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.physics.kernel_field import KernelField, WeightedKernel
from acutance.core.blind.shot import LocalKernel, Region
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean, compute_local_min
from acutance.core.compiled.resample import resample
from acutance.core.system.device import DeviceName
from acutance.core.weights import load_network
from acutance.kernels.fit import fit_kernel
from acutance.kernels.shape import compute_effective_sigma
from acutance.kernels.space import Taps

# The maximum numbers of frames to measure, and of local kernels. More of either costs time.
_MAX_FRAME_COUNT = 3
_MAX_KERNEL_COUNT = 4
# The iterations of the bilateral filter over the cells' widths, and its radius in cells.
_SMOOTHING_ITERATIONS = 4
_SMOOTHING_RADIUS = 2
_K_MEANS_ITERATIONS = 8
# A width is a kernel's effective sigma in 2x pixels. This is the bilateral filter's range sigma for widths.
_WIDTH_SIGMA = 0.3
# Image content alone makes widths differ by up to this much under one kernel, so a smaller range counts as uniform.
_MIN_WIDTH_RANGE = 0.45
# There are enough local kernels once the cells' widths are within this root mean square distance of theirs.
_WIDTH_TOLERANCE = 0.1
# The relative weight of a cell that borders another kernel's cells.
_BORDER_CELL_WEIGHT = 1e-3
# Over this range of multiples of a kernel's expected sharpness, a pixel fades to a sharper kernel.
_EXCESS_SHARPNESS_RANGE = (1.4, 2.7)
# The fraction of the evidence at either extreme of width that is too small to get a kernel.
_OUTLIER_FRACTION = 0.07
# Cells whose encoded brightness differs by this much probably belong to different elements.
_BRIGHTNESS_SIGMA = 0.07
# In code values: a cell has a quarter of its full reliability when its contrast is this plus twice its noise.
_LOW_CONTRAST = 0.004
# Reliability is divided by this minus the confidence. It is above one so that no single cell outweighs all the others.
_CONFIDENCE_LIMIT = 1.06
# The cells that the estimator processes at a time, which bounds memory.
_CHUNK_SIZE = 8192


@dataclass(frozen=True)
class LocalBlurMap:
    """The blur measured around every cell of one frame.

    `evidence` is (rows, columns, EVIDENCE_SIZE). `widths` are (rows, columns) smoothed sigmas in 2x pixels, and
    `reliability` is the weight of each.
    """

    cells: CellGrid
    evidence: Tensor
    widths: Tensor
    reliability: Tensor

    @classmethod
    def from_sample(cls, sample: FrameSample, weights: Path | None, device: DeviceName) -> LocalBlurMap | None:
        """Measure `sample` with the estimator in `weights`. Return None if it is smaller than one cell."""
        estimator = load_network(Estimator, weights, device)
        cells = CellGrid.from_sample(sample, estimator.device)
        return cls.from_cells(estimator, cells) if cells else None

    @classmethod
    @torch.no_grad()
    def from_cells(cls, estimator: Estimator, cells: CellGrid) -> LocalBlurMap:
        """Estimate the width at each of `cells` from the evidence of its 3x3 neighbourhood."""
        evidence = cells.lumas.new_empty(*cells.contrast.shape, EVIDENCE_SIZE)
        for block in cells.split_into_blocks():
            evidence[block.to_slices()] = cells.compute_block_evidence(estimator, block)
        cell_weights = cells.weights.sum(0).clamp(min=1e-6)
        tent = evidence.new_tensor([0.5, 1, 0.5])
        filters = torch.outer(tent, tent).expand(EVIDENCE_SIZE, 1, 3, 3)
        pooled = functional.conv2d(
            (evidence * cell_weights[..., None]).permute(2, 0, 1)[None], filters, padding=1, groups=EVIDENCE_SIZE
        )
        estimates = [estimator.estimate_kernel(chunk) for chunk in pooled[0].flatten(1).T.split(_CHUNK_SIZE)]
        widths = torch.cat(
            [torch.from_numpy(compute_effective_sigma(estimate.taps.cpu().numpy())) for estimate in estimates]
        )
        widths = widths.to(evidence).view_as(cell_weights)
        noise = torch.cat([estimate.noise for estimate in estimates]).view_as(cell_weights)
        confidence = torch.cat([estimate.confidence for estimate in estimates]).view_as(cell_weights)
        reliability = cell_weights * (cells.contrast / (cells.contrast + _LOW_CONTRAST + 2 * noise)).square()
        reliability = reliability / (_CONFIDENCE_LIMIT - confidence)
        brightness = functional.avg_pool2d(cells.lumas[:, :1].asinh(), 2 * CELL_SIZE, CELL_SIZE)[0, 0]
        return cls(cells, evidence, _smooth_widths(widths, reliability, brightness), reliability)

    def to_kernel_field(self, region: Region, transform: ValueTransform) -> KernelField:
        """Return the frame's field, in which each pixel blends the two of `region.local` that bracket its width."""
        kernels = sorted(region.local, key=_get_patch_width)
        cumulative_weights = self._compute_cumulative_weights([_get_patch_width(kernel) for kernel in kernels])
        encoded_luma = self.cells.sample.encode_luma(self.cells.lumas, transform)
        sharpness = _measure_sharpness(encoded_luma, region.noise or 0)
        low, high = _EXCESS_SHARPNESS_RANGE
        for index, softer in enumerate(kernels[1:]):
            # Cells are too coarse to locate an element's edge, and too soft a kernel would give that edge a halo.
            relative_sharpness = sharpness / _compute_expected_sharpness(softer.kernel.taps())
            excess = ((relative_sharpness - low) / (high - low)).clamp(0, 1)
            min_weight = compute_local_mean(compute_local_max(excess, 1), 1)[0, 0].cpu().numpy()
            for cumulative_weight in cumulative_weights[index:]:
                measured_part = cumulative_weight[self.cells.area.to_slices()]
                np.maximum(measured_part, min_weight, out=measured_part)
        shape = self.cells.sample.usable.shape
        boundaries = [np.zeros(shape, np.float32), *cumulative_weights, np.ones(shape, np.float32)]
        weights = [upper - lower for lower, upper in pairwise(boundaries)]
        return KernelField(
            tuple(
                WeightedKernel.from_region(region.apply_local_confidence(kernel), kernel.kernel.taps(), weight)
                for kernel, weight in zip(kernels, weights, strict=True)
                if weight.any()
            )
        )

    def _compute_cumulative_weights(self, kernel_widths: Sequence[float]) -> list[Pixels]:
        """Return, for all but the last of ascending `kernel_widths`, the (h, w) weight of it and all sharper ones."""
        # The estimator follows the sharpest detail in its window, so a sharp element measures one cell too large.
        max_widths = compute_local_max(self.widths[None, None], 1)[0, 0]
        erosion = ((max_widths - self.widths) / _WIDTH_SIGMA - 0.5).clamp(0, 0.5)
        widths = self.widths.lerp(max_widths, erosion).cpu().numpy()
        weights = np.array([[np.interp(widths, kernel_widths, one_hot) for one_hot in np.eye(len(kernel_widths))]])
        # Cells are fixed while the image moves, so a transition must span several or it would move in steps.
        weights = compute_local_mean(torch.tensor(weights), 1)[0].numpy()
        height, width = self.cells.sample.usable.shape
        rows = (np.arange(height) - self.cells.area.y + 0.5) / CELL_SIZE - 1
        columns = (np.arange(width) - self.cells.area.x + 0.5) / CELL_SIZE - 1
        return [resample(total, rows, columns, "triangle") for total in weights.cumsum(0)[:-1]]


def _get_patch_width(kernel: LocalKernel) -> float:
    """Return the width that a small patch with `kernel` measures. On so little evidence it is nearer the mean."""
    return float(compute_effective_sigma(kernel.kernel.taps())) if kernel.seen_as is None else kernel.seen_as


def _measure_sharpness(plate: Tensor, noise: float) -> Tensor:
    """Return the local energy of the fourth derivative of `plate`, minus that of `noise`, over that of the first."""

    def apply_laplacian(image: Tensor) -> Tensor:
        padded = functional.pad(image, [1] * 4, "replicate")
        row = padded[..., 1:-1, :]
        column = padded[..., 1:-1]
        return 4 * image - row[..., 2:] - row[..., :-2] - column[..., 2:, :] - column[..., :-2, :]

    energy_y, energy_x = (plate.diff(dim=axis, append=plate.narrow(axis, -1, 1)).square() for axis in (2, 3))
    # The fourth derivative multiplies the variance of white noise by 676.
    fourth_energy = compute_local_mean(apply_laplacian(apply_laplacian(plate)).square(), 2) - 3 * 676 * noise**2
    return fourth_energy / (compute_local_mean(energy_y + energy_x, 2) + 1e-4)


def _compute_expected_sharpness(taps: Taps) -> float:
    """Return the expected `_measure_sharpness` of a photograph that was blurred with `taps`."""
    frequency = np.fft.fftfreq(48)
    power = np.abs(np.fft.fft2(taps, (48, 48))) ** 2 / (np.add.outer(frequency**2, frequency**2) + 1e-3)
    second_difference = 4 * np.sin(2 * np.pi * frequency) ** 2
    laplacian = np.add.outer(second_difference, second_difference)
    return float((power * laplacian**4).sum() / (power * laplacian).sum())


def _smooth_widths(widths: Tensor, reliability: Tensor, brightness: Tensor) -> Tensor:
    """Apply a bilateral filter to (rows, columns) `widths`, which smooths inside an element and preserves its edge.

    Neighbours are weighted by their `reliability`, and by their similarity in width and in `brightness`.
    """
    size = 2 * _SMOOTHING_RADIUS + 1

    def stack_neighbours(values: Tensor) -> Tensor:
        return functional.unfold(values[None, None], size, padding=_SMOOTHING_RADIUS)[0].view(-1, *values.shape)

    brightness_similarity = (-((stack_neighbours(brightness) - brightness) / _BRIGHTNESS_SIGMA).square() / 2).exp()
    fixed_weights = stack_neighbours(reliability + 1e-9) * (brightness_similarity + 0.1)
    mean_reliability = compute_local_mean(reliability[None, None], _SMOOTHING_RADIUS)[0, 0] + 1e-9
    # An unreliable cell gets a wider range sigma, so it takes its neighbours' width.
    range_sigma = _WIDTH_SIGMA * (mean_reliability / (reliability + 0.02 * mean_reliability)).sqrt().clamp(min=1)
    for _ in range(_SMOOTHING_ITERATIONS):
        neighbour_widths = stack_neighbours(widths)
        weights = fixed_weights * ((-((neighbour_widths - widths) / range_sigma).square() / 2).exp() + 1e-4)
        widths = (weights * neighbour_widths).sum(0) / weights.sum(0)
    return widths


@torch.no_grad()
def estimate_local_kernels(estimator: Estimator, frames: Sequence[CellGrid], region_index: int) -> list[LocalKernel]:
    """Return the kernels of region `region_index`, from sharp to soft, or none if its blur does not clearly vary."""
    frame_indices = sample_indices_evenly(len(frames), _MAX_FRAME_COUNT)
    blur_maps = [LocalBlurMap.from_cells(estimator, frames[index]) for index in frame_indices]
    centres = _cluster_widths(blur_maps, region_index)
    if centres[-1] - centres[0] < _MIN_WIDTH_RANGE:
        return []
    sums = blur_maps[0].evidence.new_zeros(len(centres), EVIDENCE_SIZE)
    for blur_map in blur_maps:
        membership = _assign_clusters(blur_map.widths, centres).permute(2, 0, 1)[None]
        # A cell that spans two blurs measures as the sharper, or as sharpening. It counts only if there is no other.
        weights = membership * (compute_local_min(membership, 1) + _BORDER_CELL_WEIGHT)
        weights = weights * (compute_local_min(membership, 2) + _BORDER_CELL_WEIGHT)
        sums += torch.tensordot(weights[0] * blur_map.cells.weights[region_index], blur_map.evidence, 2)
    has_evidence = sums[:, -1] > 0
    estimate = estimator.estimate_kernel(sums[has_evidence])
    kernels: list[LocalKernel] = []
    for taps, confidence, centre in zip(
        estimate.taps.double().cpu().numpy(), estimate.confidence.tolist(), centres[has_evidence].tolist(), strict=True
    ):
        # Each kernel costs time, and one this close to the previous has no benefit.
        if (
            not kernels
            or compute_effective_sigma(taps) - compute_effective_sigma(kernels[-1].kernel.taps()) > _WIDTH_SIGMA / 2
        ):
            parameters = fit_kernel(taps)._asdict()
            stored_confidence = max(round(confidence, 2), 0.01)
            kernels.append(LocalKernel(**parameters, confidence=stored_confidence, seen_as=round(centre, 3)))
    return kernels if len(kernels) > 1 else []


def _cluster_widths(blur_maps: Sequence[LocalBlurMap], region_index: int) -> Tensor:
    """Return the ascending k-means centres of the widths in region `region_index`, for the smallest sufficient k."""
    widths = torch.cat([blur_map.widths.flatten() for blur_map in blur_maps])
    region_weights = [blur_map.reliability * blur_map.cells.weights[region_index] for blur_map in blur_maps]
    weights = torch.cat([weight.flatten() for weight in region_weights]) + 1e-12
    quantiles = [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]
    low, high = np.quantile(widths.cpu().numpy(), quantiles, weights=weights.cpu().numpy(), method="inverted_cdf")
    # The widths along an element's edge belong to neither cluster.
    ranges = [
        compute_local_max(blur_map.widths[None], 1) - compute_local_min(blur_map.widths[None], 1)
        for blur_map in blur_maps
    ]
    local_range = torch.cat([width_range.flatten() for width_range in ranges])
    weights = weights * ((-(local_range / _WIDTH_SIGMA).square()).exp() + _BORDER_CELL_WEIGHT)
    for cluster_count in range(2, _MAX_KERNEL_COUNT + 1):
        centres = widths.new_tensor(np.linspace(low, high, cluster_count))
        for _ in range(_K_MEANS_ITERATIONS):
            membership = _assign_clusters(widths, centres)
            totals = weights @ membership
            centres = torch.where(totals > 0, (weights * widths) @ membership / totals, centres)
        if weights @ (widths - membership @ centres).square() < _WIDTH_TOLERANCE**2 * weights.sum():
            break
    return centres


def _assign_clusters(widths: Tensor, centres: Tensor) -> Tensor:
    """Return the (..., centres) one-hot encoding of the nearest of `centres` to each of `widths`."""
    return functional.one_hot((widths[..., None] - centres).abs().argmin(-1), len(centres)).to(widths)
