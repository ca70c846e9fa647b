"""Installation checks. Each returns a summary, or raises an exception with the cause."""

import platform
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acutance.core.errors import AcutanceError
from acutance.core.system.path_status import is_file
from acutance.training import MODELS

_REINSTALL = "install Acutance again"
_INSTALL_PLUGIN = "run `acutance plugin install`"


class CheckResult(NamedTuple):
    """The result of one check. `remedy` is empty if the check passed, or if an optional part `is_absent`."""

    subject: str
    text: str
    remedy: str = ""
    is_absent: bool = False


class _NotInstalledError(AcutanceError):
    """An optional part is absent, which is no fault."""


def run_checks(plugin_directory: Path | None) -> Iterator[CheckResult]:
    """Yield the result of each check. `plugin_directory` overrides the search for the OpenFX bundle."""
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("system", lambda: f"{platform.platform()}, Python {platform.python_version()}", _REINSTALL),
        ("libraries", _check_libraries, _REINSTALL),
        ("colour", _check_colour, "point $OCIO at a working config, or unset it"),
        ("weights", _check_weights, _REINSTALL),
        ("device", _check_device, "fix the GPU's driver, or pass --device cpu"),
        ("bundle", lambda: _check_bundle(plugin_directory), _INSTALL_PLUGIN),
        ("worker", _check_worker, _REINSTALL),
    ]
    for subject, check, remedy in checks:
        try:
            yield CheckResult(subject, check())
        except _NotInstalledError as error:
            yield CheckResult(subject, f"not installed; {error}", is_absent=True)
        except Exception as error:
            # A broken installation can raise any exception, and the remaining checks must still run.
            yield CheckResult(subject, str(error) if isinstance(error, AcutanceError) else repr(error), remedy)


def _check_libraries() -> str:
    names = "torch", "numpy", "numba", "OpenImageIO"
    for name in *names, "scipy", "maxflow", "OpenEXR", "PyOpenColorIO":
        import_module(name)
    from acutance.nodes.jobs.registry import load_node_classes

    node_count = len(load_node_classes())
    return ", ".join(f"{name} {version(name)}" for name in ("acutance", *names)) + f"; {node_count} nodes"


def _check_colour() -> str:
    from acutance.core.colour import conversion as colour

    grey = colour.convert_pixels(np.full((1, 1, 3), 0.18, np.float32), colour.LINEAR, colour.DISPLAY)
    return f"middle grey shows as {grey[0, 0, 1]:.2f}"


def _check_weights() -> str:
    from safetensors.torch import load_file

    from acutance.core.weights import locate_weights, read_record

    for path in map(locate_weights, MODELS):
        read_record(path)
        if not all(tensor.isfinite().all() for tensor in load_file(path).values()):
            raise AcutanceError(f"{path}: corrupt, with non-finite weights")
    return ", ".join(MODELS)


def _check_device() -> str:
    import torch

    from acutance.core.system.device import select_device
    from acutance.core.system.threads import get_default_thread_count

    device = select_device()
    torch.ones(1, device=device).add_(1).item()
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    thread_count = get_default_thread_count()
    return f"CPU, {thread_count} thread{'' if thread_count == 1 else 's'}"


def _locate_optional_shim() -> Path:
    from acutance.plugins.openfx.bundle import locate_shim

    try:
        return locate_shim()
    except AcutanceError as error:
        raise _NotInstalledError(error) from error


def _check_bundle(plugin_directory: Path | None) -> str:
    from acutance.plugins.openfx import bundle
    from acutance.plugins.openfx.manifest import build_manifest

    directories = (
        [plugin_directory] if plugin_directory else [*bundle.get_search_directories(), bundle.get_user_directory()]
    )
    directory = next((directory for directory in directories if is_file(bundle.get_binary_path(directory))), None)
    if directory is None:
        _locate_optional_shim()
        raise _NotInstalledError(f"for Natron, Nuke or Resolve, {_INSTALL_PLUGIN}")
    if (
        bundle.get_binary_path(directory).read_bytes() != bundle.locate_shim().read_bytes()
        or bundle.get_manifest_path(directory).read_bytes() != build_manifest()
    ):
        raise AcutanceError(f"the one in {directory} is not from this install, {sys.executable}")
    return "; ".join(filter(None, [str(directory), bundle.get_search_path_advice(directory)]))


def _check_worker() -> str:
    from acutance.plugins.openfx.manifest import WORKER_COMMAND
    from acutance.plugins.openfx.probe import upscale_through_worker

    ramp = np.linspace(0.1, 0.9, 32 * 32 * 4, dtype=np.float32).reshape(32, 32, 4)
    result = upscale_through_worker(_locate_optional_shim(), WORKER_COMMAND, ramp)
    if not np.abs(result.reshape(32, 2, 32, 2, 4).mean((1, 3)) - ramp).max() < 0.02:
        raise AcutanceError("the upscaled test image does not match its input")
    return "upscaled a test image"
