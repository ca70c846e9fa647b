"""Simulated cameras, which record an ideal image as a plate of half its size.

Images are (h, w, 3) and sRGB-encoded. Those of scene-linear sources may exceed 1.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.blind.physics.operators import correlate
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS, build_downsampling_filters
from acutance.kernels.shape import compute_peak_response
from acutance.kernels.space import MAX_SHARPEN, OFFSETS, Taps, apply_unsharp_mask
from acutance.training.blurs import draw_lens_taps, draw_taps
from acutance.training.codecs import compress_as_jpeg, compress_as_video
from acutance.training.distributions import draw_log_uniform
from acutance.training.grain import add_random_grain, draw_grain
from acutance.training.pixel_conversion import LUMA_VECTOR, to_float32

# The standard deviation of Gaussian noise, over its mean absolute value.
DEVIATION_PER_MEAN_ERROR = 1.25
# Sigmas, in plate pixels: the range of a camera's unsharp mask, and those of the masks that its response is fitted by.
_SHARPENING_RADIUS_RANGE = (0.6, 2.2)
_FITTED_RADII = (0.6, 1.1, 2.0)
# A camera sharpens its lens to at least this peak response, which its denoising and coring then reduce.
_MIN_CAMERA_PEAK = 1.12
# The fraction of unsharp masks that are as strong as a phone's or a camcorder's, and the most that adds to the peak.
_OVERSHARPENED_FRACTION = 0.25
_MAX_EXTRA_PEAK = 0.7
# A fit in linear light is chosen only below this ratio to the encoded fit's error, since deblurring there is riskier.
_MAX_LINEAR_ERROR_RATIO = 0.75
_HEAVY_COMPRESSION_FRACTION = 0.15


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A plate, the kernel that best explains it, and the encoded luma that this kernel alone predicts."""

    plate: Pixels
    taps: Taps
    in_linear_light: bool
    predicted_luma: Pixels

    @property
    def noise(self) -> float:
        """The standard deviation of the encoded residual, from its mean, which a few clipped pixels do not bias."""
        return DEVIATION_PER_MEAN_ERROR * float(np.abs(self.plate @ LUMA_VECTOR - self.predicted_luma).mean())


def record_with_filter(
    ideal: Pixels,
    rng: np.random.Generator,
    *,
    in_linear_light: bool,
    is_sharpened: bool,
    is_hdr: bool,
    codec_probability: float,
) -> Recording:
    """Record `ideal` through one linear filter, with random grain and compression.

    Sharpening must also occur with no other artefact of a camera, or the estimator learns to rely on those artefacts.
    """
    taps = draw_sharpened_taps(rng) if is_sharpened else draw_taps(rng, 1)[0]
    if in_linear_light:
        clean = encode_srgb(_blur_and_downsample(decode_srgb(ideal), taps))
    else:
        clean = _blur_and_downsample(ideal, taps)
    if not is_hdr or rng.random() < 0.3:
        clean = clean.clip(0, None if is_hdr else 1)
    plate = add_random_grain(clean, rng)
    if not is_hdr:
        plate = _quantise_or_compress(plate, rng, codec_probability)
    return Recording(plate=plate, taps=taps, in_linear_light=in_linear_light, predicted_luma=clean @ LUMA_VECTOR)


def draw_sharpened_taps(rng: np.random.Generator) -> Taps:
    """Return a blur, usually a lens's, followed by an unsharp mask."""
    taps = draw_lens_taps(rng) if rng.random() < 0.75 else draw_taps(rng, 1)[0]
    return apply_unsharp_mask(taps, *_draw_sharpening(taps, rng))


