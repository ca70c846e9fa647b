"""Denoise removes grain and nothing else."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from grainy_plates import GRAIN_TYPES, add_grain, compute_deviations, make_pan
from support import compute_psnr, load_photograph, read_channels, read_image, write_image

import acutance as api
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.arrays.window import Window
from acutance.core.colour.conversion import LogTransfer
from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import Request
from acutance.nodes.grain.denoise import Denoise
from acutance.nodes.internal.array_source import ArraySource

pytestmark = pytest.mark.slow


@cache
def make_shot(grain_type="digital", frame_count=5):
    """Return the clean and the grainy frames of a pan."""
    clean = make_pan(load_photograph(272), frame_count) * 0.8 + 0.1
    return clean, add_grain(clean, grain_type)


def create_node(frames, colorspace="display", **parameters):
    plates = {frame: Plate.from_pixels(image, colorspace) for frame, image in enumerate(frames, 1)}
    return Denoise(source=ArraySource(plates=plates), **parameters)


def render_frame(frames, frame, colorspace="display", **parameters):
    return create_node(frames, colorspace, **parameters).plate(frame).parts[0].pixels()


def compute_gain(result, grainy, clean):
    return compute_psnr(result, clean) - compute_psnr(grainy, clean)


@pytest.mark.parametrize("grain_type", GRAIN_TYPES)
def test_grain_is_removed_and_neighbours_remove_more(grain_type):
    clean, grainy = make_shot(grain_type)
    single_gain, shot_gain = (compute_gain(render_frame(grainy, 3, neighbours=n), grainy[2], clean[2]) for n in (0, 2))
    assert single_gain > 2
    assert shot_gain > single_gain + 1


def test_neighbours_are_used_in_a_featureless_shot_with_coarse_grain():
    grainy = add_grain(np.full((7, 128, 128, 3), 0.7, np.float32), "film")
    assert render_frame(grainy, 4).std() < 0.8 * render_frame(grainy, 4, neighbours=0).std()


def test_sharpness_is_preserved():
    clean, grainy = make_shot()
    actual, expected = (np.diff(image, axis=1) for image in (render_frame(grainy, 3), clean[2]))
    assert (actual * expected).sum() / np.square(expected).sum() == pytest.approx(1, abs=0.06)


def test_clean_shot_is_nearly_unchanged():
    clean, _ = make_shot()
    assert compute_psnr(render_frame(clean, 3), clean[2]) > 46


@pytest.mark.parametrize("exposure", [0.1, 200])
def test_scene_linear_plate_is_denoised_at_any_exposure(exposure):
    clean, grainy = make_shot()
    result = encode_srgb(render_frame(exposure * decode_srgb(grainy), 3, "linear") / exposure)
    assert compute_gain(result, grainy[2], clean[2]) > 4


def test_log_plate_gives_the_same_image_as_a_linear_one():
    linear = decode_srgb(make_shot()[1][:2])
    transfer = LogTransfer.from_space("ACEScct")
    result = api.denoise(transfer.to_encoded(linear), colorspace="ACEScct")
    assert compute_psnr(transfer.to_linear(result[0]), api.denoise(linear)[0]) > 55


def test_monochrome_grain_is_removed_from_grey_plate():
    clean, grainy = (frames[..., 1:2] for frames in make_shot("high ISO"))
    assert compute_gain(render_frame(grainy, 3), grainy[2], clean[2]) > 4


def test_transient_object_neither_vanishes_nor_leaks():
    clean, grainy = (frames.copy() for frames in make_shot())
    grainy[2, 60:64, 40:70] += 0.3
    assert (render_frame(grainy, 3) - clean[2])[60:64, 40:70].mean() == pytest.approx(0.3, abs=0.01)
    assert (render_frame(grainy, 2) - clean[1])[60:64, 40:70].mean() == pytest.approx(0, abs=0.01)


def test_each_shot_of_an_edit_has_its_own_grain_and_neighbours():
    first = make_shot()[1][:3]
    second = make_shot("high ISO")[1][2:]
    edit = api.denoise([*first, *second], colorspace="display", cuts=4)
    assert np.array_equal(edit[2], render_frame(first, 3))
    assert np.array_equal(edit[3], render_frame(second, 1))


def test_held_frame_is_denoised_as_a_still():
    frame = make_shot()[1][0]
    assert np.array_equal(render_frame([frame] * 3, 2), render_frame([frame], 1))


def test_locked_off_render_with_a_moving_object_is_unchanged():
    frames = np.array([load_photograph(128, "gravel")] * 3)
    for index, frame in enumerate(frames):
        frame[20:50, 20 + 5 * index : 50 + 5 * index] = load_photograph(64)[:30, :30] * (1 + index / 10)
    assert np.array_equal(render_frame(frames, 2), frames[1])


def test_tiles_and_windows_give_the_same_pixels():
    grainy = np.concatenate([make_shot()[1][:2]] * 2, 2)[:, :61, :-3]
    expected = render_frame(grainy, 1)
    assert render_frame(grainy, 1, tile=50) == pytest.approx(expected, abs=1e-5)
    window = Window(131, 7, 30, 21)
    actual = create_node(grainy).plate(1, window).parts[0].pixels()
    assert actual == pytest.approx(expected[window.to_slices()], abs=1e-5)


def test_moving_data_window_is_aligned():
    clean, grainy = make_shot()
    full_plates = (Plate.from_pixels(image, "display") for image in grainy)
    plates = {frame: plate.crop(Window(4 * frame, 0, 100, 128)) for frame, plate in enumerate(full_plates, 1)}
    result = Denoise(source=ArraySource(plates=plates)).plate(3).parts[0].pixels()
    assert compute_psnr(result, clean[2, :, 12:112]) > compute_psnr(render_frame(grainy, 3), clean[2]) - 1


def test_bars_alpha_and_invalid_pixels_are_unchanged():
    image = np.dstack([decode_srgb(make_shot()[1][0]), make_shot()[1][1, ..., 0]])
    image[:20] = 0
    image[50, 50, 0] = np.nan
    image[70, 70, :3] = 1000
    result = api.denoise(image)
    assert not result[:20].any()
    assert np.array_equal(result[..., 3], image[..., 3])
    assert np.argwhere(np.isnan(result)).tolist() == [[50, 50, 0]]
    assert result[70, 70, :3] == pytest.approx(1000, rel=0.02)
    assert result[30:45, :, :3] != pytest.approx(image[30:45, :, :3], abs=1e-3)


def test_mix_and_strength_scale_the_change():
    grainy = make_shot()[1][:1]
    assert render_frame(grainy, 1, mix=0.5) == pytest.approx((render_frame(grainy, 1) + grainy[0]) / 2, abs=1e-6)
    changes = [(render_frame(grainy, 1, strength=strength) - grainy[0]).std() for strength in (0, 0.5, 1)]
    assert 0 == changes[0] < changes[1] < changes[2]


def test_stored_analysis_is_used_and_summarised():
    grainy = make_shot()[1][:2]
    analysis = create_node(grainy).analysis
    expected = 255 * compute_deviations(np.median(grainy, (0, 1, 2)), "digital")
    summary = re.fullmatch(r"grain of R (.+), G (.+) and B (.+) code values", Denoise.summarise(analysis))
    assert list(map(float, summary.groups())) == pytest.approx(expected, rel=0.3)
    node = create_node(grainy[:1], neighbours=0)
    evaluator = Evaluator()
    evaluator.set_analysis(node, analysis)
    assert np.array_equal(evaluator.render(Request(node, 1)).parts[0].pixels(), render_frame(grainy, 1, neighbours=0))
    with pytest.raises(AcutanceError, match="corrupt or from a newer"):
        Denoise.summarise(analysis.replace('"version":2', '"version":3'))


def test_each_view_is_denoised_and_other_layers_are_unchanged():
    clean, grainy = make_shot()
    names = [f"{layer}.{channel}" for layer in ("left", "right", "diffuse") for channel in "RGB"]
    plates = {
        frame: replace(Plate.from_pixels(np.dstack(grainy[frame - 1 :][:3]), "display", names), file_type="openexr")
        for frame in (1, 2)
    }
    pixels = Denoise(source=ArraySource(plates=plates), layers={"diffuse": "data"}).plate(1).parts[0].pixels()
    assert compute_gain(pixels[..., :3], grainy[0], clean[0]) > 2
    assert compute_gain(pixels[..., 3:6], grainy[1], clean[1]) > 2
    assert np.array_equal(pixels[..., 6:], grainy[2])


def test_command_writes_signed_grain_and_skips_corrupt_neighbour(acutance, here):
    for frame, image in enumerate(decode_srgb(make_shot()[1][:3]), 1001):
        write_image(f"plate.{frame}.exr", np.dstack([image, np.ones_like(image[..., 0])]), "float")
    (here / "plate.1003.exr").write_bytes(b"corrupt")
    for view in "result", "grain":
        acutance("denoise", "plate.####.exr", "-o", f"{view}.####.exr", "--frames", "1002", "--view", view)
    assert read_channels("grain.1002.exr")["R"].min() < -0.005
    assert read_image("result.1002.exr") + read_image("grain.1002.exr") == pytest.approx(
        read_image("plate.1002.exr"), abs=1e-6
    )
