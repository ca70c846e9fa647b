"""What the OpenColorIO config that `$OCIO` names depends on: its files and its environment variables."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import PyOpenColorIO as ocio

from acutance.core.errors import AcutanceError
from acutance.core.system.path_status import is_file
from acutance.core.system.platform_api import enable_utf8_file_names
from acutance.core.system.utf8 import escape_invalid_utf8

OCIO_ERRORS = (ocio.Exception, ocio.ExceptionMissingFile)
# OpenColorIO's own variables that can change a conversion.
_LIBRARY_VARIABLES = ("OCIO_INACTIVE_COLORSPACES", "OCIO_OPTIMIZATION_FLAGS")
_CONTEXT_VARIABLE = re.compile(r"\$\{?(\w+)|%(\w+)%")

# OpenColorIO finds no config in a directory such as C:\Users\Zoë without this.
enable_utf8_file_names()


@dataclass(frozen=True)
class StudioConfig:
    """A config as resolved in this process's environment.

    `name` is an absolute path, or the `ocio://` name of a built-in config. `files` are the config's own and each LUT
    of its that exists. `variables` are those that it uses, such as `$SHOT` in a search path, and that are set.
    """

    name: str
    files: tuple[Path, ...]
    variables: dict[str, str]
    _config: Any = field(repr=False)

    def get_rule_space(self, path: Path) -> str:
        """Return the colour space that the config's file rules assign to `path`."""
        return str(self._config.getColorSpaceFromFilepath(escape_invalid_utf8(path))[0])


def get_config_variable() -> str:
    """Return `$OCIO`, or an empty string if it is unset."""
    name = os.environ.get("OCIO", "")
    absolute_name = Path(name).absolute() if name and not name.startswith("ocio://") else name
    if escape_invalid_utf8(absolute_name) != str(absolute_name):
        raise AcutanceError(
            f"{escape_invalid_utf8(absolute_name)}: OpenColorIO needs a UTF-8 name; point $OCIO at a link that has one"
        )
    return name


def load_studio_config() -> StudioConfig | None:
    """Return the config that `$OCIO` names, as it currently is on disk, or None if that is unset."""
    name = get_config_variable()
    if not name:
        return None
    if name.startswith("ocio://"):
        return _inspect_config(name, None, frozenset(os.environ.items()))
    path = Path(name).absolute()
    return _inspect_config(str(path), path.read_bytes() if is_file(path) else b"", frozenset(os.environ.items()))


def load_config(name: str) -> Any:
    """Load the config at a path or an `ocio://` URI. Raise `AcutanceError` if it is missing or invalid."""
    if not name.startswith("ocio://") and not is_file(Path(name)):
        raise AcutanceError(f"{name}: $OCIO names this config, but there is no such file")
    try:
        return ocio.Config.CreateFromFile(name)
    except OCIO_ERRORS as error:
        raise AcutanceError(f"{name}: not a usable OpenColorIO config: {' '.join(str(error).split())}") from error


@lru_cache(maxsize=1)
def _inspect_config(name: str, content: bytes | None, _environment: frozenset[tuple[str, str]]) -> StudioConfig:
    config = load_config(name)
    transforms = list(_iterate_transforms(config))
    files = [] if content is None else [Path(name)]
    for lut in sorted({transform.getSrc() for transform in transforms if isinstance(transform, ocio.FileTransform)}):
        # A missing LUT matters only to a conversion that needs it, which then fails with its name.
        with suppress(*OCIO_ERRORS):
            files.append(Path(config.getCurrentContext().resolveFileLocation(lut)))
    text = " ".join([config.getSearchPath(), *map(repr, transforms)])
    variable_names = {
        *_LIBRARY_VARIABLES,
        *config.getEnvironmentVarNames(),
        *map("".join, _CONTEXT_VARIABLE.findall(text)),
    }
    return StudioConfig(
        name, tuple(files), {key: os.environ[key] for key in sorted(variable_names) if key in os.environ}, config
    )


def _iterate_transforms(config: Any) -> Iterator[Any]:
    """Yield the transforms of all colour spaces, view transforms, named transforms and looks, with groups expanded."""
    stack = [
        transform
        for owners, directions in (
            (config.getColorSpaces(ocio.SEARCH_REFERENCE_SPACE_ALL, ocio.COLORSPACE_ALL), ocio.ColorSpaceDirection),
            (config.getViewTransforms(), ocio.ViewTransformDirection),
            (config.getNamedTransforms(ocio.NAMEDTRANSFORM_ALL), ocio.TransformDirection),
        )
        for owner in owners
        for transform in map(owner.getTransform, directions.__members__.values())
    ]
    for look in config.getLooks():
        stack += [look.getTransform(), look.getInverseTransform()]
    while stack:
        transform = stack.pop()
        if isinstance(transform, ocio.GroupTransform):
            stack += list(transform)
        elif transform is not None:
            yield transform
