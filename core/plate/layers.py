"""Grouping a plate's channels into layers, and classifying how each may be resampled."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window, reframe
from acutance.core.errors import AcutanceError
from acutance.core.plate.layer_names import BEAUTY_NAMES, NameClassification, classify_name, normalise_layer_name
from acutance.core.plate.layer_names import Treatment as Treatment
from acutance.core.plate.metadata import is_tagged_as_data
from acutance.core.plate.model import INKS, Part, Plate

_COLOUR_COMPONENTS = {"r", "g", "b", "red", "green", "blue"}
_ALPHA_COMPONENTS = {"a", "alpha"}


@dataclass(frozen=True)
class Layer:
    """A group of channels in the part at index `part`. A colour layer's `alpha` is not among its `channels`.

    `is_guessed` is True if `treatment` rests on only part of the name. `has_pixel_units` is True if the values are
    distances in pixels, which scale with the image.
    """

    part: int
    name: str
    view: str
    treatment: Treatment
    channels: tuple[str, ...]
    alpha: str | None = None
    is_guessed: bool = False
    has_pixel_units: bool = False

    @property
    def all_channels(self) -> tuple[str, ...]:
        return (*self.channels, self.alpha) if self.alpha else self.channels


def classify_layers(plate: Plate, overrides: Mapping[str, Treatment] | None = None) -> list[Layer]:
    """Return the layers of `plate`. `overrides` maps layer names, or patterns with `*`, to treatments."""
    layers = [layer for index, part in enumerate(plate.parts) for layer in _classify_part(index, part)]
    # In the first part, the tag is the file's colour space, as for a roughness map, which is still an image.
    data_parts = {index for index, part in enumerate(plate.parts) if index > 0 and is_tagged_as_data(part.header)}
    if not is_tagged_as_data(plate.parts[0].header):
        layers = [
            _override_treatment(plate, layer, "data")
            if layer.part in data_parts and layer.treatment == "colour"
            else layer
            for layer in layers
        ]
    if not plate.has_named_layers:
        # The pages of a TIFF are separate images, so each is a separate view.
        layers = [replace(layer, view=f"{layer.view}{layer.part or ''}") for layer in layers]
    for pattern, treatment in (overrides or {}).items():
        matches = [pattern == layer.name or fnmatchcase(layer.name or "rgba", pattern) for layer in layers]
        if not any(matches):
            names = ", ".join(dict.fromkeys(layer.name or "rgba" for layer in layers))
            raise AcutanceError(f"{plate.name}: no layer is called {pattern!r}; the layers are {names}")
        layers = [
            _override_treatment(plate, layer, treatment) if is_match else layer
            for layer, is_match in zip(layers, matches, strict=True)
        ]
    return layers


def select_beauties(layers: list[Layer]) -> dict[str, Layer]:
    """Return each view's beauty: its unprefixed RGB, else a layer in `BEAUTY_NAMES`, else the first with alpha."""

    def get_sort_key(layer: Layer) -> tuple[int, bool]:
        name = normalise_layer_name(layer.name)
        is_beauty_name = name in BEAUTY_NAMES and (name != "" or layer.name == "")
        return BEAUTY_NAMES.index(name) if is_beauty_name else len(BEAUTY_NAMES), layer.alpha is None

    colour_layers = [layer for layer in layers if layer.treatment == "colour"]
    ranked = sorted(colour_layers, key=get_sort_key)
    return {view: next(layer for layer in ranked if layer.view == view) for view in [layer.view for layer in ranked]}


def find_beauty(plate: Plate, overrides: Mapping[str, Treatment] | None = None) -> Layer | None:
    """Return the first view's beauty, or None if `plate` has no colour layer."""
    return next(iter(select_beauties(classify_layers(plate, overrides)).values()), None)


def picture_layer(plate: Plate) -> Layer:
    """Return the first view's beauty. Raise `AcutanceError` if `plate` has no colour layer."""
    layer = find_beauty(plate)
    if layer is None:
        raise AcutanceError(f"{plate.name}: holds only data or mattes, and no colour channels")
    return layer


def extract_rgba(part: Part, layer: Layer) -> Pixels:
    """Return colour `layer` as (height, width, 4) RGBA over the data window. A missing alpha is 1."""
    alpha = (
        part.get_plane(layer.alpha)
        if layer.alpha
        else np.ones((part.data_window.height, part.data_window.width), np.float32)
    )
    return np.dstack([*map(part.get_plane, (*layer.channels, *layer.channels[-1:] * 2)[:3]), alpha])


def extract_beauty_rgba(plate: Plate, window: Window) -> Pixels:
    """Return the first view's beauty as (height, width, 4) RGBA over `window`."""
    layer = picture_layer(plate)
    part = plate.parts[layer.part]
    return reframe(extract_rgba(part, layer), part.data_window, window)


def get_cryptomatte_name(layer: Layer) -> str:
    """Return the name of the Cryptomatte whose ranks the numbered `layer` holds."""
    # The specification appends exactly two digits, and a Cryptomatte's name may itself end in digits.
    return re.sub(r"\d{1,2}$", "", layer.name)


def is_alpha(channel: str) -> bool:
    return channel.rpartition(".")[2].lower() in _ALPHA_COMPONENTS


