"""The Read node."""

from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from acutance.core.colour.ocio_config import load_studio_config
from acutance.core.io.footage import FieldMode, Footage, ReadOptions
from acutance.core.io.formats.registry import list_sidecar_files
from acutance.core.io.sequence import SequencePattern
from acutance.core.plate.model import Plate
from acutance.core.video.interlace_detection import FieldOrder
from acutance.nodes.declaration import File, ImageNode
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.framework.digests import compute_file_digest
from acutance.nodes.framework.fields import Indirect
from acutance.nodes.framework.parameters import ColourSpace
from acutance.nodes.framework.request import STILL_FRAME

# The largest frame number that other programs' sequences support.
_MAX_FRAME_NUMBER = 2**31 - 1


class Read(ImageNode):
    """Reads a still, a sequence, a movie or an animation, with all its parts, layers and metadata.

    Material that is flagged as interlaced, or plainly shows motion between its fields, is given as progressive frames.
    """

    in_hosts: ClassVar[bool] = False
    reads_ahead: ClassVar[bool] = True

    file: Annotated[File, Indirect]
    """A still, a movie, or a sequence with `####`, `%04d` or `$F4` for the frame."""
    colorspace: ColourSpace | None = None
    """What the pixels hold: `linear`, `log`, `display`, or a name in the OpenColorIO config. By default the file's type
    and tags decide, so set it only where they are wrong, as for log in a TIFF. It converts nothing."""
    fields: Literal[FieldMode, "interlaced"] = "progressive"
    """What to make of interlace and pulldown. `progressive` gives a full image for each frame. `double` gives one
    for each field, which keeps all the motion at twice the rate. `interlaced` does so too, and weaves the fields again
    when they are written. `film` removes pulldown's repeats, leaving four frames in five. `off` leaves the rows as
    they are."""
    field_order: FieldOrder | None = None
    """Which field comes first. Giving it has the image treated as fields, whatever its flag and its pixels say. Set
    it if combs remain, or if motion judders back and forth."""
    first_frame: int = Field(1, ge=-_MAX_FRAME_NUMBER, le=_MAX_FRAME_NUMBER)
    """The number of a movie's first frame, such as 1001 to line it up with a shot's sequences."""
    matrix: Annotated[Literal["601", "709", "2020"], BeforeValidator(str)] | None = None
    """A movie's YCbCr matrix, where a wrong tag shifts its reds and greens. With no tag, SD is taken for 601 and HD for
    709."""
    levels: Literal["video", "full"] | None = None
    """A movie's range of code values, where a wrong tag leaves it washed out or crushed."""
    alpha_mode: Literal["straight", "premultiplied"] | None = None
    """Whether a movie's colour is already multiplied by its alpha. By default it is straight, unless a QuickTime track
    says otherwise. Give `premultiplied` if soft edges come out dark."""
    fit_size: bool = True
    """Where a movie's size changes, fit each frame to the first one's. Turn it off if a later node's `format` gives
    one size, so that larger frames keep their detail. A command's `--format` does that itself."""

    @property
    @memoised
    def footage(self) -> Footage:
        options = ReadOptions(
            colorspace=self.colorspace,
            fields=self._field_mode,
            field_order=self.field_order,
            first_frame=self.first_frame,
            matrix=self.matrix,
            levels=self.levels,
            alpha_mode=self.alpha_mode,
            fit_size=self.fit_size,
        )
        return Footage(self.pattern, options, partial(get_current_evaluator().cache_text, self))

    @property
    def _field_mode(self) -> FieldMode:
        """The mode in which to read. For `interlaced`, the job's interlace policy adds the weaving."""
        return "double" if self.fields == "interlaced" else self.fields

    @property
    @memoised
    def pattern(self) -> SequencePattern:
        return SequencePattern.find(self.file)

    @property
    def frames(self) -> list[int] | None:
        return self.footage.frames

    def check(self) -> None:
        if not self.pattern.is_sequence:
            self.footage.describe((self.frames or [STILL_FRAME])[0])

    def list_input_files(self) -> list[Path]:
        return [self.pattern.get_frame_path(frame) for frame in self.pattern.names or [STILL_FRAME]]

    def outside(self, frame: int) -> list[object]:
        """Return the digests of the file or packets of `frame`, and of its neighbours' if it is built from fields."""
        footage = self.footage
        compute_digests = footage.movie.compute_fingerprint if footage.movie else self._compute_file_digests
        digests = list(map(compute_digests, footage.get_source_frames(frame)))
        # Where fields become frames, two output frames share their source frames, so the index distinguishes them.
        frame_index = frame - (self.frames or [frame])[0] if self._field_mode in ("double", "film") else None
        # The source frames determine a film frame's scan type, and locating its field would read them.
        scan = footage.scan if self._field_mode == "film" else footage.get_scan(frame)
        return [*super().outside(frame), digests, astuple(scan), frame_index]

    def _compute_file_digests(self, frame: int) -> list[object]:
        path = self.pattern.get_frame_path(frame)
        config = None if self.colorspace else load_studio_config()
        return [
            [compute_file_digest(file) for file in (path, *list_sidecar_files(path))],
            config and config.get_rule_space(path),
        ]

    def describe(self, frame: int) -> Plate:
        return self.footage.describe(frame)

    def render(self, frame: int) -> Plate:
        return self.footage.read_frame(frame)
