"""Tests in real Natron, since only a real host can detect a wrong suite slot or property name.

NATRON_RENDERER is the path of NatronRenderer, whose OpenImageIO plugins must be built in or on OFX_PLUGIN_PATH.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from shutil import copy

import numpy as np
import pytest
from released_projects import PROJECT_PATHS, RELEASED_DIRECTORY, list_saved_nodes, read_project
from support import (
    ROOT,
    compute_psnr,
    draw_disc,
    draw_icon,
    make_plate,
    read_channels,
    read_header,
    read_image,
    read_parts,
    write_image,
)

import acutance as api

pytestmark = pytest.mark.skipif("NATRON_RENDERER" not in os.environ, reason="NATRON_RENDERER is not set")

PRELUDE = """
import os
app = app1
def create_reader(name):
    return app.createReader(os.path.abspath(name))
def create_node(name, source, **values):
    node = app.createNode("org.acutance." + name)
    node.connectInput(0, source)
    for key, value in values.items():
        node.getParam(key).set(value)
    return node
def create_writer(source, name, script_name=None):
    node = app.createWriter(os.path.abspath(name))
    node.connectInput(0, source)
    node.getParam("formatType").set("input")
    node.getParam("bitDepth").set("32f")
    node.getParam("outputComponents").set("RGBA")
    node.setScriptName(script_name or name.partition(".")[0])
    return node
"""
# A Natron built from source has no colour config, and its readers need one.
CONFIG = """ocio_profile_version: 1
roles: {default: linear, scene_linear: linear, reference: linear}
displays: {default: [!<View> {name: raw, colorspace: linear}]}
colorspaces: [!<ColorSpace> {name: linear}]
"""


@pytest.fixture
def natron(acutance, here):
    acutance("plugin", "install", "--to", here / "ofx")
    Path("config.ocio").write_text(CONFIG)
    paths = os.pathsep.join([str(here / "ofx"), os.environ.get("OFX_PLUGIN_PATH", "")])
    environment = os.environ | {
        "HOME": str(here),
        "OCIO": str(here / "config.ocio"),
        "OFX_PLUGIN_PATH": paths,
        "NATRON_PLUGIN_PATH": str(here / "ofx" / "Natron"),
    }

    def run_renderer(*arguments, script=None):
        if script:
            Path("script.py").write_text(PRELUDE + script)
            arguments = "-t", "script.py"
        process = subprocess.run(
            [os.environ["NATRON_RENDERER"], *arguments],
            env=environment,
            input="",
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert "Traceback" not in process.stdout + process.stderr, process.stdout + process.stderr
        return process.stdout + process.stderr

    return run_renderer


def test_saved_analysis_matches_cli_and_exported_graph(natron, acutance):
    for frame in 1, 2:
        write_image(f"in.{frame}.exr", np.roll(make_plate(72), frame, 0))
    write_image("matte.exr", draw_disc(72, 26).repeat(4, 2))
    natron(
        script="""
upscale = create_node("Upscale", create_reader("in.#.exr"), matte1Name="hero", grain=0.5)
upscale.connectInput(2, create_reader("matte.exr"))
upscale.getParam("analyse").trigger()
create_writer(upscale, "out.#.exr")
app.saveProjectAs(os.path.abspath("project.ntp"))
import acutance_export
acutance_export.export_graph(app, [upscale], os.path.abspath("graph.yaml"))
"""
    )
    natron("-w", "out", "1-2", "project.ntp")
    natron_result = read_image("out.2.exr")[..., :3]
    acutance("upscale", "in.#.exr", "-o", "command/", "--matte", "hero=matte.exr", "--grain", 0.5)
    assert natron_result == pytest.approx(read_image("command/in.2.exr"), abs=1e-4)
    Path("out.2.exr").unlink()
    acutance("render", "graph.yaml")
    assert natron_result == pytest.approx(read_image("out.2.exr"), abs=1e-4)


def test_overscan_pixel_aspect_and_changed_scale(natron):
    write_image(
        "in.exr", make_plate(40), attributes={"PixelAspectRatio": 2.0}, x=-4, y=-6, full_width=32, full_height=30
    )
    natron(
        script="""
upscale = create_node("Upscale", create_reader("in.exr"))
out = create_writer(upscale, "out.exr")
upscale.getParam("scale").set(4)
app.render(out, 1, 1)
"""
    )
    spec = read_header("out.exr")
    assert (spec.full_width, spec.full_height, spec.getattribute("PixelAspectRatio")) == (128, 120, 2)
    # Natron's reader adds a black pixel all round an overscan plate.
    assert (spec.x, spec.y, spec.width, spec.height) == (-20, -28, 168, 168)


def test_every_node_renders(natron):
    write_image("in.exr", draw_icon(32)[0])
    names = "ClipArt", "Halftone", "Degrade", "Recolour", "Screen", "MoireMeter"
    natron(
        script=f"""
