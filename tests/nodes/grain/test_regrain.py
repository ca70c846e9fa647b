"""Regrain restores a plate's grain, and it and Degrade synthesise matching grain."""

import json
from functools import cache

import numpy as np
import pytest
from grainy_plates import GRAIN_TYPES, add_grain, compute_deviations, make_pan
from support import load_photograph, read_image, write_image

import acutance as api
from acutance.core.arrays.srgb import decode_srgb
from acutance.core.arrays.window import Window
from acutance.core.blind.grain.model import Grain
from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.nodes.grain.regrain import Regrain
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.merge import Merge

SIZE = 160


@cache
def make_ramp_shot(grain_type="film"):
    """Return two clean and two grainy frames of a ramp that brightens downwards."""
    clean = np.broadcast_to(np.linspace(0.15, 0.85, SIZE, dtype=np.float32)[:, None, None], (2, SIZE, SIZE, 3))
    return clean, add_grain(clean, grain_type)


def regrain_ramp(comp, grain_type="film", **parameters):
    clean, grainy = make_ramp_shot(grain_type)
    return api.regrain(comp, plate=grainy, denoised=clean, colorspace="display", **parameters)


def create_source(image, colorspace="display"):
    return ArraySource(plates={1: Plate.from_pixels(image, colorspace)})


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("colorspace", ["display", "linear", "ACEScct"])
def test_untouched_pixels_return_exactly(colorspace):
    clean, grainy = make_ramp_shot()
    comp = clean.copy()
    comp[:, 40:60, 40:60] = 0.9
    result = api.regrain(comp, plate=grainy, denoised=clean, colorspace=colorspace)
    assert np.array_equal((result != grainy).any(3), (comp != clean).any(3))


def test_own_grain_is_adapted_to_new_brightness():
    clean, grainy = make_ramp_shot("digital")
    comp = np.full_like(clean, 0.75)
    added = (regrain_ramp(comp, "digital") - comp)[0, 10:40]
    assert added.std((0, 1)) == pytest.approx(compute_deviations(0.75, "digital"), rel=0.15)
    assert compute_correlation(added, (grainy - clean)[0, 10:40]) > 0.98


@pytest.mark.parametrize("grain_type", GRAIN_TYPES)
def test_matte_gets_independent_grain_with_the_plates_statistics(grain_type):
    clean, grainy = make_ramp_shot(grain_type)
    matte = np.zeros((SIZE, SIZE), np.float32)
    matte[:, 60:] = 1
    result = regrain_ramp(clean, grain_type, matte=matte)
    assert np.array_equal(result[:, :, :60], grainy[:, :, :60])
    actual, expected = ((frames - clean)[:, :, 60:] for frames in (result, grainy))
    for rows in slice(15, 50), slice(110, 145):
        assert actual[:, rows].std((0, 1, 2)) == pytest.approx(expected[:, rows].std((0, 1, 2)), rel=0.15)

    def compute_statistics(grain):
        return compute_correlation(grain[:, 1:], grain[:, :-1]), compute_correlation(grain[..., 0], grain[..., 1])

    assert compute_statistics(actual) == pytest.approx(compute_statistics(expected), abs=0.1)
    assert abs(compute_correlation(actual, expected)) < 0.05
    assert abs(compute_correlation(*actual)) < 0.05


def test_soft_matte_preserves_grain_strength_and_seed_changes_pattern():
    clean, grainy = make_ramp_shot()
    first, second = (regrain_ramp(clean, matte=np.full((SIZE, SIZE), 0.5), seed=seed) - clean for seed in (0, 1))
    assert first.std() == pytest.approx((grainy - clean).std(), rel=0.1)
    assert compute_correlation(first, second) == pytest.approx(0.5, abs=0.1)


def test_amount_scales_grain():
    clean, grainy = make_ramp_shot()
    assert regrain_ramp(clean, amount=0.5) == pytest.approx((clean + grainy) / 2, abs=1e-6)
    assert np.array_equal(regrain_ramp(clean, amount=0), clean)


