"""The graph export, tested from the report that its script sends, so that Natron is not needed."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support import draw_disc, list_file_names, make_plate, read_channels, read_header, read_image, write_image

from acutance.core.errors import AcutanceError
from acutance.plugins.natron.export import READ, WRITE, handle_request


def describe_node(plugin, values, inputs=None, options=None, size=32):
    description = {"plugin": plugin, "format": [size, size], "values": values, "curves": {}}
    return description | {"inputs": inputs or {}, "options": options or {}}


@pytest.fixture
def analysed_node(host, here):
    """Return an analysed Upscale with a matte in the mock host, and write its source frames as files."""
    frames = [np.roll(make_plate(32), frame, 0) for frame in range(3)]
    for number, frame in enumerate(frames, 1):
        write_image(f"in.{number}.exr", frame)
    node = host.create("Upscale", mix=0.8)
    node.connect("Source", *frames)
    node.connect("Matte1", draw_disc(32, 12))
    node.press("analyse")
    return node


def build_report(node):
    """Return the script's report of a Read, the Upscale `node` with a Roto as its matte, and a Write."""
    values = {
        name: parameter["OfxParamPropDefault"]
        for name, parameter in node.parameters.items()
        if "OfxParamPropDefault" in parameter.properties
    }
    write_values = {"filename": "[Project]/out.#.exr", "firstFrame": 2, "lastFrame": 3}
    nodes = {
        "Read1": describe_node(READ, {"filename": "[Project]/in.#.exr", "firstFrame": 1, "lastFrame": 3}),
        "Roto1": describe_node("fr.inria.built-in.Roto", {}),
        "Big": describe_node("org.acutance.Upscale", values, {"Source": "Read1", "Matte1": "Roto1"}, size=64),
        "Write1": describe_node(WRITE, write_values, {"Source": "Big"}, {"frameRange": "manual", "bitDepth": "32f"}),
    }
    return {"nodes": nodes, "path": "graph.yaml", "folders": {"Project": str(Path.cwd())}, "frames": [1, 3]}


@pytest.mark.slow
def test_graph_preserves_depth_and_frames_and_matches_host(analysed_node, acutance):
    report = build_report(analysed_node)
    report["nodes"]["Big"]["curves"] = {"mix": [1, [0.1, 0.8, 0.4]]}
    (matte,) = handle_request(report | {"task": "plan"})["mattes"]
    with pytest.raises(AcutanceError, match="Roto1: Natron did not render frame 2"):
        handle_request(report | {"task": "write"})
    Path(matte["file"]).parent.mkdir()
    for frame in range(matte["first"], matte["last"] + 1):
        write_image(matte["file"].replace("####", f"{frame:04d}"), draw_disc(32, 12).repeat(4, 2))
    assert handle_request(report | {"task": "write"})["command"] == f"acutance render {Path('graph.yaml').absolute()}"
    acutance("render", "graph.yaml")
    assert [name for name in list_file_names(".") if name.startswith("out")] == ["out.2.exr", "out.3.exr"]
    assert str(read_header("out.2.exr").format) == "float"
    assert np.abs(read_image("out.2.exr") - analysed_node.render(2)[..., :3]).max() < 1e-4
    analysed_node.set_values(mix=0.4)
    assert np.abs(read_image("out.3.exr") - analysed_node.render(3)[..., :3]).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "change", "expected_text"),
    [
        ("Big", {"curves": {"backgroundSigma1": [1, [1, 1, 2]]}}, "Big: a graph cannot animate backgroundSigma1"),
        ("Big", {"curves": {"scale": [1, [2, 2, 3]]}}, "cannot animate scale"),
        ("Big", {"values": {"view": 2}}, "Big: View is wipe"),
        ("Big", {"plugin": "org.acutance.Denoise", "values": {}}, "press Analyse first"),
        ("Write1", {"options": {"outputChannels": "depth.Z"}}, "not RGBA of depth.Z"),
        ("Read1", {"plugin": "net.sf.openfx.GradePlugin"}, "Read1: a graph has no net.sf.openfx.GradePlugin"),
        ("Write1", {"plugin": "fr.inria.built-in.Viewer"}, "feeds a Write"),
    ],
)
def test_planning_rejects_unsupported_nodes_and_writes_nothing(host, here, name, change, expected_text):
    report = build_report(host.create("Upscale", mix=0.8))
    report["nodes"][name] |= change
    initial_names = list_file_names(".")
    with pytest.raises(AcutanceError, match=expected_text):
        handle_request(report | {"task": "plan"})
    assert list_file_names(".") == initial_names


