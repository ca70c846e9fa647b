"""Measuring a binary plate's screen.

The period must be accurate to a few parts in 100,000, or dots drift out of phase across the upscaled plate. The
spectral peak is only the initial estimate, from which the screen is fitted to the pixels of the full plate.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.arrays.window import Window
from acutance.core.halftone.screen import SHAPES, BinaryPlate, HalftoneScreen

# In pixels: the size of the window of the plate whose spectrum is searched.
_WINDOW_SIZE = 512
# In pixels: the range of periods that is searched. The minimum is just above the Nyquist limit of 2.
_MIN_PERIOD = 2.2
_MAX_PERIOD = 48.0
# A peak must have this many times the surrounding power.
_MIN_PROMINENCE = 40.0
# The maximum number of peaks that are evaluated as the screen.
_MAX_CANDIDATES = 5
# In pixels: the size of the patch that is searched if the full window shows no screen.
_PATCH_SIZE = 96
# The maximum number of pixels in a fit, which bounds its time, and the minimum that is informative.
_MAX_POINTS = 60_000
_MIN_POINTS = 50
# A screen's error rate must be below this. A random one has about 0.4 in the mid-tones.
_MAX_ERROR_RATE = 0.24
# Line art follows no screen, so a candidate is evaluated in blocks of this many periods.
_BLOCK_PERIODS = 4
# It explains a block if its errors are fewer than this fraction of those of a constant threshold of 0.5.
_MAX_RELATIVE_ERROR = 0.6
# Explained blocks must hold this fraction of that threshold's errors. Lines need more, or hatching would qualify.
_MIN_EXPLAINED_BY_DOTS = 0.04
_MIN_EXPLAINED_BY_LINES = 0.2
# A block is fitted only if this fraction of its modulation is at the screen's frequency. Dots have 0.4, and text 0.1.
_MIN_COHERENCE = 0.32
# In periods: the sigma of the blur that converts dots to tone. More suppresses the dots better, and smears edges.
_TONE_SIGMA = 0.55
# Tones outside this range are paper or solid, which carry no information about the screen.
_MID_TONES = (0.02, 0.98)
# The standard deviation of the error in the blurred tone, even in a flat tint.
_TONE_ERROR = 0.03
# A logistic function of this slope best approximates the integral of a unit Gaussian.
_LOGISTIC_SLOPE = 1.7
# The number of Gauss-Newton iterations in a fit.
_ITERATION_COUNT = 6
# In periods: the step of the finite differences that give the fit's Jacobian.
_DIFFERENCE_STEP = 0.004


@dataclass(frozen=True)
class _PixelSample:
    """A sample of a plate's mid-tone pixels, as (n,) arrays. `precision` is the tone's inverse local variance."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    is_inked: BinaryPlate
    tone: Pixels
    precision: Pixels

    def compute_error_rate(self, screen: HalftoneScreen) -> float:
        """Return the fraction of the pixels that `screen` predicts wrongly, weighted by precision."""
        return float(
            np.average((self.tone > screen.compute_thresholds(self.x, self.y)) != self.is_inked, weights=self.precision)
        )


def find_screen(plate: BinaryPlate) -> HalftoneScreen | None:
    """Return the screen of the (h, w) binary `plate`, or None if it has no regular screen."""
    if min(plate.shape) < 12 or plate.min() == plate.max():
        return None
    area = _find_most_detailed_window(plate)
    window = plate[area.to_slices()]
    # Rules and lines of text make peaks too, so each of the strongest is evaluated. They can even mask a small area of
    # screentone, which is then searched separately.
    candidates = _evaluate_candidates(window, window) or _evaluate_candidates(window, _find_most_periodic_patch(window))
    if not candidates:
        return None
    _, screen = min(candidates, key=lambda candidate: candidate[0])
    screen = screen.move_origin(-area.x, -area.y)

    centre = np.array([area.x + area.width / 2, area.y + area.height / 2])
    tone = _clear_line_art(_estimate_tone(plate, screen), plate, screen)
    radius = _WINDOW_SIZE / 2
    points = _sample_points(plate, tone, screen, centre=centre, radius=radius)
    if len(points.x) < _MIN_POINTS:
        return None
    # Each fit is accurate enough to stay in phase over a few times its own radius.
    while True:
        screen = _refine_screen(screen, points, centre)
        if radius >= max(plate.shape):
            break
        radius *= 4
        if max(plate.shape) > _WINDOW_SIZE:
            points = _sample_points(plate, tone, screen, centre=centre, radius=radius)
    return screen if points.compute_error_rate(screen) < _MAX_ERROR_RATE else None


def _estimate_tone(plate: BinaryPlate, screen: HalftoneScreen) -> Pixels:
    sigma = _TONE_SIGMA * screen.period
    size = 2 * round(3 * sigma) + 1
    kernel = cv2.getGaussianKernel(size, sigma)
    return np.asarray(
        cv2.sepFilter2D(plate.astype(np.uint8), cv2.CV_32F, kernel, kernel, borderType=cv2.BORDER_REFLECT)
    )


