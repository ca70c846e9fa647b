"""For any order of requests, the evaluator returns the same pixels, computes each result once, and bounds memory."""

import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SOFT, draw_disc, list_file_names, make_plate, read_image, write_image

from acutance import AcutanceError, Shot
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.generator import Generator
from acutance.core.plate.model import Plate
from acutance.core.system.device import run_overlapped_work
from acutance.core.system.progress import CancelledError
from acutance.nodes.declaration import ImageNode, Request, Step
from acutance.nodes.framework.cache import Cache
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.checks import check_job
from acutance.nodes.jobs.job import Job
from acutance.nodes.matte import Matte
from acutance.nodes.merge import Merge
from acutance.nodes.read import Read
from acutance.nodes.reformat import Reformat
from acutance.nodes.upscale.node import Upscale
from acutance.nodes.write import Write

call_counts = Counter()


@pytest.fixture(autouse=True)
def _reset_call_counts():
    call_counts.clear()


class Average(ImageNode):
    """The mean of a frame and its two neighbours. It has no code for digests or caching."""

    source: ImageNode

    def needs(self, request):
        frames = (request.frame - 1, request.frame, request.frame + 1)
        return [Request(self.source, frame) for frame in frames if frame in self.source.frames]

    def render(self, frame):
        call_counts["average", frame] += 1
        inputs = [self.source.plate(request.frame).parts[0].pixels() for request in self.needs(Request(self, frame))]
        return Plate.from_pixels(np.mean(inputs, 0), "linear")


class CountedRead(Read):
    def describe(self, frame):
        return super().render(frame)

    def render(self, frame):
        call_counts["read", frame] += 1
        return super().render(frame)


class AddMask(ImageNode):
    """A studio's node, which does not override `describe`."""

    source: ImageNode

    def render(self, frame):
        call_counts["mask"] += 1
        source = self.source.plate(frame)
        return source.with_part(0, source.parts[0].with_pixels(["hair.A"], source.parts[0].pixels("R")))


class PixelSum(Step[float]):
    source: ImageNode

    def compute(self, frame):
        call_counts["sum"] += 1
        return self.source.plate(frame).parts[0].pixels().sum()


def write_frames(frames, shape=(4, 4, 3)):
    for frame in frames:
        write_image(f"in.{frame}.exr", np.full(shape, frame))


def render_to_files(node, frames=None, **options):
    job = Job([Write(source=node, file="out/#.exr")], frames)
    check_job(job, keep_going=options.get("keep_going", False))
    return Batch(**options).run([job])


def render_pixels(evaluator, node, frame=1):
    return evaluator.render(Request(node, frame)).parts[0].pixels()


def make_source(*images):
    return ArraySource(plates={frame: Plate.from_pixels(image, "linear") for frame, image in enumerate(images, 1)})


@pytest.mark.slow
def test_resume_renders_only_frames_whose_dependencies_changed(here):
    def list_resumed_frames():
        call_counts.clear()
        render_to_files(Average(source=Read(file="in.#.exr")), resume=True, keep_going=True)
        return sorted(frame for _, frame in call_counts)

    write_frames(range(1, 9))
    assert list_resumed_frames() == list(range(1, 9))
    assert list_resumed_frames() == []
    write_image("in.4.exr", np.full((4, 4, 3), 7))
    assert list_resumed_frames() == [3, 4, 5]
    assert read_image("out/3.exr") == pytest.approx(4)
    write_frames([9])
    assert list_resumed_frames() == [8, 9]
    Path("in.1.exr").unlink()
    assert list_resumed_frames() == [2]


@pytest.mark.parametrize("overlap", [False, True])
def test_each_frame_of_shot_is_read_once(here, overlap):
    write_frames(range(1, 9))
    render_to_files(Average(source=Average(source=CountedRead(file="in.#.exr"))), overlap=overlap)
    assert [call_counts["read", frame] for frame in range(1, 9)] == [1] * 8
    assert [call_counts["average", frame] for frame in range(1, 9)] == [2] * 8


@pytest.mark.slow
def test_peak_memory_is_independent_of_frame_count(here):
    def measure_peak_bytes(frame_count):
        tracemalloc.start()
        render_to_files(Average(source=Read(file="in.#.exr")), list(range(1, frame_count + 1)), overlap=False)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    # A run retains 2 to 3 KB of digests for each frame, up to a fixed count. For 80 frames those take less memory than
    # one image of this shape, so the test fails if one more image is retained.
    shape = (200, 200, 3)
    write_frames(range(1, 81), shape)
    measure_peak_bytes(2)
    max_bytes = measure_peak_bytes(10) + np.zeros(shape, np.float32).nbytes
    # Python occasionally resizes its internal tables, which can inflate one run but not two.
    assert measure_peak_bytes(80) < max_bytes or measure_peak_bytes(80) < max_bytes


