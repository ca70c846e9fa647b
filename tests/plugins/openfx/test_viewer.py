"""Interactive use of the nodes, in the mock host."""

import time

import numpy as np
import pytest
from edit_frames import make_shot
from ofx_host import COLOUR_PLANE, format_plane_name, get_worker_cpu_seconds
from released_projects import PROJECT_PATHS, RELEASED_DIRECTORY, list_saved_nodes
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    make_plate,
    read_channels,
    read_image,
    write_image,
)

import acutance as api

pytestmark = pytest.mark.slow

SOFT_CONTROLS = {"backgroundBase": "bicubic", "backgroundSigma1": 1.6, "backgroundSigma2": 1.6}


def create_upscale(host, *frames, **values):
    node = host.create("Upscale", **values)
    node.connect("Source", *frames)
    return node


@pytest.mark.parametrize("name", ["Upscale", "Degrade"])
def test_alpha_is_preserved_despite_opaque_tag(host, name):
    node = host.create(name)
    node.connect("Source", draw_disc(32, 9) * [0.2, 0.3, 0.4, 1]).premultiplication = "OfxImageOpaque"
    assert node.render()[..., 3].mean() == pytest.approx(draw_disc(32, 9).mean(), abs=0.005)


def test_layers_match_cli(host, acutance):
    alpha = draw_disc(40, 14)
    beauty = make_plate(40) * alpha
    inside = alpha > 0.5
    layers = {
        "diffuse": dict(zip("RGB", np.moveaxis(0.7 * beauty, 2, 0), strict=True)),
        "depth": {"Z": np.where(inside, 3, 50)[..., 0]},
        "forward": {"u": 1.5 * inside[..., 0], "v": -1.0 * inside[..., 0]},
        "crypto00": {
            "R": 7.0 * (alpha > 0)[..., 0],
            "G": alpha[..., 0],
            "B": 0 * alpha[..., 0],
            "A": 0 * alpha[..., 0],
        },
    }
    names = [*"RGBA", *(f"{layer}.{channel}" for layer, planes in layers.items() for channel in planes)]
    write_image(
        "in.exr",
        np.dstack([beauty, alpha, *(pixels for planes in layers.values() for pixels in planes.values())]),
        "float",
        names,
    )
    acutance("upscale", "in.exr", "-o", "out.exr")
    node = create_upscale(host, np.dstack([beauty, alpha]))
    planes = {layer: format_plane_name(layer, channel_names) for layer, channel_names in layers.items()}
    for layer, plane in planes.items():
        node.add_plane(plane, np.dstack(list(layers[layer].values())).astype(np.float32))
    node.press("analyse")
    components = node.query_action("uk.co.thefoundry.OfxImageEffectActionGetClipComponents")
    assert components["uk.co.thefoundry.OfxNeededComp_Output"] == [COLOUR_PLANE, *planes.values()]
    cli_channels = read_channels("out.exr")
    assert np.abs(node.render() - np.dstack([cli_channels[name] for name in "RGBA"])).max() < 1e-4
    for layer, plane in planes.items():
        expected = np.dstack([cli_channels[f"{layer}.{channel}"] for channel in layers[layer]])
        assert np.abs(node.render(plane=plane) - expected).max() < 1e-4, layer
        assert node.clips["Output"].fetched_planes.keys() - {COLOUR_PLANE} == set(planes.values())


def test_neighbour_frames_are_declared_and_match_python_api(host):
    frames = [
        downsample_through_kernel(load_photograph(120)[shift:, 2 * shift :][:96, :96], SHARP).clip(0) ** 2.2
        for shift in range(5)
    ]
    node = create_upscale(host, *frames, neighbours=2)
    node.press("analyse")
    needed = node.query_action("OfxImageEffectActionGetFramesNeeded", time=2)
    assert needed == {"OfxImageClipPropFrameRange_Source": [1, 4]}
    node.clips["Source"].fetched_times.clear()
    actual = node.render(2)[..., :3]
    assert set(node.clips["Source"].fetched_times) == {1, 2, 3, 4}
    assert np.abs(actual - api.upscale(frames, neighbours=2)[1]).max() < 1e-4
    frames[2] = frames[2][::-1]
    node.connect("Source", *frames)
    assert np.abs(node.render(2)[..., :3] - actual).max() > 1e-3


