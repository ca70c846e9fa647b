"""The table of animation formats, and encoding an animation's frames.

Each frame is first encoded as a still, so that it has a still's colour, depth and metadata, and the format's adapter
then joins the stills. FFmpeg's muxers would merge repeated WebP frames, and would not clear GIF frames.
"""

import tempfile
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.io.movies.animated_gif import AnimatedGif
from acutance.core.io.movies.animated_png import AnimatedPng
from acutance.core.io.movies.animated_webp import AnimatedWebp
from acutance.core.io.movies.animation_format import INFINITE_PLAY_COUNT, AnimationFormat
from acutance.core.io.movies.chunks import EncodedFrame
from acutance.core.io.stills.conform import WriteOptions
from acutance.core.io.stills.write import write_still
from acutance.core.plate.model import Plate

_ADAPTERS = (AnimatedPng(), AnimatedGif(), AnimatedWebp())
_ADAPTERS_BY_SUFFIX = {suffix: adapter for adapter in _ADAPTERS for suffix in adapter.suffixes}
_ADAPTERS_BY_FILE_TYPE = {adapter.file_type: adapter for adapter in _ADAPTERS}


def get_animation_format(path: Path) -> AnimationFormat:
    """Return the adapter for the suffix of `path`, which must be that of an animation."""
    return _ADAPTERS_BY_SUFFIX[path.suffix.lower()]


def read_play_count(path: Path, file_type: str) -> int:
    """Return how many times the file at `path` plays. Unless `file_type` is an animation's, it loops without end."""
    adapter = _ADAPTERS_BY_FILE_TYPE.get(file_type)
    return adapter.read_play_count(path) if adapter else INFINITE_PLAY_COUNT


class AnimationEncoder:
    """Encodes frames of `size`, as (width, height). `losses` collects a message for each kind of data it discards."""

    def __init__(self, adapter: AnimationFormat, options: WriteOptions, size: tuple[int, int]) -> None:
        self.losses: list[str] = []
        self._adapter = adapter
        self._options = options
        self._size = size

    def encode(self, plate: Plate) -> list[EncodedFrame]:
        if plate.display_window[2:] != self._size:
            raise AcutanceError(
                f"{plate.name}: gives {plate.display_window.width}x{plate.display_window.height} in an animation of "
                f"{self._size[0]}x{self._size[1]}; give --format to fit every frame to one size"
            )
        with tempfile.TemporaryDirectory() as directory:
            still_path = Path(directory, f"frame{self._adapter.still_suffix}")
            self.losses += write_still(plate, still_path, self._options)
            data, losses = self._adapter.convert_still(still_path.read_bytes())
        self.losses += losses
        return [EncodedFrame(data)]

    def flush(self) -> list[EncodedFrame]:
        return []

    def close(self) -> None:
        """Do nothing, since no state is kept between frames."""
