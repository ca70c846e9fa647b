"""The layout of a panel's status text."""

import textwrap
from collections.abc import Sequence

STATUS_LINE_COUNT = 5
# In characters. Hosts do not wrap labels.
_LINE_WIDTH = 62
# A matte's name must remain plain text in Natron, which renders HTML, and in Nuke, which substitutes TCL.
_MARKUP_REPLACEMENTS = str.maketrans("<>&[]$\\", "\u2039\u203a\uff06()\uff04\u2216")
# HTML would collapse an empty line.
_BLANK_LINE = "\u00a0"
_OVERFLOW_LINE = "\u2026 the tooltip has the rest."


def escape_markup(text: str) -> str:
    """Return `text` with each character that a host would interpret replaced by one that looks similar."""
    return text.translate(_MARKUP_REPLACEMENTS)


def wrap_status(lines: Sequence[str]) -> list[str]:
    """Return `lines` escaped, and wrapped to the width of a panel."""
    return [row for line in lines for row in textwrap.wrap(escape_markup(line), _LINE_WIDTH)]


def format_label_text(lines: Sequence[str]) -> str:
    """Return `lines` padded or truncated to `STATUS_LINE_COUNT` rows, so that the controls below never move."""
    rows = wrap_status(lines)
    if len(rows) > STATUS_LINE_COUNT:
        rows = [*rows[: STATUS_LINE_COUNT - 1], _OVERFLOW_LINE]
    # Natron crops a few pixels from the bottom of a label, so the last line is empty.
    return "".join(row + "\n" for row in rows + [_BLANK_LINE] * (STATUS_LINE_COUNT - len(rows)))
