"""Reading a still, a sequence or a movie as progressive frames, deinterlacing it if necessary."""

import hashlib
import logging
import math
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.core.errors import AcutanceError
from acutance.core.io.classification import classify_path
from acutance.core.io.sequence import SequencePattern
from acutance.core.io.stills.read import describe_plate, read_plate
from acutance.core.plate.model import Plate
from acutance.core.video.cut_search import TextCache, search_for_shots
from acutance.core.video.deinterlace import compute_display_luma, deinterlace, find_repeated_frame, match_fields
from acutance.core.video.field_motion import find_field_order
from acutance.core.video.interlace_detection import FieldOrder, Scan, classify_scan, is_combed
from acutance.core.video.shot_list import ShotList, select_frames
from acutance.core.video.thumbnails import Thumbnail, make_thumbnail
from acutance.core.video.timing import FILM_FRAMES, VIDEO_FRAMES, Timecode, Timeline, count_film_frames, read_frame_rate

if TYPE_CHECKING:
    from acutance.core.io.movies.reader import Movie

log = logging.getLogger(__name__)

FieldMode = Literal["progressive", "double", "film", "off"]

# No interlaced standard has more rows, so a taller image is not searched for combs.
_MAX_INTERLACED_HEIGHT = 1152
# Pulldown combs two consecutive frames in every five, so one of these three offsets into a cycle always has a comb.
_CYCLE_OFFSETS = (0, 2, 4)
# The runs of frames that distinguish interlace from pulldown. Each has a complete cycle and a frame on either side.
_MAX_RUN_COUNT = 3
_RUN_LENGTH = VIDEO_FRAMES + 2
_SCAN_WARNINGS = {
    "progressive": "shows no motion between its fields, so it is not deinterlaced; --field-order would force it",
    "interlaced": "is interlaced, {order} field first, and is made progressive; "
    "--fields double or interlaced keeps the motion of both fields",
    "pulldown": "has pulldown, not interlace, so its fields are matched; --fields film also removes the repeats",
}


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading an input. The Read node's parameters of the same names document them."""

    colorspace: str | None = None
    fields: FieldMode = "progressive"
    field_order: FieldOrder | None = None
    first_frame: int = 1
    matrix: str | None = None
    levels: str | None = None
    alpha_mode: Literal["straight", "premultiplied"] | None = None
    fit_size: bool = True


