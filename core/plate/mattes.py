"""Extracting a matte from an image, a channel or a Cryptomatte, and fitting it to a plate's windows."""

import json
from dataclasses import replace
from fnmatch import fnmatchcase

import mmh3
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Placement, Window, reframe
from acutance.core.compiled.resample import resample
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import classify_layers, find_beauty, get_cryptomatte_prefixes
from acutance.core.plate.model import Part, Plate
from acutance.core.schema.name_matching import suggest_name

_COMPONENT_ABBREVIATIONS = {"red": "r", "green": "g", "blue": "b", "alpha": "a"}


class NoSuchMatteError(AcutanceError):
    """No channel, layer or Cryptomatte object in the frame has the requested name."""


def extract_matte(plate: Plate, name: str | None = None) -> Part:
    """Return a part whose only channel, A, is the channel, layer or Cryptomatte object `name`.

    If `name` is None, it is the plate's alpha or its only channel.
    """
    part, plane = (
        _get_default_matte(plate) if name is None else _find_channel(plate, name) or _extract_cryptomatte(plate, name)
    )
    return replace(
        part, channels={"A": np.nan_to_num(plane, nan=0).clip(0, 1)}, header=type(part.header)(), hidden_planes={}
    )


def fit_matte(matte: Part, display: Window, window: Window) -> Pixels:
    """Return `matte`, scaled from its display window to `display`, as a (height, width) array over `window`."""
    placement = Placement(matte.display_window, display)
    # A matte that fills its frame is extended into the plate's overscan. Any other is zero outside its data window.
    fills_frame = matte.data_window.intersect(matte.display_window) == matte.display_window
    if matte.display_window == display and not (fills_frame and matte.data_window.intersect(window) != window):
        return matte.get_plane("A", window)
    source_window = matte.data_window if fills_frame else matte.data_window.expand(1)
    plane = reframe(matte.get_plane("A"), matte.data_window, source_window)
    return resample(plane, *placement.compute_positions(source_window, window), "triangle").clip(0, 1)


def has_cryptomatte(plate: Plate) -> bool:
    return any(get_cryptomatte_prefixes(part) for part in plate.parts)


def _get_default_matte(plate: Plate) -> tuple[Part, Pixels]:
    """Return the part and the plane of the default matte: the alpha, or else the only channel."""
    layer = find_beauty(plate)
    part = plate.parts[layer.part if layer else 0]
    if layer and layer.alpha:
        return part, part.get_plane(layer.alpha)
    if "A" in part.channels or len(part.channels) == 1:
        return part, part.get_plane("A" if "A" in part.channels else next(iter(part.channels)))
    if plate.is_movie_frame:
        # Few codecs support grey or alpha, so a matte is delivered as a white-on-black image.
        return part, part.get_plane("G")
    first_channel = next(iter(part.channels))
    raise AcutanceError(
        f"{plate.name}: has no alpha and several channels; select the matte, as in {plate.name}:{first_channel}"
    )


def _find_channel(plate: Plate, name: str) -> tuple[Part, Pixels] | None:
    """Return the part and the plane of the channel or single-matte layer `name`. An exact match has priority."""

    def normalise_channel_name(text: str) -> str:
        layer, dot, component = text.lower().removeprefix("rgba.").rpartition(".")
        return layer + dot + _COMPONENT_ABBREVIATIONS.get(component, component)

    for normalise in str, normalise_channel_name:
        for part in plate.parts:
            for channel in part.channels:
                if normalise(name) in (normalise(channel), normalise(f"{part.name}.{channel}")):
                    return part, part.get_plane(channel)
    for layer in classify_layers(plate):
        if layer.name.lower() == name.lower() and (layer.alpha or len(layer.channels) == 1):
            return plate.parts[layer.part], plate.parts[layer.part].get_plane(layer.alpha or layer.channels[0])
    return None


def _extract_cryptomatte(plate: Plate, name: str) -> tuple[Part, Pixels]:
    """Return the part and the coverage of the Cryptomatte objects that match `name`, which may be a pattern."""
    known_names = [channel for part in plate.parts for channel in part.channels]
    cryptomattes = {
        cryptomatte_name: (part, prefix)
        for part in plate.parts
        for cryptomatte_name, prefix in get_cryptomatte_prefixes(part).items()
    }
    for cryptomatte_name, (header_part, prefix) in cryptomattes.items():
        manifest = _parse_manifest(plate, header_part, prefix)
        known_names += manifest
        matches = [name] if name in manifest else [entry for entry in manifest if fnmatchcase(entry, name)]
        ids = np.array([manifest[entry] for entry in matches] or [_compute_cryptomatte_id(name)], np.uint32).view(
            np.float32
        )
        rank_layers = [
            layer
            for layer in classify_layers(plate)
            if layer.name[:-2] == cryptomatte_name and layer.name[-2:].isdigit()
        ]
        if not rank_layers:
            continue
        part = plate.parts[rank_layers[0].part]
        coverage = np.zeros((part.data_window.height, part.data_window.width), np.float32)
        for layer in rank_layers:
            planes = {
                channel.rpartition(".")[2][0].lower(): plate.parts[layer.part].get_plane(channel, part.data_window)
                for channel in layer.channels
            }
            for id_component, coverage_component in ("r", "g"), ("b", "a"):
                if id_component in planes and coverage_component in planes:
                    coverage += np.isin(planes[id_component], ids) * planes[coverage_component]
        if matches or coverage.any():
            return part, coverage
    raise NoSuchMatteError(
        f"{plate.name}: no channel or Cryptomatte is called {name!r}{suggest_name(name, known_names)}"
    )


def _parse_manifest(plate: Plate, part: Part, prefix: str) -> dict[str, int]:
    try:
        text = part.header.get_string_attribute(f"{prefix}manifest") or "{}"
        return {name: int(value, 16) for name, value in json.loads(text).items()}
    except ValueError as error:
        raise AcutanceError(f"{plate.name}: the Cryptomatte attribute {prefix}manifest is corrupt") from error


def _compute_cryptomatte_id(name: str) -> int:
    """Return the ID of `name` as the Cryptomatte specification defines it, with an exponent other than 0 and 255."""
    bits = mmh3.hash(name, signed=False)
    return bits ^ 1 << 23 if (bits >> 23 & 255) in (0, 255) else bits
