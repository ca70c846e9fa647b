"""Adding a plate's grain to an element that is composited into that plate."""

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.blind.degradation.degrade import convert_domain
from acutance.core.blind.grain.model import Grain
from acutance.core.blind.physics.encoding import MIN_ALPHA


def add_grain(planes: Pixels, *, has_alpha: bool, linear: bool, grain: Grain, amount: float, seed: int) -> Pixels:
    """Return (channels, h, w) `planes`, premultiplied colour followed by any alpha, plus `amount` times `grain`.

    The grain is multiplied by alpha. `linear` is whether `planes` are scene-linear.
    """
    result = convert_domain(planes, has_alpha=has_alpha, into_curve=True) if linear else planes.copy()
    colours = result[:-1] if has_alpha else result
    alpha = result[-1].clip(0, 1) if has_alpha else np.ones((), np.float32)
    straight = unpremultiply(colours, alpha, min_alpha=MIN_ALPHA, fallback_alpha=MIN_ALPHA)
    noise = amount * alpha * grain.synthesise(straight, seed)
    # Grain adds no negative values.
    np.maximum(colours + noise, np.minimum(colours, 0), out=colours)
    return convert_domain(result, has_alpha=has_alpha, into_curve=False) if linear else result