@pytest.mark.parametrize("scale", [0.5, 0.25])
@pytest.mark.parametrize("name", ["Upscale", "Degrade"])
def test_proxy_render_approximates_full_render(host, name, scale):
    node = host.create(
        name, **(SOFT_CONTROLS if name == "Upscale" else {"kernel": "bicubic:3"}), sourceColours="display"
    )
    source = downsample_through_kernel(load_photograph(384), SOFT).clip(0, 1)
    node.connect("Source", source)
    full = downsample_by_box(node.render(), round(1 / scale))[..., :3]
    proxy = node.render(scale=scale)[..., :3]
    if name == "Upscale":
        node.set_values(view="plain")
    baseline = node.render(scale=scale)[..., :3] if name == "Upscale" else downsample_by_box(source, round(1 / scale))
    assert compute_psnr(proxy, full) > compute_psnr(baseline, full) + 1.5


def test_preview_modes_show_baseline_wipe_difference_and_kernels(host):
    node = create_upscale(host, make_plate(32), **SOFT_CONTROLS, matte1Base="impulse", wipe=0.25)
    node.connect("Matte1", draw_disc(32, 8))
    previews = {}
    for view in "result", "plain", "wipe", "difference", "kernels":
        node.set_values(view=view)
        previews[view] = node.render()[..., :3]
    assert np.array_equal(previews["plain"], api.upscale(make_plate(32), kernel=SOFT, mix=0))
    # The rows above the handle and the labels, on either side of the line.
    assert np.array_equal(previews["wipe"][:16, :15], previews["plain"][:16, :15])
    assert np.array_equal(previews["wipe"][:16, 18:], previews["result"][:16, 18:])
    assert np.abs(previews["difference"] - 4 * np.abs(previews["result"] - previews["plain"])).max() < 1e-6
    assert (previews["kernels"][32, 32].argmax(), previews["kernels"][2, 2].argmin()) == (2, 2)


def test_cached_window_render_matches_uncached_full_frame(host, tmp_path):
    image = np.tile(make_plate(48), (1, 8, 1))
    node = create_upscale(host, image)
    node.press("analyse")
    node.set_values(shotFile=str(tmp_path / "shot.yaml"))
    node.press("saveShot")
    shot = api.Shot.load(tmp_path / "shot.yaml")
    settings = {}
    for change in {}, {"mix": 0.4}, {"grain": 0.2}, {"grain": 0.7}, {"sharpness": 0.5}, {"mix": 1.0}:
        settings |= change
        node.set_values(**change)
        expected = api.upscale(image, kernel=shot, **settings)
        assert np.abs(node.render(window=(700, 16, 740, 56))[..., :3] - expected[40:80, 700:740]).max() < 1e-4, change
    assert node["OfxImageEffectPropSupportsTiles"] == 1


@pytest.mark.parametrize("index", [(0, 0, 0), (3, 7, 2), (10, 20, 1), (10, 20, 3)], ids=str)
def test_change_of_one_sample_invalidates_cached_frame(host, index):
    image = np.full((11, 21, 4), 0.25, np.float32)
    node = create_upscale(host, image.copy(), view="plain")
    cached_result = node.render().copy()
    image[index] = 0.5
    node.connect("Source", image)
    assert np.abs(node.render() - cached_result).max() > 0.1


def test_controls_without_pixel_effect_trigger_no_render(host):
    parameters = host.create("Upscale").parameters
    non_rendering_names = {
        name
        for name, parameter in parameters.items()
        if parameter.properties.get("OfxParamPropEvaluateOnChange") == [0]
    }
    assert non_rendering_names == {"analyse", "status", "analysedInput", "shotFile", "loadShot", "saveShot"} | {
        *("analysedFrames", "cuts", "track_blur", "reference", "refine", "device", "tile", "refreshTrigger")
    }


def test_worker_stops_computing_after_abort(host):
    node = create_upscale(host, np.tile(make_plate(64), (24, 24, 1)), scale=4)
    node.get_region_of_definition()
    start_cpu_seconds = get_worker_cpu_seconds()
    node.cancel = lambda: get_worker_cpu_seconds() > start_cpu_seconds + 1
    assert node.render() is None
    time.sleep(1.5)
    idle_cpu_seconds = get_worker_cpu_seconds()
    time.sleep(0.5)
    assert get_worker_cpu_seconds() - idle_cpu_seconds < 0.1


def test_panel_opens_only_main_controls(host):
    parameters = host.create("Upscale").parameters
    visible = {name: parameter for name, parameter in parameters.items() if not parameter["OfxParamPropSecret"]}
    groups = {
        name: parameter["OfxParamPropGroupOpen"]
        for name, parameter in parameters.items()
        if "Group" in parameter["OfxParamPropType"]
    }
    expanded_names = [
        name for name, parameter in visible.items() if name not in groups and groups[parameter["OfxParamPropParent"]]
    ]
    assert expanded_names == [
        "scale",
        "analyse",
        "status",
        "mix",
        "grain",
        "deblock",
        "sharpness",
        "neighbours",
        "view",
        "wipe",
    ]