def record_with_camera(ideal: Pixels, rng: np.random.Generator, *, in_linear_light: bool | None = None) -> Recording:
    """Record `ideal` through a full camera: lens, noisy Bayer sensor, denoising, sharpening, resize and codec.

    `in_linear_light` is the domain in which the kernel is fitted. By default it is the one with the better fit.
    """
    lens_taps = draw_lens_taps(rng)
    # A camera's transfer function is seldom exactly sRGB.
    gamma = np.float32(rng.uniform(0.8, 1.15))
    linear_rgb = _blur_and_downsample(decode_srgb(ideal) ** gamma, lens_taps).clip(0)
    image = encode_srgb(linear_rgb ** (1 / gamma))
    plate_size = image.shape[1::-1]
    is_resized = rng.random() < 0.5
    if is_resized:
        scale = rng.uniform(0.6, 1.3)
        sensor_size = [2 * round(length * scale / 2) for length in plate_size]
        image = to_float32(cv2.resize(image, sensor_size, interpolation=cv2.INTER_LANCZOS4))
    noise = draw_grain(image, rng) * np.float32(0.6)
    image = image + noise
    if rng.random() < 0.7:
        image = mosaic_and_demosaic(image, rng)
    if rng.random() < 0.65:
        range_sigma = float(noise.std() * rng.uniform(2, 10) + rng.uniform(0, 0.04))
        denoised = cv2.bilateralFilter(image, 5, range_sigma, rng.uniform(0.8, 2))
        image = image + np.float32(rng.uniform(0.5, 1)) * (denoised - image)
    if rng.random() < 0.9:
        image = _sharpen_luma(image, *_draw_sharpening(lens_taps, rng, _MIN_CAMERA_PEAK), rng)
    if is_resized:
        image = _quantise_or_compress(image, rng, codec_probability=0.3)
        image = to_float32(cv2.resize(image, plate_size, interpolation=cv2.INTER_CUBIC))
    plate = _quantise_or_compress(image, rng, codec_probability=0.25 if is_resized else 0.5)
    if in_linear_light is not None:
        return _fit_recording(ideal, plate, lens_taps, in_linear_light=in_linear_light)
    encoded_fit = _fit_recording(ideal, plate, lens_taps, in_linear_light=False)
    linear_fit = _fit_recording(ideal, plate, lens_taps, in_linear_light=True)
    return linear_fit if linear_fit.noise < _MAX_LINEAR_ERROR_RATIO * encoded_fit.noise else encoded_fit


def _blur_and_downsample(image: Pixels, taps: Taps) -> Pixels:
    """Blur (h, w, channels) `image` by `taps` and downsample it by 2. Edges are mirrored."""
    padding = 2 * DOWNSAMPLING_RADIUS
    padded = cv2.copyMakeBorder(image, padding, padding, padding, padding, cv2.BORDER_REFLECT)
    planes = torch.from_numpy(np.atleast_3d(padded)).permute(2, 0, 1)[:, None].contiguous()
    filters = build_downsampling_filters(torch.from_numpy(taps).float()[None]).expand(len(planes), -1, -1, -1, -1)
    return correlate(functional.pixel_unshuffle(planes, 2), filters)[:, 0].permute(1, 2, 0).contiguous().numpy()


def _draw_sharpening(taps: Taps, rng: np.random.Generator, min_peak: float = 1.005) -> tuple[float, float]:
    """Return an unsharp mask's amount and radius in 2x pixels. Most raise the response of `taps` above `min_peak`."""
    radius = 2 * draw_log_uniform(rng, *_SHARPENING_RADIUS_RANGE)
    amounts = np.geomspace(0.1, MAX_SHARPEN * 0.7, 14)
    peaks = compute_peak_response(taps + amounts[:, None, None] * (apply_unsharp_mask(taps, 1, radius) - taps))
    extra_peak = rng.uniform(0, _MAX_EXTRA_PEAK) if rng.random() < _OVERSHARPENED_FRACTION else 0
    amount = float(np.interp(min_peak + abs(rng.normal(0, 0.22)) + extra_peak, peaks, amounts))
    return amount * (rng.uniform(0.3, 1) if rng.random() < 0.12 else 1), radius


