"""A finished movie is never truncated, and never mixes two runs or two versions of its source."""

from pathlib import Path

import pytest
from clips import convert, get_rejection, make_numbered_frames, read_clip, write_clip, write_graph

from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.graph import Graph

pytestmark = pytest.mark.slow


def render_with_interruption(graph, interrupt, at_fraction):
    """Render `graph`, call `interrupt` once when progress reaches `at_fraction`, and return the failures."""
    pending = [interrupt]

    def report_progress(fraction):
        if fraction >= at_fraction and pending:
            pending.pop()()

    return Batch(overlap=False, progress=report_progress).run([Graph.load(graph).build_job()]).failures


@pytest.mark.parametrize("name", ["b.mov", "b.apng"])
def test_frame_range_replaces_longer_movie_only_with_allow_truncate(acutance, name):
    convert(acutance, write_clip("a.mp4", make_numbered_frames(6)), name)
    finished = Path(name).read_bytes()
    assert "has 6 frames, and would be replaced by only 2" in get_rejection(acutance, "a.mp4", name, "--frames", "3-4")
    assert "--allow-truncate" in get_rejection(acutance, "a.mp4", name, "--resume", frame_range="3-4")
    assert Path(name).read_bytes() == finished
    convert(acutance, "a.mp4", name, "--frames", "3-4", "--allow-truncate")
    assert len(read_clip(name).frames) == 2


def test_join_does_not_truncate_movie_that_finished_during_render(here):
    graph = write_graph(write_clip("a.mp4", make_numbered_frames(6)), "b.mp4", frame_range="1-4")
    (failure,) = render_with_interruption(graph, lambda: write_clip("b.mp4", make_numbered_frames(6)), 0.5)
    assert "would be replaced by only 4" in failure
    assert len(read_clip("b.mp4").frames) == 6


def test_join_rejects_chunk_from_another_run(acutance):
    write_clip("other.mp4", make_numbered_frames(30)[::-1])
    graph = write_graph(write_clip("a.mp4", make_numbered_frames(30)), "b.mov")
    (failure,) = render_with_interruption(
        graph, lambda: convert(acutance, "other.mp4", "b.mov", "--frames", "1-24", "--no-join"), 0.9
    )
    assert "the chunk at frame 1" in failure and not Path("b.mov").exists()
    assert "24 rendered, 6 already" in convert(acutance, "a.mp4", "b.mov", "--resume")
    assert read_clip("b.mov").numbers == list(range(30))


@pytest.mark.parametrize("at_fraction", [0.3, 0.8])
def test_source_replaced_during_render_is_an_error(here, at_fraction):
    write_clip("new.mov", make_numbered_frames(6)[::-1], audio_codec="pcm_s16le")
    graph = write_graph(write_clip("a.mov", make_numbered_frames(6), audio_codec="pcm_s16le"), "b.mov")
    failures = render_with_interruption(graph, lambda: Path("new.mov").replace("a.mov"), at_fraction)
    assert "a.mov: the file changed during the render" in failures[0]
    assert not Path("b.mov").exists()
