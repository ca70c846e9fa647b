"""Giving a shot that cannot be measured the kernels of a similar one."""

from contextlib import suppress
from itertools import islice

from acutance.core.blind.shot import Shot
from acutance.core.errors import AcutanceError
from acutance.core.video.shot_list import ShotList, ShotSpan
from acutance.nodes.declaration import ImageNode
from acutance.nodes.upscale.cuts import create_thumbnail_reader

# The shots on each side that are compared. A limit keeps the cost of an edit linear in its length.
_DONOR_RADIUS = 4


def rank_nearby_spans(source: ImageNode, shot_list: ShotList, span: ShotSpan) -> list[ShotSpan]:
    """Return the shots within _DONOR_RADIUS of `span`, the most similar first."""
    from acutance.core.video.cut_detection import compute_difference

    read_thumbnail = create_thumbnail_reader(source)
    earliest = span
    for _ in range(_DONOR_RADIUS):
        earliest = shot_list.find_span(earliest.frames.start - 1)
    thumbnails = {}
    for other in islice(shot_list.iterate_spans(earliest.frames.start), 2 * _DONOR_RADIUS + 1):
        with suppress(AcutanceError):
            thumbnails[other] = read_thumbnail(other.unmixed_frames[len(other.unmixed_frames) // 2])
    thumbnail = thumbnails.pop(span, None)
    if thumbnail is None:
        return list(thumbnails)
    return sorted(thumbnails, key=lambda other: compute_difference(thumbnail, thumbnails[other]))


def borrow_kernels(shot: Shot, donor: Shot, donor_frames: range) -> Shot:
    """Return `shot` with the kernels of `donor`, and its own noise and exposure."""
    note = f"too short or too flat to measure, so it has the kernel of frames {donor_frames.start}-{donor_frames[-1]}"
    regions = {
        name: region.model_copy(update={"noise": shot.regions[name].noise, "keyframes": {}, "note": note})
        for name, region in donor.regions.items()
    }
    return shot.model_copy(update={"regions": regions})