def test_transparent_pixels_and_black_get_no_negative_grain():
    comp = np.zeros((2, SIZE, SIZE, 4), np.float32)
    comp[:, :, 80:, 3] = 1
    result = regrain_ramp(comp)
    assert not result[:, :, :80].any()
    assert result.min() == 0 < result[:, :, 80:, :3].max()


def test_comp_outside_the_plates_data_window_gets_synthetic_grain():
    clean, grainy = make_ramp_shot()
    original, denoised = (
        ArraySource(plates={1: Plate.from_pixels(image[0], "display").crop(Window(0, 0, 100, SIZE))})
        for image in (grainy, clean)
    )
    result = Regrain(source=create_source(clean[0]), original=original, denoised=denoised).plate(1).parts[0].pixels()
    assert np.array_equal(result[:, :100], grainy[0, :, :100])
    assert (result - clean[0])[:, 100:].std() == pytest.approx((grainy - clean).std(), rel=0.2)


def test_plate_in_another_colour_space_is_converted():
    clean, grainy = make_ramp_shot()
    comp = create_source(decode_srgb(clean[0]), "linear")
    node = Regrain(source=comp, original=create_source(grainy[0]), denoised=comp)
    assert node.plate(1).parts[0].pixels() == pytest.approx(decode_srgb(grainy[0]), abs=1e-3)


def test_different_format_is_rejected():
    with pytest.raises(AcutanceError, match=r"display window \(160x160\) differs from the comp's \(80x80\)"):
        regrain_ramp(np.zeros((2, 80, 80, 3), np.float32))


def test_command_restores_plate_outside_matte_channel(acutance):
    clean, grainy = make_ramp_shot()
    matte = np.zeros((SIZE, SIZE, 1), np.float32)
    matte[:50] = 1
    for frame, (denoised, plate) in enumerate(zip(clean, grainy, strict=True), 1001):
        write_image(f"plate.{frame}.exr", plate, "half")
        write_image(f"denoised.{frame}.exr", denoised, "half")
        write_image(f"comp.{frame}.exr", np.dstack([denoised, matte]), "half", ["R", "G", "B", "paint.A"])
    inputs = "comp.####.exr", "--plate", "plate.####.exr", "--denoised", "denoised.####.exr"
    acutance("regrain", *inputs, "--matte", "paint.A", "-o", "final.####.exr")
    difference = read_image("final.1002.exr")[..., :3] - read_image("plate.1002.exr")
    assert not difference[50:].any()
    assert difference[:50].std() > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gravel", "grass"])
def test_degrade_does_not_take_texture_for_grain(name):
    plates = add_grain(make_pan(load_photograph(400, name), 3) * 0.8 + 0.1, "digital")
    element = np.full((96, 96, 3), 0.45, np.float32)
    result = api.degrade(element, match=plates, colorspace="display")
    assert result.std((0, 1)) == pytest.approx(compute_deviations(0.45, "digital"), rel=0.3)


def test_version_1_grain_from_a_host_project_keeps_its_statistics():
    stored = {
        "codes": [0.2, 0.8],
        "deviations": [0.02, 0.01],
        "mixing": [[0.8, 0.6, 0], [0.6, 0.8, 0], [0, 0, 1.5]],
        "taps": [[0, 0, 0], [0.6, 0.8, 0], [0, 0, 0]],
    }
    grain = Grain.model_validate_json(json.dumps(stored)).synthesise(np.full((3, 128, 128), 0.5, np.float32), 0)
    assert grain.std((1, 2)) == pytest.approx([0.015, 0.015, 0.0225], rel=0.05)
    assert compute_correlation(grain[0], grain[1]) == pytest.approx(0.96, abs=0.02)
    assert compute_correlation(grain[..., 1:], grain[..., :-1]) == pytest.approx(0.48, abs=0.04)


def test_merge_minus_subtracts_background_from_foreground():
    clean, grainy = make_ramp_shot()
    node = Merge(foreground=create_source(grainy[0]), background=create_source(clean[0]), operation="minus")
    assert np.array_equal(node.plate(1).parts[0].pixels(), grainy[0] - clean[0])
