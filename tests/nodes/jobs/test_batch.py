"""Frame numbering, failures, `--resume` and atomic writes in a batch."""

import os
import resource
import subprocess
from pathlib import Path

import pytest
from support import PROGRAM, SHARP, list_file_names, load_photograph, make_plate, read_image, write_image, write_shot

from acutance.core.blind.networks.generator import Generator
from acutance.core.weights import locate_weights, read_network, save_weights

GRAPH = "version: 1\nnodes:\n  a: {type: Read, file: in.#.exr}\n  b: {type: Write, source: a, file: out/b.#.%s}\n"
UPSCALE_WITHOUT_NETWORKS = "upscale", "--mix", 0, "--kernel", SHARP


def get_modification_times(directory):
    return {path.name: path.stat().st_mtime_ns for path in Path(directory).iterdir()}


def list_rewritten_files(acutance, *arguments):
    """Run a command with `--resume`, and return the names of the files that it writes in `out`."""
    previous_times = get_modification_times("out")
    acutance(*arguments, "--resume")
    return sorted(name for name, time in get_modification_times("out").items() if previous_times.get(name) != time)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("v002_####.exr", ["v002_-001.exr", "v002_0000.exr", "v002_0001.exr"]),
        ("a.%04d.exr", ["a.9999.exr", "a.10000.exr"]),
        ("a.$F6.exr", ["a.000007.exr"]),
        ("take #2.#.exr", ["take #2.9.exr", "take #2.10.exr"]),
    ],
)
@pytest.mark.slow
def test_output_keeps_frame_numbers_and_padding(acutance, pattern, names):
    for name in names:
        write_image(f"shot #1/{name}", make_plate(8))
    acutance(*UPSCALE_WITHOUT_NETWORKS, f"shot #1/{pattern}", "-o", "out/")
    assert list_file_names("out") == sorted(names)


@pytest.mark.slow
def test_render_rejects_missing_frame_without_keep_going(acutance):
    write_shot("in.{}.exr", [-2, -1, 1, 2], 16)
    assert "missing frames: 0" in acutance.get_error("upscale", "in.#.exr", "-o", "out/")
    assert not Path("out").exists()
    acutance("upscale", "in.#.exr", "-o", "out/", "--frames", "-2--1")
    Path("in.1.exr").write_bytes(Path("in.1.exr").read_bytes()[:900])
    assert acutance.get_exit_code("upscale", "in.#.exr", "-o", "out/", "--keep-going") == 1
    assert [line.split(":")[1].strip() for line in acutance.err.splitlines()] == ["in.0.exr", "in.1.exr"]
    assert list_file_names("out") == ["in.-1.exr", "in.-2.exr", "in.2.exr"]


@pytest.mark.parametrize("suffix", ["exr", "png", "dpx", "tif", "jpg"])
@pytest.mark.slow
def test_resume_rewrites_only_missing_corrupt_and_stale_frames(acutance, suffix):
    write_shot("in.{}.exr", range(1, 7), 32)
    Path("graph.yaml").write_text(GRAPH % suffix)
    acutance("render", "graph.yaml")
    assert list_rewritten_files(acutance, "render", "graph.yaml") == []

    Path(f"out/b.1.{suffix}").unlink()
    truncated_path = Path(f"out/b.2.{suffix}")
    truncated_path.write_bytes(truncated_path.read_bytes()[:-40])
    corrupt_path = Path(f"out/b.3.{suffix}")
    content = bytearray(corrupt_path.read_bytes())
    content[-60] ^= 1
    corrupt_path.write_bytes(content)
    write_image("in.4.exr", make_plate(32) * 0.5)
    os.utime("in.5.exr")
    assert list_rewritten_files(acutance, "render", "graph.yaml") == [f"b.{frame}.{suffix}" for frame in (1, 2, 3, 4)]


@pytest.mark.slow
def test_resume_depends_on_parameters_and_weights_but_not_device_or_tile_size(acutance):
    write_image("in.exr", make_plate(24))
    command = "upscale", "in.exr", "-o", "out/"
    acutance(*command)
    assert list_rewritten_files(acutance, *command, "--tile", 64, "--device", "cpu") == []
    assert list_rewritten_files(acutance, *command, "--grain", 0.5) == ["in.exr"]
    generator = read_network(Generator, locate_weights("generator"))
    next(generator.parameters()).data *= 1.01
    save_weights(generator, Path("generator.safetensors"), [])
    assert list_rewritten_files(acutance, *command, "--grain", 0.5, "--weights", "generator.safetensors") == ["in.exr"]


@pytest.mark.parametrize("suffix", ["exr", "png", "dpx", "tif", "jpg"])
def test_full_disk_preserves_existing_file_and_leaves_no_temporary_file(acutance, suffix):
    write_image("in.1.exr", load_photograph(128))
    Path("graph.yaml").write_text(GRAPH % suffix)
    # Without the limit first, since it would also stop Python and numba from writing their caches.
    acutance("render", "graph.yaml")
    expected = write_image(f"out/b.1.{suffix}", make_plate(8)).read_bytes()
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Python ignores SIGXFSZ, so a write past the limit fails with an error.
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, hard_limit))
    try:
        exit_code = acutance.get_exit_code("render", "graph.yaml")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert exit_code == 1
    assert f"b.1.{suffix}: cannot write" in acutance.err
    assert [path.read_bytes() for path in Path("out").iterdir()] == [expected]


@pytest.mark.slow
def test_killed_concurrent_workers_leave_only_complete_frames(acutance):
    for frame in range(1, 31):
        write_image(f"in.{frame}.exr", load_photograph(200) + frame)
    Path("graph.yaml").write_text(GRAPH % "exr")
    workers = [subprocess.Popen([*PROGRAM, "render", "graph.yaml"], stdout=subprocess.PIPE) for _ in range(2)]
    for worker in workers:
        with worker:
            for _ in range(4):
                worker.stdout.readline()
            worker.kill()
    output_paths = list(Path("out").glob("b.*.exr"))
    assert output_paths
    for path in output_paths:
        assert (read_image(path) == read_image(path.name.replace("b.", "in."))).all()
    assert f"{len(output_paths)} already up to date" in acutance("render", "graph.yaml", "--resume")


@pytest.mark.slow
def test_one_batch_writes_and_resumes_still_svg_and_movie_sinks(acutance):
    for frame in 1, 2:
        write_image(f"in.{frame}.exr", (load_photograph(16) > 0.5) * 1.0)
    outputs = "  c: {type: Write, source: a, file: out/c.#.svg}\n  d: {type: Write, source: a, file: out/d.mkv}\n"
    Path("graph.yaml").write_text(GRAPH % "exr" + outputs)
    acutance("render", "graph.yaml")
    assert list_file_names("out") == ["b.1.exr", "b.2.exr", "c.1.svg", "c.2.svg", "d.mkv"]
    assert list_rewritten_files(acutance, "render", "graph.yaml") == []
    write_image("in.2.exr", (load_photograph(16) < 0.5) * 1.0)
    assert list_rewritten_files(acutance, "render", "graph.yaml") == ["b.2.exr", "c.2.svg", "d.mkv"]
