"""Super-resolution for VFX plates. docs/python.md describes these names, which are imported on first use."""

import importlib
import typing

if typing.TYPE_CHECKING:
    from acutance.core.blind.shot import Shot
    from acutance.core.errors import AcutanceError
    from acutance.kernels.space import Kernel
    from acutance.plugins.arrays import clipart, deblur, degrade, denoise, estimate, halftone, regrain, upscale
    from acutance.plugins.files import read_image, write_image
    from acutance.plugins.graphs import Graph

__all__ = [
    "AcutanceError",
    "Graph",
    "Kernel",
    "Shot",
    "clipart",
    "deblur",
    "degrade",
    "denoise",
    "estimate",
    "halftone",
    "read_image",
    "regrain",
    "upscale",
    "write_image",
]
# The module in `acutance.plugins` of each name that `arrays` does not have.
_MODULE_NAMES = {"Graph": "graphs", "read_image": "files", "write_image": "files"}


def __getattr__(name: str) -> typing.Any:
    if name not in __all__:
        raise AttributeError(f"module 'acutance' has no attribute {name!r}")
    return getattr(importlib.import_module(f"acutance.plugins.{_MODULE_NAMES.get(name, 'arrays')}"), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
