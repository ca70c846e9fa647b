"""Writing a `ShotModel` as ONNX or as TorchScript."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from acutance.core.blind.restoration.shot_model import ShotModel
from acutance.core.errors import AcutanceError, require_extra
from acutance.core.system.atomic import write_atomically

# An operator set from 2022, which hosts' older engines can read.
_ONNX_OPSET = 17
# The model is traced at this size, and runs at any other.
_EXAMPLE_SHAPE = 1, 3, 9, 11


def _write_onnx(model: ShotModel, file: io.BytesIO) -> None:
    with require_extra("export"):
        import onnx  # noqa: F401
    # This exporter shares TorchScript's tracer, so both formats hold the same graph.
    torch.onnx.export(
        model,
        (torch.zeros(_EXAMPLE_SHAPE),),
        file,  # type: ignore[arg-type]
        input_names=["plate"],
        output_names=["result"],
        opset_version=_ONNX_OPSET,
        dynamo=False,
        dynamic_axes={"plate": {2: "height", 3: "width"}, "result": {2: "result_height", 3: "result_width"}},
    )


def _write_torchscript(model: ShotModel, file: io.BytesIO) -> None:
    # torch no longer offers these publicly, and has nothing else that writes TorchScript.
    from torch.jit._serialization import save
    from torch.jit._trace import trace

    save(trace(model, torch.zeros(_EXAMPLE_SHAPE), check_trace=False), file)


_WRITERS: dict[str, Callable[[ShotModel, io.BytesIO], None]] = {".onnx": _write_onnx, ".pt": _write_torchscript}


def write_model(model: ShotModel, path: Path) -> None:
    """Write `model` to `path` atomically, in the format that its suffix names."""
    if path.suffix.lower() not in _WRITERS:
        raise AcutanceError(f"{path}: a model's name must end in .onnx for ONNX, or .pt for TorchScript")
    file = io.BytesIO()
    # The tracer warns of each margin that it freezes, and those are the same at any size.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        _WRITERS[path.suffix.lower()](model.eval(), file)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(file.getvalue())
