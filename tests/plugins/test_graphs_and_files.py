"""The Python API for graphs and files."""

from pathlib import Path

import numpy as np
import pytest
from support import list_file_names, read_image, write_image, write_shot

import acutance

NODES = {
    "plate": {"type": "Read", "file": "${shot}.#.exr"},
    "small": {"type": "Reformat", "source": "plate", "scale": 0.5},
    "out": {"type": "Write", "source": "small", "file": Path("out/#.exr")},
}


@pytest.fixture
def graph(here):
    write_shot("in.{}.exr", [1, 2, 3], 8)
    return acutance.Graph.from_nodes(NODES, {"shot": "in"})


def test_dir_lists_api():
    assert [name for name in dir(acutance) if not name.startswith("_")] == sorted(acutance.__all__)
    assert all(callable(getattr(acutance, name)) for name in acutance.__all__)


def test_graph_file_renders_with_variables_and_progress(here):
    write_shot("show/in.{}.exr", [1, 2], 8)
    Path("show/graph.yaml").write_text(
        "version: 1\nnodes:\n  a: {type: Read, file: '${shot}.#.exr'}\n  b: {type: Write, source: a, file: b.#.exr}\n"
    )
    graph = acutance.Graph.load("show/graph.yaml").with_variables({"shot": "in", "b.file": "c.#.exr"})
    assert graph.check() == [here / "show/c.1.exr", here / "show/c.2.exr"]
    fractions = []
    assert graph.render(progress=fractions.append).rendered_count == 2
    assert fractions == sorted(fractions) and 0.5 in fractions and fractions[-1] == 1
    assert graph.render(resume=True).up_to_date_count == 2


@pytest.mark.parametrize("frames", ["2-3", range(2, 4), [3, 2]])
def test_render_selects_frames(graph, frames):
    graph.with_variables({"small.scale": 2}).render(frames)
    assert list_file_names("out") == ["2.exr", "3.exr"]
    assert read_image("out/2.exr").shape == (16, 16, 3)


def test_failed_frame_raises_unless_keep_going(graph):
    Path("in.2.exr").write_text("corrupt")
    with pytest.raises(acutance.AcutanceError, match=r"in\.2\.exr"):
        graph.render()
    result = graph.render(keep_going=True)
    assert (result.rendered_count, len(result.failures)) == (2, 1)


def test_exception_in_progress_callback_cancels_render(graph):
    def cancel(progress_fraction):
        if progress_fraction > 0:
            raise LookupError

    with pytest.raises(LookupError):
        graph.render(progress=cancel)
    assert list_file_names("out") == ["1.exr"]


def test_image_round_trips_through_files(here):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3)) / 255
    write_image("in.png", pixels)
    image = acutance.read_image("in.png")
    assert (image.pixels, image.colorspace) == (pytest.approx(pixels, abs=1e-6), "display")
    acutance.write_image("out.exr", *image, depth="float")
    expected = np.where(pixels > 0.04045, ((pixels + 0.055) / 1.055) ** 2.4, pixels / 12.92)
    assert read_image("out.exr") == pytest.approx(expected, abs=1e-3)


def test_read_image_selects_frame(graph):
    assert np.array_equal(acutance.read_image("in.#.exr", 2).pixels, read_image("in.2.exr"))
    with pytest.raises(acutance.AcutanceError, match="has no frame 9; it has 1-3"):
        acutance.read_image("in.#.exr", 9)
