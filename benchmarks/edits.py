"""The cost of finding and measuring an edit's shots. Run it on an idle machine."""

import numpy as np
from clips import write_clip
from common import load_photographs, measure_command, print_row
from inputs import ShotSize, make_mosaic, write_pan
from support import to_uint8

from acutance import Shot

SHOT_LENGTH = 12
WIDTH = 160
HEIGHT = 96
SEQUENCE_LENGTH = 1000


def make_edit(photographs, shot_count, size=(WIDTH, HEIGHT)):
    """Return the frames of `shot_count` pans of `size`, each over a random part of the next photograph."""
    width, height = size
    rng = np.random.default_rng(0)
    frames = []
    for index in range(shot_count):
        scene = to_uint8(photographs[index % len(photographs)])
        top, left = rng.integers(np.subtract(scene.shape[:2], (height, width + SHOT_LENGTH)))
        frames += [scene[top : top + height, x : x + width] for x in range(left, left + SHOT_LENGTH)]
    return frames


def time_edits(options):
    """Print the cost of `estimate` by an edit's length, and of one HD frame of a long one-shot sequence."""
    directory = options.temporary_directory
    photographs = load_photographs(options.image_directory)
    print_row("shots", "shots found", "seconds", "peak GiB")
    for shot_count in 50, 500:
        movie = write_clip(directory / "edit.mp4", make_edit(photographs, shot_count))
        seconds, peak_gib = measure_command("estimate", movie, "-o", directory / "edit.yaml")
        print_row(shot_count, len(Shot.load(directory / "edit.yaml").shots), seconds, peak_gib)

    # The long sequence's files are links that run back and forth over a short pan.
    pattern = write_pan(options, make_mosaic, ShotSize(1920, 1080, frame_count=14), directory)
    paths = sorted(pattern.parent.glob(f"*{pattern.suffix}"))
    cycle = paths + paths[-2:0:-1]
    for frame in range(SEQUENCE_LENGTH):
        (directory / f"long.{frame:04}{pattern.suffix}").hardlink_to(cycle[frame % len(cycle)])
    arguments = "upscale", directory / f"long.####{pattern.suffix}", "-o", f"{directory}/out/", "--frames", 500
    print_row("one frame", "seconds", "peak GiB")
    print_row("without the search", *measure_command(*arguments, "--cuts", "none", "--fields", "off"))
    print_row("by default", *measure_command(*arguments))
