"""The kinds and limits of clip-art, which a node can import without loading the method."""

from typing import Literal

ArtworkKind = Literal["flat", "shaded", "pixels"]
# The maximum number of colours in a palette. The graph cut's tables grow with its square.
MAX_COLOURS = 1024
# The maximum number of pixels in a result or a prediction, which bounds memory.
MAX_PIXELS = 8192 * 8192
