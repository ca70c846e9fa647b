"""Logging the treatment of a plate's layers, so that a wrong classification is visible."""

import logging
from collections.abc import Iterable, Sequence
from functools import lru_cache

from acutance.core.plate.layers import Layer, get_cryptomatte_name
from acutance.core.resize.pass_decomposition import PassRelations, get_layer_key

log = logging.getLogger(__name__)


def log_guessed_treatments(layers: Iterable[Layer]) -> None:
    """Log a warning for each of `layers` whose treatment is inferred from only part of its name."""
    for layer in layers:
        if layer.is_guessed:
            message = f"layer {layer.name} is taken for {layer.treatment}, from part of its name"
            _log_once(logging.WARNING, f"{message}; --layer {layer.name}=colour would blend it")


def log_layer_roles(layers: Sequence[Layer], beauty: Layer | None, relations: PassRelations) -> None:
    """Log one line with the role of each of a view's `layers`, if the view holds more than an image."""
    names_by_role: dict[str, list[str]] = {"beauty": [_get_display_name(beauty)]} if beauty else {}
    for layer in layers:
        if layer is not beauty and (layer.name or not beauty):
            names_by_role.setdefault(_get_role(layer, relations), []).append(_get_display_name(layer))
    if len(names_by_role) > 1 or "normal" in names_by_role:
        roles = "; ".join(f"{role}: {', '.join(dict.fromkeys(names))}" for role, names in names_by_role.items())
        # Blender prefixes every pass's name with the render layer's.
        prefix = beauty.name[: beauty.name.rfind(".") + 1] if beauty else ""
        _log_once(logging.INFO, f"layers: {roles.replace(f' {prefix}', ' ')}")


def _get_role(layer: Layer, relations: PassRelations) -> str:
    if layer.treatment != "colour":
        return layer.treatment
    key = get_layer_key(layer)
    if albedo := relations.filters.get(key):
        return f"light times {albedo.name}"
    if key in relations.albedos:
        return "albedo"
    return "part of the beauty" if relations.containment.get(key, 0) >= 0.5 else "only resized"


def _get_display_name(layer: Layer) -> str:
    return get_cryptomatte_name(layer) if layer.treatment == "cryptomatte" else layer.name or "rgba"


@lru_cache(maxsize=1024)
def _log_once(level: int, message: str) -> None:
    """Log `message` at `level` on its first occurrence only, not at every frame."""
    log.log(level, "%s", message)
