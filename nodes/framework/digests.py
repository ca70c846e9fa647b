"""Digests of settings, files, plates and code, from which a frame's digest is derived."""

import hashlib
import json
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import mmh3
import numpy as np
from pydantic import BaseModel

from acutance.core.colour.ocio_config import load_studio_config
from acutance.core.io.sequence import SequencePattern
from acutance.core.plate.model import Plate
from acutance.core.system.path_status import is_directory

_RENDERING_PACKAGES = ("acutance.core", "acutance.kernels", "acutance.nodes")
_CODE_SUFFIXES = (".py", ".so", ".pyd")


def compute_digest(value: object) -> str:
    """Return a 20-digit hex digest of `value`, as JSON. A path represents its files' contents, not their location."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_to_json).encode()).hexdigest()[:20]


def _to_json(value: object) -> object:
    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(compute_digest, value))
    if not isinstance(value, Path):
        return str(value)
    if is_directory(value):
        return {path.relative_to(value).as_posix(): compute_file_digest(path) for path in value.rglob("*")}
    pattern = SequencePattern.find(value)
    return {
        frame: compute_file_digest(pattern.get_frame_path(frame)) for frame in pattern.names
    } or compute_file_digest(value)


def find_paths(value: object) -> Iterator[Path]:
    """Yield the paths in `value`, including those inside lists, mappings and models."""
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | BaseModel):
        yield from find_paths(list(dict(value).values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from find_paths(item)


def compute_file_digest(path: Path) -> str | None:
    """Return a digest of the contents of `path`, or None if it is unreadable. The file's reader reports that error."""
    try:
        status = path.stat()
        return _compute_content_digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


# Large enough for the LUTs of a big colour config, which are looked up at every frame.
@lru_cache(maxsize=4096)
def _compute_content_digest(path: Path, *_status: int) -> str:
    """Return the SHA-256 of `path`. `_status` is part of the cache key, so a modified file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_plate_digest(plate: Plate) -> str:
    """Return a digest of the pixels, channels, windows and colour space of `plate`."""
    # Not a cryptographic hash, which would take several times as long.
    hasher = mmh3.mmh3_x64_128()
    for part in plate.parts:
        for plane in part.channels.values():
            hasher.update(np.ascontiguousarray(plane[:]).data)
    layout = [(list(part.channels), part.data_window, part.display_window) for part in plate.parts]
    return compute_digest([hasher.digest().hex(), layout, plate.colorspace])


def compute_colour_config_digest() -> str:
    """Return a digest of the colour config that `$OCIO` names, with its LUTs and the variables that it uses."""
    config = load_studio_config()
    return compute_digest(
        config and [[compute_file_digest(path) for path in config.files] or config.name, config.variables]
    )


@cache
def compute_code_digest(node_class: type) -> str:
    """Return a digest of the code that renders `node_class`: Acutance's, and any studio package's among its bases.

    The version alone would miss edits to a checkout that is installed in place.
    """
    package_names = {base.__module__.partition(".")[0] for base in node_class.__mro__ if issubclass(base, BaseModel)}
    studio_digests = [_compute_package_digest(name) for name in sorted(package_names - {"acutance", "pydantic"})]
    return compute_digest([version("acutance"), *map(_compute_package_digest, _RENDERING_PACKAGES), studio_digests])


@cache
def _compute_package_digest(name: str) -> str:
    """Return a digest of module `name` or, for a package, of all its source files and extension modules."""
    module = sys.modules.get(name) or import_module(name)
    directories = [Path(directory) for directory in getattr(module, "__path__", ())]
    paths = [path for directory in directories for path in directory.rglob("*") if path.suffix in _CODE_SUFFIXES]
    if not directories and getattr(module, "__file__", None):
        paths = [Path(str(module.__file__))]
    # Sorted by content, since the order of names differs between systems.
    return compute_digest(sorted(filter(None, map(compute_file_digest, paths))))
