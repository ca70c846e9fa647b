"""The header attributes that depend on an image's size."""

import OpenImageIO as oiio

from acutance.core.arrays.window import Placement
from acutance.core.plate.orientation import is_transposed

# The width and height, in the plate's pixels and in either order, of the area that an HDR gain map covers.
GAIN_MAP_EXTENT = "acutance:gainMapExtent"
_DENSITY_ATTRIBUTES = (("XResolution", "YResolution"), ("Exif:FocalPlaneXResolution", "Exif:FocalPlaneYResolution"))


def resize_header(header: oiio.ImageSpec, placement: Placement, *, squares_pixels: bool) -> oiio.ImageSpec:
    """Return a copy of `header` for the image after `placement`. Density is scaled, so the printed size is kept.

    `squares_pixels` means that `placement` removes the pixel aspect.
    """
    header = header.copy()
    scale_x, scale_y = map(float, placement.scales)
    if extent := header.getattribute(GAIN_MAP_EXTENT):
        header.attribute(GAIN_MAP_EXTENT, "float[2]", tuple(size * scale_x for size in extent))
    # Densities refer to the stored image, which may be rotated by 90 degrees. Both axes use one factor, because
    # rounding in the size would otherwise alter the pixel aspect that they imply.
    density_scale = scale_y if squares_pixels and is_transposed(header) else scale_x
    for x_name, y_name in _DENSITY_ATTRIBUTES:
        for name, source_name in (y_name, x_name if squares_pixels else y_name), (x_name, x_name):
            if density := header.get_float_attribute(source_name):
                header.attribute(name, density * density_scale)
    if squares_pixels:
        header.attribute("PixelAspectRatio", 1.0)
    return header