@pytest.fixture(scope="module")
def shot_graph():
    """Return a graph with an analysis, a matte, a fork and neighbours, an evaluator factory, and expected frames."""
    source = make_source(
        *(np.dstack([make_plate(28)[:16, shift : shift + 16], draw_disc(16, 6)]) for shift in range(4))
    )
    upscale = Upscale(source=Average(source=source), mattes={"hero": Matte(source=source)}, kernel=SOFT)
    node = Merge(background=upscale, foreground=Reformat(source=source, scale=2), operation="plus")
    analysis = Evaluator().get_analysis(upscale)

    def create_evaluator(**options):
        evaluator = Evaluator(**options)
        evaluator.set_analysis(upscale, analysis)
        return evaluator

    return node, create_evaluator, {frame: render_pixels(create_evaluator(), node, frame) for frame in range(1, 5)}


@pytest.mark.slow
@settings(max_examples=8)
@given(
    st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=4), min_size=1, max_size=2),
    st.sampled_from([0, 10_000, 50_000, 2**30]),
)
def test_pixels_are_independent_of_order_chunking_and_cache_size(shot_graph, chunks, cache_bytes):
    node, create_evaluator, expected = shot_graph
    for frames in chunks:
        evaluator = create_evaluator(cache_bytes=cache_bytes)
        for frame in frames:
            assert np.array_equal(render_pixels(evaluator, node, frame), expected[frame])


@pytest.fixture(scope="module", params=[1, 1.5, 2, 3])
def wide_upscale(request):
    """Return an Upscale with overscan, alpha and depth, so wide that a window is rendered from a crop of its source."""
    alpha = np.tile(draw_disc(24, 10), (1, 18, 1))
    pixels = np.dstack([np.tile(make_plate(48)[:24], (1, 9, 1)) * alpha, alpha, np.where(alpha > 0.5, 4, 9)])
    source = Plate.from_pixels(pixels, "linear", "RGBAZ")
    source = source.with_part(0, replace(source.parts[0], data_window=Window(-7, -3, 432, 24)))
    node = Upscale(source=ArraySource(plates={1: source}), scale=request.param, kernel=SOFT)
    evaluator = Evaluator()
    return node, evaluator, evaluator.render(Request(node, 1)).parts[0]


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(-20, 420), st.integers(-8, 10), st.integers(21, 60))
def test_window_matches_full_frame(wide_upscale, x, y, size):
    node, evaluator, full_frame = wide_upscale
    window = Window(round(x * node.scale), y, size, size)
    part = evaluator.render(Request(node, 1, window)).parts[0]
    assert part.data_window == window.intersect(full_frame.data_window)
    assert part.display_window == full_frame.display_window
    assert np.abs(part.pixels() - full_frame.reframe(part.data_window).pixels()).max() < 1e-4


def test_request_returns_only_requested_layers():
    node = ArraySource(plates={1: Plate.from_pixels(np.ones((2, 2, 5)), "linear", ["R", "G", "B", "Z", "hair.A"])})
    assert list(node.plate(1, layers=frozenset(["rgba", "hair"])).parts[0].channels) == ["R", "G", "B", "hair.A"]
    with pytest.raises(AcutanceError, match="'hair'"):
        node.plate(1, layers=frozenset(["hare"]))


def test_forking_graph_computes_each_node_once_without_cache():
    node = make_source(np.ones((2, 2, 3)), np.ones((2, 2, 3)))
    for _ in range(6):
        node = Merge(background=Average(source=node), foreground=node)
    Evaluator(cache_bytes=0).render(Request(node, 1))
    assert call_counts == {("average", 1): 6, ("average", 2): 5}


def test_cache_evicts_least_recently_used_value_at_size_limit():
    cache = Cache(2500)
    for key in "abc":
        planes = np.zeros((2, 500), np.uint8)
        cache.put(key, {"first": planes[0], "second": planes[1]})
        cache.get("a")
    assert [key for key in "abc" if cache.get(key)] == ["a", "c"]
    assert cache.total_size == 2000


def test_evaluators_share_step_result_while_inputs_are_equal():
    step_cache = Cache(1000)
    steps = [PixelSum(source=make_source(np.full((1, 2), value))) for value in (1.0, 1.0, 3.0)]
    assert [Evaluator(step_cache=step_cache).get_result(step, 1) for step in steps] == [2, 2, 6]
    assert call_counts["sum"] == 2


def test_step_works_outside_evaluator():
    assert PixelSum(source=make_source(np.ones((1, 2)))).result(1) == 2


