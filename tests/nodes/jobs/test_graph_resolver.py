"""Output naming and the interlace policy, in graphs and from Python."""

from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import list_file_names, load_photograph, make_plate, read_header, read_image, write_image

from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.pipeline import Pipeline
from acutance.nodes.reformat import Reformat

GRAPH = """version: 1
nodes:
  plate: {type: Read, file: '%s', fields: %s}
  out: {type: Write, source: plate, file: '%s'}
  copy: {type: Write, source: out, file: copy/}
"""


def write_graph(input_path, output_path, fields="progressive"):
    Path("graph.yaml").write_text(GRAPH % (input_path, fields, output_path))
    return "graph.yaml"


def write_pan(*, is_interlaced):
    """Write four frames of a pan to `in.#.exr`, and return them. If `is_interlaced`, the lower field is earlier."""
    scene = gaussian_filter(load_photograph(280), (0.7, 0.7, 0))[120:216]
    frames = [scene[:, 6 * index : 6 * index + 128].copy() for index in range(4)]
    for index, pixels in enumerate(frames):
        if is_interlaced:
            pixels[::2] = scene[::2, 6 * index + 3 : 6 * index + 131]
        write_image(f"in.{index + 1}.exr", pixels)
    return frames


@pytest.mark.parametrize("output_path", ["new/", "new\\", "v1.2/", "existing"])
def test_write_into_directory_names_files_after_input(acutance, output_path):
    for frame in "0009", "0010":
        write_image(f"in/a.{frame}.exr", make_plate(8))
    Path("existing").mkdir()
    acutance("render", write_graph("in/a.####.exr", output_path))
    assert list_file_names(output_path.rstrip("\\")) == list_file_names("copy") == ["a.0009.exr", "a.0010.exr"]


def test_write_with_format_suffix_and_trailing_slash_is_a_file(acutance):
    write_image("a.exr", make_plate(8))
    acutance("render", write_graph("a.exr", "b.exr/"))
    assert Path("b.exr").is_file()


def test_write_into_input_directory_is_rejected(acutance):
    write_image("in/a.exr", make_plate(8))
    assert "line 4: out: in/a.exr: the output would overwrite" in acutance.get_error(
        "render", write_graph("in/a.exr", "in/")
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_interlaced", [True, False])
def test_interlaced_mode_reproduces_frames_of_either_scan_type(acutance, is_interlaced):
    expected = write_pan(is_interlaced=is_interlaced)
    acutance("render", write_graph("in.#.exr", "out/", "interlaced"))
    assert ("no motion between fields" in acutance.log) != is_interlaced
    for directory in "out", "copy":
        assert np.array_equal([read_image(Path(directory, name)) for name in list_file_names(directory)], expected)


@pytest.mark.slow
def test_double_mode_in_graph_ignores_scan_type(acutance):
    write_pan(is_interlaced=False)
    acutance("render", write_graph("in.#.exr", "out/", "double"))
    assert len(list_file_names("out")) == 8


def test_pipeline_mirrors_directory_tree_from_python(here):
    for name in "a.exr", "shot/b.1.exr", "shot/b.2.exr":
        write_image(f"in/{name}", make_plate(8))
    pipeline = Pipeline(build_node=lambda source: Reformat(source=source, scale=2), file_type="tif")
    jobs, failures = pipeline.build_jobs([Path("in")], "out/")
    assert failures == Batch().run(jobs).failures == []
    assert list_file_names("out/shot") == ["b.1.tif", "b.2.tif"]
    assert read_header("out/a.tif").width == 16
