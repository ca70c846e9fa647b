"""Following blur that changes along a shot, as keyframes."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import correlate1d
from torch import Tensor

from acutance.core.blind.estimation.cells import CellGrid
from acutance.core.blind.estimation.measure import MeasurementSettings, build_region, sum_evidence
from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.networks.estimator import Estimate, Estimator
from acutance.core.blind.physics.encoding import NOISE_FLOOR
from acutance.core.blind.shot import Keyframe, Region, Shot
from acutance.core.weights import load_network
from acutance.kernels.shape import compute_effective_sigma

# The weights with which each frame's evidence is averaged with its neighbours'. A sum would make the estimator bolder,
# which is wrong for nearly identical frames.
_EVIDENCE_WINDOW = 0.25, 0.5, 0.25
# In frames: the radii over which the estimates are smoothed, in the order in which they are tried.
_SMOOTHING_RADII = 1, 2, 3, 5, 8, 16
# In 2x pixels: an estimate is steady if the noise left in its effective sigma has at most this standard deviation.
_MAX_JITTER = 0.015
# In 2x pixels: a smaller range of sigma is the estimator's response to the scene, and the shot keeps its one kernel.
_MIN_SIGMA_RANGE = 0.25
# The largest error in any frequency's gain that interpolating between keyframes may leave.
_MAX_RESPONSE_ERROR = 0.01
# A frame with under this fraction of the median frame's evidence for a region hardly shows it, and is interpolated.
_MIN_EVIDENCE_FRACTION = 0.05


@torch.no_grad()
def track_blur(shot: Shot, samples: Iterable[FrameSample], settings: MeasurementSettings) -> Shot:
    """Return `shot` with keyframes for each region whose blur changes over `samples`, which are all of its frames."""
    estimator = load_network(Estimator, settings.weights, settings.device)
    evidence_by_frame = {
        sample.frame: sum_evidence(estimator, cells).cpu()
        for sample in samples
        if (cells := CellGrid.from_sample(sample, estimator.device))
    }
    if len(evidence_by_frame) < 2:
        return shot
    frames = np.array(list(evidence_by_frame))
    evidence = torch.stack(list(evidence_by_frame.values()), 1)
    regions = {
        name: region if region.note else _track_region(estimator, region, frames, region_evidence)
        for (name, region), region_evidence in zip(shot.regions.items(), evidence, strict=True)
    }
    return shot.model_copy(update={"regions": regions})


def _track_region(estimator: Estimator, region: Region, frames: NDArray[np.int64], evidence: Tensor) -> Region:
    """Return `region` with keyframes, from its (frames, EVIDENCE_SIZE) `evidence`."""
    amounts = evidence[:, -1].numpy()
    is_visible = amounts > _MIN_EVIDENCE_FRACTION * np.median(amounts[amounts > 0])
    frames = frames[is_visible]
    visible_evidence = evidence.numpy()[is_visible]

    def estimate_kernels(sums: NDArray[np.float32]) -> Estimate:
        return Estimate(
            *(each.cpu() for each in estimator.estimate_kernel(torch.from_numpy(sums).to(estimator.device)))
        )

    radius = _select_radius(compute_effective_sigma(estimate_kernels(visible_evidence).taps.double().numpy()))
    sums = correlate1d(visible_evidence, _EVIDENCE_WINDOW, axis=0)
    # A window on one side would pull a rack's first and last frames towards its middle.
    sums[[0, -1]] = visible_evidence[[0, -1]]
    estimate = estimate_kernels(sums)
    taps = _smooth(estimate.taps.double().numpy(), radius)
    confidence = _smooth(estimate.confidence.double().numpy(), radius).clip(0, 1)
    if len(frames) < 2 or np.ptp(compute_effective_sigma(taps)) < _MIN_SIGMA_RANGE:
        return region
    estimate = estimate._replace(taps=torch.from_numpy(taps).float(), confidence=torch.from_numpy(confidence).float())
    keyframes = {}
    for index in _select_keyframes(frames, np.fft.rfft2(taps)[:, ::2, ::2].reshape(len(taps), -1)):
        measured = build_region(Estimate(*(each[index : index + 1] for each in estimate)), region.noise or NOISE_FLOOR)
        keyframes[int(frames[index])] = Keyframe(**measured.kernel._asdict(), confidence=measured.confidence)
    return region.model_copy(update={"keyframes": keyframes})


def _build_window(radius: int) -> NDArray[np.float64]:
    """Return triangular weights of `radius` frames that sum to one."""
    weights = radius + 1.0 - np.abs(np.arange(-radius, radius + 1))
    return np.asarray(weights / weights.sum())


def _select_radius(sigmas: NDArray[np.float64]) -> int:
    """Return the smallest smoothing radius that leaves single frames' `sigmas` steady."""
    if len(sigmas) < 4:
        return _SMOOTHING_RADII[0]
    # A focus pull hardly shows in third differences. White noise's have a median magnitude of three deviations.
    deviation = np.median(np.abs(np.diff(sigmas, 3))) / 3
    steady_radii = (each for each in _SMOOTHING_RADII if deviation * np.linalg.norm(_build_window(each)) <= _MAX_JITTER)
    return next(steady_radii, _SMOOTHING_RADII[-1])


def _smooth(values: NDArray[np.float64], radius: int) -> NDArray[np.float64]:
    """Smooth `values` along their first axis by fitting a line at each frame. A mean would flatten a rack's ends."""
    window = _build_window(radius)
    offsets = np.arange(-radius, radius + 1)
    ones = np.ones((len(values), *[1] * (values.ndim - 1)))
    total, first, second = (correlate1d(ones, window * offsets**power, axis=0, mode="constant") for power in range(3))
    mean, moment = (correlate1d(values, window * offsets**power, axis=0, mode="constant") for power in range(2))
    return np.asarray((second * mean - first * moment) / (total * second - first**2).clip(1e-12))


def _select_keyframes(frames: NDArray[np.int64], responses: NDArray[np.complex128]) -> Sequence[int]:
    """Return the indices of `frames` between which their (frames, frequencies) `responses` are nearly linear."""
    indices = {0, len(frames) - 1}
    stack = [(0, len(frames) - 1)]
    while stack:
        first, last = stack.pop()
        fractions = (frames[first : last + 1, None] - frames[first]) / (frames[last] - frames[first])
        line = responses[first] + fractions * (responses[last] - responses[first])
        errors = np.abs(responses[first : last + 1] - line).max(1)
        if errors.max() > _MAX_RESPONSE_ERROR:
            worst = first + int(errors.argmax())
            indices.add(worst)
            stack += [(first, worst), (worst, last)]
    return sorted(indices)
