"""Installation of the scripts that run in Natron's Python."""

import sys
from pathlib import Path

from acutance.core.system.atomic import write_atomically, write_text
from acutance.plugins.openfx.icons import draw_icon


def get_default_script_directory() -> Path:
    """Return a directory under `~/.Natron`, which Natron searches recursively for scripts on every platform."""
    return Path.home() / ".Natron" / "Acutance"


def install_scripts(directory: Path) -> None:
    """Copy the scripts into `directory`, with an icon, and a file that holds the path of this Python interpreter."""
    for script in Path(__file__).with_name("scripts").glob("*.py"):
        write_text(directory / script.name, script.read_text(encoding="utf-8"))
    write_text(directory / "acutance_python.txt", sys.executable)
    with write_atomically(directory / "AcutancePaintedUpscale.png") as temporary_path:
        temporary_path.write_bytes(draw_icon("PaintedUpscale"))
