"""The kernel space: a base filter, convolved with an anisotropic Gaussian and then with an unsharp mask.

Taps are correlation weights on the 2x grid. Plate pixel i lies at 2i + 0.5 of that grid, so kernels have an even
size, and pixel i is the sum of `taps[t] * image[2i + t - (SIZE/2 - 1)]`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from acutance.kernels.filters import evaluate_cubic, evaluate_lanczos

Base = Literal["impulse", "disk", "bicubic", "lanczos"]
Taps = NDArray[np.float64]

BASES: tuple[Base, ...] = get_args(Base)
# The size of a kernel's taps in 2x pixels, and below, each tap's distance from their centre.
SIZE = 24
OFFSETS = np.arange(SIZE, dtype=np.float64) - (SIZE - 1) / 2
# In 2x pixels, so the disk is two plate pixels across.
DISK_RADIUS = 2.0
# A wider Gaussian no longer fits in the taps.
MAX_SIGMA = 4.0
# Gaussians are sampled this far from their centre. The narrowest is a single tap; a sigma of zero would divide.
_GAUSSIAN_RADIUS = 8
_MIN_SIGMA = 0.01
# The unsharp mask's limits and default radius. A narrow mask needs a large amount to lift a soft lens's response.
MAX_SHARPEN = 10.0
MIN_RADIUS, DEFAULT_RADIUS, MAX_RADIUS = 0.5, 2.0, 5.0


class Kernel(NamedTuple):
    """The blur that a plate went through, as the parameters of our kernel space.

    `sigmas` and `radius` are in pixels of the 2x image. The first sigma lies along `angle`, in degrees clockwise from
    the x axis. `sharpen` is the amount of a camera's unsharp mask, `image + sharpen * (image - blurred)`, and
    `radius` is the sigma of that mask's blur.

    A kernel may also have a `defocus` radius, or a `motion` blur's length and angle, in pixels of the plate. They are
    not in its taps: see `PointSpread`.
    """

    base: Base
    sigmas: tuple[float, float] = (0.0, 0.0)
    angle: float = 0.0
    sharpen: float = 0.0
    radius: float = DEFAULT_RADIUS
    defocus: float | None = None
    motion: tuple[float, float] | None = None

    def taps(self) -> Taps:
        """Return the (SIZE, SIZE) weights, which sum to one."""
        taps: Taps = build_taps([self])[0]
        return taps

    def __str__(self) -> str:
        terms = []
        if not (self.defocus or self.motion) or self._replace(defocus=None, motion=None) != NEUTRAL:
            terms.append(f"{self.base}:{self.sigmas[0]:g},{self.sigmas[1]:g},{self.angle:g}")
        if self.sharpen:
            terms.append(f"sharpen:{self.sharpen:g},{self.radius:g}")
        if self.defocus:
            terms.append(f"defocus:{self.defocus:g}")
        if self.motion:
            terms.append(f"motion:{self.motion[0]:g},{self.motion[1]:g}")
        return "+".join(terms)


# The kernel of an ordinary downsampling. Undoing it does no harm to a plate whose kernel cannot be measured.
NEUTRAL = Kernel("bicubic")


@cache
def get_base_taps(base: Base) -> Taps:
    """Return the (SIZE, SIZE) taps of the filter `base` alone, which sum to one."""
    if base == "disk":
        sample_count = 16
        squared_offsets = (OFFSETS[:, None] + (np.arange(sample_count) + 0.5) / sample_count - 0.5) ** 2
        taps: Taps = (np.add.outer(squared_offsets, squared_offsets) <= DISK_RADIUS**2).mean(axis=(1, 3))
    else:
        # A point sample falls between two pixels of the 2x grid, so the impulse has to interpolate.
        profile = {
            "impulse": evaluate_lanczos(OFFSETS),
            "bicubic": evaluate_cubic(OFFSETS / 2),
            "lanczos": evaluate_lanczos(OFFSETS / 2),
        }[base]
        taps = np.outer(profile, profile)
    normalised: Taps = taps / taps.sum()
    return normalised


def build_taps(kernels: Sequence[Kernel]) -> Taps:
    """Return the (len(kernels), SIZE, SIZE) taps of `kernels`. Each sums to one."""
    bases = np.stack([get_base_taps(kernel.base) for kernel in kernels])
    blurred_taps = convolve_with_gaussians(bases, np.array([(*kernel.sigmas, kernel.angle) for kernel in kernels]))
    return np.stack(
        [
            apply_unsharp_mask(taps, kernel.sharpen, kernel.radius)
            for taps, kernel in zip(blurred_taps, kernels, strict=True)
        ]
    )


def apply_unsharp_mask(taps: Taps, amount: float, radius: float) -> Taps:
    """Return `taps` convolved with an unsharp mask of `amount`, whose Gaussian has a sigma of `radius` 2x pixels."""
    if not amount:
        return taps
    gaussian = np.exp(-(((OFFSETS[:, None] - OFFSETS) / radius) ** 2) / 2)
    blurred = gaussian @ taps @ gaussian
    sharpened: Taps = taps + amount * (taps - blurred / blurred.sum())
    return sharpened


def sample_gaussians(shapes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return (n, size, size) sampled Gaussians that sum to one, from `shapes`, rows of (sigma, sigma, degrees)."""
    offset_y, offset_x = np.ogrid[-_GAUSSIAN_RADIUS : _GAUSSIAN_RADIUS + 1, -_GAUSSIAN_RADIUS : _GAUSSIAN_RADIUS + 1]
    major, minor = np.abs(shapes.T[:2, :, None, None]).clip(_MIN_SIGMA)
    angle = np.radians(shapes[:, 2, None, None])
    major_offset = np.cos(angle) * offset_x + np.sin(angle) * offset_y
    minor_offset = np.cos(angle) * offset_y - np.sin(angle) * offset_x
    # The limit keeps exp off its slow path for denormal numbers.
    gaussians = np.exp(-((major_offset / major) ** 2 + (minor_offset / minor) ** 2).clip(max=200) / 2)
    weights: NDArray[np.float64] = gaussians / gaussians.sum((1, 2), keepdims=True)
    return weights


def convolve_with_gaussians(taps: Taps, shapes: NDArray[np.float64]) -> Taps:
    """Convolve each of (n, SIZE, SIZE) `taps` with the Gaussian in its row of `shapes`: (sigma, sigma, degrees)."""
    size = (SIZE + 2 * _GAUSSIAN_RADIUS,) * 2
    convolved = np.fft.irfft2(np.fft.rfft2(taps, size) * np.fft.rfft2(sample_gaussians(shapes), size), size)
    blurred_taps = convolved[:, _GAUSSIAN_RADIUS:-_GAUSSIAN_RADIUS, _GAUSSIAN_RADIUS:-_GAUSSIAN_RADIUS]
    normalised: Taps = blurred_taps / blurred_taps.sum((1, 2), keepdims=True)
    return normalised
