"""A readable summary of a shot's measurements."""

import numpy as np

from acutance.core.blind.shot import Region, Shot
from acutance.kernels.shape import compute_covariance, compute_effective_sigma, compute_peak_response

# Above this peak response the unsharp mask overcompensates for the lens. A Lanczos filter alone reaches 1.02.
_SHARPENING_THRESHOLD = 1.04
# The maximum effective sigma, in 2x pixels, for each label. Bicubic downsampling alone has 0.53.
_SOFTNESS_LABELS = ((0.8, "sharp"), (1.4, "a little soft"), (np.inf, "soft"))
# In squared 2x pixels: the difference in variance between two directions that is visible.
_ANISOTROPY_THRESHOLD = 1.0
# A standard deviation of one and a half 8-bit code values.
_NOISE_THRESHOLD = 0.006
# The most noise that a codec's error alone is measured as, over its level.
_MAX_CODEC_NOISE_RATIO = 1.5
# The maximum `Shot.compression` for each label.
_COMPRESSION_LABELS = (
    (0.003, "chroma subsampled"),
    (0.011, "lightly compressed"),
    (0.022, "compressed"),
    (np.inf, "heavily compressed"),
)
_DOMAIN_LABELS = {"light": "blurred in light", "curve": "resized in a display curve"}


def describe_region(shot: Shot, region_name: str) -> str:
    """Describe the region `region_name` of `shot`, as in "sharpened in camera; resized in a display curve"."""
    region = shot.regions[region_name]
    compression = _describe_compression(shot.compression)
    if region.note:
        return "; ".join([region.note, *compression])
    phrases = _describe_kernel(region)
    if shot.blurred_in in _DOMAIN_LABELS:
        phrases.append(_DOMAIN_LABELS[shot.blurred_in])
    phrases += compression
    if (region.noise or 0) > np.hypot(_NOISE_THRESHOLD, _MAX_CODEC_NOISE_RATIO * (shot.compression or 0)):
        phrases.append("grainy")
    if region.mix < 1:
        phrases.append(f"uncertain, so only {region.mix:.0%} of the effect is applied")
    return "; ".join(phrases)


def _describe_compression(level: float | None) -> list[str]:
    return [next(label for max_level, label in _COMPRESSION_LABELS if level <= max_level)] if level else []


def _describe_kernel(region: Region) -> list[str]:
    taps = region.kernel.taps()
    if region.sharpen and compute_peak_response(taps) > _SHARPENING_THRESHOLD:
        phrases = ["sharpened in camera"]
    else:
        phrases = [next(label for max_sigma, label in _SOFTNESS_LABELS if compute_effective_sigma(taps) <= max_sigma)]
    xx, yy, xy = compute_covariance(taps)
    if np.hypot(xx - yy, 2 * xy) > _ANISOTROPY_THRESHOLD:
        phrases.append(f"smeared along {region.angle:g} degrees")
    if region.local:
        phrases.append("softer in some places than in others")
    return phrases
