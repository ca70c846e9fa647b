"""Files that released versions wrote still open. Those in `released/` are from commits 13ff510 and 2be0957."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from support import compute_psnr, draw_icon, load_photograph, read_image, write_image

import acutance as api
from acutance import Kernel, Shot
from acutance.core.weights import read_record
from acutance.kernels.shape import compute_effective_sigma

RELEASED = Path(__file__).with_name("released")


def test_version_1_shot_file_loads_and_round_trips(here):
    shot = Shot.load(RELEASED / "shot.yaml")
    region = shot.regions["background"]
    assert (region.kernel, region.noise, region.confidence) == (Kernel("disk", (1.49, 1.32), 175), 0.0008, 0.98)
    assert (shot.exposure, shot.blurred_in, shot.measured_from.frames) == (0.26, "file", (1,))
    shot.save("again.yaml")
    assert Shot.load("again.yaml") == shot


def test_version_2_shot_file_loads_whole_and_round_trips(here):
    stored = yaml.safe_load((RELEASED / "shot_version_2.yaml").read_text())
    shot = Shot.load(RELEASED / "shot_version_2.yaml")
    assert yaml.safe_load(shot.to_yaml()) == stored | {"version": 3}
    assert Shot.from_text(shot.to_yaml(), "again") == shot


@pytest.mark.slow
def test_version_1_shot_file_and_generator_reproduce_released_render(acutance):
    options = "--kernel", RELEASED / "shot.yaml", "--weights", RELEASED / "generator.safetensors"
    acutance("upscale", RELEASED / "plate.exr", "-o", "out.exr", *options)
    assert compute_psnr(read_image("out.exr"), read_image(RELEASED / "rendered.exr").clip(0, 1)) > 42


@pytest.mark.slow
@pytest.mark.parametrize(("space", "domain"), [("linear", "light"), ("display", "curve")])
def test_version_1_kernel_applies_to_stored_values_at_full_strength(here, space, domain):
    region = "regions: {background: {base: disk, sigmas: [1.5, 1.5], confidence: 0.2"
    Path("old.yaml").write_text(f"version: 1\n{region}}}}}")
    Path("new.yaml").write_text(f"version: 2\nblurred_in: {domain}\n{region}, strength: 1}}}}")
    actual, expected = (
        api.upscale(read_image(RELEASED / "plate.exr"), kernel=f"{name}.yaml", colorspace=space)
        for name in ("old", "new")
    )
    assert np.array_equal(actual, expected)


@pytest.mark.slow
def test_version_1_estimator_reproduces_released_estimate():
    actual = api.estimate(read_image(RELEASED / "plate.exr"), colorspace="display", weights=RELEASED)
    expected = Shot.load(RELEASED / "own_estimator.yaml")
    assert compute_effective_sigma(actual.kernel.taps()) == pytest.approx(
        compute_effective_sigma(expected.kernel.taps()), abs=0.03
    )
    assert actual.blurred_in == "file"


@pytest.mark.slow
def test_version_1_weights_support_refinement_and_fine_tuning(acutance):
    shutil.copytree(RELEASED, "old")
    acutance("upscale", "old/plate.exr", "-o", "out.exr", "--weights", "old", "--refine", 1)
    assert read_image("out.exr").mean() == pytest.approx(read_image("old/plate.exr").mean(), rel=0.03)
    write_image("data/small.png", load_photograph(96))
    acutance("train", "generator", "--data", "data", "--steps", 1, "--weights", "old", "-o", "new.safetensors")
    record = read_record(Path("new.safetensors"))
    assert (record["version"], len(record["history"])) == (2, 2)


@pytest.mark.slow
def test_checkpoint_from_2be0957_resumes_with_its_optimiser_state(acutance):
    shutil.copytree(RELEASED / "checkpoint", "run")
    write_image("data/small.png", load_photograph(96))
    network_options = "generator", "--scratch", "--setting", "width=4", "--setting", "pairs=[1]"
    acutance("train", *network_options, "--data", "data", "--steps", 22, "--resume", "-o", "run/narrow.safetensors")
    expected, actual = (
        torch.load(directory / "narrow.safetensors.checkpoint") for directory in (RELEASED / "checkpoint", Path("run"))
    )
    torch.testing.assert_close(actual["network"], expected["network"], rtol=0, atol=0)
    torch.testing.assert_close(actual["optimiser"]["state"], expected["optimiser"]["state"], rtol=0, atol=0)
    acutance("train", *network_options, "--data", "data", "--steps", 23, "--resume", "-o", "run/narrow.safetensors")
    assert read_record(Path("run/narrow.safetensors"))["history"][-1]["steps"] == 23


@pytest.mark.slow
def test_version_1_clipart_weights_reproduce_released_render_and_reject_photograph():
    actual = api.clipart(draw_icon(24)[0], colorspace="display", weights=RELEASED)
    expected = read_image(RELEASED / "clipart.exr")
    assert (np.abs(actual - expected).max(2) > 0.01).mean() < 0.03
    assert not np.array_equal(actual, api.clipart(draw_icon(24)[0], colorspace="display"))
    with pytest.raises(api.AcutanceError, match="photograph"):
        api.clipart(load_photograph(64), colorspace="display", weights=RELEASED)


@pytest.mark.slow
def test_version_1_clipart_graph_and_palette_reproduce_released_render(acutance):
    for name in "clipart_graph.yaml", "palette.yaml", "icon.exr":
        shutil.copy(RELEASED / name, name)
    # The changelog's upgrade step, since a scale of 4 is anti-aliased by default.
    graph_path = Path("clipart_graph.yaml")
    graph_path.write_text(graph_path.read_text().replace("scale: 4,", "scale: 4, antialias: off,"))
    acutance("render", graph_path)
    assert np.abs(read_image("out.exr") - read_image(RELEASED / "clipart_graph.exr")).mean() < 0.002


@pytest.mark.slow
def test_version_1_scan_upscaler_reproduces_released_render(acutance):
    directory = RELEASED / "halftone"
    acutance("halftone", directory / "scan.png", "-o", "out.png", "--weights", directory / "scan.safetensors")
    # That release also averaged in a second result, for the page rotated by 180 degrees.
    assert compute_psnr(read_image("out.png"), read_image(directory / "scan_doubled.png")) > 35
