"""Trained weights: the shipped files, which are in this directory, and a studio's own."""

import json
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import write_atomically
from acutance.core.system.device import DeviceName, select_device
from acutance.core.system.path_status import is_directory
from acutance.core.system.utf8 import use_utf8_path

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parent


class Network(torch.nn.Module):
    """A trainable model. `settings` are its constructor's arguments, which are stored with its weights."""

    name: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def from_version_1(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Convert the `tensors` of a version 1 file to those that this network needs."""
        return tensors


def save_weights(network: Network, path: Path, history: list[dict[str, Any]]) -> None:
    """Write `network` to `path`. `history` has an entry for each training run: its recipe, data and time."""
    record = {"version": FORMAT_VERSION, "model": network.name, "settings": network.settings, "history": history}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {"acutance": json.dumps(record)}))


def read_record(path: Path) -> dict[str, Any]:
    """Return the metadata of the weights file at `path`: version, model, settings and history."""
    try:
        with use_utf8_path(path) as link, safe_open(link, "pt") as file:
            record: dict[str, Any] = json.loads((file.metadata() or {})["acutance"])
    except FileNotFoundError as error:
        raise AcutanceError(f"{path}: no such weights file") from error
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise AcutanceError(f"{path}: not a weights file from `acutance train`, or a corrupt one") from error
    if record["version"] > FORMAT_VERSION:
        raise AcutanceError(f"{path}: weights format {record['version']} needs a newer Acutance")
    return record


def locate_weights(model: str, custom: Path | None = None) -> Path:
    """Return the file for `model`. `custom` is a file or a directory, and models that it lacks are the shipped ones."""
    if custom is None:
        return SHIPPED / f"{model}.safetensors"
    candidates = sorted(custom.glob("*.safetensors")) if is_directory(custom) else [custom]
    if not candidates:
        raise AcutanceError(f"{custom}: no .safetensors files in this directory")
    matching = [path for path in candidates if read_record(path)["model"] == model]
    if len(matching) > 1:
        raise AcutanceError(f"{custom}: both {matching[0].name} and {matching[1].name} hold the {model}; keep one")
    return matching[0] if matching else locate_weights(model)


def read_network[N: Network](network_class: type[N], path: Path) -> N:
    """Return a new, trainable network with the settings and weights of the file at `path`."""
    record = read_record(path)
    if record["model"] != network_class.name:
        raise AcutanceError(f"{path}: holds the {record['model']}, not the {network_class.name}")
    try:
        network = network_class(**record["settings"])
        with use_utf8_path(path) as link, safe_open(link, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)
        network.load_state_dict(network.from_version_1(tensors) if record["version"] == 1 else tensors)
    except (TypeError, KeyError, RuntimeError) as error:
        raise AcutanceError(f"{path}: the weights do not fit the {network_class.name}") from error
    return network


def load_network[N: Network](network_class: type[N], custom: Path | None = None, device: DeviceName = "auto") -> N:
    """Return a frozen network on `device`, which callers share until its file changes."""
    path = locate_weights(network_class.name, custom)
    return cast(N, _load_frozen(cast(Hashable, network_class), path, path.stat().st_mtime_ns, select_device(device)))


@lru_cache(maxsize=16)
def _load_frozen(network_class: type[Network], path: Path, _modified_time: int, device: torch.device) -> Network:
    network = read_network(network_class, path).eval().requires_grad_(requires_grad=False)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