class Footage:
    """The frames of one input. Source frames are those in the file, and output frames are computed from them.

    Their counts differ if each field becomes a frame, or if pulldown is removed. `text_cache` may store the cuts that
    are found. It is thread-safe.
    """

    def __init__(
        self, pattern: SequencePattern, options: ReadOptions, text_cache: TextCache = lambda _, compute: compute()
    ) -> None:
        self.pattern = pattern
        self._text_cache = text_cache
        self.movie: Movie | None = None
        self._options = options
        self._lock = threading.RLock()
        self._source_frames: list[int] | None = list(self.pattern.names) or None
        if not pattern.is_sequence and classify_path(pattern.path).is_movie_or_animation:
            self.movie = _open_movie(pattern.path, options)
            self._source_frames = list(self.movie.frames)
        # Each source frame is also a neighbour of two others, and a pulldown cycle is analysed as a unit.
        cache_size = _RUN_LENGTH if options.fields == "film" else 3
        self._read_interlaced = lru_cache(cache_size)(lambda frame: self._read_source(frame, is_interlaced=True))
        self._get_shot_scan = cache(self._classify_shot)
        self._reported_scans: set[Scan] = set()
        self._get_repeated_frame = lru_cache(2)(self._find_repeated_frame)

    @cached_property
    def frames(self) -> list[int] | None:
        """The output frame numbers, or None for a still."""
        source_frames = self._source_frames
        first = self._first_frame
        if source_frames and self._options.fields == "double":
            return [2 * frame - first + field_index for frame in source_frames for field_index in (0, 1)]
        if source_frames and self._options.fields == "film":
            return list(range(first, first + count_film_frames(source_frames[-1] - first + 1)))
        return source_frames

    @cached_property
    def timeline(self) -> Timeline | None:
        """The output frames' timeline. It is None unless the input is a movie, or a sequence with a frame rate."""
        if self.movie:
            timeline = self.movie.timeline
        else:
            header = self._describe_source(self._first_frame).parts[0].header
            if not (self._source_frames and (rate := read_frame_rate(header))):
                return None
            frame_count = self._source_frames[-1] - self._first_frame + 1
            timeline = Timeline.from_rate(frame_count, rate, Timecode.from_header(header, rate))
        if self._options.fields == "film":
            if not timeline.has_constant_rate:
                raise AcutanceError(f"{self.pattern.path}: its frame rate varies, so pulldown cannot be removed")
            return timeline.remove_pulldown()
        return timeline.split_fields() if self._options.fields == "double" else timeline

    @property
    def scan(self) -> Scan:
        """The scan type of a sample of all the source frames. A still is classified only when it is read."""
        with self._lock:
            return self._scan

    @cached_property
    def shots(self) -> ShotList:
        """The shots of the output frames. The input must not be a still."""
        assert self.frames
        first = self._first_frame
        ratio = {"double": 2, "film": FILM_FRAMES / VIDEO_FRAMES}.get(self._options.fields, 1)
        frames = range(self.frames[0], self.frames[-1] + 1)
        return self._source_shots.map_frames(frames, lambda frame: first + round((frame - first) * ratio))

    def get_scan(self, frame: int) -> Scan:
        """Return the scan type of the shot that output `frame` is in."""
        return self._get_source_scan(self._locate_field(frame)[0])

    def get_source_frames(self, frame: int) -> list[int]:
        """Return the source frames that output `frame` depends on."""
        first = self._first_frame
        if self._source_frames and self._options.fields == "film":
            cycle_start = first + (frame - first) // FILM_FRAMES * VIDEO_FRAMES
            candidates = range(cycle_start - 1, cycle_start + VIDEO_FRAMES + 1)
            return [candidate for candidate in candidates if first <= candidate <= self._source_frames[-1]]
        source_frame, _ = self._locate_field(frame)
        if self._get_source_scan(source_frame).scan_type == "progressive":
            return [source_frame]
        return list(filter(self._has_source, range(source_frame - 1, source_frame + 2)))

    def get_concealment_cause(self, frame: int) -> str | None:
        """Return why the source frame of output `frame` was concealed, or None if it was not."""
        if not (self.movie and self.movie.concealed_frames):
            return None
        return self.movie.concealed_frames.get(self._locate_field(frame)[0])

    def describe(self, frame: int) -> Plate:
        """Return output `frame` with placeholder planes, from headers alone."""
        is_film = self._options.fields == "film" and self._source_frames
        source_frame = self.get_source_frames(frame)[0] if is_film else self._locate_field(frame)[0]
        return self._apply_timing(self._describe_source(source_frame), frame)

    def read_frame(self, frame: int) -> Plate:
        """Read output `frame`."""
        source_frame, field_index = self._locate_field(frame)
        if self._source_frames is None:
            return self._deinterlace_still(self._read_source(source_frame))
        scan = self._get_source_scan(source_frame)
        if scan.scan_type == "progressive":
            return self._apply_timing(self._read_source(source_frame), frame)
        with self._lock:
            previous = self._read_neighbour(source_frame - 1)
            current = self._read_interlaced(source_frame)
            following = self._read_neighbour(source_frame + 1)
        make_progressive = match_fields if scan.scan_type == "pulldown" else deinterlace
        plate = make_progressive(current, previous, following, order=scan.order, field_index=field_index)
        return self._apply_timing(plate, frame)

    def close(self) -> None:
        """Release open files and cached pixels. A later read opens the input again."""
        self._read_interlaced.cache_clear()
        if self.movie:
            self.movie.close()

    @property
    def _first_frame(self) -> int:
        return self._source_frames[0] if self._source_frames else 1

    def _has_source(self, source_frame: int) -> bool:
        return source_frame in (self.movie.frames if self.movie else self.pattern.names)

    def _describe_source(self, source_frame: int) -> Plate:
        if self.movie:
            return self.movie.describe(source_frame)
        return describe_plate(self.pattern.get_frame_path(source_frame), self._options.colorspace)

    def _read_source(self, source_frame: int, *, is_interlaced: bool | None = None) -> Plate:
        if self.movie:
            return self.movie.read_frame(source_frame, is_interlaced=is_interlaced)
        return read_plate(self.pattern.get_frame_path(source_frame), self._options.colorspace)

    def _read_neighbour(self, source_frame: int) -> Plate | None:
        """Return `source_frame`, or None if it is missing or corrupt, which is reported when that frame is rendered."""
        with suppress(AcutanceError):
            return self._read_interlaced(source_frame) if self._has_source(source_frame) else None
        return None

    def _locate_field(self, frame: int) -> tuple[int, int]:
        """Return the source frame and the field index, 0 or 1, that have the time of output `frame`."""
        first = self._first_frame
        mode = self._options.fields if self._source_frames else "off"
        if mode == "double":
            source_index, field_index = divmod(frame - first, 2)
            return first + source_index, field_index
        if mode != "film":
            return frame, 0
        cycle_index, offset = divmod(frame - first, FILM_FRAMES)
        cycle_start = first + cycle_index * VIDEO_FRAMES
        source_frame = cycle_start + offset
        with self._lock:
            follows_repeat = source_frame >= self._get_repeated_frame(cycle_start)
        return source_frame + 1 if follows_repeat else source_frame, 0

    def _find_repeated_frame(self, cycle_start: int) -> int:
        """Return the source frame to drop from the pulldown cycle at `cycle_start`. An incomplete cycle drops none."""
        cycle_end = cycle_start + VIDEO_FRAMES
        if not self._has_source(cycle_end - 1):
            return cycle_end

        scan = self._get_source_scan(cycle_start)

        def find_repeat(frames: range) -> int:
            return frames[find_repeated_frame(list(map(self._read_interlaced, frames)), scan.order)]

        if cycle_start == self._first_frame and scan.scan_type == "pulldown" and self._has_source(cycle_end):
            # The first frame has no predecessor to repeat. If the cadence falls on it, the next cycle's start repeats.
            repeated_frame = find_repeat(range(cycle_start, cycle_end + 1))
            return cycle_start if repeated_frame == cycle_end else repeated_frame
        return find_repeat(range(cycle_start - 1 if self._has_source(cycle_start - 1) else cycle_start, cycle_end))

    def _apply_timing(self, plate: Plate, frame: int) -> Plate:
        """Return `plate` with the output frame rate and the timecode of `frame`."""
        if self._options.fields not in ("double", "film") or not self.timeline:
            return plate
        parts = [replace(part, header=part.header.copy()) for part in plate.parts]
        for part in parts:
            self.timeline.write_attributes(part.header, frame - self._first_frame)
        return replace(plate, parts=tuple(parts))

    def _deinterlace_still(self, plate: Plate) -> Plate:
        """Return `plate`, deinterlaced if it is combed or if the options give a field order."""
        order = self._options.field_order
        if self._options.fields == "off":
            return plate
        if not order:
            if not (_can_be_interlaced(plate) and is_combed(compute_display_luma(plate))):
                return plate
            log.warning("%s: is combed, so it is deinterlaced; --fields off leaves it as it is", self.pattern.path)
        return deinterlace(plate, None, None, order=order or "upper", field_index=0)

    @cached_property
    def _source_shots(self) -> ShotList:
        assert self._source_frames
        return search_for_shots(self._source_frames, self._read_thumbnail, self._cache_text, is_movie=bool(self.movie))

    def _read_thumbnail(self, source_frame: int) -> Thumbnail:
        return (
            self.movie.read_thumbnail(source_frame) if self.movie else make_thumbnail(self._read_source(source_frame))
        )

    def _cache_text(self, key: Hashable, compute: Callable[[], str]) -> str:
        return self._text_cache((key, self._options, self._file_versions), compute)

    @cached_property
    def _file_versions(self) -> str:
        """A digest of the input files' names, sizes and times, since a digest of their contents would read them all."""
        hasher = hashlib.sha256()
        for path in [self.pattern.path] if self.movie else map(self.pattern.get_frame_path, self.pattern.names):
            with suppress(OSError):
                status = path.stat()
                hasher.update(ascii((path.name, status.st_size, status.st_mtime_ns)).encode())
        return hasher.hexdigest()

    def _get_source_scan(self, source_frame: int) -> Scan:
        with self._lock:
            if not self._can_mix_scans:
                return self._scan
            return self._get_shot_scan(self._source_shots.find_span(source_frame).unmixed_frames)

    @cached_property
    def _can_mix_scans(self) -> bool:
        """Whether the shots may differ in scan type, so that the cuts are needed."""
        if self._options.fields == "off" or not self._source_frames:
            return False
        with suppress(AcutanceError):
            return self._scan != Scan() or _can_be_interlaced(self._describe_source(self._first_frame))
        return False

    def _classify_shot(self, span: range) -> Scan:
        """Return the scan type of the source frames in `span`. A short shot has that of the whole input."""
        all_frames = self._source_frames or []
        frames = select_frames(all_frames, span)
        if not _RUN_LENGTH <= len(frames) < len(all_frames):
            return self._scan
        # Interlace elsewhere in the edit is as good as a flag, for a shot with too little motion to show it.
        return self._classify_frames(
            frames, self._flagged_order or (self._scan.order if self._scan != Scan() else None)
        )

    @property
    def _flagged_order(self) -> FieldOrder | None:
        return self._options.field_order or (self.movie.video.field_order if self.movie else None)

    @cached_property
    def _scan(self) -> Scan:
        if self._options.fields == "off" or not self._source_frames:
            return Scan()
        return self._classify_frames(self._source_frames, self._flagged_order)

    def _classify_frames(self, frames: list[int], flagged_order: FieldOrder | None) -> Scan:
        """Return the scan type of the source `frames`, and log a warning for each type that is new."""
        options = self._options
        if not (flagged_order or self._has_combs(frames)):
            return Scan()
        run_count = min(_MAX_RUN_COUNT, math.ceil(len(frames) / _RUN_LENGTH))
        run_starts = sample_indices_evenly(max(1, len(frames) - _RUN_LENGTH + 1), run_count)
        luma_runs = [self._read_lumas(frames[start : start + _RUN_LENGTH]) for start in run_starts]
        # Combs alone can be aliasing, so without a flag the fields must also show motion between them.
        if not (order := flagged_order or find_field_order(luma_runs)):
            return Scan()
        scan = classify_scan(luma_runs, order)
        if not flagged_order:
            scan = replace(scan, order=order)
        if options.field_order:
            return Scan("pulldown" if scan.scan_type == "pulldown" else "interlaced", options.field_order)
        if options.fields == "progressive" and scan not in self._reported_scans:
            self._reported_scans.add(scan)
            log.warning("%s: %s", self.pattern.path, _SCAN_WARNINGS[scan.scan_type].format(order=scan.order))
        return scan

    def _has_combs(self, frames: list[int]) -> bool:
        """Return whether a sample of the source `frames` has combs, or motion between fields."""
        indices = sample_indices_evenly(len(frames), len(_CYCLE_OFFSETS))
        pairs = []
        if self.movie:
            # Seeking to a key frame is cheap, and the frames just after it cost little more.
            key_indices = {max(self.movie.find_key_frame(frames[index]) - frames[0], 0) for index in indices}
            indices = sorted(key_indices) if len(key_indices) == len(indices) else indices
            sample_indices = [index + offset for index in indices for offset in _CYCLE_OFFSETS]
            # Consecutive frames are cheap in a movie, and reveal motion that is too slow to cause a clear comb.
            pairs = [frames[index : index + 2] for index in indices]
        else:
            sample_indices = [
                index - index % VIDEO_FRAMES + offset for index, offset in zip(indices, _CYCLE_OFFSETS, strict=False)
            ]
        sampled_frames = {frames[min(index, len(frames) - 1)] for index in sample_indices}
        lumas = {}
        # In order, so that a movie seeks only forwards.
        for frame in sorted(sampled_frames.union(*pairs)):
            with suppress(AcutanceError):
                if _can_be_interlaced(self._describe_source(frame)):
                    lumas[frame] = self._read_luma(frame)
        luma_pairs = (_require_equal_shapes([lumas[frame] for frame in pair if frame in lumas]) for pair in pairs)
        if find_field_order(luma_pairs):
            return True
        return any(is_combed(luma) for frame, luma in lumas.items() if frame in sampled_frames)

    def _read_lumas(self, frames: list[int]) -> list[Pixels]:
        """Return the luma planes of source `frames`, up to the first gap or error. Return [] if their sizes differ."""
        lumas: list[Pixels] = []
        with suppress(AcutanceError):
            for frame in range(frames[0], frames[0] + len(frames)):
                lumas.append(self._read_luma(frame))
        return _require_equal_shapes(lumas)

    def _read_luma(self, source_frame: int) -> Pixels:
        if self.movie:
            return compute_display_luma(self.movie.read_frame(source_frame, is_interlaced=True, omits_chroma=True))
        return compute_display_luma(self._read_source(source_frame))


def _require_equal_shapes(planes: list[Pixels]) -> list[Pixels]:
    """Return `planes`, or [] if their shapes differ."""
    return planes if len({plane.shape for plane in planes}) == 1 else []


def _open_movie(path: Path, options: ReadOptions) -> Movie:
    # Importing PyAV takes a tenth of a second, which stills do not need.
    from acutance.core.io.movies.properties import TagOverrides
    from acutance.core.io.movies.reader import Movie

    is_full_range = None if options.levels is None else options.levels == "full"
    overrides = TagOverrides(matrix=options.matrix, is_full_range=is_full_range, alpha_mode=options.alpha_mode)
    return Movie(
        path,
        first_frame=options.first_frame,
        colorspace=options.colorspace,
        overrides=overrides,
        fit_size=options.fit_size,
    )


def _can_be_interlaced(plate: Plate) -> bool:
    """Return whether `plate` has the channels, windows and height of a video frame."""
    part = plate.parts[0]
    is_single_layer = len(plate.parts) == 1 and set(part.channels) <= set("RGBYA")
    has_overscan = part.data_window != part.display_window and not plate.is_movie_frame
    return is_single_layer and not has_overscan and part.data_window.height <= _MAX_INTERLACED_HEIGHT
