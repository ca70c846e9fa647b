"""Reading the cuts and dissolves of an EDL or an OpenTimelineIO file."""

from pathlib import Path

from acutance.core.errors import AcutanceError, require_extra
from acutance.core.schema.yaml_file import MAX_BYTES
from acutance.core.video.shot_list import Transition

# OpenTimelineIO's adapter for each suffix.
_ADAPTERS = {".edl": "cmx_3600", ".otio": "otio_json"}
_MAX_BYTES = 16 * MAX_BYTES


def is_edit_list(path: Path) -> bool:
    return path.suffix.lower() in _ADAPTERS


def read_transitions(path: Path, first_frame: int, rate: float | None) -> list[Transition]:
    """Return the transitions of every video track in `path`, whose first event starts at `first_frame`.

    `rate` is the footage's frames a second. An EDL does not state its own, so it needs one.
    """
    with require_extra("otio"):
        import opentimelineio as otio

    adapter = _ADAPTERS[path.suffix.lower()]
    if adapter == "cmx_3600" and rate is None:
        raise AcutanceError(f"{path}: an EDL has no frame rate, and the footage states none; list the cuts' frames")
    if path.stat().st_size > _MAX_BYTES:
        raise AcutanceError(f"{path}: is past the limit of {_MAX_BYTES // 2**20} MiB for an edit list")
    options = {"rate": rate, "ignore_timecode_mismatch": True} if adapter == "cmx_3600" else {}
    try:
        # Only times are used, so the encoding of clip names does not matter.
        timeline = otio.adapters.read_from_string(path.read_text("utf-8-sig", "replace"), adapter, **options)
        ranges = [(item, item.range_in_parent()) for track in timeline.video_tracks() for item in track]
    except Exception as error:
        # The adapters raise many types, including built-in ones.
        raise AcutanceError(f"{path}: not a timeline that OpenTimelineIO can read: {error}") from error
    if not ranges:
        raise AcutanceError(f"{path}: has no video events")
    frame_rate = rate or ranges[0][1].duration.rate
    cuts = set()
    dissolves = []
    for item, time_range in ranges:
        start, stop = (
            first_frame + round(time.to_seconds() * frame_rate)
            for time in (time_range.start_time, time_range.end_time_exclusive())
        )
        if isinstance(item, otio.schema.Transition):
            dissolves.append(Transition(start, stop - start))
        else:
            cuts |= {start, stop}
    mixed_frames = {frame for start, length in dissolves for frame in range(start, start + length + 1)}
    return sorted([*dissolves, *map(Transition, cuts - mixed_frames)])
