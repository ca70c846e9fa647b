"""Cryptomatte manifests that an EXR stores in sidecar files."""

from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Annotated

import OpenImageIO as oiio
from pydantic import StringConstraints, TypeAdapter, ValidationError

from acutance.core.system.utf8 import use_utf8_path

_MANIFEST_SCHEMA = TypeAdapter(dict[str, Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{8}$")]])
_MAX_MANIFEST_BYTES = 256 * 2**20


def embed_manifests(path: Path, header: oiio.ImageSpec) -> None:
    """Move each sidecar manifest of the image `path` into `header`, so that outputs contain it."""
    for key, sidecar_path in _find_sidecars(path, header).items():
        manifest_key = key.replace("/manif_file", "/manifest")
        # Without a manifest, mattes can still be selected by exact name, so a missing one is not an error.
        if manifest := header.get_string_attribute(manifest_key) or _read_manifest(sidecar_path):
            header.attribute(manifest_key, manifest)
            header.extra_attribs.remove(key)


def list_manifest_files(path: Path) -> list[Path]:
    """Return the sidecar manifests that the EXR `path` refers to, or none if it cannot be read."""
    with use_utf8_path(path) as link:
        reader = oiio.ImageInput.open(str(link))
    sidecar_paths: list[Path] = []
    part_index = 0
    while reader and reader.seek_subimage(part_index, 0):
        sidecar_paths += _find_sidecars(path, reader.spec()).values()
        part_index += 1
    oiio.geterror()
    return sidecar_paths


def _read_manifest(path: Path) -> str | None:
    """Return the text of `path` if it is a manifest: a JSON object from names to hashes of 8 hexadecimal digits."""
    with suppress(OSError, ValidationError):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        _MANIFEST_SCHEMA.validate_json(text)
        return text
    return None


def _find_sidecars(path: Path, header: oiio.ImageSpec) -> dict[str, Path]:
    """Return the manifest files that `header` refers to, by attribute name.

    The header is untrusted, so only regular files at or below the directory of `path` count, with links resolved.
    """
    names = [attribute.name for attribute in header.extra_attribs]
    keys = [name for name in names if name.startswith("cryptomatte/") and name.endswith("/manif_file")]
    if not keys:
        return {}
    # An image that is itself a link has its manifest beside either the link or its target.
    directories = dict.fromkeys((path.parent.resolve(), path.resolve().parent))
    sidecars: dict[str, Path] = {}
    for key, directory in product(keys, directories):
        with suppress(OSError, ValueError):
            sidecar = (directory / header.get_string_attribute(key).replace("\\", "/")).resolve()
            if (
                sidecar.is_relative_to(directory)
                and sidecar.is_file()
                and sidecar.stat().st_size <= _MAX_MANIFEST_BYTES
            ):
                sidecars.setdefault(key, sidecar)
    return sidecars
