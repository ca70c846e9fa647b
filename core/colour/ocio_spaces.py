"""Named colour spaces, from the config that `$OCIO` names and otherwise from OpenColorIO's built-in studio config."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import OpenImageIO as oiio
import PyOpenColorIO as ocio

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.colour.ocio_config import OCIO_ERRORS, get_config_variable, load_config
from acutance.core.errors import AcutanceError
from acutance.core.system.utf8 import escape_invalid_utf8

BUILTIN_CONFIG = "ocio://studio-config-latest"
LINEAR_709 = "lin_rec709_scene"
DATA_ID = "data"
_PIXELS_PER_TASK = 2**18


class NamedSpace(NamedTuple):
    """A colour space's canonical name, and the path or URI of the config that defines it."""

    config_name: str
    name: str


class FileRuleMatch(NamedTuple):
    """The space that a file rule assigns. `is_extension_only`: the rule matches every file with that extension."""

    space: str
    is_extension_only: bool


get_config = cache(load_config)


def get_config_name() -> str:
    """Return the absolute path or URI of the active config."""
    name = get_config_variable() or BUILTIN_CONFIG
    return name if name.startswith("ocio://") else str(Path(name).absolute())


def list_space_names() -> list[str]:
    return list(get_config(get_config_name()).getColorSpaceNames())


def find_space(name: str) -> NamedSpace | None:
    """Look up a name, alias, role or interop ID in the active config, then in the built-in one."""
    for config_name in dict.fromkeys((get_config_name(), BUILTIN_CONFIG)):
        if canonical_name := _find_canonical_name(config_name, escape_invalid_utf8(name)):
            return NamedSpace(config_name, canonical_name)
    return None


@cache
def _find_canonical_name(config_name: str, name: str) -> str | None:
    config = get_config(config_name)
    space = config.getColorSpace(name)
    # The search by ID raises for a name that is not valid as one.
    with suppress(*OCIO_ERRORS):
        space = space or config.findColorSpaceForID(name)
    return str(space.getName()) if space else None


def match_file_rule(path: Path) -> FileRuleMatch | None:
    """Return what `$OCIO`'s file rules, other than the default one, assign to `path`."""
    if not os.environ.get("OCIO"):
        return None
    config = get_config(get_config_name())
    if config.filepathOnlyMatchesDefaultRule(escape_invalid_utf8(path)):
        return None
    space, rule_index = config.getColorSpaceFromFilepath(escape_invalid_utf8(path))
    _, generic_rule_index = config.getColorSpaceFromFilepath(f"/_/_{escape_invalid_utf8(path.suffix)}")
    return FileRuleMatch(_find_canonical_name(get_config_name(), space) or space, rule_index == generic_rule_index)


def is_data_space(space: NamedSpace) -> bool:
    return bool(get_config(space.config_name).getColorSpace(space.name).isData())


@cache
def get_interop_id(space: NamedSpace) -> str:
    """Return the space's own interop ID, else that of a built-in space with the same transform, else ``""``."""
    if is_data_space(space):
        return DATA_ID
    config, builtin = get_config(space.config_name), get_config(BUILTIN_CONFIG)
    if declared_id := config.getColorSpace(space.name).getInteropID():
        return str(declared_id)
    # This raises if the config has no known relation to the built-in one.
    with suppress(*OCIO_ERRORS):
        if builtin_name := ocio.Config.LocateBuiltinColorSpace(config, space.name, builtin):
            return str(builtin.getColorSpace(builtin_name).getInteropID())
    return ""


def generate_local_id(space: NamedSpace) -> str:
    """Return an ID of the form `CONFIG:local:SPACE`, or ``""`` if the config has no name."""
    config = get_config(space.config_name)
    return str(config.generateLocalIDForColorSpace(space.name)) if config.getName() else ""


def transform_pixels(rgb: Pixels, source: NamedSpace, target: NamedSpace) -> Pixels:
    """Return (h, w, 3) unpremultiplied pixels converted between two spaces, which may be in different configs."""
    return rgb if source == target else apply_processor(_get_processor(source, target), rgb)


def apply_processor(processor: Any, rgb: Pixels) -> Pixels:
    """Return (h, w, 3) `rgb` through the OpenColorIO CPU `processor`, on every thread."""
    result = np.array(rgb, np.float32, order="C")
    pixels = result.reshape(-1, 3)
    chunks = [pixels[band] for band in split_into_bands(len(pixels), _PIXELS_PER_TASK)]
    if len(chunks) == 1:
        processor.applyRGB(pixels)
        return result
    with ThreadPoolExecutor(oiio.get_int_attribute("threads")) as pool:
        list(pool.map(processor.applyRGB, chunks))
    return result


@cache
def _get_processor(source: NamedSpace, target: NamedSpace) -> Any:
    source_config, target_config = get_config(source.config_name), get_config(target.config_name)
    try:
        if source.config_name == target.config_name:
            return source_config.getProcessor(source.name, target.name).getDefaultCPUProcessor()
        interchange = _find_interchange_spaces(get_config_name())
        steps = (
            source_config.getProcessor(source.name, interchange[source.config_name]),
            target_config.getProcessor(interchange[target.config_name], target.name),
        )
        group = ocio.GroupTransform([step.createGroupTransform() for step in steps])
        return get_config(BUILTIN_CONFIG).getProcessor(group).getDefaultCPUProcessor()
    except OCIO_ERRORS as error:
        reason = " ".join(str(error).split())
        raise AcutanceError(f"{get_config_name()}: cannot convert {source.name} to {target.name}: {reason}") from error


def _find_interchange_spaces(config_name: str) -> dict[str, str]:
    """Return the names, by config, of one scene-referred space that both a config and the built-in one define."""
    config, builtin = get_config(config_name), get_config(BUILTIN_CONFIG)
    scene_space = next(config.getColorSpaceNames(ocio.SEARCH_REFERENCE_SPACE_SCENE, ocio.COLORSPACE_ALL))
    try:
        names = ocio.Config.IdentifyInterchangeSpace(config, scene_space, builtin, LINEAR_709)
    except OCIO_ERRORS:
        # A config that defines only transfer functions works in one gamut, which by convention is Rec. 709.
        names = "scene_linear", LINEAR_709
    return dict(zip((config_name, BUILTIN_CONFIG), names, strict=True))
