"""Location and installation of the OpenFX bundle."""

import os
from importlib.util import find_spec
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import check_writable, write_atomically
from acutance.core.system.platform_api import AS_ADMINISTRATOR, OFX_ARCHITECTURE, OFX_DIRECTORY, PLUGIN_INSTALL_ADVICE
from acutance.plugins.openfx.icons import draw_icon
from acutance.plugins.openfx.manifest import build_manifest
from acutance.plugins.openfx.panel_registry import IDENTIFIER_PREFIX, get_panels

_BINARY_NAME = "Acutance.ofx"
_SYSTEM_INSTALL_ADVICE = f"run `acutance plugin install` {AS_ADMINISTRATOR}, which can write to {OFX_DIRECTORY}"


def get_search_directories() -> list[Path]:
    """Return the directories that hosts search for plugins."""
    return [Path(entry) for entry in os.environ.get("OFX_PLUGIN_PATH", "").split(os.pathsep) if entry] + [OFX_DIRECTORY]


def get_user_directory() -> Path:
    """Return the fallback directory for a user who cannot write to any search directory."""
    return Path.home() / ".OFX" / "Plugins"


def choose_default_directory() -> Path:
    """Return the first writable search directory, or else the user's directory."""
    for directory in get_search_directories():
        try:
            check_writable(directory, directory)
        except AcutanceError:
            continue
        return directory
    return get_user_directory()


def get_search_path_advice(directory: Path) -> str:
    """Return advice on making hosts search `directory`, or an empty string if they already do."""
    if directory in get_search_directories():
        return ""
    return f"hosts do not search that directory: add {directory} to OFX_PLUGIN_PATH, or {_SYSTEM_INSTALL_ADVICE}"


def get_binary_path(directory: Path) -> Path:
    return directory / f"{_BINARY_NAME}.bundle" / "Contents" / OFX_ARCHITECTURE / _BINARY_NAME


def get_resource_directory(directory: Path) -> Path:
    return get_binary_path(directory).parents[1] / "Resources"


def get_manifest_path(directory: Path) -> Path:
    return get_resource_directory(directory) / "manifest"


def locate_shim() -> Path:
    """Return the path of the compiled shim in this installation."""
    spec = find_spec("acutance.plugins.openfx._shim")
    if spec is None or spec.origin is None:
        raise AcutanceError(f"this install has no OpenFX plugin; {PLUGIN_INSTALL_ADVICE}")
    return Path(spec.origin)


def install(directory: Path) -> Path:
    """Install the bundle in `directory`, and return its path.

    The binary is always rewritten, since hosts describe a plugin again only if it is newer than their cache.
    """
    try:
        check_writable(get_binary_path(directory).parent, directory)
    except AcutanceError as error:
        raise AcutanceError(f"{error}; choose another directory with --to, or run this {AS_ADMINISTRATOR}") from error
    # Hosts look for an icon under a plugin's identifier, and Natron also under the name of its menu.
    icon_names = (*get_panels(), "Acutance")
    for path, content in (
        *(
            (get_resource_directory(directory) / f"{name}.png", draw_icon(name.removeprefix(IDENTIFIER_PREFIX)))
            for name in icon_names
        ),
        (get_manifest_path(directory), build_manifest()),
        (get_binary_path(directory), locate_shim().read_bytes()),
    ):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return get_binary_path(directory).parents[2]