def mosaic_and_demosaic(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Sample `image` by a Bayer filter, then interpolate green along the smoother axis, and red and blue from it."""
    rows = np.arange(len(image))[:, None]
    columns = np.arange(image.shape[1])
    is_green = (rows + columns) % 2 == 1
    mosaic = np.where(is_green, image[..., 1], np.where(rows % 2 == 0, image[..., 0], image[..., 2]))
    interpolator = np.array([[-0.25, 0.5, 0.5, 0.5, -0.25]], np.float32)
    green_x, green_y = (cv2.filter2D(mosaic, -1, taps) for taps in (interpolator, interpolator.T))
    derivative = np.array([[-1, 0, 1]], np.float32)
    gradient_x, gradient_y = (
        cv2.blur(np.abs(cv2.filter2D(mosaic, -1, taps)), (3, 3)) for taps in (derivative, derivative.T)
    )
    bias = np.float32(draw_log_uniform(rng, 1e-5, 1e-2))
    weight_y = (gradient_x**2 + bias) / (gradient_x**2 + gradient_y**2 + 2 * bias)
    green = np.where(is_green, mosaic, green_x + weight_y * (green_y - green_x))
    tent = np.array([0.5, 1, 0.5], np.float32)
    site_masks = ((rows % 2 == parity) & (columns % 2 == parity) for parity in (0, 1))
    red, blue = (green + cv2.sepFilter2D((mosaic - green) * mask, -1, tent, tent) for mask in site_masks)
    return to_float32(np.dstack([red, green, blue]))


def _sharpen_luma(image: Pixels, amount: float, radius: float, rng: np.random.Generator) -> Pixels:
    """Apply an unsharp mask to luma, with random coring and overshoot limiting. `radius` is in 2x pixels."""
    luma = image @ LUMA_VECTOR
    detail = luma - cv2.GaussianBlur(luma, (0, 0), radius / 2)
    if rng.random() < 0.6:
        coring_threshold = np.float32(rng.uniform(0.001, 0.008))
        detail = detail - detail.clip(-coring_threshold, coring_threshold)
    sharpened = luma + np.float32(amount) * detail
    if rng.random() < 0.5:
        footprint = np.ones((int(rng.choice([3, 5])),) * 2, np.uint8)
        clamped = sharpened.clip(cv2.erode(luma, footprint), cv2.dilate(luma, footprint))
        sharpened = clamped + np.float32(rng.uniform(0.1, 0.8)) * (sharpened - clamped)
    return to_float32(image + (sharpened - luma)[..., None])


def _quantise_or_compress(image: Pixels, rng: np.random.Generator, codec_probability: float) -> Pixels:
    """Return `image` after a lossy codec with `codec_probability`, and otherwise quantised to 8 or 12 bits."""
    if rng.random() < codec_probability:
        is_heavy = rng.random() < _HEAVY_COMPRESSION_FRACTION
        if rng.random() < 0.55:
            return compress_as_video(image, rng, extra_quantiser=8 if is_heavy else 0)
        return compress_as_jpeg(image, rng, min_quality=25 if is_heavy else 55)
    max_code = np.float32(255 if rng.random() < 0.8 else 4095)
    return to_float32((image.clip(0, 1) * max_code).round() / max_code)


def _fit_recording(ideal: Pixels, plate: Pixels, lens_taps: Taps, *, in_linear_light: bool) -> Recording:
    """Fit the linear kernel that best maps `ideal` to `plate`: `lens_taps`, and unsharp masks by least squares."""
    source, target = ((decode_srgb(image) if in_linear_light else image) @ LUMA_VECTOR for image in (ideal, plate))
    blurred = _blur_and_downsample(source, lens_taps)[..., 0]
    masks = np.stack([blurred - cv2.GaussianBlur(blurred, (0, 0), radius) for radius in _FITTED_RADII], -1)
    # Errors are weighted by the slope of the transfer function, which is about this power of the linear value.
    weight = (np.abs(target) + 0.01) ** -0.58 if in_linear_light else np.ones_like(target)
    design_matrix = (masks * weight[..., None]).reshape(-1, len(_FITTED_RADII)).astype(np.float64)
    normal_matrix = design_matrix.T @ design_matrix
    ridge = np.eye(len(normal_matrix)) * (1e-4 * np.trace(normal_matrix) + 1e-9)
    amounts = np.linalg.solve(normal_matrix + ridge, design_matrix.T @ ((target - blurred) * weight).ravel())
    taps = lens_taps + sum(
        amount * (lens_taps - _blur_on_plate_grid(lens_taps, radius))
        for amount, radius in zip(amounts, _FITTED_RADII, strict=True)
    )
    predicted = to_float32(blurred + masks @ amounts)
    if in_linear_light:
        predicted = encode_srgb(predicted) - encode_srgb(target) + plate @ LUMA_VECTOR
    return Recording(plate=plate, taps=taps, in_linear_light=in_linear_light, predicted_luma=predicted.clip(0, 1))


def _blur_on_plate_grid(taps: Taps, sigma: float) -> Taps:
    """Return `taps` followed by a Gaussian of `sigma` on the plate's pixels, which are two taps apart."""
    distances = (OFFSETS[:, None] - OFFSETS) / 2
    gaussian = np.where(distances % 1 == 0, np.exp(-((distances / sigma) ** 2) / 2), 0)
    blurred = gaussian @ taps @ gaussian
    normalised: Taps = blurred / blurred.sum()
    return normalised
