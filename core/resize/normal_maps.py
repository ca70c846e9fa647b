"""Normal maps: images whose pixels are unit vectors, stored directly or as `0.5 + 0.5 n`."""

from typing import TYPE_CHECKING

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.plate.layers import Layer, Treatment, classify_layers
from acutance.core.plate.model import Part, Plate

# Every output file is checked for normal maps, and resampling needs numba, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.resize.baseline import BaselineResizer

# A vector within this distance of unit length is a normal, allowing for JPEG. Other pixels are background.
_LENGTH_TOLERANCE = 0.08
# The minimum fraction of such vectors in a map, among the pixels that are neither black nor transparent.
_MIN_UNIT_FRACTION = 0.9
# The minimum standard deviation of their directions.
_MIN_DIRECTION_DEVIATION = 0.01
# The maximum standard deviation of their lengths: this fraction of the directions', plus the quantisation error.
_MAX_LENGTH_DEVIATION_RATIO = 0.15
_QUANTISATION_ERROR = 0.004
# A sky can lie on the unit sphere by chance. In tangent space, the mean tilts from the z axis by at most this tangent.
_MAX_MEAN_TILT = 0.2
# In object space, a map has at least this standard deviation along every axis, and this many distinct directions.
_MIN_OBJECT_SPACE_DEVIATION = 0.08
_MIN_DIRECTION_COUNT = 32


def find_normal_maps(plate: Plate) -> dict[str, Treatment]:
    """Return the treatment `normal`, by name, for the RGB layers of `plate` whose pixels are clearly unit vectors."""
    is_normal_by_name: dict[str, bool] = {}
    for layer in classify_layers(plate):
        name = layer.name or "rgba"
        is_rgb = layer.treatment == "colour" and len(layer.channels) == 3
        is_normal_by_name[name] = (
            is_normal_by_name.get(name, True) and is_rgb and _is_normal_map(plate.parts[layer.part], layer)
        )
    return {name: "normal" for name, is_normal in is_normal_by_name.items() if is_normal}


def resize_normal_map(part: Part, layer: Layer, baseline: BaselineResizer) -> dict[str, Pixels]:
    """Resize the vectors of `layer` with Lanczos and renormalise them. Return them and any alpha, by channel.

    Background pixels are not blended into the vectors.
    """
    stored = fill_non_finite(part.pixels(layer.all_channels).transpose(2, 0, 1))
    colour = unpremultiply(stored[:3], stored[3]) if layer.alpha else stored
    is_offset = _is_unit_length(2 * colour - 1).sum() >= _is_unit_length(colour).sum()
    vectors = 2 * colour - 1 if is_offset else colour
    # Any vector of a plausible length is valid, because a resized or painted map has short ones.
    is_valid = colour.any(0) & (np.linalg.norm(vectors, axis=0) < 1 + 4 * _LENGTH_TOLERANCE)
    support = baseline.triangle(is_valid.astype(np.float32))
    resized = np.stack([baseline.lanczos(plane * is_valid) for plane in vectors])
    if not is_valid.all():
        resized = np.where(support > 0.999, resized, [baseline.triangle(plane * is_valid) for plane in vectors])
    length = np.linalg.norm(resized, axis=0)
    resized /= np.maximum(length, 1e-9)
    has_normal = (support > (0 if layer.alpha else 0.5)) & (length > 1e-6)
    background = [baseline.resize_nearest(plane) for plane in colour]
    planes = np.where(has_normal, 0.5 + 0.5 * resized if is_offset else resized, background)
    if layer.alpha:
        alpha = baseline.resize_matte(stored[3])
        planes = np.concatenate([planes * alpha, alpha[None]])
    return dict(zip(layer.all_channels, planes, strict=True))


def _is_unit_length(vectors: Pixels) -> np.ndarray:
    is_unit: np.ndarray = np.abs(np.linalg.norm(vectors, axis=0) - 1) < _LENGTH_TOLERANCE
    return is_unit


def _is_normal_map(part: Part, layer: Layer) -> bool:
    values = np.stack([part.sample_channel(name) for name in layer.all_channels]).clip(-9, 9)
    if layer.alpha:
        values = values[:, values[3] > 0.1]
        values = unpremultiply(values[:3], values[3])
    values = values[:, values.any(0)]
    return _are_normals(2 * values - 1) or (bool((values < 0).any()) and _are_normals(values))


def _are_normals(vectors: Pixels) -> bool:
    """Return whether the (3, n) `vectors` have the lengths and the distribution of directions of a normal map."""
    is_unit = _is_unit_length(vectors)
    if is_unit.sum() <= _MIN_UNIT_FRACTION * len(is_unit):
        return False
    vectors = vectors[:, is_unit]
    deviations = np.sqrt(np.linalg.eigvalsh(np.cov(vectors, bias=True)).clip(0))
    length_deviation = np.linalg.norm(vectors, axis=0).std()
    max_length_deviation = _MAX_LENGTH_DEVIATION_RATIO * deviations[-1] + _QUANTISATION_ERROR
    if deviations[-1] < _MIN_DIRECTION_DEVIATION or length_deviation > max_length_deviation:
        return False
    x, y, z = vectors.mean(1)
    is_object_space = (
        deviations[0] > _MIN_OBJECT_SPACE_DEVIATION and np.unique(vectors, axis=1).shape[1] >= _MIN_DIRECTION_COUNT
    )
    return bool(np.hypot(x, y) < _MAX_MEAN_TILT * z or is_object_space)
