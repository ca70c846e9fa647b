"""`acutance export-model` writes models that give the result of `acutance upscale`."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import SOFT, make_plate, read_image, write_image

from acutance import Shot
from acutance.core.blind.shot import MeasurementSource

# Heights and widths. One is narrower than the model's margin, and none is the size at which it is traced.
SIZES = (64, 48), (33, 61), (7, 5)


def save_shot(kernel=SOFT, **fields):
    shot = Shot.of(kernel)
    region = shot.regions["background"].model_copy(update={"noise": 0.004, "confidence": 0.4})
    shot.model_copy(update={"regions": {"background": region}, "fixed": True} | fields).save("shot.yaml")


def make_image(height, width, *, is_linear):
    image = make_plate(64)[:height, :width].clip(0, 1).astype(np.float32)
    # A burn-in, which is too sharp for the kernel.
    image[10:20:2, 10:30:3] = 1
    if is_linear:
        image **= 2.2
        image[3, 3] = 60
    return image


def load_onnx(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda plate: session.run(["result"], {"plate": plate})[0]


def load_torchscript(path):
    module = torch.jit._serialization.load(path)

    def run_module(plate):
        with torch.jit._fuser.optimized_execution(False):  # noqa: FBT003
            return module(torch.from_numpy(plate)).numpy()

    return run_module


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit.load")
@pytest.mark.parametrize(
    ("name", "colorspace", "blurred_in", "options"),
    [
        ("model.onnx", "linear", "light", ()),
        ("model.onnx", "display", "curve", ("--grain", 0.5, "--sharpness", 0.3)),
        ("model.pt", "linear", "curve", ()),
    ],
)
def test_model_matches_command_at_several_sizes(acutance, name, colorspace, blurred_in, options):
    is_linear = colorspace == "linear"
    save_shot(blurred_in=blurred_in, peak=2.0, measured_from=MeasurementSource(frames=(1,), linear=is_linear))
    acutance("export-model", "--kernel", "shot.yaml", "-o", name, *options)
    run_model = (load_onnx if name.endswith(".onnx") else load_torchscript)(name)
    for size in SIZES:
        image = make_image(*size, is_linear=is_linear)
        write_image("in.exr", image, "float")
        acutance("upscale", "in.exr", "-o", "out.exr", "--kernel", "shot.yaml", "--colorspace", colorspace, *options)
        actual = run_model(np.ascontiguousarray(image.transpose(2, 0, 1)[None]))[0].transpose(1, 2, 0)
        expected = read_image("out.exr")
        assert actual.shape == expected.shape
        assert (np.abs(actual - expected) / np.maximum(expected, 1)).max() < 0.001


@pytest.mark.parametrize(
    ("kernel", "arguments", "message"),
    [
        (SOFT, ("-o", "model.onnx"), "give colorspace linear or display"),
        (SOFT, ("-o", "model.cat", "--colorspace", "linear"), "must end in .onnx"),
        (SOFT._replace(defocus=4), ("-o", "model.onnx", "--colorspace", "linear"), "defocus or a motion blur"),
    ],
)
def test_export_rejects_what_model_cannot_hold(acutance, kernel, arguments, message):
    save_shot(kernel)
    assert message in acutance.get_error("export-model", "--kernel", "shot.yaml", *arguments)
    assert not list(Path().glob("model.*"))
