"""The grain model that Denoise, Regrain and Degrade share.

Grain is modelled in sRGB code values, in which it varies least with brightness. In channel c it is

    deviation[c](code value of c) * unit_grain[c],

where `unit_grain` is a stationary Gaussian field of variance 1, correlated between channels and between pixels.
"""

from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from acutance.core.arrays.array_types import Pixels
from acutance.core.schema.strict_model import StrictModel

GRAIN_VERSION = 2
# In pixels: the largest offset at which grain is correlated.
CORRELATION_RADIUS = 4
CORRELATION_SIZE = 2 * CORRELATION_RADIUS + 1
# In pixels: large enough that neither a correlation nor its filter wraps around.
_FFT_SIZE = 24
# Synthetic grain is seeded in squares of this many pixels, so it does not depend on the window that is rendered.
_SEED_TILE_SIZE = 128

Matrix = tuple[tuple[float, ...], ...]


class Grain(StrictModel):
    """A plate's grain. The default is none.

    `deviations[c]` are the standard deviations of channel c at its code values `codes[c]`, between which they are
    interpolated linearly. `correlation[c][d]` is the square, centred cross-correlation of channels c and d.
    """

    version: int = GRAIN_VERSION
    codes: Matrix = ((0.0,),) * 3
    deviations: Matrix = ((0.0,),) * 3
    correlation: tuple[tuple[Matrix, ...], ...] = tuple(
        tuple(((float(row == column),),) for column in range(3)) for row in range(3)
    )

    @model_validator(mode="before")
    @classmethod
    def _upgrade_version_1(cls, data: Any) -> Any:
        """Convert version 1, which hosts' projects store: one response curve, a 3x3 `mixing` and one filter `taps`."""
        if not (isinstance(data, dict) and "mixing" in data):
            return data
        gains = np.linalg.norm(data["mixing"], axis=1)
        return {
            "codes": [data["codes"]] * 3,
            "deviations": np.outer(gains, data["deviations"]).tolist(),
            "correlation": compute_correlation(np.multiply.outer(data["mixing"], data["taps"])).tolist(),
        }

    @model_validator(mode="after")
    def _check_version(self) -> Self:
        if self.version > GRAIN_VERSION:
            raise ValueError(f"grain version {self.version} needs a newer Acutance")
        return self

    @property
    def is_zero(self) -> bool:
        return not any(map(any, self.deviations))

    def get_correlation(self) -> NDArray[np.float64]:
        """Return `correlation` as a (3, 3, CORRELATION_SIZE, CORRELATION_SIZE) array."""
        correlation = np.array(self.correlation)
        padding = (CORRELATION_SIZE - correlation.shape[-1]) // 2
        return np.pad(correlation, [(0, 0), (0, 0), (padding, padding), (padding, padding)])

    def compute_deviations(self, code_values: Pixels) -> Pixels:
        """Return the standard deviation at each of (channels, ...) `code_values`. Channels other than RGB are green."""
        return np.stack(
            [
                np.interp(plane, self.codes[channel], self.deviations[channel]).astype(np.float32)
                for plane, channel in zip(code_values, _map_channels(len(code_values)), strict=True)
            ]
        )

    def synthesise(self, code_values: Pixels, seed: int, origin: tuple[int, int] = (0, 0)) -> Pixels:
        """Return grain to add to (channels, h, w) `code_values`, whose first pixel is at `origin`, as y and x.

        The pattern depends only on `seed` and on each pixel's position.
        """
        radius = CORRELATION_RADIUS
        height, width = code_values.shape[1:]
        white_noise = _draw_white_noise(
            seed, origin[0] - radius, origin[1] - radius, height + 2 * radius, width + 2 * radius
        )
        filters = _compute_filters(self.get_correlation())[_map_channels(len(code_values))]
        return apply_filters(white_noise, filters)[:, radius:-radius, radius:-radius] * self.compute_deviations(
            code_values
        )

    def scale(self, factor: float) -> Self:
        """Return this grain with its deviations multiplied by `factor`."""
        deviations = tuple(tuple(factor * value for value in row) for row in self.deviations)
        return self.model_copy(update={"deviations": deviations})

    def describe(self) -> str:
        """Return the median deviations in 8-bit code values, for a message."""
        red, green, blue = (255 * np.median(deviations) for deviations in self.deviations)
        return "no grain" if self.is_zero else f"grain of R {red:.1f}, G {green:.1f} and B {blue:.1f} code values"


