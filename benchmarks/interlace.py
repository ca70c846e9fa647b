"""Interlace detection on unflagged footage: false alarms on sharp progressive clips, and misses on interlaced ones."""

import numpy as np
from clips import write_clip
from common import load_photographs, print_row
from scipy.ndimage import affine_transform
from support import to_uint8

from acutance.core.io.footage import Footage, ReadOptions
from acutance.core.io.sequence import SequencePattern

CLIP_COUNT = 40
FRAME_COUNT = 9
SHAPE = 144, 192


def make_camera(rng, source_image, *, has_facade):
    """Return a function of time, in frames, that renders a pan with no anti-aliasing filter."""
    scene = np.pad(source_image.mean(2), 512, "symmetric")
    zoom = rng.uniform(1.5, 3)
    direction = rng.uniform(0, 2 * np.pi)
    # From 0.5 to 12 pixels a frame.
    velocity = np.exp(rng.uniform(np.log(0.5), np.log(12))) * np.array([np.sin(direction), np.cos(direction)])
    period = rng.uniform(1.8, 2.5)
    tilt = rng.uniform(-0.06, 0.06)
    contrast = rng.uniform(0.1, 0.4)
    tower_width = rng.integers(15, 60)

    def render_image(time):
        image = affine_transform(scene, [zoom, zoom], 512 + zoom * velocity * time, SHAPE, order=1)
        if not has_facade:
            return image
        rows, columns = np.mgrid[: SHAPE[0], : SHAPE[1]] + (velocity * time)[:, None, None]
        storeys = 0.5 + contrast * np.sin(2 * np.pi * (rows + tilt * columns) / period)
        return np.where(columns // tower_width % 3 > 0, storeys, image)

    return render_image


def make_frames(rng, render_image, field_delay):
    """Return 8-bit frames whose lower field is `field_delay` frames later than the upper."""
    frames = []
    for time in range(FRAME_COUNT):
        image = render_image(time)
        image[1::2] = render_image(time + field_delay)[1::2]
        frames.append(to_uint8(image + rng.normal(0, 0.004, SHAPE))[..., None].repeat(3, 2))
    return frames


def count_errors(options):
    """Print the errors on H.264 clips at CRF 18 with no field flag. A wrong field order counts as a miss."""
    images = load_photographs(options.image_directory)
    print_row("scene", "progressive clips", "false alarms", "interlaced clips", "misses")
    for seed, (name, has_facade) in enumerate([("aliased photograph", False), ("with facades", True)]):
        rng = np.random.default_rng(seed)
        false_alarm_count = 0
        miss_count = 0
        for index in range(CLIP_COUNT):
            render_image = make_camera(rng, images[index % len(images)], has_facade=has_facade)
            order = "upper" if index % 2 else "lower"
            scans = []
            for field_delay in 0, 0.5 if order == "upper" else -0.5:
                frames = make_frames(rng, render_image, field_delay)
                path = write_clip(options.temporary_directory / "clip.mp4", frames, options={"crf": "18"})
                scans.append(Footage(SequencePattern.find(path), ReadOptions(fields="double")).scan)
            if scans[0].scan_type != "progressive":
                false_alarm_count += 1
            if (scans[1].scan_type, scans[1].order) != ("interlaced", order):
                miss_count += 1
        print_row(name, *map(str, (CLIP_COUNT, false_alarm_count, CLIP_COUNT, miss_count)))
