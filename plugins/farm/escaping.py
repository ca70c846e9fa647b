"""Percent-encoding, as in URLs, for text that job files cannot represent. `acutance render --escaped` decodes it."""

import os
import unicodedata
from urllib.parse import quote, unquote_to_bytes

# Control characters, the surrogates for bytes that are not UTF-8, and unassigned code points.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Cn"}


def needs_escaping(text: str) -> bool:
    return any(unicodedata.category(character) in _UNSAFE_CATEGORIES for character in text)


def escape(text: str) -> str:
    return quote(os.fsencode(text))


def unescape(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
