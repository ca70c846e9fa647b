"""The `cuts` parameter, and the shots into which it divides a node's source."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from acutance.core.errors import AcutanceError
from acutance.core.io.edit_lists import is_edit_list, read_transitions
from acutance.core.schema.name_matching import normalise_name
from acutance.core.video.cut_search import search_for_shots
from acutance.core.video.shot_list import ShotList, Transition
from acutance.core.video.thumbnails import Thumbnail, make_thumbnail
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.paths import resolve_graph_path
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.read import Read

_TRANSITION = re.compile(r"(-?\d{1,10})(?:-(-?\d{1,10}))?")


def _parse_transitions(text: str) -> list[Transition]:
    """Parse `text` such as `25, 49-60`: the first frame of a shot, and the frames of a dissolve."""
    transitions = []
    for item in re.sub(r"(?<=\d)\s*[-\u2013]\s*(?=-?\d)", "-", text).replace(",", " ").split():
        match = _TRANSITION.fullmatch(item)
        if not match or (match[2] and int(match[2]) < int(match[1])):
            raise ValueError(f"{item!r} is not auto, none, a frame, a dissolve such as 49-60, or an .edl or .otio file")
        start = int(match[1])
        transitions.append(Transition(start, int(match[2]) - start + 1 if match[2] else 0))
    return transitions


def _parse_cuts(value: Any, info: ValidationInfo) -> str | Path:
    """Convert the parameter `value` to `auto`, `none`, a list of frames as text, or the path of an edit list."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if normalise_name(text) in ("auto", "none"):
        return normalise_name(text)
    if is_edit_list(Path(text)):
        return resolve_graph_path(Path(text), info)
    return text if _parse_transitions(text) else "none"


Cuts = Annotated[str | Path, BeforeValidator(_parse_cuts)]


def find_shots(source: ImageNode, cuts: str | Path) -> ShotList:
    """Return the shots into which `cuts` divides `source`. Those of `auto` are searched for as they are asked for."""
    frame_list = source.frames or [STILL_FRAME]
    frames = range(frame_list[0], frame_list[-1] + 1)
    if cuts == "none" or len(frame_list) == 1:
        return ShotList.from_transitions(frames)
    origin = _find_origin(source)
    if isinstance(cuts, Path):
        timeline = origin.footage.timeline if isinstance(origin, Read) else None
        transitions = read_transitions(cuts, frames.start, float(timeline.rate) if timeline else None)
        return ShotList.from_transitions(frames, transitions)
    if cuts != "auto":
        transitions = _parse_transitions(cuts)
        if outside := [each.start for each in transitions if each.start not in frames]:
            raise AcutanceError(f"cuts: frame {outside[0]} is not among the frames {frames.start}-{frames[-1]}")
        return ShotList.from_transitions(frames, transitions)
    if isinstance(origin, Read):
        return origin.footage.shots
    return search_for_shots(frame_list, create_thumbnail_reader(source), lambda _, compute: compute(), is_movie=False)


def create_thumbnail_reader(source: ImageNode) -> Callable[[int], Thumbnail]:
    """Return a function from a frame of `source` to its thumbnail."""
    origin = _find_origin(source)
    return lambda frame: make_thumbnail(origin.plate(frame))


def _find_origin(node: ImageNode) -> ImageNode:
    """Return the first node upstream that has the frames of `node`. It has the same cuts, and is cheaper to render."""
    inputs = (each for each in node.get_active_inputs() if isinstance(each, ImageNode) and each.frames is not None)
    source = next(inputs, None)
    return _find_origin(source) if source and source.frames == node.frames else node
