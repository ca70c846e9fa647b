"""A movie's sample format and colour description. Matrices, primaries and transfers are ITU-T H.273 code points."""

from dataclasses import dataclass
from typing import Literal

from acutance.core.colour import conversion as colour
from acutance.core.colour.hdr_space import REC_2020, HdrSpace
from acutance.core.colour.icc import REC_709
from acutance.core.io.colour_tags import identify_colorspace

IDENTITY_MATRIX = 0
BT709 = 1
UNSPECIFIED = 2
BT601 = 6
BT2020 = 9
_LINEAR_TRANSFER = 8
_PQ = 16
_HLG = 18
# By matrix: Kr and Kb, the weights of red and of blue in luma.
MATRIX_COEFFICIENTS = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}
MATRICES_BY_NAME = {"601": BT601, "709": BT709, "2020": BT2020}
LEFT_SITING = 1
# By FFmpeg's chroma location: a chroma sample's x and y in its block, from 0 at the first luma sample to 1 at the last.
SITING_POSITIONS = {LEFT_SITING: (0, 0.5), 2: (0.5, 0.5), 3: (0, 0), 4: (0.5, 0), 5: (0, 1), 6: (0.5, 1)}
# By subsampling: the width and height of the block of luma samples that has one chroma sample.
CHROMA_BLOCK_SIZES = {"444": (1, 1), "440": (1, 2), "422": (2, 1), "420": (2, 2), "411": (4, 1), "410": (4, 4)}

_D65 = (0.3127, 0.3290)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_ILLUMINANT_C = (0.310, 0.316)
_WIDE_GAMUT_CHROMATICITIES = {
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, *_ILLUMINANT_C),
    8: (0.681, 0.319, 0.243, 0.692, 0.145, 0.049, *_ILLUMINANT_C),
    BT2020: REC_2020,
    11: (*_P3, 0.314, 0.351),
    12: _P3 + _D65,
}
# The transfers that are pure power functions. Any other except PQ and HLG is a camera OETF, and is read as `display`.
_GAMMAS = {4: 2.2, 5: 2.8, _LINEAR_TRANSFER: 1.0, 17: 2.6}
# By primaries and transfer.
_COLORSPACE_NAMES = {
    (BT2020, _PQ): "pq_rec2020_display",
    (BT2020, _HLG): "hlg_rec2020_display",
    (UNSPECIFIED, _PQ): "pq_rec2020_display",
    (UNSPECIFIED, _HLG): "hlg_rec2020_display",
    (12, _PQ): "pq_p3d65_display",
    (12, 17): "g26_p3d65_display",
}
_MAX_SD_WIDTH = 1024
_MAX_SD_HEIGHT = 576

ColourModel = Literal["yuv", "rgb", "gray"]


@dataclass(frozen=True)
class SignalFormat:
    """A frame's sample format and colour description.

    `subsampling` is a key of CHROMA_BLOCK_SIZES, and `siting` a key of SITING_POSITIONS.
    """

    model: ColourModel
    bit_depth: int
    subsampling: str = "444"
    has_alpha: bool = False
    matrix: int = IDENTITY_MATRIX
    is_full_range: bool = True
    siting: int = LEFT_SITING
    primaries: int = BT709
    transfer: int = BT709

    @property
    def pixel_format(self) -> str:
        """FFmpeg's name for the planar form of this format."""
        alpha = "a" if self.has_alpha else ""
        layout = {"yuv": f"yuv{alpha}{self.subsampling}p", "rgb": f"gbr{alpha}p", "gray": "gray"}[self.model]
        return layout if self.bit_depth == 8 else f"{layout}{self.bit_depth}le"

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)

    @property
    def colorspace(self) -> str:
        """The plate's colour space. SD and HD video are `display`, so a still of a frame keeps the frame's values."""
        if name := _COLORSPACE_NAMES.get((self.primaries, self.transfer)):
            return colour.resolve_colorspace(name)
        chromaticities = _WIDE_GAMUT_CHROMATICITIES.get(self.primaries)
        if self.is_hdr:
            return HdrSpace("pq" if self.transfer == _PQ else "hlg", chromaticities or REC_709)
        colorspace = identify_colorspace(chromaticities, _GAMMAS.get(self.transfer))
        return colorspace or (colour.LINEAR if self.transfer == _LINEAR_TRANSFER else colour.DISPLAY)


def get_default_matrix(width: int, height: int, primaries: int) -> int:
    """Return the matrix that players assume for an untagged movie of `width` by `height` with `primaries`."""
    if primaries == BT2020:
        return BT2020
    return BT601 if width <= _MAX_SD_WIDTH and height <= _MAX_SD_HEIGHT else BT709


def get_code_points(colorspace: str) -> tuple[int, int]:
    """Return the primaries and the transfer of `colorspace`. Both are UNSPECIFIED if H.273 cannot describe it."""
    if colour.is_same_space(colorspace, colour.DISPLAY):
        return BT709, BT709
    primaries, transfer, *_ = colour.get_cicp(colorspace) or (UNSPECIFIED, UNSPECIFIED)
    return primaries, transfer