@pytest.mark.parametrize("name", ["Upscale", "Degrade", "ClipArt", "Screen"])
def test_slider_limits_render_finite_pixels(host, name):
    for bound, step in ("Min", 1), ("Max", -1):
        for offset in 0, step:
            node = host.create(name)
            node.connect("Source", draw_disc(12, 4) * [0.2, 0.3, 0.4, 1])
            sliders = {
                key: parameter
                for key, parameter in node.parameters.items()
                if "OfxParamPropMin" in parameter.properties
            }
            for key, slider in sliders.items():
                is_integer = "Integer" in slider["OfxParamPropType"]
                node.set_values(**{key: slider[f"OfxParamProp{bound}"] + (offset if is_integer else 0)})
            assert np.isfinite(node.render()).all(), node.message


def test_status_reports_analysis_and_input_changes_and_analyse_is_one_undo_step(host):
    node = create_upscale(host, make_plate(96), backgroundBase="disk", backgroundSigma1=3.0)
    initial_values = {
        name: node.get_value(name)
        for name, parameter in node.parameters.items()
        if "OfxParamPropDefault" in parameter.properties
    }
    del initial_values["pressedValues"]
    assert node.get_value("status").startswith("Not analysed")
    node.press("analyse")
    assert all(text in node.get_value("status") for text in ("Analysed", "soft", "% sure"))
    node.undo_last_step()
    assert {name: node.get_value(name) for name in initial_values} == initial_values

    node.press("analyse")
    for image, has_changed in (make_plate(96) * 0.9, True), (make_plate(96), False):
        node.connect("Source", image)
        node.open_panel()
        assert ("has changed" in node.parameters["analyse"]["OfxPropLabel"]) == has_changed
    assert "OfxActionBeginInstanceEdit" not in node.actions_that_set_values
    node.connect("Matte1", draw_disc(96, 30))
    node.press("Matte1")
    assert "has changed" in node.get_value("status")


def test_clicks_during_analysis_neither_deadlock_nor_repeat_it(host):
    node = create_upscale(host, make_plate(64))
    other = create_upscale(host, make_plate(48))
    node.pending_clicks += [lambda: node.press("analyse"), lambda: other.press("analyse")]
    node.press("analyse")
    assert (node.pending_clicks, node.message, len(node.undo_steps)) == ([], "", 1)
    assert node.get_value("analysis") and other.get_value("analysis")


def test_too_small_matte_warns_until_kernel_is_edited(host):
    node = create_upscale(host, make_plate(96), matte1Name="<b>ring</b>")
    node.connect("Matte1", draw_disc(96, 2))
    node.press("analyse")
    assert "too small" in node.get_value("status") and "<" not in node.get_value("status")
    node.render()
    assert "too small" in node.message
    node.edit(matte1Sigma1=0.3)
    node.render()
    assert node.message == ""


@pytest.mark.parametrize(
    ("framing", "size", "region"), [("resize", 64, np.s_[16:32, 32:48]), ("zoom", 32, np.s_[4:20, 8:24])]
)
def test_inputless_roto_aligns_with_result(host, framing, size, region):
    node = create_upscale(host, make_plate(32), backgroundBase="impulse", view="kernels", framing=framing)
    shape = np.zeros((size, size, 1), np.float32)
    shape[region] = 1
    node.connect("Paint", shape).properties["OfxImageEffectPropFrameRange"] = [-(2.0**31), 2.0**31]
    unpainted = node.render()
    node.set_values(sharpness=2)
    node.press("Paint")
    changed = np.abs(node.render() - unpainted).max(2) > 0.01
    assert changed[region].all()
    assert changed.sum() <= 20 * 20
    node.connect("Matte1", draw_disc(32, 5))
    node.press("Matte1")
    assert (node.get_value("paintDrawnOver"), node.get_value("matte1DrawnOver")) == ("result", "plate")


