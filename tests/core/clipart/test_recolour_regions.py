import io
from pathlib import Path

import numpy as np
import pytest
import resvg_py
from PIL import Image
from support import downsample_by_box, read_image, write_image

pytestmark = pytest.mark.slow

RED = (1, 0, 0)
BLUE = (0, 0, 1)
WHITE = (1, 1, 1)
# Samples for each pixel of a 48x24 drawing.
OVERSAMPLING = 12


def draw_discs(scale=1, *, upper=RED, lower=RED, right=RED, centre=WHITE):
    """Return two discs on white. A black diagonal splits the left one, and the right one has a hole."""
    y, x = (np.mgrid[: 24 * OVERSAMPLING, : 48 * OVERSAMPLING] + 0.5) / OVERSAMPLING
    image = np.ones((*x.shape, 3), np.float32)
    is_left = np.hypot(x - 12, y - 12) < 10
    image[is_left & (x > y)] = upper
    image[is_left & (x <= y)] = lower
    image[(np.abs(x - y) < 1.6) & (x > 2) & (x < 22)] = 0
    image[np.hypot(x - 36, y - 12) < 10] = right
    image[np.hypot(x - 36, y - 12) < 4] = centre
    return downsample_by_box(image, OVERSAMPLING // scale)


def write_matte(*boxes):
    matte = np.zeros((24, 48, 1), np.float32)
    for left, top, right, bottom in boxes:
        matte[top:bottom, left:right] = 1
    write_image("matte.png", matte)


def assert_matches(actual, expected):
    assert np.abs(actual - expected).mean() < 0.006
    assert (np.abs(actual - expected).max(2) > 0.5).mean() < 0.002


@pytest.fixture(autouse=True)
def write_drawing(here):
    write_image("in.png", draw_discs())


@pytest.mark.parametrize("scale", [1, 3, 4])
@pytest.mark.parametrize("colour_option", [("--fill", "0000ff"), ("--swap", "ff0000=0000ff")])
def test_point_recolours_one_region_and_its_edges(acutance, scale, colour_option):
    acutance("clipart", "in.png", "-o", "out.png", "--scale", scale, "--point", "16,7", *colour_option)
    assert_matches(read_image("out.png"), draw_discs(scale, upper=BLUE))


def test_several_points_leave_other_pixels_unchanged(acutance):
    acutance("clipart", "in.png", "-o", "plain.png")
    acutance("clipart", "in.png", "-o", "out.png", "--point", "7,16; 36,12", "--fill", "0000ff")
    actual = read_image("out.png")
    is_changed = (actual != read_image("plain.png")).any(2)
    assert (actual[is_changed] == BLUE).all()
    assert is_changed[[32, 24, 14, 24], [14, 72, 32, 58]].tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("box", "colour_option", "expected_colours"),
    [
        ((28, 11, 30, 13), ("--fill", "0000ff"), {"right": BLUE}),
        ((18, 0, 48, 24), ("--swap", "ff0000=0000ff"), {"right": BLUE}),
        ((24, 0, 48, 22), ("--swap", "ffffff=0000ff"), {"centre": BLUE}),
    ],
    ids=["dab", "outline that touches a neighbour", "outline on a background of the same colour"],
)
def test_matte_selects_whole_regions(acutance, box, colour_option, expected_colours):
    write_matte(box)
    acutance("clipart", "in.png", "-o", "out.png", "--scale", 3, "--matte", "matte.png", *colour_option)
    assert_matches(read_image("out.png"), draw_discs(3, **expected_colours))


@pytest.mark.parametrize("selection", [("--point", "28,12"), ("--matte", "matte.png")])
def test_selection_follows_drawing_into_wider_format(acutance, selection):
    write_matte((28, 11, 30, 13))
    acutance("clipart", "in.png", "-o", "out.png", "--format", "400x72", "--fill", "0000ff", *selection)
    assert_matches(read_image("out.png")[:, 128:272], draw_discs(3, right=BLUE))


def test_svg_has_selected_regions_recoloured(acutance):
    acutance("clipart", "in.png", "-o", "out.svg", "--point", "16,7;28,12", "--fill", "0000ff")
    png = resvg_py.svg_to_bytes(svg_path="out.svg", zoom=2, skip_system_fonts=True)
    actual = np.asarray(Image.open(io.BytesIO(bytes(png))).convert("RGB")) / 255
    assert_matches(actual, draw_discs(4, upper=BLUE, right=BLUE))


def test_one_pixel_diagonal_separates_regions_and_is_one_region(acutance):
    image = np.ones((16, 16, 3), np.float32) - np.eye(16, dtype=np.float32)[..., None]
    write_image("in.png", image)
    Path("graph.yaml").write_text(
        "version: 1\nnodes:\n"
        "  read: {type: Read, file: in.png}\n"
        "  half: {type: Recolour, source: read, point: [12, 2], fill: 0000ff}\n"
        "  line: {type: Recolour, source: half, point: [5, 5], fill: ff0000}\n"
        "  write: {type: Write, source: line, file: out.png}\n"
    )
    acutance("render", "graph.yaml")
    image[np.triu_indices(16, 1)] = BLUE
    image[np.diag_indices(16)] = RED
    assert np.array_equal(read_image("out.png"), image)


def test_swap_reaches_junction_of_three_colours(acutance):
    acutance("clipart", "in.png", "-o", "red.png", "--scale", 3)
    acutance("clipart", "in.png", "-o", "blue.png", "--scale", 3, "--swap", "ff0000=0000ff")
    assert read_image("blue.png") == pytest.approx(read_image("red.png")[..., ::-1], abs=1.5 / 255)


def test_point_on_unswapped_colour_logs_warning(acutance):
    acutance("clipart", "in.png", "-o", "out.png", "--point", "0,0", "--swap", "ff0000=0000ff")
    assert "no region is recoloured" in acutance.log


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--point", "48,3", "--fill", "0000ff"), "point 48,3 is outside the image, which is 48x24"),
        (("--point", "4,3,2", "--fill", "0000ff"), "'4,3,2' is not a list of points"),
        (("--point", "4,3"), "give fill or swap"),
        (("--matte", "in.png:R"), "give --fill or --swap"),
        (("--fill", "0000ff"), "give a point or a matte"),
        (("--point", "4,3", "--fill", "blue"), "'blue' is not a colour"),
    ],
)
def test_invalid_selection_is_rejected(acutance, options, expected_message):
    assert expected_message in acutance.get_error("clipart", "in.png", "-o", "out.png", *options)