def _clear_line_art(tone: Pixels, plate: BinaryPlate, screen: HalftoneScreen) -> Pixels:
    """Zero `tone` in place in each block where `plate` is not modulated at `screen`'s frequency, and return it."""
    size = round(_BLOCK_PERIODS * screen.period)
    indices = np.arange(size)
    wave = np.exp(1j * math.tau * screen.to_screen_coordinates(indices, indices[:, None])[0]).astype(np.complex64)
    for rows in split_into_bands(len(plate), size):
        band = tone[rows]
        modulation = np.pad(plate[rows] - band, [(0, 0), (0, -band.shape[1] % size)])
        blocks = modulation.reshape(len(band), -1, size)
        coherent_amplitude = np.abs((blocks @ wave[: len(band), :, None]).sum((0, 2)))
        is_screened = coherent_amplitude > _MIN_COHERENCE * np.abs(blocks).sum((0, 2))
        band *= is_screened.repeat(size)[: band.shape[1]]
    return tone


def _evaluate_candidates(window: BinaryPlate, search_area: BinaryPlate) -> list[tuple[float, HalftoneScreen]]:
    """Return the error rate on `window` and the screen of each accepted peak in the spectrum of `search_area`."""
    return [
        candidate for peak in _find_candidate_screens(search_area) if (candidate := _evaluate_candidate(window, peak))
    ]


def _evaluate_candidate(window: BinaryPlate, peak: HalftoneScreen) -> tuple[float, HalftoneScreen] | None:
    """Return the error rate on `window` of the screen at `peak`, and that screen, or None if it explains too little."""
    tone = _estimate_tone(window, peak)
    screened_tone = _clear_line_art(tone.copy(), window, peak)
    points = _sample_points(window, screened_tone, peak, centre=np.zeros(2), radius=_WINDOW_SIZE)
    if len(points.x) < _MIN_POINTS:
        return None
    screen = _fit_shape(_fit_phase(peak, points), points)
    screen_errors, baseline_errors = (
        _compute_block_means((tone > threshold) != window, _BLOCK_PERIODS * screen.period)
        for threshold in (screen.render_thresholds(Window.from_shape(window.shape)), 0.5)
    )
    explained = baseline_errors[screen_errors < _MAX_RELATIVE_ERROR * baseline_errors].sum()
    min_fraction = _MIN_EXPLAINED_BY_LINES if screen.shape == "line" else _MIN_EXPLAINED_BY_DOTS
    return (float(screen_errors.mean()), screen) if explained > min_fraction * baseline_errors.sum() else None


def _compute_block_means(mask: BinaryPlate, size: float) -> Pixels:
    """Return the fraction of each block, of about `size` pixels square, that `mask` covers."""
    rows, columns = (max(1, round(length / size)) for length in mask.shape)
    return np.asarray(cv2.resize(mask.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA))


def _find_most_detailed_window(plate: BinaryPlate) -> Window:
    """Return the window of `plate` with the most transitions between ink and paper."""
    stride = _WINDOW_SIZE // 2
    tops, lefts = (range(0, max(size - stride, 1), stride) for size in plate.shape)
    bounds = Window.from_shape(plate.shape)
    windows = [Window(left, top, _WINDOW_SIZE, _WINDOW_SIZE).intersect(bounds) for top in tops for left in lefts]
    return max(windows, key=lambda window: np.count_nonzero(np.diff(plate[window.to_slices()][::5])))


