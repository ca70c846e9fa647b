"""Searching a run of frames for its shots, reading as few of them as possible."""

import json
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache

from acutance.core.errors import AcutanceError, OutOfMemoryError
from acutance.core.system.progress import raise_if_cancelled
from acutance.core.video.shot_list import ShotList, Transition
from acutance.core.video.thumbnails import Thumbnail, make_blank_thumbnail

# Takes a key and a function that computes a text, and returns that text, possibly from an earlier process.
TextCache = Callable[[Hashable, Callable[[], str]], str]

# In frames: the blocks that are searched at a time, and the context on each side, which covers the longest dissolve.
_BLOCK_LENGTH = 512
_CONTEXT_LENGTH = 96
# A longer sequence is first sampled at this many frames, since it is nearly always one shot and is slow to read.
_MAX_UNSAMPLED_LENGTH = 48
_SAMPLE_COUNT = 12


def search_for_shots(
    frames: Sequence[int], read_thumbnail: Callable[[int], Thumbnail], text_cache: TextCache, *, is_movie: bool
) -> ShotList:
    """Return the shots of `frames`, which are searched as they are asked for. Every frame of a movie is read."""

    @lru_cache(2 * _BLOCK_LENGTH)
    def get_thumbnail(index: int) -> Thumbnail:
        raise_if_cancelled()
        try:
            return read_thumbnail(frames[index])
        except OutOfMemoryError:
            raise
        except AcutanceError:
            # The error recurs when that frame is rendered.
            return make_blank_thumbnail()

    def sample_frames() -> str:
        # OpenCV is slow to import, and a process that finds the result in `text_cache` does not need it.
        from acutance.core.video.cut_detection import is_single_shot

        return json.dumps(is_single_shot(get_thumbnail, len(frames), _SAMPLE_COUNT))

    def search_block(start: int) -> str:
        from acutance.core.video.cut_detection import find_transitions

        indices = range(max(start - _CONTEXT_LENGTH, 0), min(start + _BLOCK_LENGTH + _CONTEXT_LENGTH, len(frames)))
        transitions = find_transitions(list(map(get_thumbnail, indices)))
        return json.dumps(
            [
                (frames[indices[index]], frames[indices[index + length]] - frames[indices[index]])
                for index, length in transitions
                if start <= indices[index] < start + _BLOCK_LENGTH
            ]
        )

    @cache
    def has_no_cuts() -> bool:
        return not is_movie and len(frames) > _MAX_UNSAMPLED_LENGTH and json.loads(text_cache("sample", sample_frames))

    @cache
    def get_block(block_index: int) -> list[Transition]:
        if has_no_cuts():
            return []
        text = text_cache(block_index, lambda: search_block(block_index * _BLOCK_LENGTH))
        return [Transition(*pair) for pair in json.loads(text)]

    return ShotList(range(frames[0], frames[-1] + 1), frames[::_BLOCK_LENGTH], get_block)
