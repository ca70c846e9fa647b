"""`acutance export-model`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from acutance.nodes.upscale.model_export import export_shot_model
from acutance.plugins.cli.exit_codes import SUCCESS
from acutance.plugins.cli.options import OutputOption
from acutance.plugins.cli.streams import print_status


def export_model(
    *,
    kernel: Path,
    output: OutputOption,
    colorspace: Literal["auto", "linear", "display"] = "auto",
    grain: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))] = 1.0,
    sharpness: Annotated[float, Parameter(validator=validators.Number(gte=-2, lte=2))] = 0.0,
    weights: Path | None = None,
) -> int:
    """Bakes one shot's kernel into a 2x RGB model that runs without Python, as ONNX or TorchScript.

    Parameters
    ----------
    kernel
        The shot file, from `acutance estimate`.
    output
        The model to write: `.onnx` for ONNX, or `.pt` for TorchScript.
    colorspace
        Whether the model takes and gives scene-linear or display-encoded values. `auto` follows the measured plate.
    grain
        How much of the plate's grain to keep, from 0 to 1.
    sharpness
        Undo more blur than was measured, or less, from -2 to 2.
    weights
        Your own weights: a file from `acutance train`, or a directory of them.
    """
    linear = None if colorspace == "auto" else colorspace == "linear"
    transform = export_shot_model(
        kernel, Path(output), linear=linear, grain=grain, sharpness=sharpness, weights=weights
    )
    values = "scene-linear" if transform.linear else "display-encoded"
    print_status(f"{output}: takes {values} float32 RGB of (1, 3, height, width), and doubles its size")
    return SUCCESS
