"""Classifying a layer by its name, following the conventions of the common renderers."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

# `colour` is scene-linear or encoded colour; a `matte` is coverage; `data` is never interpolated; a `vector` is data in
# pixel units; `smooth` is data or a vector that is interpolated; a `normal` is a unit vector; a `cryptomatte` holds two
# ranks of IDs.
Treatment = Literal["colour", "matte", "data", "vector", "smooth", "normal", "cryptomatte"]

# Names of the beauty, in order of priority: unprefixed RGB, then those of Nuke, Blender, Karma, RenderMan and V-Ray.
BEAUTY_NAMES = ("", "rgb", "rgba", "beauty", "combined", "main", "image", "c", "ci", "rgbcolor", "composite", "final")

# Renderers name a light group with one of these prefixes, followed by the artist's name for the light.
_LIGHT_GROUP_PREFIXES = {
    "rgba",
    "rgb",
    "beauty",
    "combined",
    "c",
    "ci",
    "lgt",
    "lg",
    "lpe",
    "lightgroup",
    "lightselect",
}

# Patterns that also match one word of a longer name, as in `hero_position`.
_UNAMBIGUOUS_TERMS: dict[Treatment, str] = {
    "matte": "mattes?|masks?|roto|alpha|coverage|opacity",
    "vector": "motionvec(tor)?s?|mvec|mv|velocity|disparity[lr]?|smartvector|opticalflow",
    "data": "z?depth|zback|positions?|w?pos|wpp|w?normals?|tangents?|uvw?s?|stmap|ids?|samplerinfo|dpd(time|u|v)",
}
# Patterns that are also ordinary words or letters, as in `lavaFlow`. In an RGB layer they must match the full name.
_AMBIGUOUS_TERMS: dict[Treatment, str] = {
    "vector": "forward|backward|motion|vectors?|flow|vel",
    "data": "z|mist|p|pz|pw|n|nw|ng|nn|ngn|ns|points?|st|index|sigmas",
}
# Prefixes and suffixes that a term may have in a full name: a renderer, a space, an eye, or what an ID refers to.
_QUALIFIERS = (
    "vray|rs|aov|denoise|denoising|world|cam|camera|eye|obj|object|ob|ref|rest|screen|space|local|shading|geo|"
    "geometry|geometric|bump|smooth|hit|mat|material|mtl|ma|prim|instance|render|multi|puzzle|forward|backward|left|"
    "right|pass|map"
)
# Renderers' words for a surface's albedo, and for the lighting before it is multiplied by that albedo.
_FILTER_WORDS = {"col", "color", "colour", "filter", "albedo"}
_RAW_WORDS = {"dir", "direct", "ind", "indirect", "raw"}
# V-Ray and Redshift omit "diffuse" from the names of these raw lighting passes.
_DIFFUSE_LIGHTS = {"lighting", "totallighting", "gi", "globalillumination", "caustics"}


class NameClassification(NamedTuple):
    """The treatment that a layer's name implies. `is_guessed` is True if only part of the name matched."""

    treatment: Treatment
    is_guessed: bool = False


def normalise_layer_name(name: str) -> str:
    """Return `name` in lower case, without its parent layers, digits or punctuation."""
    return "".join(_split_words(name))


@lru_cache(maxsize=1024)
def classify_name(name: str, *, has_rgb: bool) -> NameClassification | None:
    """Return the treatment that layer `name` implies, or None if its channels must decide.

    `has_rgb` is True if the layer has R, G and B channels.
    """
    words = _split_words(name)
    if has_rgb and len(words) > 1 and words[0] in _LIGHT_GROUP_PREFIXES:
        return NameClassification("colour")
    full_name = "".join(words)
    for terms in _UNAMBIGUOUS_TERMS, _AMBIGUOUS_TERMS:
        for treatment, term in terms.items():
            if re.fullmatch(f"({_QUALIFIERS})*({term})({_QUALIFIERS})*", full_name):
                return NameClassification(treatment)
    if full_name.endswith(("mask", "matte")):
        return NameClassification("matte")
    # R, G and B channels usually hold colour, so an ambiguous term does not override them.
    word_pairs = [first + second for first, second in pairwise(words)]
    for terms in (_UNAMBIGUOUS_TERMS,) if has_rgb else (_UNAMBIGUOUS_TERMS, _AMBIGUOUS_TERMS):
        for treatment, term in terms.items():
            if any(re.fullmatch(term, word) for word in words + word_pairs):
                return NameClassification(treatment, is_guessed=has_rgb)
    return None


def get_albedo_stem(name: str) -> str | None:
    """Return the component that albedo layer `name` belongs to, such as `diff`, or None if it is not an albedo."""
    words = _split_words_without_renderer(name)
    return "".join(word for word in words if word not in _FILTER_WORDS) if _FILTER_WORDS & set(words) else None


def is_raw_light_of(albedo: str, light: str) -> bool:
    """Return whether layer name `light` denotes the raw lighting that layer `albedo` multiplies.

    Arnold's `diffuse_direct` already includes its `diffuse_albedo`, so a name with `albedo` needs a `raw` light.
    """
    words = _split_words_without_renderer(light)
    stem = get_albedo_stem(albedo)
    raw_markers = {"raw"} if "albedo" in _split_words_without_renderer(albedo) else _RAW_WORDS
    light_stem = "".join(word for word in words if word not in _RAW_WORDS)
    stems_match = light_stem.removesuffix("lighting") == stem or (stem == "diffuse" and light_stem in _DIFFUSE_LIGHTS)
    return bool(stem and raw_markers & set(words)) and stems_match


def _split_words_without_renderer(name: str) -> list[str]:
    return [word for word in _split_words(name) if word not in ("v", "ray", "vray", "rs")]


def _split_words(name: str) -> list[str]:
    return [
        word.lower() for word in re.findall(r"[A-Z]+s(?![a-z])|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rpartition(".")[2])
    ]