def _override_treatment(plate: Plate, layer: Layer, treatment: Treatment) -> Layer:
    if treatment == layer.treatment:
        return replace(layer, is_guessed=False)
    in_pixels = treatment == "vector" or (treatment == "smooth" and layer.has_pixel_units)
    layer = replace(layer, treatment=treatment, is_guessed=False, has_pixel_units=in_pixels)
    if treatment == "normal":
        alpha = layer.alpha or next(filter(is_alpha, layer.channels), None)
        layer = replace(layer, channels=tuple(name for name in layer.channels if name != alpha), alpha=alpha)
    else:
        layer = replace(layer, channels=layer.all_channels, alpha=None)
    required_count = {"normal": 3, "cryptomatte": 4}.get(treatment)
    if required_count and len(layer.channels) != required_count:
        raise AcutanceError(
            f"{plate.name}: a {treatment} layer has {required_count} channels, "
            f"but {layer.name or 'rgba'} has {len(layer.channels)}"
        )
    return layer


def _classify_part(part_index: int, part: Part) -> list[Layer]:
    if part.has_inks:
        ink_layer = Layer(part_index, "", "", "colour", INKS)
        extra_channels = list(part.channels)[len(INKS) :]
        return [ink_layer, *(Layer(part_index, name, "", "matte", (name,)) for name in extra_channels)]
    views = part.header.getattribute("multiView") or ()
    default_view = part.header.get_string_attribute("view") or (views[0] if views else "")
    part_name = re.sub(rf"[._]?{re.escape(default_view)}[._]?", "", part.name) if default_view else part.name

    groups: dict[tuple[str, str], list[str]] = {}
    for channel in part.channels:
        *path, component = channel.split(".")
        view = path.pop() if path and path[-1] in (*views, default_view) else default_view
        if path:
            name = ".".join(path)
        elif component.lower() in _COLOUR_COMPONENTS | _ALPHA_COMPONENTS or (
            component == "Y" and "X" not in part.channels
        ):
            # Parts are often named after their layer, and hold unprefixed R, G and B.
            name = part_name
        else:
            name = (
                part_name if part_name and component.lower() in set("xyzuvw") and not _has_colour(part) else component
            )
        if not view and (eye := re.fullmatch(r"(?:rgba?[._])?(left|right)", name, re.IGNORECASE)):
            # A stereo view that the header does not declare.
            name = ""
            view = eye[1]
        groups.setdefault((name, view), []).append(channel)
    return [
        layer
        for (name, view), channels in groups.items()
        for layer in _classify_group(part_index, part, name, view, channels)
    ]


def _has_colour(part: Part) -> bool:
    return any(channel.lower() in _COLOUR_COMPONENTS for channel in part.channels)


def _classify_group(part_index: int, part: Part, name: str, view: str, channels: list[str]) -> list[Layer]:
    """Return the layers of `channels`, which share `name` and `view`, by dtype, layer name and component names."""

    def make_layers(treatment: Treatment, members: list[str], alpha: str | None = None) -> list[Layer]:
        return [Layer(part_index, name, view, treatment, tuple(members), alpha)] if members else []

    components = {channel: channel.rpartition(".")[2].lower() for channel in channels}
    if any(part.channels[channel].dtype == np.uint32 for channel in channels):
        return make_layers("data", channels)
    if _is_cryptomatte(part, name):
        # A layer without a rank number is only a preview.
        is_rank = name[-2:].isdigit() and name not in get_cryptomatte_prefixes(part)
        if is_rank and sorted(component[:1] for component in components.values()) == sorted("rgba"):
            return make_layers(
                "cryptomatte", sorted(channels, key=lambda channel: "rgba".index(components[channel][0]))
            )
        return make_layers("data", channels)
    if re.fullmatch(r"(channel|ink)\d+", name):
        # The extra channels and spot inks of a TIFF or a Photoshop file.
        return make_layers("matte", channels)
    classification = classify_name(name, has_rgb=len(_COLOUR_COMPONENTS.intersection(components.values())) >= 3)
    if classification and classification.treatment != "colour":
        # A single channel has no direction, so only a disparity is known to be in pixel units.
        is_scalar = classification.treatment == "vector" and len(channels) == 1 and "disparity" not in name.lower()
        treatment = "data" if is_scalar else classification.treatment
        layer = Layer(part_index, name, view, treatment, tuple(channels))
        return [replace(layer, is_guessed=classification.is_guessed, has_pixel_units=treatment == "vector")]
    is_grey = set(components.values()) <= {"y", *_ALPHA_COMPONENTS}
    colours = [
        channel
        for channel in channels
        if components[channel] in _COLOUR_COMPONENTS or (is_grey and components[channel] == "y")
    ]
    colours.sort(key=lambda channel: "rgby".index(components[channel][0]))
    mattes = [channel for channel in channels if _is_matte(components[channel])]
    alpha = next((channel for channel in mattes if components[channel] in _ALPHA_COMPONENTS), None) if colours else None
    # An unknown channel is classified as data, since without interpolation no new value can appear.
    unknown = [channel for channel in channels if channel not in colours + mattes]
    mattes = [channel for channel in mattes if channel != alpha]
    return make_layers("colour", colours, alpha) + make_layers("matte", mattes) + make_layers("data", unknown)


def _is_matte(component: str) -> bool:
    return component in _ALPHA_COMPONENTS or classify_name(component, has_rgb=False) == NameClassification("matte")


def get_cryptomatte_prefixes(part: Part) -> dict[str, str]:
    """Return the metadata prefix of each Cryptomatte that `part`'s header declares, by layer name."""
    keys = [attribute.name for attribute in part.header.extra_attribs]
    name_keys = [key for key in keys if key.startswith("cryptomatte/") and key.endswith("/name")]
    return {part.header.get_string_attribute(key): key.removesuffix("name") for key in name_keys}


def _is_cryptomatte(part: Part, name: str) -> bool:
    base_name = name[:-2] if name[-2:].isdigit() else name
    return "crypto" in name.lower() or not {name, base_name}.isdisjoint(get_cryptomatte_prefixes(part))
