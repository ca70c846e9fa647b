"""Invariants of every registered node. Registering a new node adds it to these tests."""

from dataclasses import replace

import numpy as np
import OpenImageIO as oiio
import pytest
from support import ROOT, draw_icon, write_image

from acutance.core.arrays.window import Window
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.jobs.reference import format_reference_page
from acutance.nodes.jobs.registry import load_node_classes

BASE_PARAMETERS = {
    "Write": {"file": "unused.exr"},
    "Colorspace": {"to": "lin_rec709_scene"},
    "Reformat": {"scale": 1.5},
}
IMAGE_NODES = [
    name for name, node_class in load_node_classes().items() if issubclass(node_class, ImageNode) and name != "Read"
]
VALUE_REPLACING_NODES = {"Matte", "Screen", "MoireMeter"}
VALUE_PRESERVING_NODES = [name for name in IMAGE_NODES if name not in VALUE_REPLACING_NODES]
LAYER_PRESERVING_NODES = [name for name in IMAGE_NODES if name not in ("Matte", "Beauty")]
TILED_NODES = [name for name in IMAGE_NODES if "tile" in load_node_classes()[name].model_fields]


def create_node(name, plate, **parameters):
    """Return a node of type `name` with `plate` on its required inputs. A Merge's foreground is transparent."""
    node_class = load_node_classes()[name]
    source = ArraySource(plates={1: plate})
    inputs = {field.name: source for field in node_class.get_fields() if field.is_input and field.info.is_required()}
    if name == "Merge":
        part = plate.parts[0]
        zeros = np.zeros((part.data_window.height, part.data_window.width), np.float32)
        transparent_part = replace(part, channels=dict.fromkeys("RGBA", zeros))
        inputs["foreground"] = ArraySource(plates={1: plate.with_part(0, transparent_part)})
    return node_class(**inputs, **BASE_PARAMETERS.get(name, {}) | parameters)


def render_pixels(name, image, **parameters):
    return create_node(name, Plate.from_pixels(image, "linear"), **parameters).plate(1).parts[0].pixels()


def get_layout(plate):
    return plate.colorspace, [(set(part.channels), part.data_window, part.display_window) for part in plate.parts]


@pytest.mark.parametrize("name", load_node_classes())
def test_node_is_documented(name):
    node_class = load_node_classes()[name]
    assert node_class.get_help().split("\n\n")[0].endswith(".")
    for field in node_class.get_fields():
        assert field.help.endswith("."), field.name
        assert field.value_type not in (int, float) or field.limits or field.choices, field.name


def test_reference_page_is_up_to_date():
    assert (ROOT / "docs" / "nodes.md").read_text(encoding="utf-8") == format_reference_page()


