"""What the Color Interop Forum's IDs, `TRANSFER_GAMUT_STATE`, mean in other standards."""

import re

from acutance.core.colour.icc import REC_709

_D65 = (0.3127, 0.329)
_ACES_WHITE = (0.32168, 0.33767)
# The x and y of red, green, blue and white.
_CHROMATICITIES = {
    "rec709": REC_709,
    "rec2020": (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *_D65),
    "p3d65": (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *_D65),
    "adobergb": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *_D65),
    "ap0": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, *_ACES_WHITE),
    "ap1": (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, *_ACES_WHITE),
    "ciexyzd65": (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3),
}
# ITU-T H.273 code points.
_PRIMARIES = {"rec709": 1, "rec2020": 9, "ciexyzd65": 10, "p3d65": 12}
_TRANSFERS = {"g24": 1, "g22": 4, "lin": 8, "srgb": 13, "srgbe": 13, "pq": 16, "g26": 17, "hlg": 18}
_RGB_MATRIX, _FULL_RANGE = 0, 1


class UnknownSpace(str):
    """An interop ID that no config defines. Its pixels can be resized and keep the ID, but cannot be converted."""

    @property
    def is_linear(self) -> bool:
        """False if the ID names a transfer function. Otherwise an EXR holds scene-linear values."""
        transfer, _ = _split_id(self)
        return not re.search(r"log|acescc|^g\d\d$|^(srgb|pq|hlg)", transfer.lower())


def get_chromaticities(interop_id: str) -> tuple[float, ...]:
    """Return the chromaticities of a standard gamut, or an empty tuple."""
    return _CHROMATICITIES.get(_split_id(interop_id)[1], ())


def get_cicp(interop_id: str) -> tuple[int, ...]:
    """Return the primaries, transfer, matrix and range codes of RGB in this space, or an empty tuple."""
    transfer, gamut = _split_id(interop_id)
    if transfer not in _TRANSFERS or gamut not in _PRIMARIES:
        return ()
    return _PRIMARIES[gamut], _TRANSFERS[transfer], _RGB_MATRIX, _FULL_RANGE


def _split_id(interop_id: str) -> tuple[str, str]:
    transfer, _, rest = interop_id.rpartition(":")[2].partition("_")
    return transfer, rest.partition("_")[0]
