"""The Python API between files and numpy arrays, which `import acutance` exposes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acutance.core.colour import conversion
from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.io.sequence import describe_frames
from acutance.core.io.stills.conform import Depth, WriteOptions
from acutance.core.io.stills.write import write_plate
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.model import Plate
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.read import Read


class Image(NamedTuple):
    """An image's (height, width, channels) float32 `pixels`, with colour premultiplied, and their `colorspace`."""

    pixels: NDArray[np.float32]
    colorspace: str


@translate_system_errors()
def read_image(path: Path | str, frame: int | None = None, *, colorspace: str | None = None) -> Image:
    """Read the main layer of a still, or of `frame` of a sequence or a movie, by default its first.

    The result has `pixels` and `colorspace`. It covers the display window; use a `Graph` to keep overscan, other layers
    and metadata. `colorspace` overrules the file's tags, and converts nothing.
    """
    read = Read.create(file=path, colorspace=colorspace)
    evaluator = Evaluator()
    try:
        with evaluator.activate():
            frames = read.frames
            if frames and frame is not None and frame not in frames:
                raise AcutanceError(f"{path}: has no frame {frame}; it has {describe_frames(frames)}")
            plate = conversion.convert_inks_to_rgb(read.plate((frames or [STILL_FRAME])[0] if frame is None else frame))
    finally:
        evaluator.release_resources()
    layer = find_beauty(plate) or classify_layers(plate)[0]
    part = plate.parts[layer.part]
    return Image(part.reframe(part.display_window).pixels(layer.all_channels), plate.colorspace)


@translate_system_errors()
def write_image(
    path: Path | str,
    pixels: NDArray[Any],
    colorspace: str,
    *,
    depth: Depth | None = None,
    compression: str | None = None,
) -> None:
    """Write `pixels`, which are in `colorspace`, to the still `path`, as a Write node does."""
    plate = Plate.from_pixels(pixels, conversion.resolve_colorspace(colorspace))
    write_plate(plate, Path(path), WriteOptions(depth=depth, compression=compression))
