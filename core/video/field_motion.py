"""Evidence that the two fields of each frame were captured at different times, in a consistent order.

Fine horizontal detail that aliases looks like a comb. It cannot imitate coarse motion: in interlaced footage
the blurred difference between the fields is about half the blurred difference between consecutive frames.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.video.interlace_detection import FieldOrder, compute_comb

# In pixels: the Gaussian blurs at which motion is sought. Faster motion needs a wider one.
_SIGMAS = (2, 4)
# In sigmas.
_BLUR_RADIUS = 4
# In blurred samples, which lie one sigma apart: the block size, and the border in which padding causes a comb.
_BLOCK_SIZE = 8
_BORDER_SIZE = 3
# In code values: the RMS change between blurred frames below which a block does not move.
_MIN_CHANGE = 0.003
# In frame periods: the delay between fields that counts as two capture times. Interlace gives 0.5, and pulldown 1.
_MIN_DELAY = 0.15
_MAX_DELAY = 1.3
# How closely the difference between the fields must follow that between the frames.
_MIN_CORRELATION = 0.7
# A pair of frames shows an order if this many more blocks agree than disagree, and this fraction of those that move.
_MIN_BLOCK_COUNT = 3
_MIN_BLOCK_FRACTION = 0.15
# Of the frame pairs that move. Pulldown has combs in three of every five.
_MIN_AGREEING_FRACTION = 0.3
_MAX_OPPOSING_FRACTION = 0.1


def find_field_order(runs: Iterable[Sequence[Pixels]]) -> FieldOrder | None:
    """Return the field that comes first throughout `runs` of consecutive luma planes; None without clear evidence."""
    votes = [vote for run in runs for pair in pairwise(run) if (vote := _classify_pair(*pair))]
    upper_count, lower_count = votes.count("upper"), votes.count("lower")
    opposing_count, agreeing_count = sorted((upper_count, lower_count))
    if agreeing_count < max(1, _MIN_AGREEING_FRACTION * len(votes)):
        return None
    if opposing_count > _MAX_OPPOSING_FRACTION * len(votes):
        return None
    return "upper" if upper_count > lower_count else "lower"


def _classify_pair(earlier: Pixels, later: Pixels) -> FieldOrder | Literal["neither"] | None:
    """Return the field that comes first in two consecutive frames, or None if too little moves between them."""
    # The lower field minus the upper, averaged over the two frames.
    field_change = -compute_comb(earlier + later)
    frame_change = later - earlier
    moving_count = net_count = 0
    for sigma in _SIGMAS:
        # In a fade, the change between frames and the comb of a thin line are both multiples of the image.
        images = _split_blurred_blocks(earlier + later, sigma)
        fields = _remove_projection(_split_blurred_blocks(field_change, sigma), images)
        frames = _remove_projection(_split_blurred_blocks(frame_change, sigma), images)
        covariance = (fields * frames).mean(1)
        field_variance = fields.var(1)
        frame_variance = frames.var(1)
        is_moving = frame_variance > _MIN_CHANGE**2
        is_correlated = covariance**2 > _MIN_CORRELATION**2 * field_variance * frame_variance
        is_delayed = (abs(covariance) > _MIN_DELAY * frame_variance) & (abs(covariance) < _MAX_DELAY * frame_variance)
        moving_count += int(is_moving.sum())
        net_count += int(np.sign(covariance)[is_moving & is_correlated & is_delayed].sum())
    if moving_count < _MIN_BLOCK_COUNT:
        return None
    if abs(net_count) < max(_MIN_BLOCK_COUNT, _MIN_BLOCK_FRACTION * moving_count):
        return "neither"
    return "upper" if net_count > 0 else "lower"


def _remove_projection(blocks: Pixels, basis: Pixels) -> Pixels:
    """Return each row of `blocks` minus its least-squares fit by the same row of `basis`."""
    gains = (blocks * basis).sum(1) / np.maximum(np.square(basis).sum(1), np.finfo(np.float32).tiny)
    return np.asarray(blocks - gains[:, None] * basis, np.float32)


def _split_blurred_blocks(plane: Pixels, sigma: int) -> Pixels:
    """Return (block count, samples) of `plane`, blurred and decimated by `sigma`, minus each block's mean."""
    # OpenCV is slow to import, and stills do not need it.
    import cv2

    if plane.size:
        size = 2 * _BLUR_RADIUS * sigma + 1
        plane = np.asarray(cv2.GaussianBlur(plane, (size, size), sigma, borderType=cv2.BORDER_REFLECT), np.float32)
    for axis in 0, 1:
        indices = np.arange(_BORDER_SIZE * sigma, plane.shape[axis] - _BORDER_SIZE * sigma, sigma)
        plane = plane.take(indices[: len(indices) // _BLOCK_SIZE * _BLOCK_SIZE], axis)
    row_count, column_count = (size // _BLOCK_SIZE for size in plane.shape)
    blocks = plane.reshape(row_count, _BLOCK_SIZE, column_count, _BLOCK_SIZE).swapaxes(1, 2).reshape(-1, _BLOCK_SIZE**2)
    return np.asarray(blocks - blocks.mean(1, keepdims=True), np.float32)
