"""The state of panels, and the annotations in the viewer, in the mock host."""

import io

import numpy as np
import pytest
from ofx_host import OK
from PIL import Image
from support import SOFT, draw_disc, draw_icon, make_plate

import acutance as api
from acutance.plugins.openfx import bundle

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scale", [0.5, 0.25, 0.125, 1 / 32])
def test_proxy_ignores_partly_covered_pixels(host, scale):
    node = host.create("Upscale")
    node.connect("Source", np.full((71, 45, 3), 0.25, np.float32))
    assert node.render(scale=scale)[..., :3] == pytest.approx(0.25, abs=0.005)


def test_wipe_has_line_and_labels_in_every_window(host):
    node = host.create("Upscale", view="wipe", wipe=0.25, mix=0.0)
    node.connect("Source", np.full((64, 200, 3), 0.25, np.float32))
    image = node.render()[..., 0]
    assert image[:40, 100] == pytest.approx(1, abs=0.01) and image[:40, [99, 101]].max() < 0.02
    for label_columns in slice(20, 85), slice(116, 190):
        assert image[53:75, label_columns].min() < 0.02 and image[53:75, label_columns].max() > 0.9
    assert np.array_equal(node.render(window=(90, 28, 150, 100))[..., 0], image[28:100, 90:150])
    assert node.render(scale=0.5)[:, 50, 0] == pytest.approx(1, abs=0.01)


def test_wipe_is_dragged_only_by_its_line(host):
    node = host.create("Upscale")
    node.connect("Source", make_plate(50), aspect=2.0)
    assert node.send_pen_action("Down", 100) != OK
    node.set_values(view="wipe")
    for start, pixel_size, expected in (140, 1, 0.5), (140, 4, 0.1):
        for name, x in ("Down", start), ("Motion", 20), ("Up", 20), ("Motion", 180):
            node.send_pen_action(name, x, pixel_size)
        assert node.get_value("wipe") == pytest.approx(expected)


def test_kernel_map_has_legend_and_shows_image(host):
    node = host.create("Upscale", view="kernels")
    node.connect("Source", np.tile(np.repeat(np.float32([0, 1]), 60)[None, :, None], (60, 1, 3)))
    image = node.render()[..., :3]
    assert (image[10, 200] > 3 * image[10, 20]).all()
    assert (image[84, 14].argmax(), image[84, 198].argmax()) == (2, 0)


def test_matte_group_has_its_name_and_is_shown_only_while_connected(host):
    node = host.create("Upscale")
    names = {name for name, parameter in node.parameters.items() if name.startswith("matte2")}
    assert {node.parameters[name]["OfxParamPropParent"] for name in names - {"matte2Controls"}} == {"matte2Controls"}
    node.open_panel()
    assert not any(map(node.is_visible, names))
    node.connect("Matte2", draw_disc(32, 9))
    node.edit(matte2Name="hero")
    assert node.parameters["matte2Controls"]["OfxPropLabel"] == "hero (Matte2)"
    # Natron adds a switch of its own.
    assert {name for name in names if not node.is_visible(name)} == {"matte2Use"}
    node.edit(matte2Use=0)
    assert node.is_visible("matte2Use") and not node.is_enabled("matte2Base")


def test_only_one_unconnected_matte_has_arrow_and_empty_group_is_hidden(host):
    node = host.create("Deblur")

    def list_visible_mattes():
        return [number for number in range(1, 5) if not node.clips[f"Matte{number}"]["OfxParamPropSecret"]]

    node.open_panel()
    assert list_visible_mattes() == [1]
    node.connect("Matte2", draw_disc(32, 9))
    node.press("Matte2")
    assert list_visible_mattes() == [1, 2, 3]
    assert not node.is_visible("matte2Controls")


def test_status_names_matte_without_image(host):
    node = host.create("Upscale", matte1Name="hero")
    node.connect("Source", make_plate(48))
    node.connect("Matte1", draw_disc(48, 16)).source = lambda _time: None
    node.press("analyse")
    assert "hero: not measured" in node.get_value("status")


@pytest.mark.parametrize(
    ("node_name", "control", "change"),
    [
        ("Upscale", "wipe", {"view": "wipe"}),
        ("Deblur", "wipe", {"view": "wipe"}),
        ("Upscale", "backgroundRadius", {"backgroundSharpen": 1.0}),
        ("ClipArt", "customScale", {"scale": "custom"}),
    ],
)
def test_control_is_enabled_only_while_it_applies(host, node_name, control, change):
    node = host.create(node_name)
    node.open_panel()
    assert not node.is_enabled(control)
    node.edit(**change)
    assert node.is_enabled(control)


