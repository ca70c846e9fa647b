"""EXIF orientation. Plates are held in display orientation, which is reverted for files that keep the tag."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.window import Window
from acutance.core.plate.metadata import remove_attributes
from acutance.core.plate.model import Part


class _AxisTransform(NamedTuple):
    """An orientation as a transposition, followed by flips of the transposed image."""

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False


# By EXIF orientation value. 1 is the identity.
_TRANSFORMS = {
    2: _AxisTransform(flip_x=True),
    3: _AxisTransform(flip_y=True, flip_x=True),
    4: _AxisTransform(flip_y=True),
    5: _AxisTransform(transpose=True),
    6: _AxisTransform(transpose=True, flip_x=True),
    7: _AxisTransform(transpose=True, flip_y=True, flip_x=True),
    8: _AxisTransform(transpose=True, flip_y=True),
}


def to_display_orientation(part: Part) -> Part:
    """Return `part`, whose planes are as stored, in the display orientation that its header specifies."""
    return _apply_orientation(part, part.header.get_int_attribute("Orientation", 1))


def to_stored_orientation(part: Part) -> Part:
    """Return `part`, whose planes are in display orientation, in the orientation in which its file stores them."""
    orientation = part.header.get_int_attribute("Orientation", 1)
    return _apply_orientation(part, {6: 8, 8: 6}.get(orientation, orientation))


def is_transposed(header: oiio.ImageSpec) -> bool:
    """Return whether the rows of the file that `header` describes are displayed as columns."""
    return _TRANSFORMS.get(header.get_int_attribute("Orientation"), _AxisTransform()).transpose


def remove_orientation_tag(part: Part) -> Part:
    """Return `part` with a header that describes its pixels as held, for a file written in display orientation."""
    source_header = part.header
    header = remove_attributes(part.header, "Orientation")
    if is_transposed(source_header):
        if aspect := source_header.get_float_attribute("PixelAspectRatio"):
            header.attribute("PixelAspectRatio", 1 / aspect)
        for name, source_name in ("XResolution", "YResolution"), ("YResolution", "XResolution"):
            if density := source_header.get_float_attribute(source_name):
                header.attribute(name, density)
    return replace(part, header=header)


def convert_matrix_to_orientation(matrix: Sequence[int]) -> int:
    """Return the EXIF orientation nearest to a movie's 3x3 display `matrix`, which multiplies a row (x, y, 1)."""
    transpose = abs(matrix[1]) > abs(matrix[0])
    scale_y, scale_x = (matrix[1], matrix[3]) if transpose else (matrix[4], matrix[0])
    transform = _AxisTransform(transpose=transpose, flip_y=scale_y < 0, flip_x=scale_x < 0)
    return next((orientation for orientation in _TRANSFORMS if _TRANSFORMS[orientation] == transform), 1)


def build_display_matrix(orientation: int) -> list[int]:
    """Return the display matrix of EXIF `orientation` in QuickTime's fixed point: 16.16, and 2.30 in column 3."""
    transpose, *flips = _TRANSFORMS.get(orientation, _AxisTransform())
    scale_y, scale_x = (-(2**16) if flip else 2**16 for flip in flips)
    return [*((0, scale_y, 0, scale_x, 0) if transpose else (scale_x, 0, 0, 0, scale_y)), 0, 0, 0, 2**30]


def get_pixel_aspect(part: Part) -> float:
    """Return the ratio of a pixel's width to its height in `part`, in display orientation."""
    aspect = remove_orientation_tag(part).header.get_float_attribute("PixelAspectRatio", 1)
    return aspect if 0 < aspect < math.inf else 1.0


def _apply_orientation(part: Part, orientation: int) -> Part:
    if orientation not in _TRANSFORMS:
        return part
    transpose, flip_y, flip_x = _TRANSFORMS[orientation]
    data, display = (
        Window(window.y, window.x, window.height, window.width) if transpose else window
        for window in (part.data_window, part.display_window)
    )
    if flip_y:
        data = data._replace(y=display.y + display.bottom - data.bottom)
    if flip_x:
        data = data._replace(x=display.x + display.right - data.right)

    def transform_plane(plane: NDArray[Any]) -> NDArray[Any]:
        return (plane.T if transpose else plane)[:: -1 if flip_y else 1, :: -1 if flip_x else 1]

    return replace(part.map_planes(transform_plane, data), display_window=display)