for name in {names}:
    app.render(create_writer(create_node(name, create_reader("in.exr")), name + "_out.exr"), 1, 1)
"""
    )
    assert [read_header(f"{name}_out.exr").full_width for name in names] == [64, 64, 32, 32, 32, 32]
    assert read_image("ClipArt_out.exr") == pytest.approx(api.clipart(draw_icon(32)[0]), abs=1e-4)


def test_saved_pyplug_sharpens_only_under_shape(natron):
    write_image("in.exr", make_plate(120))
    natron(
        script="""
for name in "plain.exr", "painted.exr":
    group = create_node("PaintedUpscale", create_reader("in.exr"))
    group.getParam("analyse").trigger()
    if name == "painted.exr":
        shape = group.getNode("Paint").getRotoContext().createRectangle(5, 35, 30, 1)
        shape.getParam("lifeTime").set(0)
    create_writer(group, name)
app.saveProjectAs(os.path.abspath("project.ntp"))
app = app.loadProject(os.path.abspath("project.ntp"))
for name in "plain", "painted":
    app.render(app.getNode(name), 1, 1)
"""
    )
    change = np.abs(read_image("painted.exr") - read_image("plain.exr"))
    assert change[175:225, 15:65].max() > 0.01
    assert change[:80].max() < 1e-5


def test_alpha_and_layers_match_cli(natron, acutance):
    alpha = draw_disc(48, 16)
    beauty = make_plate(48) * alpha
    inside = alpha > 0.5
    names = [*"RGBA", "diffuse.R", "diffuse.G", "diffuse.B", "depth.Z", "forward.u", "forward.v"]
    write_image(
        "in.exr", np.dstack([beauty, alpha, 0.7 * beauty, np.where(inside, 3, 50), inside, -2 * inside]), "float", names
    )
    natron(
        script="""
upscale = create_node("Upscale", create_reader("in.exr"))
upscale.getParam("analyse").trigger()
out = create_writer(upscale, "out.exr")
out.getParam("processAllPlanes").set(True)
app.render(out, 1, 1)
"""
    )
    acutance("upscale", "in.exr", "-o", "command.exr")
    parts = range(len(read_parts("out.exr")))
    natron_result = {name.upper(): pixels for part in parts for name, pixels in read_channels("out.exr", part).items()}
    for name, expected in read_channels("command.exr").items():
        assert natron_result[name.upper()] == pytest.approx(expected, abs=1e-4), name


def test_export_renders_roto_and_preserves_depth_and_frames(natron, acutance):
    for frame in 1, 2, 3:
        write_image(f"in.{frame}.exr", np.roll(make_plate(48), frame, 0))
    natron(
        script="""
group = create_node("PaintedUpscale", create_reader("in.#.exr"))
group.getParam("analyse").trigger()
shape = group.getNode("Paint").getRotoContext().createRectangle(5, 35, 30, 1)
shape.getParam("lifeTime").set(1)
shape.getParam("lifeTimeFrame").set(3)
out = create_writer(group, "out.#.exr")
for name, value in ("bitDepth", "16f"), ("frameRange", "manual"), ("firstFrame", 2), ("lastFrame", 3):
    out.getParam(name).set(value)
app.render(out, 2, 3)
import acutance_export
acutance_export.export_graph(app, [group], os.path.abspath("graph.yaml"))
"""
    )
    natron_result = {
        path.name: read_image(path.rename("natron_result.exr"))[..., :3] for path in list(Path().glob("out.*"))
    }
    acutance("render", "graph.yaml")
    assert {path.name for path in Path().glob("out.*")} == set(natron_result) == {"out.2.exr", "out.3.exr"}
    for name, pixels in natron_result.items():
        assert str(read_header(name).format) == "half"
        assert read_image(name) == pytest.approx(pixels, abs=1e-3)


def copy_released_project(release):
    Path("project.ntp").write_bytes(read_project(release))
    for name in "plate.exr", "icon.exr":
        copy(RELEASED_DIRECTORY / name, ".")


def test_first_released_project_renders_unchanged(natron):
    copy_released_project("13ff510")
    natron(
        script="""
app = app.loadProject(os.path.abspath("project.ntp"))
for name in "big", "painted":
    app.render(create_writer(app.getNode(name), name + "_out.exr"), 1, 1)
