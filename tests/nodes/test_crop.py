"""The Crop node."""

import numpy as np
import pytest
from support import SHARP, make_plate

from acutance import AcutanceError
from acutance.core.arrays.window import Window
from acutance.core.plate.model import Plate
from acutance.nodes.crop import Crop
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.upscale.node import Upscale


def create_source(pixels, channels=None):
    return ArraySource(plates={1: Plate.from_pixels(pixels, "linear", channels)})


def test_crop_moves_every_layer_to_the_origin():
    pixels = np.random.default_rng(0).random((20, 30, 5), np.float32)
    node = Crop(source=create_source(pixels, "RGBAZ"), x=4, y=1, width=10, overscan=2)
    for part in node.plate(1).parts[0], node.description(1).parts[0]:
        assert (part.display_window, part.data_window) == (Window(0, 0, 10, 19), Window(-2, -1, 14, 20))
    assert np.array_equal(node.plate(1).parts[0].pixels(), pixels[:, 2:16])


@pytest.mark.parametrize("parameters", [{"x": 30}, {"y": 5, "height": 16}])
def test_crop_rejects_rectangle_outside_frame(parameters):
    with pytest.raises(AcutanceError, match="extends beyond its 30x20 pixels"):
        Crop(source=create_source(np.zeros((20, 30, 3), np.float32)), **parameters).description(1)


def test_crop_of_tiling_texture_does_not_wrap():
    source = create_source(np.zeros((8, 8, 3), np.float32))
    source.plates[1].parts[0].header.attribute("wrapmodes", "periodic,periodic")
    assert Crop(source=source, width=4).plate(1).parts[0].header.getattribute("wrapmodes") is None


@pytest.mark.slow
def test_punch_in_fills_format_with_pixels_of_full_upscale():
    source = create_source(make_plate(48))
    crop = Crop(source=source, x=8, y=12, width=32, height=18, overscan=16)
    part = Upscale(source=crop, format="64x36", kernel=SHARP).plate(1).parts[0]
    expected = Crop(source=Upscale(source=source, kernel=SHARP), x=16, y=24, width=64, height=36).plate(1).parts[0]
    assert part.display_window == expected.data_window == Window(0, 0, 64, 36)
    assert part.reframe(part.display_window).pixels() == pytest.approx(expected.pixels(), abs=0.005)
