"""Short shots of different scenes, from which tests assemble edits."""

from functools import cache

import numpy as np
from support import SHARP, SOFT, downsample_through_kernel, load_photograph, to_uint8

CAMERAS = {"astronaut": SOFT, "camera": SHARP, "coffee": SOFT}


@cache
def make_originals(name, count, size=128, step=3):
    """Return `count` display-encoded frames of a pan over the photograph `name`, at `step` pixels a frame."""
    scene = load_photograph(size + step * count, name)[-size:]
    return [scene[:, step * index : step * index + size] for index in range(count)]


@cache
def make_shot(name, count):
    """Return a pan's 8-bit frames of 64 pixels, through the camera that belongs to the photograph `name`."""
    return [to_uint8(downsample_through_kernel(frame, CAMERAS[name])) for frame in make_originals(name, count)]


def dissolve(outgoing, incoming, length):
    """Return the frames of both shots, overlapped by `length`."""
    fractions = np.arange(1, length + 1) / (length + 1)
    pairs = zip(outgoing[-length:], incoming, fractions, strict=False)
    mixed = [(first * (1 - fraction) + second * fraction).astype(first.dtype) for first, second, fraction in pairs]
    return [*outgoing[:-length], *mixed, *incoming[length:]]