def test_degrade_with_match_plate_matches_cli(host, acutance):
    grainy = (make_plate(96) + np.random.default_rng(0).normal(0, 0.004, (96, 96, 3))).astype(np.float32)
    node = host.create("Degrade", kernel="disk:2")
    node.connect("Source", make_plate(32, SHARP))
    node.press("analyse")
    assert "connect a plate" in node.message
    node.connect("Match", grainy)
    assert np.abs(node.render()[..., :3] - api.degrade(make_plate(32, SHARP), "disk:2")).max() < 1e-4
    node.press("analyse")
    assert "soft" in node.get_value("status")
    write_image("plate.exr", grainy)
    write_image("cg.exr", make_plate(32, SHARP))
    acutance("degrade", "cg.exr", "--match", "plate.exr", "-o", "out.#.exr", "--frames", 5)
    assert np.abs(node.render(5)[..., :3] - read_image("out.5.exr")).max() < 1e-4
    assert node.query_action("OfxImageEffectActionGetClipPreferences")["OfxImageEffectFrameVarying"] == [1]


@pytest.mark.parametrize("release", PROJECT_PATHS)
def test_every_released_project_value_has_control(host, release):
    plate = read_image(RELEASED_DIRECTORY / "plate.exr")
    icon = read_image(RELEASED_DIRECTORY / "icon.exr")
    for _, node_type, controls in list_saved_nodes(release):
        if node_type == "PaintedUpscale":
            continue
        node = host.create(node_type)
        for name, (value, label) in controls.items():
            # Natron adds these controls.
            if name.startswith(("enableMask", "maskChannel")) or name.endswith("_channels"):
                continue
            node.parameters[name].properties["OfxParamPropDefault"] = [value]
            assert node.get_value(name) == (label or value), name
        node.connect("Source", icon if node_type in ("ClipArt", "Recolour") else plate)
        for clip in {"Upscale": ["Matte1"], "Degrade": ["Match"]}.get(node_type, []):
            node.connect(clip, plate if clip == "Match" else icon[..., 3:])
        assert node.render() is not None, node.message
        if node_type in ("Degrade", "ClipArt"):
            node.open_panel()
            assert node.parameters["analyse"]["OfxPropLabel"] == "Analyse", "the stored digest of the input differs"


def test_declared_colour_space_is_used(host):
    node = host.create("Degrade", blurred_in="light")
    node.connect("Source", load_photograph(24)).properties["OfxImageClipPropColourspace"] = ["ofx_display_sdr"]
    expected = api.degrade(load_photograph(24), "bicubic:1", colorspace="display", blurred_in="light")
    assert np.abs(node.render()[..., :3] - expected).max() < 1e-4


def test_mlt_gets_straight_alpha_and_is_treated_as_display_encoded(switch_host):
    node = switch_host("MLT").create("Degrade", blurred_in="light")
    straight = np.dstack([load_photograph(24), np.full((24, 24), 0.5, np.float32)])
    node.connect("Source", straight)
    node.clips["Source"].premultiplication = node.clips["Output"].premultiplication = "OfxImageAlphaUnPremultiplied"
    expected = api.degrade(load_photograph(24), "bicubic:1", colorspace="display", blurred_in="light")
    assert np.abs(node.render()[..., :3] - expected).max() < 1e-3


def test_resolve_ignores_empty_mattes_and_loads_shot_file_instead_of_analysing(switch_host, tmp_path):
    api.Shot.of(SOFT).save(tmp_path / "shot.yaml")
    node = create_upscale(switch_host("Resolve"), make_plate(32), shotFile=str(tmp_path / "shot.yaml"))
    assert not any("Unused" in name for name in node.clips)
    node.render()
    node.press("analyse")
    assert "acutance estimate" in node.message
    assert node.get_value("analysis") == ""
    node.press("loadShot")
    assert node.get_value("backgroundSigma1") == 1.6
    assert (
        compute_psnr(node.render()[..., :3], downsample_by_box(load_photograph(64) ** 2.2))
        > compute_psnr(make_plate(32), downsample_by_box(load_photograph(64) ** 2.2)) + 2
    )


def test_nuke_renders_again_after_invalid_control_is_changed(switch_host):
    node = switch_host("Nuke").create("Degrade", kernel="blurry:1")
    node.connect("Source", make_plate(8))
    assert node.render() is None
    node.edit(kernel="disk:1")
    assert node.render() is not None


def test_analyse_covers_every_shot_and_status_names_the_one_in_view(host):
    frames = [(frame / np.float32(255)) ** 2.2 for frame in (*make_shot("astronaut", 4), *make_shot("camera", 3))]
    node = create_upscale(host, *frames)
    node.press("analyse")
    assert "Shot 1 of 2, frames 1-4" in node.get_value("status")
    node.seek(6)
    assert "Shot 2 of 2, frames 5-7" in node.get_value("status")
    expected = api.upscale(frames)
    for frame in 4, 5:
        np.testing.assert_allclose(node.render(frame)[..., :3], expected[frame - 1], atol=1e-5)
