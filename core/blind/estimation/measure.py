"""Measuring a shot: each region's kernel and noise, the blur domain, and the exposure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.core.arrays.window import Window
from acutance.core.blind.estimation.cells import CellGrid
from acutance.core.blind.estimation.domain import estimate_domain
from acutance.core.blind.estimation.local import estimate_local_kernels
from acutance.core.blind.estimation.refine import KernelRefiner
from acutance.core.blind.estimation.render_noise import measure_render_noise
from acutance.core.blind.estimation.samples import FrameSample, compute_shot_exposure
from acutance.core.blind.networks.discriminator import Discriminator
from acutance.core.blind.networks.estimator import EVIDENCE_SIZE, Estimate, Estimator
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.encoding import NOISE_FLOOR, ValueTransform
from acutance.core.blind.physics.mismatch import compute_expected_errors
from acutance.core.blind.shot import BACKGROUND, BlurDomain, MeasurementSource, Region, Shot
from acutance.core.system.device import DeviceName
from acutance.core.system.progress import report_progress
from acutance.core.weights import load_network
from acutance.kernels.fit import fit_kernel
from acutance.kernels.shape import compute_effective_sigma
from acutance.kernels.space import NEUTRAL

# The blocks measured for each region of a large frame: the most detailed, for the kernel, and others, for the noise.
_DETAILED_BLOCK_COUNT = 7
_OTHER_BLOCK_COUNT = 2
# A region needs this many detailed cells: about 32 pixels square.
_MIN_DETAILED_CELL_COUNT = 8
# A cell is detailed if its contrast exceeds _MIN_CONTRAST, in code values, plus this fraction of the noise's standard
# deviation, which is about twice the contrast of noise alone.
_MIN_CONTRAST = 0.002
_NOISE_FRACTION = 0.6
# In code values: contrast is clamped to this for ranking, so that a few hard edges cannot determine the blocks.
_MAX_RANKED_CONTRAST = 0.05
# A frame with under this fraction of the best frame's detailed cells is too uncertain to be selected as the sharpest.
_MIN_DETAILED_CELL_FRACTION = 0.2
# Frames whose sigma exceeds the sharpest frame's by this much are defocused or motion-blurred.
_SIGMA_TOLERANCE = 0.15
# The estimator is at least this uncertain of a disc or a streak, so other plates skip the search for one.
_MIN_UNCERTAINTY_OF_KEPT_BLUR = 0.18
# In plate pixels: a narrower disc or streak is within the kernel space, and is undone as any other softness is.
_MIN_KEPT_EXTENT = 4.0
# In encoded units: the highest noise that the generator is given.
_MAX_NOISE = 0.2
RENDER_NOISE_NOTE = (
    "an undenoised render, whose noise is left unsharpened; denoise it first, with the renderer's denoiser or Denoise"
)


@dataclass(frozen=True)
class MeasurementSettings:
    """The settings with which a shot is measured.

    `refine` is the maximum number of refinement steps with the discriminator, and `local` enables the estimation of
    spatially varying blur. `blurred_in` is the blur domain, or None to estimate it.
    """

    refine: int = 0
    local: bool = False
    blurred_in: BlurDomain | None = None
    weights: Path | None = None
    device: DeviceName = "auto"


def build_value_transform(shot: Shot, *, linear: bool, blurred_in: BlurDomain | None = None) -> ValueTransform:
    """Return the transform for plates of `shot` that are stored as `linear` or not. `blurred_in` overrides its own."""
    in_light = {"light": True, "curve": False, "file": linear}[blurred_in or shot.blurred_in or "file"]
    return ValueTransform(linear=linear, in_light=in_light, exposure=shot.exposure, peak=shot.peak)


def measure_shot(
    samples: Sequence[FrameSample], matte_names: Sequence[str], settings: MeasurementSettings, source: MeasurementSource
) -> Shot:
    """Measure a shot from `samples`, which were taken from `source`.

    `matte_names` are in the order of each sample's weights, after the background's.
    """
    estimator = load_network(Estimator, settings.weights, settings.device)
    frames = [cells for sample in samples if (cells := CellGrid.from_sample(sample, estimator.device))]
    frame_evidence = []
    for index, cells in enumerate(frames):
        report_progress(index / len(frames))
        frame_evidence.append(sum_evidence(estimator, cells))
    domain = settings.blurred_in or estimate_domain(estimator, samples, frame_evidence, linear=source.linear)
    shot = Shot.of(NEUTRAL).model_copy(
        update={
            "blurred_in": domain,
            "exposure": compute_shot_exposure(samples),
            "peak": float(f"{max(sample.peak for sample in samples):.6g}"),
            "measured_from": source,
        }
    )
    measurer = _RegionMeasurer(
        estimator, frames, frame_evidence, build_value_transform(shot, linear=source.linear), settings
    )
    regions: dict[str, Region] = {}
    for region_index, name in enumerate((BACKGROUND, *matte_names)):
        noise, frame_indices = measurer.select_frames(region_index)
        if noise and frame_indices:
            regions[name] = measurer.measure_region(region_index, frame_indices, noise)
        else:
            regions[name] = _build_fallback_region(regions.get(BACKGROUND), noise)
    if regions[BACKGROUND].kept_blur and domain == "curve" and not settings.blurred_in:
        # The estimator cannot tell the domain of so wide a blur, and a camera makes it in light.
        return measure_shot(samples, matte_names, replace(settings, blurred_in="light"), source)
    if source.linear and (deviation := measure_render_noise(samples)):
        render_noise = min(round(samples[0].encode_noise(deviation, measurer.transform), 4), _MAX_NOISE)
        regions = {
            name: region.model_copy(update={"noise": max(region.noise or 0, render_noise), "note": RENDER_NOISE_NOTE})
            for name, region in regions.items()
        }
    return shot.model_copy(update={"regions": regions})


@dataclass(frozen=True)
class _RegionMeasurer:
    """Measures regions from a shot's `frames` and the (regions, EVIDENCE_SIZE) summed evidence of each."""

    estimator: Estimator
    frames: Sequence[CellGrid]
    frame_evidence: Sequence[Tensor]
    transform: ValueTransform
    settings: MeasurementSettings

    @torch.no_grad()
    def select_frames(self, region_index: int) -> tuple[float | None, list[int]]:
        """Return a region's noise, or None if it is in no frame, and the indices of its sharpest detailed frames."""
        indices = [index for index, sums in enumerate(self.frame_evidence) if sums[region_index, -1] > 1e-6]
        if not indices:
            return None, []
        frames = [self.frames[index] for index in indices]
        estimate = self.estimator.estimate_kernel(self._stack_evidence(region_index, indices))
        frame_noise = [
            cells.sample.encode_noise(float(deviation), self.transform)
            for cells, deviation in zip(frames, estimate.noise, strict=True)
        ]
        noise = float(f"{np.clip(np.median(frame_noise), NOISE_FLOOR, _MAX_NOISE):.3g}")
        threshold = _MIN_CONTRAST + _NOISE_FRACTION * max(float(estimate.noise.median()), NOISE_FLOOR)
        cell_counts = np.array(
            [float(cells.weights[region_index].where(cells.contrast > threshold, 0).sum()) for cells in frames]
        )
        is_detailed = cell_counts >= max(_MIN_DETAILED_CELL_COUNT, _MIN_DETAILED_CELL_FRACTION * cell_counts.max())
        if not is_detailed.any():
            return noise, []
        sigmas = compute_effective_sigma(estimate.taps.double().cpu().numpy())
        is_sharp = sigmas <= sigmas[is_detailed].min() + _SIGMA_TOLERANCE
        return noise, [indices[position] for position in np.flatnonzero(is_detailed & is_sharp)]

    def measure_region(self, region_index: int, frame_indices: Sequence[int], noise: float) -> Region:
        """Estimate a region's kernel and confidence from the frames at `frame_indices`. `noise` is in encoded units."""
        frames = [self.frames[index] for index in frame_indices]
        with torch.no_grad():
            estimate = self.estimator.estimate_kernel(self._stack_evidence(region_index, frame_indices).sum(0)[None])
        region = build_region(estimate, noise)
        if self.settings.local:
            local_kernels = tuple(estimate_local_kernels(self.estimator, frames, region_index))
            region = region.model_copy(update={"local": local_kernels})
        if kept_region := self._find_kept_blur(region, frames[len(frames) // 2].sample, region_index):
            return kept_region
        if not self.settings.refine:
            return region
        generator = load_network(Generator, self.settings.weights, self.settings.device)
        discriminator = load_network(Discriminator, self.settings.weights, self.settings.device)
        refiner = KernelRefiner(generator, discriminator, self.transform)
        kernel = refiner.refine_kernel(region, frames, region_index, self.settings.refine)
        return region.model_copy(update=kernel._asdict())

    def _find_kept_blur(self, region: Region, sample: FrameSample, region_index: int) -> Region | None:
        """Return `region` with the neutral kernel if it has a defocus or a motion blur, on which any other rings."""
        if region.uncertainty < _MIN_UNCERTAINTY_OF_KEPT_BLUR or region.local:
            return None
        from acutance.core.blind.estimation.point_spread import SpreadEstimator

        weight = sample.weights[region_index] if sample.weights else sample.usable
        estimate = SpreadEstimator(sample, weight.astype(np.float32)).estimate()
        if not estimate or estimate.confidence < 1 or estimate.spread.extent < _MIN_KEPT_EXTENT:
            return None
        kept_blur = str(estimate.spread.to_kernel())
        note = f"blurred by {estimate.spread.describe()}, which Upscale keeps; use Deblur first to remove it"
        return Region(**NEUTRAL._asdict(), noise=region.noise, confidence=0, strength=1, note=note, kept_blur=kept_blur)

    def _stack_evidence(self, region_index: int, frame_indices: Sequence[int]) -> Tensor:
        return torch.stack([self.frame_evidence[index][region_index] for index in frame_indices])


def build_region(estimate: Estimate, noise: float) -> Region:
    """Return the region whose kernel best fits an `estimate` of one row. `noise` is in encoded units."""
    taps = estimate.taps
    kernel = fit_kernel(taps[0].double().cpu().numpy())
    # The fitted kernel may be far from the estimated taps, as under motion blur. Refinement stays in the same kernel
    # space, so it cannot reduce this uncertainty.
    errors = compute_expected_errors(torch.from_numpy(kernel.taps()).to(taps)[None], taps, taps.new_tensor([noise]))
    confidence = max(round(float(estimate.confidence * (errors.ground_truth - errors.assumed).exp()), 2), 0.01)
    return Region(**kernel._asdict(), noise=noise, confidence=confidence)


@torch.no_grad()
def sum_evidence(estimator: Estimator, cells: CellGrid) -> Tensor:
    """Return a frame's (regions, EVIDENCE_SIZE) evidence, summed over a bounded number of blocks."""
    blocks = cells.split_into_blocks()
    selections = [_select_blocks(blocks, weight, cells.contrast) for weight in cells.weights]
    sums = cells.lumas.new_zeros(len(selections), EVIDENCE_SIZE)
    for block_index in sorted(set().union(*selections)):
        block = blocks[block_index]
        evidence = cells.compute_block_evidence(estimator, block)
        for region_index, selection in enumerate(selections):
            if block_index in selection:
                sums[region_index] += torch.tensordot(cells.weights[region_index][block.to_slices()], evidence, 2)
    return sums


def _select_blocks(blocks: Sequence[Window], weight: Tensor, contrast: Tensor) -> set[int]:
    """Return the indices of the most detailed `blocks` under a region's `weight`, and of a few evenly spaced others."""
    score = weight * contrast.clamp(max=_MAX_RANKED_CONTRAST)
    ranked = sorted(
        (index for index, block in enumerate(blocks) if weight[block.to_slices()].any()),
        key=lambda index: -float(score[blocks[index].to_slices()].sum()),
    )
    selection = set(ranked[:_DETAILED_BLOCK_COUNT])
    if remainder := ranked[_DETAILED_BLOCK_COUNT:]:
        selection.update(remainder[index] for index in sample_indices_evenly(len(remainder), _OTHER_BLOCK_COUNT))
    return selection


def _build_fallback_region(background: Region | None, noise: float | None) -> Region:
    """Return the region to use where there is too little detail: with the kernel of `background`, or a neutral one."""
    if background is None:
        note = "too small or too flat to measure, so it has a neutral kernel"
        return Region(**NEUTRAL._asdict(), noise=noise or NOISE_FLOOR, confidence=0, strength=1, note=note)
    note = "too small or too flat to measure, so it has the background's kernel"
    parameters = background.kernel._asdict()
    return Region(**parameters, noise=noise or background.noise, confidence=0, strength=background.mix, note=note)
