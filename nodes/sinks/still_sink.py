"""The sink that writes one image file for each frame."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from acutance.core.io.sequence import SequencePattern
from acutance.core.io.stills import provenance
from acutance.core.io.stills.conform import WriteOptions, check_storable
from acutance.core.io.stills.write import write_plate, write_still
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.sinks.frame_sink import EncodedSample, FrameSelection, SinkOptions, WriteCallback


class StillSink:
    """A `FrameSink` that writes each frame of `node` to the file that `pattern` gives for it."""

    needs_join = False

    def __init__(self, node: ImageNode, pattern: SequencePattern, options: SinkOptions) -> None:
        self.pattern = pattern
        self._node = node
        self._options = options
        self._write_options = WriteOptions(
            colorspace=options.colorspace, depth=options.depth, compression=options.compression
        )

    @property
    def accepts_sequence(self) -> bool:
        return self.pattern.is_sequence

    def list_paths(self, frames: Sequence[int]) -> list[Path]:
        return [self.pattern.get_frame_path(frame) for frame in frames]

    def check_options(self) -> None:
        self._write_options.check_format(self._options.file)

    def check_plate(self, plate: Plate) -> None:
        check_storable(self._options.describe_view(plate), self._options.file)

    def plan(self, selection: FrameSelection) -> None:
        """Do nothing, since the files are independent."""

    def start(self, *, resume: bool) -> None:
        """Do nothing, since each file has its own provenance record."""

    def is_up_to_date(self, frame: int, frame_digest: str) -> bool:
        return provenance.is_up_to_date(self.pattern.get_frame_path(frame), frame_digest)

    def render_frame(self, frame: int) -> WriteCallback:
        plate = self._options.apply_view(self._node.plate(frame))
        return partial(write_plate, plate, self.pattern.get_frame_path(frame), self._write_options)

    def encode_sample(self, plates: Sequence[Plate]) -> EncodedSample:
        sample = EncodedSample([], [])
        with TemporaryDirectory(prefix="acutance-") as directory:
            path = Path(directory, f"sample{self._options.file.suffix}")
            for plate in plates:
                sample.losses.extend(write_still(self._options.apply_view(plate), path, self._write_options))
                sample.byte_counts.append(path.stat().st_size)
        return sample

    def flush(self) -> None:
        """Do nothing, since no frame is buffered."""

    def join(self) -> None:
        """Do nothing, since each file is complete once written."""