def build_small_report(path="graph.yaml", **upscale_inputs):
    """Return a request to write a graph of a Read, a default Upscale with `upscale_inputs`, and a Write."""
    nodes = {
        "Read1": describe_node(READ, {"filename": "[Project]/in.#.exr", "firstFrame": 1, "lastFrame": 1}),
        "Roto1": describe_node("fr.inria.built-in.Roto", {}),
        "Big": describe_node("org.acutance.Upscale", {}, {"Source": "Read1"} | upscale_inputs),
        "Write1": describe_node(WRITE, {"filename": "[Project]/out.#.exr"}, {"Source": "Big"}),
    }
    return {"task": "write", "nodes": nodes, "path": path, "folders": {"Project": str(Path.cwd())}, "frames": [1, 9]}


def read_graph_nodes(path="graph.yaml"):
    return yaml.safe_load(Path(path).read_text())["nodes"]


def test_sampled_control_becomes_fewest_keyframes(here):
    report = build_small_report()
    report["nodes"]["Read1"]["values"]["lastFrame"] = 9
    report["nodes"]["Big"]["curves"] = {"mix": [0, [frame / 8 for frame in range(10)]], "grain": [0, [0.5] * 10]}
    handle_request(report)
    node = read_graph_nodes()["Big"]
    assert (node["mix"], node["grain"]) == ({1: 0.125, 8: 1, 9: 1}, 0.5)


@pytest.mark.parametrize(
    ("has_all_planes", "components", "expected"), [(0, "RGB", "R G B"), (0, "RGBA", "R G B A"), (1, "RGB", "R G B A Z")]
)
def test_graph_writes_only_layers_of_write(here, acutance, has_all_planes, components, expected):
    write_image("in.1.exr", np.ones((8, 8, 5)), "float", [*"RGBAZ"])
    report = build_small_report()
    write = report["nodes"]["Write1"]
    write["values"]["processAllPlanes"] = has_all_planes
    write |= {
        "inputs": {"Source": "Read1"},
        "options": {"outputChannels": "Color.RGBA", "outputComponents": components},
    }
    handle_request(report)
    acutance("render", "graph.yaml")
    assert list(read_channels("out.1.exr")) == expected.split()


def test_export_replaces_only_its_own_unedited_files(here):
    def export_graph():
        report = build_small_report(Matte1="Roto1")
        (matte,) = handle_request(report | {"task": "plan"})["mattes"]
        Path(matte["file"]).parent.mkdir()
        Path(matte["file"].replace("####", "0001")).write_text("rendered")
        handle_request(report)
        nodes = read_graph_nodes()
        return Path(nodes["Big"]["kernel"]), Path(nodes["Big_Matte1_file"]["file"].replace("####", "0001"))

    paths = export_graph()
    assert export_graph() == paths
    for path in paths:
        path.write_text(path.read_text() + "# edited")
    assert not set(export_graph()) & set(paths)
    assert all(path.read_text().endswith("# edited") for path in paths)

    Path("graph.yaml").write_text(Path("graph.yaml").read_text() + "# edited")
    Path("in.1.exr").write_text("plate")
    for name, expected_text in ("graph.yaml", "not an unedited export"), ("in.1.exr", "must end in .yaml"):
        content = Path(name).read_text()
        with pytest.raises(AcutanceError, match=expected_text):
            handle_request(build_small_report(name))
        assert Path(name).read_text() == content


def test_export_keeps_shot_file_that_is_an_input(here):
    report = build_small_report()
    handle_request(report)
    first_name = read_graph_nodes()["Big"]["kernel"]
    report["nodes"]["Big"]["values"]["shotFile"] = first_name
    handle_request(report)
    assert read_graph_nodes()["Big"]["kernel"] != first_name


def test_nested_and_relative_project_paths_are_resolved(here):
    report = build_small_report("farm/graph.yaml")
    report["folders"] = {"Project": str(here / "project"), "Plates": "[Project]/plates", "Loop": "[Loop]/again"}
    report["nodes"]["Read1"]["values"]["filename"] = "[Plates]/in.#.exr"
    report["nodes"]["Write1"]["values"]["filename"] = "renders/out.#.exr"
    handle_request(report)
    paths = [Path(node["file"]) for node in read_graph_nodes("farm/graph.yaml").values() if "file" in node]
    assert paths == [here / "project/plates/in.#.exr", here / "project/renders/out.#.exr"]
    report["nodes"]["Read1"]["values"]["filename"] = "[Loop]/in.#.exr"
    with pytest.raises(AcutanceError, match="refers to itself"):
        handle_request(report)