@pytest.mark.parametrize("name", VALUE_PRESERVING_NODES)
def test_node_preserves_highlights_and_negatives(name):
    levels = np.array([[0.18] * 3, [5000] * 3, [-0.05, 0.2, 0.8]], np.float32)
    result = render_pixels(name, np.tile(levels.repeat(32, 0), (20, 1, 1)))
    stripe_width = result.shape[1] // 3
    assert result[len(result) // 2, stripe_width // 2 :: stripe_width] == pytest.approx(levels, rel=0.005)


@pytest.mark.parametrize("name", VALUE_PRESERVING_NODES)
def test_specular_has_no_negative_ringing(name):
    image = np.full((24, 24, 3), 0.18, np.float32)
    image[12, 12] = 1000
    assert render_pixels(name, image).min() >= 0


@pytest.mark.parametrize("name", VALUE_PRESERVING_NODES)
def test_white_element_equals_its_alpha(name):
    result = render_pixels(name, draw_icon(24)[0][..., 3:].repeat(4, 2))
    assert np.abs(result[..., :3] - result[..., 3:]).max() < 0.002
    assert result[..., 3].min() >= 0
    assert result[..., 3].max() <= 1


@pytest.mark.parametrize("name", VALUE_PRESERVING_NODES)
def test_node_preserves_emission_with_zero_alpha(name):
    result = render_pixels(name, draw_icon(24)[0][..., 3:] * np.array([1, 1, 1, 0], np.float32))
    assert result[len(result) // 2, len(result) // 2] == pytest.approx([1, 1, 1, 0], abs=0.01)


@pytest.mark.parametrize("name", IMAGE_NODES)
def test_non_finite_values_do_not_propagate(name):
    image = draw_icon(40)[0]
    image[2, 2] = np.nan
    image[3, 5] = np.inf
    result = render_pixels(name, image)
    assert np.isfinite(result[len(result) // 4 :]).all()


@pytest.mark.parametrize("name", LAYER_PRESERVING_NODES)
def test_node_scales_windows_and_preserves_metadata_and_data_layers(name):
    depth = np.where(draw_icon(20)[1][::2, ::2, :1] > 0.5, 3, 1000).astype(np.float32)
    header = oiio.ImageSpec()
    header.attribute("lensName", "Cooke 50")
    data = Window(-4, -2, 20, 20)
    display = Window(0, 0, 12, 16)
    plate = Plate.from_pixels(np.dstack([draw_icon(20)[0], depth]), "linear", "RGBAZ")
    plate = plate.with_part(0, replace(plate.parts[0], data_window=data, display_window=display, header=header))
    part = create_node(name, plate).plate(1).parts[0]
    scale = part.display_window.width / display.width
    assert [*part.data_window, *part.display_window] == [scale * value for value in (*data, *display)]
    assert part.header.get_string_attribute("lensName") == "Cooke 50"
    assert set(np.unique(part.get_plane("Z"))) == {3, 1000}


@pytest.mark.parametrize("name", IMAGE_NODES)
@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 7, 4), (5, 3, 2), (17, 19, 1)])
def test_node_accepts_tiny_odd_and_grey_images(name, shape):
    result = render_pixels(name, np.full(shape, 0.5, np.float32))
    assert np.isfinite(result).all()
    assert name in VALUE_REPLACING_NODES or result == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("name", IMAGE_NODES)
def test_node_is_deterministic_and_does_not_modify_input(name):
    image = draw_icon(24)[0]
    first_result = render_pixels(name, image)
    assert np.array_equal(image, draw_icon(24)[0])
    assert np.array_equal(first_result, render_pixels(name, image))


@pytest.mark.slow
@pytest.mark.parametrize("name", TILED_NODES)
def test_tiling_leaves_no_seams(name):
    image = draw_icon(70)[0] + np.random.default_rng(0).normal(0, 0.01, (70, 70, 4)).astype(np.float32)
    image[30, 35] = 50, 50, 50, 1
    assert render_pixels(name, image, tile=32) == pytest.approx(render_pixels(name, image), abs=1e-4, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in IMAGE_NODES),
        ("Upscale", {"crop": "1,2,9,5", "scale": 1.5}),
        ("Upscale", {"sigma_layer": True, "format": "50x50"}),
        ("Degrade", {"size": "half"}),
        ("Recolour", {"swap": "000000=ff000080", "reduce": 2}),
        ("Screen", {"separations": True}),
        ("Matte", {"invert": True}),
    ],
)
@pytest.mark.parametrize("channel_names", ["RGBA", "Y"])
def test_description_matches_rendered_plate(name, parameters, channel_names):
    plate = Plate.from_pixels(draw_icon(21)[0][..., : len(channel_names)], "linear")
    part = replace(plate.parts[0], data_window=Window(-3, 2, 21, 21), display_window=Window(0, 0, 15, 25))
    node = create_node(name, plate.with_part(0, part), **parameters)
    assert get_layout(node.description(1)) == get_layout(node.plate(1))


@pytest.mark.parametrize("name", IMAGE_NODES)
def test_bypassed_node_returns_its_input(name):
    image = draw_icon(8)[0]
    assert np.array_equal(render_pixels(name, image, bypass=True), image)


@pytest.mark.parametrize("name", IMAGE_NODES)
def test_node_is_stateless(name):
    node = create_node(name, Plate.from_pixels(draw_icon(12)[0], "linear"))
    attributes_before = dict(vars(node))
    node.plate(1)
    assert vars(node) == attributes_before
    assert node.__pydantic_private__ is None


def test_read_returns_stored_values(here):
    image = np.array([[[5000, -0.05, 0.2, 0]]], np.float32)
    assert np.array_equal(
        load_node_classes()["Read"](file=write_image("in.exr", image)).plate(1).parts[0].pixels(), image
    )
