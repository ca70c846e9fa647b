"""Motion vectors that are stored relative to a maximum, not in pixels, and so do not grow with the image."""

import re

import numpy as np

from acutance.core.plate.layers import Layer, Treatment, classify_layers
from acutance.core.plate.model import Part, Plate

_NORMALISED_NAME = re.compile(r"normali[sz]ed|(?<![a-z])ndc|NDC|Normali[sz]ed")
# Renderers map the range of motion to 0..1, with this value for none. Most of a frame lies within the tolerance of it.
_NO_MOTION = 0.5
_TOLERANCE = 0.15


def find_normalised_vectors(plate: Plate) -> dict[str, Treatment]:
    """Return the treatment `data`, by name, for the vector layers of `plate` that are normalised."""
    vector_layers = [layer for layer in classify_layers(plate) if layer.treatment == "vector"]
    return {layer.name: "data" for layer in vector_layers if _is_normalised(plate.parts[layer.part], layer)}


def _is_normalised(part: Part, layer: Layer) -> bool:
    if _NORMALISED_NAME.search(layer.name):
        return True
    xy_channels = [name for name in layer.channels if name.rpartition(".")[2][:1].lower() in "rgxyuv"]
    if len(xy_channels) != 2:
        return False
    values = np.stack([part.sample_channel(name) for name in xy_channels])
    # Renderers leave zeros where there is no surface.
    values = values[:, values.any(0)]
    if not values.size or values.min() < 0 or values.max() > 1:
        return False
    return bool((np.abs(np.median(values, 1) - _NO_MOTION) < _TOLERANCE).all())
