"""Training runs, their checkpoints, and the weights that they write."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import SOFT, compute_psnr, make_plate, read_image, write_image

from acutance.core.weights import locate_weights, read_record
from acutance.training import BLIND_STAGES, MODELS
from acutance.training.loop import TrainingConfig, train

pytestmark = pytest.mark.usefixtures("small_chunks")


@pytest.mark.parametrize("model", MODELS)
def test_shipped_weights_are_small_and_record_their_history(model):
    path = locate_weights(model)
    assert path.stat().st_size < 2_000_000
    assert all(entry["recipe"] and entry["data"] and entry["minutes"] > 0 for entry in read_record(path)["history"])


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_model_can_be_fine_tuned(acutance, data_directory, model):
    acutance("train", model, "--data", data_directory, "--steps", 2, "-o", "tuned.safetensors")
    tuned = load_file("tuned.safetensors")
    shipped = load_file(locate_weights(model))
    assert 0 < max(float((tuned[name] - shipped[name]).abs().max()) for name in shipped) < 0.01
    assert read_record(Path("tuned.safetensors"))["history"][-1]["data"] == ["data"]


@pytest.mark.slow
def test_trained_network_can_grow_but_not_shrink(acutance, data_directory):
    write_image("in.exr", make_plate(24))
    command = "train", "generator", "--data", data_directory, "--steps", 1
    acutance(*command, "--setting", "pairs=[4,4,4]", "-o", "deep.safetensors")
    acutance("upscale", "in.exr", "-o", "shipped.exr")
    acutance("upscale", "in.exr", "-o", "deep.exr", "--weights", "deep.safetensors")
    assert read_record(Path("deep.safetensors"))["settings"]["pairs"] == [4, 4, 4]
    assert compute_psnr(read_image("deep.exr"), read_image("shipped.exr").clip(0, 1)) > 45
    assert "only grow" in acutance.get_error(*command, "--setting", "width=8", "-o", "narrow.safetensors")


@pytest.mark.slow
def test_resumed_run_equals_uninterrupted_run(tmp_path, data_directory):
    uninterrupted = TrainingConfig(
        model="generator",
        data_directories=[data_directory],
        output_path=tmp_path / "uninterrupted",
        steps=3,
        seed=5,
        from_scratch=True,
        settings={"width": 8},
    )
    resumed = replace(uninterrupted, output_path=tmp_path / "resumed")
    train([uninterrupted])
    assert train([replace(resumed, minutes=1e-9)])[0]["steps"] == 1
    train([resumed], resume=True)
    expected = load_file(uninterrupted.output_path)
    actual = load_file(resumed.output_path)
    assert all(torch.equal(actual[name], expected[name]) for name in expected)


@pytest.mark.slow
def test_blind_trains_every_dependent_model_and_resumes(acutance, data_directory):
    command = "train", "blind", "--data", data_directory, "-o", "studio"
    acutance(*command, "--steps", 1)
    assert "--resume" in acutance.get_error(*command, "--steps", 2)
    acutance(*command, "--steps", 2, "--resume")
    for models, _ in BLIND_STAGES:
        for model in models:
            *earlier_entries, entry = read_record(Path(f"studio/{model}.safetensors"))["history"]
            assert earlier_entries == read_record(locate_weights(model))["history"]
            assert entry["steps"] == 2
            assert {model, *entry.get("trained_with", ())} == set(models)


@pytest.mark.slow
def test_custom_weights_are_used_and_not_overwritten(acutance, data_directory):
    write_image("in.exr", make_plate(24))
    options = "--steps", 1, "--scratch", "--setting", "width=8"
    command = "train", "generator", "--data", data_directory, *options, "-o", "custom/g.safetensors"
    acutance(*command)
    assert "--resume" in acutance.get_error(*command)
    acutance("upscale", "in.exr", "-o", "shipped.exr", "--kernel", SOFT)
    acutance("upscale", "in.exr", "-o", "custom.exr", "--kernel", SOFT, "--weights", "custom")
    assert not np.allclose(read_image("custom.exr"), read_image("shipped.exr"), atol=1e-3)


@pytest.mark.slow
def test_nan_weights_fail_frame_and_write_no_file(acutance):
    path = locate_weights("generator")
    nan_tensors = {name: tensor * np.nan for name, tensor in load_file(path).items()}
    save_file(nan_tensors, "nan.safetensors", {"acutance": json.dumps(read_record(path))})
    write_image("in.exr", make_plate(24))
    assert "not finite" in acutance.get_error("upscale", "in.exr", "-o", "out.exr", "--weights", "nan.safetensors")
    assert not Path("out.exr").exists()
