"""Case-insensitive matching of user-supplied names."""

import difflib
import unicodedata
from collections.abc import Iterable


def normalise_name(name: str) -> str:
    """Return `name` in comparison form: NFKC, stripped, lower case, with underscores for dashes."""
    return unicodedata.normalize("NFKC", name).strip().lower().replace("-", "_")


def suggest_name(unknown_name: str, choices: Iterable[str]) -> str:
    """Return an error message suffix that names the closest of `choices` to `unknown_name`; empty if there are none."""
    choices_by_key = {normalise_name(choice): choice for choice in choices}
    matches = difflib.get_close_matches(normalise_name(unknown_name), choices_by_key, n=1, cutoff=0)
    return f"; the nearest is {choices_by_key[matches[0]]!r}" if matches else ""
