"""Rendering movies in chunks: failures, termination, resuming, farms and mattes."""

import gc
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from clips import convert, find_beeps, make_numbered_frames, make_pan_frames, read_clip, write_clip, write_graph
from support import PROGRAM, list_file_names, read_image, write_image

from acutance.core.io.movies import writer
from acutance.core.io.movies.muxer import mux_movie
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.graph import Graph

pytestmark = pytest.mark.slow

B_FRAMES = {"x264-params": "keyint=12:bframes=2:b-adapt=0:scenecut=0"}


def read_numbers(path):
    return read_clip(path).numbers


def write_sequence(count):
    for frame, image in enumerate(make_numbered_frames(count, (16, 16))):
        write_image(f"in/a.{frame}.png", image / 255)
    return "in/a.#.png"


def test_failed_frame_writes_no_movie_and_resume_renders_only_it(acutance):
    graph = write_graph(write_sequence(30), "out/b.mp4")
    intact_bytes = Path("in/a.26.png").read_bytes()
    Path("in/a.26.png").write_bytes(intact_bytes[:40])
    assert "a.26.png" in acutance.get_error("render", graph, "--keep-going")
    assert not Path("out/b.mp4").exists()
    Path("in/a.26.png").write_bytes(intact_bytes)
    assert "1 rendered, 29 already" in acutance("render", graph, "--resume")
    assert (read_numbers("out/b.mp4"), list_file_names("out")) == (list(range(30)), ["b.mp4"])


def test_resume_renders_corrupt_and_stale_chunks(acutance):
    graph = write_graph(write_sequence(9), "b.mov")
    for frames in "0-2", "3-5", "6-8":
        acutance("render", graph, "--frames", frames, "--no-join")
    (chunk,) = Path().glob(".acutance-b.mov*/0.chunk")
    chunk.write_bytes(chunk.read_bytes()[:60] + b"x" + chunk.read_bytes()[61:])
    write_image("in/a.7.png", make_numbered_frames(20, (16, 16))[19] / 255)
    assert "6 rendered, 3 already" in acutance("render", graph, "--resume")
    assert read_numbers("b.mov") == [0, 1, 2, 3, 4, 5, 6, 19, 8]


@pytest.mark.parametrize("suffix", ["mov", "mxf", "mkv"])
def test_resume_skips_only_intact_up_to_date_movie(acutance, suffix):
    def resume_render(*options, **settings):
        return convert(acutance, "a.mov", path, "--resume", *options, **settings).splitlines()[-1]

    path = Path(f"b.{suffix}")
    write_clip("a.mov", make_numbered_frames(5), audio_codec="pcm_s16le")
    assert resume_render().startswith("5 rendered") and resume_render().startswith("0 rendered")
    path.write_bytes(path.read_bytes()[:900] + b"xx" + path.read_bytes()[902:])
    assert resume_render().startswith("5 rendered")
    write_clip("a.mov", make_numbered_frames(5), audio_codec="pcm_s24le")
    assert resume_render().startswith("5 rendered")
    assert resume_render("--frames", "1-4", "--allow-truncate").startswith("4 rendered")
    assert resume_render("--frames", "1-4", compression="h264:20").startswith("4 rendered")


def test_sigkill_loses_at_most_one_chunk(acutance):
    graph = write_graph(write_clip("a.mp4", make_numbered_frames(200), options=B_FRAMES, audio_codec="aac"), "b.mp4")
    with subprocess.Popen([*PROGRAM, "render", graph], stdout=subprocess.PIPE, text=True) as process:
        progress_percent = next(percent for line in process.stdout if (percent := int(line.split()[1][:-1])) >= 20)
        process.send_signal(signal.SIGKILL)
    assert not Path("b.mp4").exists()
    rendered = int(acutance("render", graph, "--resume").splitlines()[-1].split()[0])
    assert 0 < rendered <= 200 - 2 * progress_percent + 25
    assert read_numbers("b.mp4") == [index % 50 for index in range(200)]
    assert find_beeps("b.mp4") == find_beeps("a.mp4")
    assert list_file_names(".") == ["a.mp4", "b.mp4", "graph.yaml"]


def test_keyboard_interrupt_keeps_finished_frames(acutance):
    def interrupt(progress_fraction):
        if progress_fraction >= 0.5:
            raise KeyboardInterrupt

    graph = write_graph(write_sequence(10), "b.mp4")
    with pytest.raises(KeyboardInterrupt):
        Batch(progress=interrupt).run([Graph.load(graph).build_job()])
    assert "5 rendered, 5 already" in acutance("render", graph, "--resume")