def test_status_has_fixed_height_and_names_frames(host):
    node = host.create("Upscale")
    line_count = node.get_value("status").count("\n")
    node.connect("Source", *[make_plate(64)] * 3)
    for number in range(1, 5):
        node.connect(f"Matte{number}", draw_disc(64, 1))
    node.press("analyse")
    assert node.get_value("status").startswith("Analysed frames 1-3.")
    assert node.get_value("status").count("\n") == line_count
    assert "matte4" in node.parameters["status"]["OfxParamPropHint"]


def test_deblur_shows_blur_of_current_frame(host):
    node = host.create("Deblur")
    node.connect("Source", api.degrade(make_plate(160), "defocus:4"))
    node.press("measure")
    assert node.get_value("status").startswith("Frame 1:\nfound") and "defocus" in node.get_value("status")


def test_halftone_and_clipart_show_measurements(host):
    rows, columns = np.mgrid[:96, :96]
    dots = np.cos(rows * np.pi / 4) + np.cos(columns * np.pi / 4) > 0.3
    node = host.create("Halftone", sourceColours="display")
    node.connect("Source", np.dstack([dots] * 3).astype(np.float32))
    node.press("measure")
    assert "8" in node.get_value("status") and "no regular" not in node.get_value("status")
    node = host.create("ClipArt")
    node.connect("Source", draw_icon(24)[0])
    node.press("analyse")
    assert node.get_value("status").startswith("Analysed frame 1.") and "colours" in node.get_value("status")


def test_denoise_and_regrain_restore_plate(host):
    rng = np.random.default_rng(0)
    frames = [(make_plate(64) ** 0.45 + rng.normal(0.1, 0.02, (64, 64, 3))).astype(np.float32) ** 2.2 for _ in range(3)]
    denoise = host.create("Denoise")
    denoise.connect("Source", *frames)
    assert np.array_equal(denoise.render(2)[..., :3], frames[1])
    denoise.press("analyse")
    denoised = [denoise.render(frame).copy() for frame in (1, 2, 3)]
    assert np.abs(denoised[1][..., :3] - frames[1]).mean() > 0.002
    regrain = host.create("Regrain")
    regrain.connect("Source", *denoised)
    regrain.connect("Denoised", *denoised)
    assert regrain.render(2) is None and "connect the Original input" in regrain.message
    regrain.connect("Original", *frames)
    regrain.press("analyse")
    assert regrain.get_value("status").startswith("Analysed frames")
    assert np.array_equal(regrain.render(2)[..., :3], frames[1])


def test_menu_index_out_of_range_names_the_options(host):
    node = host.create("ClipArt")
    node.connect("Source", draw_icon(16)[0])
    node.parameters["scale"].properties["OfxParamPropDefault"] = [4]
    assert node.render() is None
    assert "no index 4; set 0 for 2, 1 for 4" in node.message


@pytest.mark.parametrize(
    ("name", "control", "value"),
    [
        ("Upscale", "mix", float("nan")),
        ("Upscale", "backgroundSigma1", -1e300),
        ("Upscale", "neighbours", -(2**31)),
        ("Upscale", "framing", -1),
        ("Upscale", "analysis", "zlib:AAAA"),
        ("Upscale", "analysis", "{: ["),
        ("Upscale", "reference", "[7"),
        ("Upscale", "cuts", "x" * 5000 + ".edl"),
        ("Upscale", "device", 99),
        ("Deblur", "kernel", "x" * 5000 + ".yaml"),
        ("Degrade", "analysis", "7"),
        ("Degrade", "analysis", api.Shot.of(SOFT).to_yaml() + "\n--- grain\n7"),
        ("Denoise", "analysis", "7"),
        ("ClipArt", "analysis", "{: ["),
        ("ClipArt", "palette", "x" * 5000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_scripted_value_gives_result_or_message(host, name, control, value):
    node = host.create(name)
    node.connect("Source", draw_icon(16)[0])
    if name == "Degrade":
        node.connect("Match", make_plate(16))
    node.parameters[control].properties["OfxParamPropDefault"] = [value]
    pixels = node.render(window=(0, 0, 16, 16))
    assert node.message if pixels is None else np.isfinite(pixels).all()
    # An unexpected exception is reported with its class name.
    assert "Error: " not in node.message


def test_bundle_has_distinct_icons_and_pyplug(host, plugin_directory):
    resources = bundle.get_resource_directory(plugin_directory)
    icons = {(resources / f"{identifier}.png").read_bytes() for identifier in host.plugins}
    assert len(icons) == len(host.plugins)
    assert {Image.open(io.BytesIO(icon)).size for icon in icons} == {(96, 96)}
    assert (resources / "PyPlugs" / "AcutancePaintedUpscale.py").is_file()
