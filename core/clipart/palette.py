"""Parsing and formatting palette files, whose colours are sRGB with straight alpha, as artists write them."""

import re
from pathlib import Path
from typing import get_args

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.colours import premultiply_rgba, unpremultiply_rgba
from acutance.core.clipart.limits import MAX_COLOURS, ArtworkKind
from acutance.core.schema.name_matching import normalise_name, suggest_name
from acutance.core.schema.yaml_file import Document

VERSION = 1
_KEYS = ("version", "kind", "colours")
_HEADER_COMMENT = "# An Acutance palette: sRGB as RRGGBB or RRGGBBAA, or as [red, green, blue, alpha] from 0 to 1.\n"


def parse_colour(value: object) -> Pixels:
    """Return premultiplied RGBA from `value`, hexadecimal text or a list of numbers. Raise `ValueError` otherwise."""
    if isinstance(value, str) and (digits := re.fullmatch(r"#?([0-9a-fA-F]{6}|[0-9a-fA-F]{8})", value.strip())):
        straight = [code / 255 for code in bytes.fromhex(digits[1])]
    elif isinstance(value, list) and len(value) in (3, 4) and all(isinstance(number, str) for number in value):
        straight = [float(number) for number in value]
    else:
        straight = []
    if not straight or not np.isfinite(straight).all():
        description = "an empty entry (a # starts a comment unless it is quoted)" if value is None else repr(value)
        raise ValueError(f"{description} is not a colour such as ff8800")
    return premultiply_rgba(np.array([*straight, 1][:4], np.float32))


def format_palette(palette: Pixels, kind: ArtworkKind = "flat") -> str:
    """Return the text of a palette file for the (n, 4) premultiplied `palette` of artwork of this `kind`."""
    lines = []
    for colour in unpremultiply_rgba(palette):
        codes = np.round(colour * 255)
        if np.abs(codes - colour * 255).max() < 1e-3 and codes.min() >= 0 and codes.max() <= 255:
            lines.append(f"- '{bytes(codes.astype(np.uint8)).hex().removesuffix('ff')}'")
        else:
            lines.append(f"- [{', '.join(f'{value:.9g}' for value in colour)}]")
    kind_line = "" if kind == "flat" else f"kind: {kind}\n"
    return f"{_HEADER_COMMENT}version: {VERSION}\n{kind_line}colours:\n" + "\n".join(lines) + "\n"


def read_kind(text: str) -> ArtworkKind:
    """Return the kind of artwork that the `text` of a palette file specifies."""
    document = Document.parse(text, "the palette")
    kind: ArtworkKind = document.content.get("kind", "flat")
    if kind not in get_args(ArtworkKind):
        raise document.make_error(["kind"], f"kind should be one of {', '.join(get_args(ArtworkKind))}, not {kind!r}")
    return kind


def read_palette(source: Path | str) -> Pixels:
    """Return the (n, 4) premultiplied colours in `source`, the path or the text of a palette file."""
    document = Document.read(source) if isinstance(source, Path) else Document.parse(source, "the palette")
    document.check_version("palette", VERSION)
    for key in document.content:
        if normalise_name(key) not in _KEYS:
            raise document.make_error([key], f"unknown section {key!r}{suggest_name(key, _KEYS)}")
    entries = next((value for key, value in document.content.items() if normalise_name(key) == "colours"), None)
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_COLOURS:
        raise document.make_error(["colours"], f"colours should be a list of 1 to {MAX_COLOURS} entries")
    colours = []
    for index, entry in enumerate(entries):
        try:
            colours.append(parse_colour(entry))
        except ValueError as error:
            raise document.make_error(["colours", index], str(error)) from error
    return np.array(colours)
