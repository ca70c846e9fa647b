"""Decomposing a render's beauty into its passes, from their pixels.

A beauty is a sum of terms. A term is a pass, as with light groups, or a raw light times a filter, as with Blender's
`DiffDir` and `DiffCol`. One file can hold several such sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acutance.core.plate.layer_names import get_albedo_stem, is_raw_light_of
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Plate

# Containment falls from 1 to 0 between these fractions of a pass's energy that exceed the beauty. The transition is
# gradual so that frames cannot flicker.
_EXCESS_RANGE = (0.05, 0.15)
# A filter reflects at most the incident light, apart from a pixel filter's overshoot.
_MAX_FILTER_VALUE = 1.1
# Limits on the search.
_MAX_FILTERS = 16
_MAX_PRODUCTS = 256
_MAX_SAMPLES = 6000
# A product is a term if its least-squares coefficient is in this range.
_TERM_COEFFICIENT_RANGE = (0.6, 1.4)
# The penalty on a single pass, as a fraction of the beauty, so that products are found alongside light groups.
_PASS_PENALTY = 1e-5

_PixelSamples = NDArray[np.float64]


class LayerKey(NamedTuple):
    """A layer's part index and name."""

    part: int
    name: str


def get_layer_key(layer: Layer) -> LayerKey:
    """Return the key of `layer`, which is independent of its treatment."""
    return LayerKey(layer.part, layer.name)


@dataclass(frozen=True)
class PassRelations:
    """The relations between one view's passes and its beauty.

    `containment` is the degree, from 0 to 1, to which each pass is part of the beauty. `filters` maps each raw light to
    its filter: the surface colour that multiplies it. `albedos` are those filters, and any other layer named as one.
    """

    containment: dict[LayerKey, float] = field(default_factory=dict)
    filters: dict[LayerKey, LayerKey] = field(default_factory=dict)
    albedos: frozenset[LayerKey] = frozenset()


def find_pass_relations(plate: Plate, beauty: Layer, layers: Sequence[Layer]) -> PassRelations:
    """Find how `beauty` is composed of `layers`, which are the other colour layers of its view in `plate`."""
    window = plate.parts[beauty.part].data_window

    def sample_layer(layer: Layer) -> _PixelSamples:
        return np.concatenate(
            [plate.parts[layer.part].sample_channel(name, window) for name in layer.channels], dtype=float
        )

    passes = {
        get_layer_key(layer): sample_layer(layer) for layer in layers if len(layer.channels) == len(beauty.channels)
    }
    if not passes:
        return PassRelations()
    total = sample_layer(beauty)
    containment = {key: _compute_containment(values, total) for key, values in passes.items()}
    in_filter_range = [key for key, values in passes.items() if np.quantile(values, 0.999) <= _MAX_FILTER_VALUE]
    named_albedos = [key for key in in_filter_range if get_albedo_stem(key.name) is not None]
    filters = {
        light: albedo
        for albedo in named_albedos
        for light, values in passes.items()
        if is_raw_light_of(albedo.name, light.name) and _compute_containment(passes[albedo] * values, total) > 0
    }
    unnamed_candidates = [
        key for key in in_filter_range if key not in named_albedos and containment[key] < 1 and key not in filters
    ]
    filters |= _find_products(passes, total, [*named_albedos, *unnamed_candidates][:_MAX_FILTERS], containment)
    # A layer cannot be both a light and a filter.
    filters = {light: albedo for light, albedo in filters.items() if light not in filters.values()}
    albedos = frozenset([*filters.values(), *(key for key in named_albedos if containment[key] < 1)])
    return PassRelations(containment, filters, albedos - filters.keys())


def _compute_containment(term: _PixelSamples, total: _PixelSamples) -> float:
    """Return the degree, from 0 to 1, to which `term` can be part of `total`, from the energy that exceeds it."""
    excess = (np.abs(term) - np.abs(total)).clip(0).sum() / (np.abs(term).sum() + 1e-30)
    return float(np.interp(excess, _EXCESS_RANGE, [1, 0]))


def _find_products(
    passes: dict[LayerKey, _PixelSamples],
    total: _PixelSamples,
    candidate_filters: Sequence[LayerKey],
    containment: dict[LayerKey, float],
) -> dict[LayerKey, LayerKey]:
    """Return each raw light's filter, by non-negative least squares over every term that is contained in `total`."""
    indices = np.flatnonzero(total > 0)
    indices = indices[:: len(indices) // _MAX_SAMPLES + 1]
    if not candidate_filters or len(indices) <= len(passes):
        return {}
    # Errors are relative to brightness, so that a few speculars cannot dominate the fit.
    scale = total[indices] + np.median(total[indices])
    target = total[indices] / scale
    products: dict[tuple[LayerKey, LayerKey], _PixelSamples] = {}
    for index, albedo in enumerate(candidate_filters):
        for light in (key for key in passes if key not in candidate_filters[: index + 1]):
            product = passes[albedo][indices] * passes[light][indices] / scale
            if len(products) < _MAX_PRODUCTS and product.any() and _compute_containment(product, target) > 0:
                products[light, albedo] = product
    if not products:
        return {}
    from scipy.optimize import nnls

    single_keys = [key for key in passes if containment[key] > 0 and passes[key][indices].any()]
    single_terms = np.array([passes[key][indices] / scale for key in single_keys]).reshape(-1, len(indices))
    penalties = np.sqrt(_PASS_PENALTY / len(indices)) * np.concatenate([np.zeros(len(products)), single_terms.sum(1)])
    matrix = np.column_stack([np.vstack([*products.values(), *single_terms]), penalties]).T
    coefficients, _ = nnls(matrix, np.append(target, 0), maxiter=30 * len(penalties))
    low, high = _TERM_COEFFICIENT_RANGE
    pairs = [pair for pair, coefficient in zip(products, coefficients, strict=False) if low < coefficient < high]
    # A product is symmetric in its factors, but one filter can serve several lights, and no light has two filters.
    lights = [light for light, _ in pairs]
    return dict((albedo, light) if lights.count(light) > 1 else (light, albedo) for light, albedo in pairs)
