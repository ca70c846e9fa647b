"""Encoding samples in a job's output format, to measure their size."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.nodes.crop import Crop
from acutance.nodes.declaration import ImageNode
from acutance.nodes.sinks.frame_sink import EncodedSample, FrameSelection, FrameSink
from acutance.nodes.write import Write

# A larger frame is sampled in bands. ProRes has one rate for each macroblock in all frames up to this size.
_MAX_SAMPLE_PIXELS = 400_000
# In rows. A multiple of every codec's blocks, and tall enough for vertical motion to be predicted.
_BAND_HEIGHT = 64


class SampleEncoder:
    """Encodes plates of any size as `write` would encode the frames of `node`, of which `frame` is readable."""

    def __init__(self, write: Write, node: ImageNode, frame: int) -> None:
        self._write = write
        self._node = node
        self._frame = frame
        self._movie_sinks: dict[tuple[int, int], FrameSink] = {}

    def get_stored_window(self, plate: Plate) -> Window:
        """Return the window of `plate` whose pixels take time and space."""
        return plate.display_window if self._write.sink.needs_join else plate.parts[0].data_window

    def encode_window(self, plates: Sequence[Plate], window: Window) -> EncodedSample:
        """Encode `window` of the consecutive `plates`. Raise `AcutanceError` if the codec rejects its size."""
        return self._encode_rows(plates, window, np.arange(window.height))

    def estimate_bytes(self, plates: Sequence[Plate], window: Window) -> list[float]:
        """Return the encoded size of `window` in each of the consecutive `plates`, from evenly spaced bands."""
        band_count = math.ceil(window.height / _BAND_HEIGHT)
        sample_count = max(2, _MAX_SAMPLE_PIXELS // (window.width * _BAND_HEIGHT))
        rows = np.arange(window.height)
        if sample_count < band_count:
            bands = ((np.arange(sample_count) + 0.5) * (window.height // _BAND_HEIGHT) / sample_count).astype(int)
            rows = rows[np.isin(rows // _BAND_HEIGHT, bands)]
        try:
            sample = self._encode_rows(plates, window, rows)
        except AcutanceError:
            # DNxHR has a minimum size. Its rate is constant, so the pixel count is proportional to the size.
            return [float(window.width * window.height)] * len(plates)
        return [byte_count * window.height / len(rows) for byte_count in sample.byte_counts]

    def _encode_rows(self, plates: Sequence[Plate], window: Window, rows: np.ndarray) -> EncodedSample:
        sink = self._write.sink
        if sink.needs_join:
            # Subsampled chroma needs even sizes.
            window = window._replace(width=window.width // 2 * 2 or 1)
            rows = rows[: len(rows) // 2 * 2 or 1]
            sink = self._get_movie_sink(window.width, len(rows))
        target = Window(0, 0, window.width, len(rows))

        def extract_rows(plate: Plate) -> Plate:
            parts = (part.reframe(window).map_planes(lambda plane: plane[rows], target) for part in plate.parts)
            return replace(plate, parts=tuple(replace(part, display_window=target) for part in parts))

        return sink.encode_sample(list(map(extract_rows, plates)))

    def _get_movie_sink(self, width: int, height: int) -> FrameSink:
        if (width, height) not in self._movie_sinks:
            source = Crop(source=self._node, width=width, height=height)
            sink = self._write.model_copy(update={"source": source}).sink
            sink.plan(FrameSelection(frames=[self._frame], should_join=False, allow_truncate=True))
            self._movie_sinks[width, height] = sink
        return self._movie_sinks[width, height]