def test_failed_verification_keeps_old_movie_and_chunks(acutance, monkeypatch):
    def mux_and_truncate(file, *arguments, **options):
        mux_movie(file, *arguments, **options)
        if not options.get("is_trial"):
            file.truncate(file.seek(0, os.SEEK_END) // 2)

    graph = write_graph(write_clip("a.mov", make_pan_frames(6)), "b.mkv")
    Path("b.mkv").write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(writer, "mux_movie", mux_and_truncate)
        assert "read back" in acutance.get_error("render", graph)
    assert Path("b.mkv").read_text() == "old"
    assert "0 rendered, 6 already" in acutance("render", graph, "--resume")
    assert len(read_clip("b.mkv").frames) == 6


@pytest.mark.parametrize("overlap", [False, True])
def test_render_decodes_each_packet_once(here, overlap):
    job = Graph.load(
        write_graph(write_clip("a.mp4", make_pan_frames(30), options=B_FRAMES), "b.mov", read={"fields": "off"})
    ).build_job()
    assert Batch(overlap=overlap).run([job]).rendered_count == 30
    with job.evaluator.activate():
        assert job.nodes[0].footage.movie.decoded_packet_count == 30


def test_farm_chunks_join_to_same_pixels_as_single_run(acutance):
    write_clip("a.mp4", make_pan_frames(14), options=B_FRAMES, audio_codec="aac")
    convert(acutance, "a.mp4", "single_run.mkv", compression="ffv1")
    job = yaml.safe_load(acutance("farm", "openjd", write_graph("a.mp4", "b.mkv", compression="ffv1")))
    analyse, render, join = job["steps"]
    assert join["dependencies"] == [{"dependsOn": render["name"]}]

    def run_step(step, frames=""):
        arguments = step["script"]["actions"]["onRun"]["args"]
        return acutance(
            "render", "graph.yaml", *(argument.replace("{{Task.Param.Frames}}", frames) for argument in arguments[5:])
        )

    run_step(analyse)
    for frames in reversed(render["parameterSpace"]["taskParameterDefinitions"][0]["range"]):
        run_step(render, frames)
    assert not Path("b.mkv").exists()
    assert "0 rendered, 14 already" in run_step(join)
    assert np.array_equal(read_clip("b.mkv").rgb, read_clip("single_run.mkv").rgb)
    assert find_beeps("b.mkv") == find_beeps("single_run.mkv")
    assert 'name="join"' in acutance("farm", "opencue", "graph.yaml")


def test_movie_matte_starts_at_first_plate_frame(acutance):
    for frame, image in enumerate(make_pan_frames(2, (16, 16)), 1001):
        write_image(f"a.{frame}.png", image / 255)
    write_clip("paint.mp4", [np.full((16, 16, 3), level, np.uint8) for level in (0, 255)])
    options = "upscale", "a.####.png", "--kernel", "bicubic:1,1", "--depth", "uint16", "-o"
    acutance(*options, "baseline/")
    acutance(*options, "painted/", "--sharpness", 0.8, "--paint", "paint.mp4")
    changes = [
        np.abs(read_image(f"painted/a.{frame}.png") - read_image(f"baseline/a.{frame}.png")).max()
        for frame in (1001, 1002)
    ]
    assert changes[0] < 1e-3 and changes[1] > 0.01


def test_estimate_accepts_movie(acutance):
    acutance("estimate", write_clip("a.mov", make_pan_frames(2, (64, 64))), "-o", "out/")
    assert yaml.safe_load(Path("out/a.yaml").read_text())["measured_from"]["plate"].endswith("a.mov")


def test_write_frame_range_limits_output(acutance):
    write_clip("a.mp4", make_numbered_frames(6))
    convert(acutance, "a.mp4", "b.mp4", frame_range="2-4")
    convert(acutance, "a.mp4", "out/b.#.png", "--frames", "4-6", frame_range="2-4")
    convert(acutance, "a.mp4", "c.mp4", "--frames", "5-6", frame_range="2-4")
    assert (read_numbers("b.mp4"), list_file_names("out"), Path("c.mp4").exists()) == ([1, 2, 3], ["b.4.png"], False)


def test_dask_joins_worker_chunks(acutance):
    graph = write_graph(write_clip("a.mp4", make_numbered_frames(7), options=B_FRAMES, audio_codec="aac"), "b.mp4")
    acutance("farm", "dask", graph, "--workers", 1, "--chunk", 3)
    assert (read_numbers("b.mp4"), find_beeps("b.mp4")) == (list(range(7)), find_beeps("a.mp4"))
    # Only the cuts that were found remain, and no chunks.
    assert list_file_names(".") == [".acutance", "a.mp4", "b.mp4", "graph.yaml"]


def test_memory_is_constant_in_frame_count(here):
    def record_memory(_):
        resident_page_counts.append(int(Path("/proc/self/statm").read_text().split()[1]))

    resident_page_counts = []
    clip = write_clip("a.mp4", make_numbered_frames(480), options=B_FRAMES, audio_codec="aac")
    # The command line rarely runs the garbage collector.
    gc.disable()
    try:
        Batch(progress=record_memory).run([Graph.load(write_graph(clip, "b.mp4")).build_job()])
    finally:
        gc.enable()
    assert (resident_page_counts[-1] - resident_page_counts[len(resident_page_counts) // 4]) * os.sysconf(
        "SC_PAGESIZE"
    ) < 16 * 2**20


def test_write_error_during_join_is_reported(acutance):
    graph = write_graph(write_clip("a.mp4", make_pan_frames(8)), "b.mov", compression="prores")
    acutance("render", graph, "--no-join")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, limits[1]))
    try:
        line = acutance.get_error("render", graph, "--resume")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "b.mov: cannot write: File too large" in line and not Path("b.mov").exists()
    assert "0 rendered, 8 already" in acutance("render", graph, "--resume")
