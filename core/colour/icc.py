"""ICC profiles, through LittleCMS: colour spaces that a file describes and does not name."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels

# Chromaticities are the x and y of red, green, blue and white, as in an EXR header.
REC_709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_DEVICE_SPACE_FIELD = slice(16, 20)
_DATE_FIELD = slice(24, 36)
_DEVICE_SPACES = {b"RGB ": "rgb", b"GRAY": "gray", b"CMYK": "cmyk"}


class ProfileSpace(str):
    """A colour space that an RGB or grey profile defines. Its string value is unique to the profile.

    `chromaticities` are known only if it is linear and was made from them.
    """

    profile: bytes
    chromaticities: tuple[float, ...] | None

    def __new__(cls, profile: bytes, chromaticities: tuple[float, ...] | None = None) -> Self:
        space = super().__new__(cls, f"ICC profile {hashlib.sha256(profile).hexdigest()[:12]}")
        space.profile = profile
        space.chromaticities = chromaticities
        return space

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.profile, self.chromaticities)

    def to_rec709(self, rgb: Pixels) -> Pixels:
        """Convert (h, w, 3) from this space to linear Rec. 709. Colours outside that get negative values."""
        is_grey = get_device_space(self.profile) == "gray"
        return _transform_pixels(rgb[..., 1] if is_grey else rgb, self.profile, _get_linear_709_profile())

    def from_rec709(self, linear_rgb: Pixels) -> Pixels:
        result = _transform_pixels(linear_rgb, _get_linear_709_profile(), self.profile)
        return (
            result.reshape(*linear_rgb.shape[:2], 1).repeat(3, 2)
            if get_device_space(self.profile) == "gray"
            else result
        )


def get_device_space(profile: bytes) -> str:
    """Return the device space of `profile`: `rgb`, `gray`, `cmyk`, or an empty string for any other."""
    return _DEVICE_SPACES.get(profile[_DEVICE_SPACE_FIELD], "")


def make_profile(chromaticities: Sequence[float], transfer: float | Pixels, *, is_grey: bool = False) -> bytes:
    """Return an ICC profile. `transfer` is a gamma, or the linear values of evenly spaced code values from 0 to 1."""
    import imagecodecs

    is_table = isinstance(transfer, np.ndarray)
    profile = bytearray(
        imagecodecs.cms_profile(
            "gray" if is_grey else "rgb",
            whitepoint=tuple(chromaticities[6:]),
            primaries=tuple(chromaticities[:6]),
            transferfunction=np.round(np.clip(transfer, 0, 1) * 65535).astype(np.uint16) if is_table else None,
            gamma=None if is_table else float(transfer),
        )
    )
    # A fixed date, 1 January 2000, keeps renders reproducible byte for byte.
    profile[_DATE_FIELD] = np.array([2000, 1, 1, 0, 0, 0], ">u2").tobytes()
    return bytes(profile)


def compute_xyz_matrix(chromaticities: Sequence[float]) -> NDArray[np.float64]:
    """Return the matrix from linear RGB to XYZ, under which white has a luminance of 1."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y], np.float64)
    matrix: NDArray[np.float64] = xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])
    return matrix


def convert_inks_to_srgb(inks: Pixels, profile: bytes) -> Pixels:
    """Convert (h, w, 4) `inks` from 0 to 1 to sRGB as a soft proof: paper is white, and the darkest ink is black."""
    import imagecodecs

    # LittleCMS takes inks in percent.
    flags = imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION
    return _transform_pixels(100 * inks.clip(0, 1), profile, imagecodecs.cms_profile("srgb"), flags=flags)


def convert_lab_to_srgb(lab: Pixels) -> Pixels:
    import imagecodecs

    return _transform_pixels(lab, imagecodecs.cms_profile("lab4"), imagecodecs.cms_profile("srgb"), "lab")


@cache
def _get_linear_709_profile() -> bytes:
    return make_profile(REC_709, 1.0)


def _transform_pixels(pixels: Pixels, source: bytes, target: bytes, space: str = "", flags: int = 0) -> Pixels:
    """Convert `pixels` from profile `source` to `target`. Raise `RuntimeError` if LittleCMS cannot use either."""
    import imagecodecs

    result: Pixels = imagecodecs.cms_transform(
        np.ascontiguousarray(pixels, np.float32),
        source,
        target,
        colorspace=space or get_device_space(source),
        planar=False,
        outcolorspace=get_device_space(target),
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        flags=flags,
    )
    return result
