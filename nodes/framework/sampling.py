"""Selection of the frames from which a shot is analysed."""

from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.nodes.framework.request import STILL_FRAME


def sample_frames(frames: list[int] | None, count: int) -> list[int]:
    """Return up to `count` of `frames`, from the centres of equal intervals, which avoids slates and handles."""
    if frames is None:
        return [STILL_FRAME]
    return [frames[index] for index in sample_indices_evenly(len(frames), count)]
