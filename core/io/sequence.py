"""Numbered sequences of files, and frame ranges."""

import logging
import os
import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from fileseq.exceptions import FileSeqException
from fileseq.frameset import FrameSet

from acutance.core.errors import AcutanceError
from acutance.core.system.path_status import exists
from acutance.core.system.platform_api import NAMES_IGNORE_CASE

log = logging.getLogger(__name__)

MAX_FRAMES = 1_000_000
# fileseq parses digits and dashes before the padding as a frame range, and a # in a directory as padding, so names
# such as `v002_####.exr` are split here. A token that a digit follows, as in `take #2.png`, is literal text.
_PADDING_TOKEN = re.compile(r"(?:#++|%\d*d|\$F\d*+(?![A-Za-z]))(?!\d)")
_listings: ContextVar[dict[Path, list[str]] | None] = ContextVar("listings", default=None)


@contextmanager
def cache_directory_listings() -> Iterator[None]:
    """List each directory only once during the block, so that finding all its sequences takes linear time."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def _list_names(directory: Path, prefix: str) -> list[str]:
    """Return the sorted names in `directory` that start with `prefix`, in any letter case."""
    listings = _listings.get()
    listings = {} if listings is None else listings
    if directory not in listings:
        listings[directory] = sorted(os.listdir(directory), key=str.lower)  # noqa: PTH208
    bounds = prefix.lower(), prefix.lower() + chr(sys.maxunicode)
    start, stop = (bisect_left(listings[directory], bound, key=str.lower) for bound in bounds)
    return sorted(listings[directory][start:stop])


@dataclass(frozen=True)
class SequencePattern:
    """A path in which a padding token, `####`, `%04d` or `$F4`, stands for the frame. Without one it is a still.

    `names` holds the file names of frames that are known, whose padding may differ from the pattern's.
    """

    path: Path
    prefix: str = ""
    suffix: str = ""
    digits: int = 0
    names: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, path: Path) -> Self:
        """Return the pattern in the name of `path`, without accessing the disk.

        The last padding token is used, unless a letter follows it, as with `%20d` in `a.##.my%20door.exr`.
        """
        matches = list(_PADDING_TOKEN.finditer(path.name))
        if not matches:
            return cls(path)
        token = max(matches, key=lambda match: (not path.name[match.end() :][:1].isalpha(), match.start()))
        digits = len(token[0]) if token[0][0] == "#" else int(re.sub(r"\D", "", token[0]) or 1)
        return cls(path, path.name[: token.start()], path.name[token.end() :], max(digits, 1))

    @classmethod
    def find(cls, path: Path) -> Self:
        """Return the pattern of the input `path`, with the frames on disk. An existing file of that name is a still."""
        pattern = cls.parse(path)
        if not pattern.is_sequence or exists(path):
            return cls(path)
        return replace(pattern, names=dict(sorted(pattern._find_frame_names().items())))

    @classmethod
    def parse_output(cls, path: Path, inputs: Iterable[SequencePattern], *, is_still: bool) -> Self:
        """Return the pattern of the output `path`. A name that is copied from one of `inputs` keeps its meaning.

        `is_still`: one file holds all the output, so a token that a letter follows is literal text.
        """
        pattern = cls.parse(path)
        is_padded = path.name.startswith(("##", "%0", "$F"), len(pattern.prefix))
        if is_still and pattern.suffix[:1].isalpha() and not is_padded:
            # The token is part of a word, as in `logo#final.png` and `my%20door.png`.
            return cls(path)
        for source in inputs:
            added_text = path.name.replace(source.path.stem, "", 1)
            if is_still and _PADDING_TOKEN.search(source.path.name) and not _PADDING_TOKEN.search(added_text):
                # Its only tokens are those in the input still's name.
                return cls(path)
            if source.is_sequence and (source.prefix, source.digits) == (pattern.prefix, pattern.digits):
                names = {
                    frame: name[: len(name) - len(source.suffix)] + pattern.suffix
                    for frame, name in source.names.items()
                }
                return replace(pattern, names=names)
        return pattern

    @property
    def is_sequence(self) -> bool:
        return self.digits > 0

    def get_frame_path(self, frame: int) -> Path:
        """Return the path of `frame`."""
        if not self.is_sequence:
            return self.path
        return self.path.with_name(self.names.get(frame) or f"{self.prefix}{frame:0{self.digits}d}{self.suffix}")

    def _find_frame_names(self) -> dict[int, str]:
        """Return the name of each frame on disk, whatever its padding, excluding those of another sequence."""
        directory = self.path.parent
        case_flag = re.IGNORECASE if NAMES_IGNORE_CASE else re.NOFLAG
        name_regex = re.compile(rf"{re.escape(self.prefix)}(-?[0-9]+)(?i:{re.escape(self.suffix)})", case_flag)
        try:
            matches = [match for name in _list_names(directory, self.prefix) if (match := name_regex.fullmatch(name))]
        except OSError as error:
            raise AcutanceError(f"{self.path}: cannot read its directory: {error.strerror}") from error
        if not matches:
            raise AcutanceError(f"{self.path}: no such file, and no frames of such a sequence")
        names = {
            int(match[1]): match[0] for match in matches if self.get_frame_path(int(match[1])) == directory / match[0]
        }
        others = [match for match in matches if names.get(int(match[1])) != match[0]]
        if names and others and self._is_another_sequence([match[1] for match in others], set(names)):
            log.warning("%s: files padded like %s are taken for another sequence", self.path, others[0][0])
            return names
        for match in others:
            if (first := names.setdefault(int(match[1]), match[0])) != match[0]:
                raise AcutanceError(f"{self.path}: {first} and {match[0]} are the same frame; give the padding of one")
        return names

    def _is_another_sequence(self, numbers: list[str], frames: set[int]) -> bool:
        """Return whether `numbers` repeat any of `frames`, or have too few digits and lie outside their range."""
        others = set(map(int, numbers))
        is_disjoint = max(others) < min(frames) - 1 or min(others) > max(frames) + 1
        return bool(others & frames) or (is_disjoint and all(len(number) < self.digits for number in numbers))


def parse_frames(text: str) -> list[int]:
    """Return the sorted frames in `text`, such as `1001-1100`, `1-9x2` or `5,8,-3--1`."""
    # A stagger, as in `1-9:3`, only reorders its range, and fileseq takes time in proportion to it.
    compact = re.sub(r"(?<=\d):[1-9]\d*(?=,|$)", "", "".join(text.split()))
    try:
        if sum(abs(int(last) - int(first)) + 1 for first, last in re.findall(r"(-?\d+)-(-?\d+)", compact)) > MAX_FRAMES:
            raise AcutanceError(f"{text!r} is past the limit of {MAX_FRAMES} frames")
        frames = [] if "." in compact or ":" in compact else list(FrameSet(compact))
    except FileSeqException, ValueError:
        frames = []
    integer_frames = [frame for frame in frames if isinstance(frame, int)]
    if not frames or len(integer_frames) < len(frames):
        raise AcutanceError(f"{text!r} is not a frame range; write one such as 1001-1100, 1001-1100x2 or 1001,1005")
    return sorted(integer_frames)


def describe_frame_span(frames: Sequence[int]) -> str:
    """Return the first and last of the sorted `frames`, as in "frames 1-24" or "frame 7"."""
    return f"frames {frames[0]}-{frames[-1]}" if len(frames) > 1 else f"frame {frames[0]}"


def describe_frames(frames: Iterable[int]) -> str:
    """Return `frames` as text that `parse_frames` accepts."""
    return str(FrameSet(sorted(frames)))
