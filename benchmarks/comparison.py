"""The time that `acutance compare` takes, and the accuracy of its forecast. Run them on an idle machine."""

import json
import subprocess

import numpy as np
from clips import write_clip
from common import load_photographs, measure_command, print_row
from edits import make_edit
from inputs import ShotSize, make_mosaic, write_pan
from support import PROGRAM, to_uint8

SHOT_COUNT = 10
SHOT_LENGTH = 24
OUTPUT_OPTIONS = {
    "H.264": [],
    "ProRes": ["--file-type", "mov", "--compression", "prores:hq"],
    "EXR": ["--file-type", "exr"],
}


def iterate_hd_edit(photographs):
    """Yield the HD frames of SHOT_COUNT pans, each over one photograph that is mirrored to fill the frame."""
    for index in range(SHOT_COUNT):
        photograph = np.rot90(to_uint8(photographs[index % len(photographs)]), index // len(photographs))
        scene = np.pad(photograph, ((0, 1080), (0, 1920 + 2 * SHOT_LENGTH), (0, 0)), "symmetric")
        for step in range(SHOT_LENGTH):
            yield np.ascontiguousarray(scene[step // 2 : step // 2 + 1080, 2 * step : 2 * step + 1920])


def write_hd_edit(path, photographs):
    return write_clip(path, iterate_hd_edit(photographs), options={"crf": "16", "preset": "ultrafast", "g": "24"})


def time_hd_edit(options):
    """Print the cost of `compare` on an HD edit of SHOT_COUNT shots."""
    movie = write_hd_edit(options.temporary_directory / "edit.mp4", load_photographs(options.image_directory))
    page = options.temporary_directory / "edit.html"
    print_row("seconds", "peak GiB", "page MB")
    print_row(*measure_command("compare", movie, "-o", page), page.stat().st_size / 1e6)


def _list_forecast_jobs(options):
    """Return each job's name, input and output options: small edits in each format, and a short HD sequence."""
    directory = options.temporary_directory
    if options.clip_directory:
        edits = {path.name: list(map(to_uint8, load_photographs(path))) for path in options.clip_directory.iterdir()}
    else:
        edits = {"edit": make_edit(load_photographs(options.image_directory), 2, (320, 180))}
    jobs = []
    for name, frames in sorted(edits.items()):
        movie = write_clip(directory / f"{name}.mp4", frames, options={"crf": "18"})
        jobs += [(f"{name} to {output_name}", movie, arguments) for output_name, arguments in OUTPUT_OPTIONS.items()]
    # Only a frame this large is forecast from a part of it.
    pattern = write_pan(options, make_mosaic, ShotSize(1920, 1080, frame_count=5), directory)
    return [*jobs, ("HD EXR to EXR", pattern, [])]


def score_forecasts(options):
    """Print the forecast over the actual time and size of jobs. Each of `--clips` replaces the edit, as H.264."""
    print_row("job", "seconds", "forecast over actual time", "forecast over actual size")
    for name, source, arguments in _list_forecast_jobs(options):
        report = json.loads(subprocess.check_output([*PROGRAM, "compare", source, "--json", *arguments]))
        output = options.temporary_directory / name
        seconds, _ = measure_command("upscale", source, "-o", f"{output}/", *arguments)
        byte_count = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
        (forecast,) = report["settings"]
        print_row(name, seconds, forecast["seconds"] / seconds, forecast["bytes"] / byte_count)
