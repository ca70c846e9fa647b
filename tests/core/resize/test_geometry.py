"""Windows and pixel positions after a resize."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARP

from acutance.core.arrays.window import Placement, Window
from acutance.core.plate.model import Plate
from acutance.core.resize.plate_resizer import Resize
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.reformat import Reformat
from acutance.nodes.upscale.node import Upscale

coordinates = st.integers(-300, 300)
sizes = st.integers(1, 400)
windows = st.builds(Window, coordinates, coordinates, sizes, sizes)


@given(windows, windows, st.integers(1, 8))
def test_integer_scale_multiplies_both_windows_exactly(display, data, scale):
    placement = Placement.from_scale(display, scale)
    assert placement.target == display.scale(scale)
    assert placement.map_window(data) == data.scale(scale)


@given(windows, st.floats(1, 8))
def test_full_frame_maps_to_full_frame(display, scale):
    placement = Placement.from_scale(display, scale)
    assert placement.map_window(display) == placement.target


@given(windows, sizes, sizes)
def test_fitted_image_is_inside_format_and_fills_one_dimension(display, width, height):
    target = Placement.from_format(display, width, height).target
    assert target.intersect(Window(0, 0, width, height)) == target
    assert target.width == width or target.height == height


def measure_spot_position(node_class, data, **parameters):
    """Return the actual and expected (x, y) centroid of a resized spot, as fractions of the display window."""
    rows, columns = np.mgrid[: data.height, : data.width]
    spot = np.exp(-((columns - 11.3) ** 2 + (rows - 10.6) ** 2) / 8).astype(np.float32)
    plate = Plate.from_pixels(spot, "linear")
    plate = plate.with_part(0, replace(plate.parts[0], data_window=data, display_window=Window(-3, 2, 37, 29)))
    part = node_class(source=ArraySource(plates={1: plate}), **parameters).plate(1).parts[0]
    weights = part.get_plane("Y")
    row, column = (np.indices(weights.shape) * weights).sum((1, 2)) / weights.sum()
    centroid = np.array(
        [
            column + 0.5 + part.data_window.x - part.display_window.x,
            row + 0.5 + part.data_window.y - part.display_window.y,
        ]
    )
    return centroid / part.display_window[2:], np.array([11.8 + data.x + 3, 11.1 + data.y - 2]) / (37, 29)


@pytest.mark.slow
@given(st.floats(0.6, 8), st.builds(Window, *[st.integers(-9, 9)] * 2, *[st.integers(23, 30)] * 2))
def test_reformat_does_not_shift_image(scale, data):
    actual, expected = measure_spot_position(Reformat, data, scale=scale)
    assert actual == pytest.approx(expected, abs=0.03 / 29)


@pytest.mark.parametrize("scale", [1, 1.37, 2, 3, 4, 8])
def test_upscale_does_not_shift_image(scale):
    actual, expected = measure_spot_position(Upscale, Window(-5, 7, 25, 23), scale=scale, kernel=SHARP)
    assert actual == pytest.approx(expected, abs=0.02 / 29)


@pytest.mark.parametrize(
    ("size", "attributes", "target_format", "expected_display_size", "expected_data"),
    [
        ((36, 27), {"PixelAspectRatio": 4 / 3}, "96x54", (96, 54), (0, 0, 96, 54)),
        ((32, 32), {"PixelAspectRatio": 2.0}, "128x128", (128, 128), (0, 32, 128, 64)),
        ((32, 32), {"PixelAspectRatio": 2.0}, "128x", (128, 64), (0, 0, 128, 64)),
        ((32, 32), {"PixelAspectRatio": 2.0, "Orientation": 6}, "x128", (64, 128), (0, 0, 64, 128)),
        ((40, 30), {}, "x45", (60, 45), (0, 0, 60, 45)),
    ],
)
def test_format_fits_image_as_displayed(size, attributes, target_format, expected_display_size, expected_data):
    plate = Plate.from_pixels(np.ones(size[::-1], np.float32), "linear")
    densities = {"XResolution": 100.0, "YResolution": 100.0 * attributes.get("PixelAspectRatio", 1)}
    for name, value in (attributes | densities).items():
        plate.parts[0].header.attribute(name, value)
    (part,) = Resize.for_scale_or_format(plate, 2, target_format).apply(plate).parts
    assert part.display_window[2:] == expected_display_size
    assert part.data_window == expected_data
    assert part.header.get_float_attribute("PixelAspectRatio", 1) == 1
    assert part.header.getattribute("XResolution") == part.header.getattribute("YResolution") > 100