def _find_most_periodic_patch(window: BinaryPlate) -> BinaryPlate:
    """Return the patch of `window` whose edges have the highest spectral peak."""
    shape = min(_PATCH_SIZE, window.shape[0]), min(_PATCH_SIZE, window.shape[1])
    patches = sliding_window_view(window, shape)[:: _PATCH_SIZE // 3, :: _PATCH_SIZE // 3].reshape(-1, *shape)
    radius = np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    peaks = np.abs(fft.rfft2(patches.astype(np.float32))) * radius * (radius < 1 / _MIN_PERIOD)
    patch: BinaryPlate = patches[peaks.max((1, 2)).argmax()]
    return patch


def _find_candidate_screens(window: BinaryPlate) -> list[HalftoneScreen]:
    """Return a screen, with only its period and angle, for each of the strongest peaks of `window`'s spectrum."""
    size = 2 * fft.next_fast_len(max(window.shape))
    taper = np.outer(*(np.hanning(length + 2)[1:-1] ** 0.5 for length in window.shape)).astype(np.float32)
    ink = window.astype(np.float32)
    power = np.abs(fft.fft2((ink - ndimage.uniform_filter(ink, 25)) * taper, (size, size))) ** 2
    frequency = fft.fftfreq(size)
    radius = np.hypot(frequency[:, None], frequency)
    local_power = np.exp(ndimage.uniform_filter(np.log(power + 1e-3), 31, mode="wrap"))
    is_in_range = (radius > 1 / _MAX_PERIOD) & (radius < 1 / _MIN_PERIOD) & (radius * min(window.shape) > 2.5)
    peaks = power * (is_in_range & (power > _MIN_PROMINENCE * local_power))

    def interpolate_peak(values: NDArray[np.float32]) -> float:
        before, middle, after = np.log(values + 1e-9)
        return float(np.clip((before - after) / (2 * (before - 2 * middle + after) - 1e-9), -0.5, 0.5)) / size

    screens: list[HalftoneScreen] = []
    offsets = np.arange(-1, 2)
    # The strongest peak, then each time the strongest of clearly higher frequency than the previous one.
    while peaks.any() and len(screens) < _MAX_CANDIDATES:
        row, column = np.unravel_index(peaks.argmax(), peaks.shape)
        frequency_y = frequency[row] + interpolate_peak(power[(row + offsets) % size, column])
        frequency_x = frequency[column] + interpolate_peak(power[row, (column + offsets) % size])
        screens.append(
            HalftoneScreen(
                1 / math.hypot(frequency_y, frequency_x), math.degrees(math.atan2(frequency_y, frequency_x)) % 180
            )
        )
        peaks[radius < 1.2 / screens[-1].period] = 0
    return screens


def _sample_points(
    plate: BinaryPlate, tone: Pixels, screen: HalftoneScreen, *, centre: NDArray[np.float64], radius: float
) -> _PixelSample:
    """Return the mid-tone pixels within `radius` of the (x, y) `centre`, or a seeded random subset of them."""
    left, top = np.maximum(centre - radius, 0).astype(int)
    right, bottom = (centre + radius).astype(int)
    area = tone[top:bottom, left:right]
    indices = np.flatnonzero((area > _MID_TONES[0]) & (area < _MID_TONES[1]))
    if len(indices) > _MAX_POINTS:
        indices = np.sort(np.random.default_rng(0).choice(indices, _MAX_POINTS, replace=False))
    y, x = np.divmod(indices, area.shape[1])
    y = y + top
    x = x + left
    step = max(2, round(0.7 * screen.period))
    neighbourhoods = np.stack(
        [
            tone[(y + offset_y).clip(0, len(tone) - 1), (x + offset_x).clip(0, tone.shape[1] - 1)]
            for offset_y in (-step, 0, step)
            for offset_x in (-step, 0, step)
        ]
    )
    return _PixelSample(
        x.astype(float), y.astype(float), plate[y, x], tone[y, x], np.reciprocal(neighbourhoods.var(0) + _TONE_ERROR**2)
    )


def _fit_phase(screen: HalftoneScreen, points: _PixelSample) -> HalftoneScreen:
    modulation = (points.is_inked - points.tone) * points.precision
    u, v = (
        -np.angle(modulation @ np.exp(1j * math.tau * cycles)) / math.tau
        for cycles in screen.to_screen_coordinates(points.x, points.y)
    )
    return replace(screen, phase=(float(u), float(v)))


def _fit_shape(screen: HalftoneScreen, points: _PixelSample) -> HalftoneScreen:
    return min((replace(screen, shape=shape) for shape in SHAPES), key=points.compute_error_rate)


def _refine_screen(screen: HalftoneScreen, points: _PixelSample, centre: NDArray[np.float64]) -> HalftoneScreen:
    """Return `screen` with period, angle and phase refined by logistic regression of ink on tone minus threshold."""
    x = points.x - centre[0]
    y = points.y - centre[1]
    sharpness = _LOGISTIC_SLOPE * np.sqrt(points.precision)
    for _ in range(_ITERATION_COUNT):
        thresholds = screen.compute_thresholds(points.x, points.y)
        shifted = (
            replace(screen, phase=(screen.phase[0] + offset_u, screen.phase[1] + offset_v))
            for offset_u, offset_v in ((_DIFFERENCE_STEP, 0), (0, _DIFFERENCE_STEP))
        )
        slope_u, slope_v = (
            (shifted_screen.compute_thresholds(points.x, points.y) - thresholds) / _DIFFERENCE_STEP
            for shifted_screen in shifted
        )
        probability = 0.5 + 0.5 * np.tanh((points.tone - thresholds) * sharpness / 2)
        jacobian = -sharpness * np.stack([slope_u * x + slope_v * y, slope_u * y - slope_v * x, slope_u, slope_v])
        hessian = (jacobian * (probability * (1 - probability))) @ jacobian.T
        step = np.linalg.solve(hessian + 1e-6 * np.eye(4), jacobian @ (points.is_inked - probability))
        angle = math.radians(screen.angle)
        cos, sin = math.cos(angle) / screen.period + step[0], math.sin(angle) / screen.period + step[1]
        phase = (
            screen.phase[0] + step[2] - step[0] * centre[0] - step[1] * centre[1],
            screen.phase[1] + step[3] - step[0] * centre[1] + step[1] * centre[0],
        )
        screen = HalftoneScreen(1 / math.hypot(cos, sin), math.degrees(math.atan2(sin, cos)), phase, screen.shape)
    return screen
