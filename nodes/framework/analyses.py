"""Analyses stored on disk for the other chunks of a job. Each file's first line is a checksum of the rest."""

from pathlib import Path

from acutance.core.system.atomic import write_text
from acutance.nodes.framework.digests import compute_digest


def save_analysis(path: Path, text: str) -> None:
    """Write the analysis `text` to `path` atomically, after its checksum."""
    write_text(path, _format_checksum_line(text) + text)


def load_analysis(path: Path) -> str | None:
    """Return the analysis in `path`, or None if it is missing, unreadable or corrupt, so that it is measured again."""
    try:
        first_line, newline, text = path.read_text(encoding="utf-8").partition("\n")
    except OSError, UnicodeDecodeError:
        return None
    return text if first_line + newline == _format_checksum_line(text) else None


def _format_checksum_line(text: str) -> str:
    return f"# checksum {compute_digest(text)}\n"