def apply_filters(white_noise: Pixels, filters: NDArray[Any]) -> Pixels:
    """Correlate (3, h, w) `white_noise` with (channels, 3, size, size) `filters`, giving (channels, h, w)."""
    result = np.zeros((len(filters), *white_noise.shape[1:]), np.float32)
    for plane, row in zip(result, filters.astype(np.float32), strict=True):
        for source, taps in zip(white_noise, row, strict=True):
            plane += cv2.filter2D(source, -1, taps, borderType=cv2.BORDER_REFLECT)
    return result


def compute_correlation(filters: NDArray[Any]) -> NDArray[np.float64]:
    """Return the (3, 3, CORRELATION_SIZE, CORRELATION_SIZE) correlation of `apply_filters(white noise, filters)`."""
    response = np.fft.fft2(filters, (_FFT_SIZE, _FFT_SIZE))
    covariance = _crop_centre(np.fft.ifft2(np.einsum("csyx,dsyx->cdyx", response, response.conj())).real)
    return normalise_covariance(covariance)


def normalise_covariance(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale (3, 3, CORRELATION_SIZE, CORRELATION_SIZE) `covariance` so that each channel has a variance of 1."""
    deviations = np.sqrt(covariance[:, :, CORRELATION_RADIUS, CORRELATION_RADIUS].diagonal().clip(1e-30))
    return np.asarray(covariance / np.outer(deviations, deviations)[:, :, None, None])


def compute_matrix_power(matrices: NDArray[Any], exponent: float, min_eigenvalue: float = 0) -> NDArray[Any]:
    """Raise Hermitian (..., 3, 3) `matrices` to `exponent`, after clamping their eigenvalues to `min_eigenvalue`."""
    eigenvalues, axes = np.linalg.eigh(matrices)
    return np.asarray(axes * eigenvalues.clip(min_eigenvalue)[..., None, :] ** exponent @ axes.conj().swapaxes(-1, -2))


def _compute_filters(correlation: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return filters of the shape of `correlation` that give white noise that correlation, and a variance of 1."""
    spectrum = np.fft.fft2(correlation, (_FFT_SIZE, _FFT_SIZE))
    ramp = np.exp(2j * np.pi * CORRELATION_RADIUS * np.fft.fftfreq(_FFT_SIZE))
    response = compute_matrix_power((spectrum * np.outer(ramp, ramp)).transpose(2, 3, 0, 1), 0.5)
    filters = _crop_centre(np.fft.ifft2(response.transpose(2, 3, 0, 1)).real)
    return np.asarray(filters / np.sqrt(np.square(filters).sum((1, 2, 3), keepdims=True)).clip(1e-15))


def _crop_centre(periodic: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the offsets within CORRELATION_RADIUS of (..., h, w) `periodic`, whose origin is its first element."""
    return np.roll(periodic, CORRELATION_RADIUS, (-2, -1))[..., :CORRELATION_SIZE, :CORRELATION_SIZE]


def _map_channels(channel_count: int) -> list[int]:
    return [0, 1, 2] if channel_count == 3 else [1] * channel_count


def _draw_white_noise(seed: int, top: int, left: int, height: int, width: int) -> Pixels:
    """Return the (3, height, width) crop at `top` and `left` of the unbounded white noise that `seed` selects."""
    size = _SEED_TILE_SIZE
    tiles = [
        [
            np.random.default_rng([seed % 2**64, row % 2**32, column % 2**32]).standard_normal(
                (3, size, size), np.float32
            )
            for column in range(left // size, (left + width - 1) // size + 1)
        ]
        for row in range(top // size, (top + height - 1) // size + 1)
    ]
    return np.block(tiles)[:, top % size :, left % size :][:, :height, :width]