"""
    )
    for name in "big", "painted":
        expected = read_image(RELEASED_DIRECTORY / f"project_{name}.exr")
        # The networks have been trained further since.
        assert compute_psnr(read_image(f"{name}_out.exr")[32:96, 32:96, :3], expected) > 40


def test_second_released_project_has_its_values_and_renders_unchanged(natron):
    copy_released_project("2be0957")
    expected_values = {
        f"{node_name}.{name}": value
        for node_name, _, controls in list_saved_nodes("2be0957")
        for name, (value, _) in controls.items()
        # Natron owns the channel menus, and the status describes the analysis in the current version's words.
        if not name.startswith("maskChannel") and not name.endswith(("_channels", "status"))
    }
    natron(
        script=f"""
import json
app = app.loadProject(os.path.abspath("project.ntp"))
keys = {list(expected_values)}
values = {{key: app.getNode(key.split(".")[0]).getParam(key.split(".")[1]).getValue() for key in keys}}
values["last mix"] = app.getNode("upscale").getParam("mix").getValueAtTime(5)
roto = app.getNode("painted").getNode("Upscale").getInput(1)
values["shape count"] = len(roto.getRotoContext().getBaseLayer().getChildren())
with open("values.json", "w") as file:
    json.dump(values, file)
for name in "upscale", "degrade":
    app.render(create_writer(app.getNode(name), name + "_out.exr"), 1, 1)
"""
    )
    assert json.loads(Path("values.json").read_text()) == expected_values | {"last mix": 0.25, "shape count": 1}
    for name in "upscale", "degrade":
        expected = read_image(PROJECT_PATHS["2be0957"].with_name(f"{name}.exr"))
        assert compute_psnr(read_image(f"{name}_out.exr")[..., :3], expected) > 40, name


def test_shapes_drawn_over_result_are_not_clipped_and_only_connected_masks_are_listed(natron):
    write_image("in.exr", make_plate(16))
    log = natron(
        script="""
import acutance_polling
group = create_node("PaintedUpscale", create_reader("in.exr"))
upscale = create_node("Upscale", create_reader("in.exr"))
roto = app.createNode("fr.inria.built-in.Roto")
for each in roto, group.getNode("Paint"):
    each.getRotoContext().createRectangle(4000, 4000, 30, 1)
upscale.connectInput(2, roto)
upscale.getParam("matte1DrawnOver").set("result")
acutance_polling.update_nodes(app)
print("unclipped", [each.getRegionOfDefinition(1, 0).x2 > 4000 for each in (roto, group.getNode("Paint"))])
print("listed", [upscale.getParam("enableMask_" + clip).getIsVisible() for clip in ("Paint", "Matte1", "Matte2")])
"""
    )
    assert "unclipped [True, True]" in log
    assert "listed [False, True, False]" in log


def test_error_is_reported_without_terminating_natron(natron):
    write_image("in.exr", make_plate(16))
    log = natron(
        script="""
app.render(create_writer(create_node("Degrade", create_reader("in.exr"), kernel="50%s"), "out.exr"), 1, 1)
print("alive")
"""
    )
    assert "'50%s'" in log
    assert "alive" in log


def test_example_project_renders(natron):
    Path("examples/out").mkdir(parents=True)
    copy(ROOT / "examples" / "cg.py", "examples")
    subprocess.run([sys.executable, copy(ROOT / "examples" / "footage.py", "examples"), "--small"], check=True)
    natron("-w", "Out", ROOT / "examples" / "natron_project.py")
    assert read_header("examples/out/natron.1003.exr").full_width == 96


def test_export_turns_expression_into_keyframes_and_omits_unwritten_layers(natron, acutance):
    for frame in 1, 2, 3:
        write_image(f"in.{frame}.exr", np.dstack([make_plate(32), np.ones((32, 32, 2))]), "float", [*"RGBA", "depth.Z"])
    log = natron(
        script="""
upscale = create_node("Upscale", create_reader("in.#.exr"), neighbours=0)
upscale.getParam("mix").setExpression("frame / 4.0", False)
app.render(create_writer(upscale, "out.#.exr"), 1, 3)
import acutance_export
print(acutance_export.export_graph(app, [upscale], os.path.abspath("graph.yaml")))
"""
    )
    assert f"acutance render {Path('graph.yaml').absolute()}" in log
    natron_result = read_image(Path("out.3.exr").rename("natron_result.exr"))
    acutance("render", "graph.yaml", "--frames", 3)
    assert read_image("out.3.exr") == pytest.approx(natron_result, abs=1e-4)
