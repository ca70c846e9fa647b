"""PQ and HLG over primaries for which OpenColorIO has no named space. The transfer functions are BT.2100's."""

from typing import Any, Literal, Self

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour import conversion as colour
from acutance.core.colour import icc

HdrTransfer = Literal["pq", "hlg"]

REC_2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
_PQ_M1, _PQ_M2 = 2610 / 16384, 2523 / 32
_PQ_C1, _PQ_C2, _PQ_C3 = 3424 / 4096, 2413 / 128, 2392 / 128
# PQ's EOTF has a pole just below a code value of 2.
_PQ_MAX_CODE = 1.5
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073


class HdrSpace(icc.ProfileSpace):
    """A space that converts through Rec. 2020 with the same transfer function.

    No still can declare it, so `profile` gives only its primaries.
    """

    transfer: HdrTransfer
    primaries: tuple[float, ...]

    def __new__(cls, transfer: HdrTransfer, primaries: tuple[float, ...]) -> Self:
        space = str.__new__(cls, f"{transfer.upper()} with primaries {' '.join(map(str, primaries))}")
        space.transfer, space.primaries = transfer, primaries
        space.profile, space.chromaticities = icc.make_profile(primaries, 1.0), None
        return space

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.transfer, self.primaries)

    @property
    def rec2020_space(self) -> str:
        return colour.resolve_colorspace(f"{self.transfer}_rec2020_display")

    def to_rec709(self, rgb: Pixels) -> Pixels:
        rec2020 = self._convert_primaries(rgb, self.primaries, REC_2020)
        return colour.convert_pixels(rec2020, self.rec2020_space, colour.LINEAR_709)

    def from_rec709(self, linear_rgb: Pixels) -> Pixels:
        rec2020 = colour.convert_pixels(linear_rgb, colour.LINEAR_709, self.rec2020_space)
        return self._convert_primaries(rec2020, REC_2020, self.primaries)

    def _convert_primaries(self, rgb: Pixels, source: tuple[float, ...], target: tuple[float, ...]) -> Pixels:
        """Convert encoded values between two gamuts. The transfer is mirrored, to preserve negative values."""
        decode, encode = (_decode_pq, _encode_pq) if self.transfer == "pq" else (_decode_hlg, _encode_hlg)
        matrix = np.linalg.solve(icc.compute_xyz_matrix(target), icc.compute_xyz_matrix(source))
        linear = np.copysign(decode(np.abs(rgb).astype(np.float64)), rgb) @ matrix.T
        return np.asarray(np.copysign(encode(np.abs(linear)), linear), np.float32)


def get_still_space(space: str) -> str:
    """Return `space`, or the Rec. 2020 space that a still stores it in."""
    return space.rec2020_space if isinstance(space, HdrSpace) else space


def _decode_pq(encoded: Any) -> Any:
    power = np.minimum(encoded, _PQ_MAX_CODE) ** (1 / _PQ_M2)
    return (np.maximum(power - _PQ_C1, 0) / (_PQ_C2 - _PQ_C3 * power)) ** (1 / _PQ_M1)


def _encode_pq(linear: Any) -> Any:
    power = linear**_PQ_M1
    return ((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2


def _decode_hlg(encoded: Any) -> Any:
    return np.where(encoded <= 0.5, encoded**2 / 3, (np.exp((encoded - _HLG_C) / _HLG_A) + _HLG_B) / 12)


def _encode_hlg(linear: Any) -> Any:
    logarithmic = _HLG_A * np.log(np.maximum(12 * linear, 1) - _HLG_B) + _HLG_C
    return np.where(linear <= 1 / 12, np.sqrt(3 * linear), logarithmic)