@pytest.mark.parametrize(
    ("parameters", "is_interactive", "reruns_network"),
    [
        ({"mix": 0.5}, True, False),
        ({"grain": 0.5}, True, False),
        ({"view": "difference"}, True, False),
        ({"sharpness": 0.5}, True, True),
        ({"mix": 0.5}, False, True),
    ],
)
def test_interactive_evaluators_reuse_network_output(monkeypatch, parameters, is_interactive, reruns_network):
    def count_forward_call(*arguments, **options):
        call_counts["generator"] += 1
        return forward(*arguments, **options)

    forward = Generator.forward
    monkeypatch.setattr(Generator, "forward", count_forward_call)
    inputs = {"source": make_source(make_plate(16)), "kernel": Shot.of(SOFT)}
    node = Upscale(**inputs, **parameters)
    expected = render_pixels(Evaluator(), node)
    step_cache = Cache(2**24)
    render_pixels(Evaluator(step_cache=step_cache, is_interactive=is_interactive), Upscale(**inputs))
    evaluator = Evaluator(step_cache=step_cache, is_interactive=is_interactive)
    evaluator.get_analysis(node)
    call_counts.clear()
    assert np.array_equal(render_pixels(evaluator, node), expected)
    assert (call_counts["generator"] > 0) == reruns_network


@pytest.fixture
def tiled_upscale():
    return Upscale(source=make_source(make_plate(72)), tile=32)


@pytest.mark.slow
def test_progress_is_monotonic(tiled_upscale):
    fractions = []
    Evaluator(progress_callback=fractions.append).render(Request(tiled_upscale, 1))
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[-1] <= 1


@pytest.mark.slow
def test_cancellation_raises_cancelled_error_and_leaves_evaluator_usable(tiled_upscale):
    def cancel_on_progress(progress_fraction):
        fractions.append(progress_fraction)
        if progress_fraction > 0:
            evaluator.cancelled.set()

    fractions = []
    evaluator = Evaluator(progress_callback=cancel_on_progress)
    with pytest.raises(CancelledError):
        evaluator.render(Request(tiled_upscale, 1))
    assert fractions[-1] < 0.2
    evaluator.progress_callback = fractions.append
    evaluator.cancelled.clear()
    assert np.array_equal(render_pixels(evaluator, tiled_upscale), tiled_upscale.plate(1).parts[0].pixels())


@pytest.mark.parametrize(("channel", "expected_render_count"), [("R", 0), ("hair.A", 1)])
def test_check_renders_undescribed_node_only_before_rejecting(here, channel, expected_render_count):
    def check_matte_channel(name):
        matte = Matte(source=AddMask(source=Read(file="in.1.exr")), channel=name)
        check_job(Job([Write(source=matte, file="out.exr")]))

    write_frames([1])
    check_matte_channel(channel)
    assert call_counts["mask"] == expected_render_count
    with pytest.raises(AcutanceError, match="'fur'"):
        check_matte_channel("fur")


def test_bypassed_nodes_have_no_effects_or_dependencies(acutance):
    write_image("in.exr", make_plate(8))
    write_image("element.exr", np.ones((8, 8, 4)))
    graph = """version: 1
nodes:
  plate: {type: Read, file: in.exr}
  missing: {type: Read, file: missing.exr}
  element: {type: Read, file: element.exr, bypass: true}
  upscaled: {type: Upscale, source: plate, mattes: {hero: missing}, kernel: missing.yaml, bypass: true}
  draft: {type: Write, source: upscaled, file: draft.exr, bypass: true}
  comp: {type: Merge, background: draft, foreground: element}
  out: {type: Write, source: comp, file: out.exr}
"""
    Path("graph.yaml").write_text(graph)
    acutance("render", "graph.yaml")
    assert np.array_equal(read_image("out.exr"), read_image("in.exr"))
    assert list_file_names(".") == ["element.exr", "graph.yaml", "in.exr", "out.exr"]
    Path("graph.yaml").write_text(graph.replace("element.exr, bypass: true", "element.exr"))
    assert "1 rendered" in acutance("render", "graph.yaml", "--resume")
    assert read_image("out.exr") == pytest.approx(1)


def test_graph_of_maximum_depth_renders(acutance):
    write_image("in.exr", make_plate(8))
    chain = "".join(f"  n{index + 1}: {{type: Reformat, source: n{index}}}\n" for index in range(99))
    endpoints = "  n0: {type: Read, file: in.exr}\n  out: {type: Write, source: n99, file: out.exr}\n"
    Path("graph.yaml").write_text(f"version: 1\nnodes:\n{endpoints}{chain}")
    acutance("render", "graph.yaml")
    assert np.array_equal(read_image("out.exr"), read_image("in.exr"))


def test_next_frame_steps_run_while_waiting_for_gpu(here):
    events = []

    class RecordedStep(Step[int]):
        source: ImageNode

        def compute(self, frame):
            events.append(("step", frame))
            return frame

    class WaitingNode(ImageNode):
        source: ImageNode
        step: RecordedStep

        def needs(self, request):
            return [Request(self.source, request.frame), Request(self.step, request.frame)]

        def render(self, frame):
            assert self.step.result(frame) == frame
            run_overlapped_work()
            events.append(("download", frame))
            return self.source.plate(frame)

    write_frames([1, 2])
    source = Read(file="in.#.exr")
    assert not render_to_files(WaitingNode(source=source, step=RecordedStep(source=source))).failures
    assert events == [("step", 1), ("step", 2), ("download", 1), ("download", 2)]
