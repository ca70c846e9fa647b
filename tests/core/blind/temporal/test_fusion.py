"""Selecting, aligning and fusing a frame's neighbours."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from camera_plates import assert_close
from scipy.ndimage import gaussian_filter
from support import (
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    resize_with_lanczos,
)

from acutance import Kernel
from acutance.core.arrays.luma import LUMA_WEIGHTS
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.chroma import ChromaCleaner
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.networks.matte import MatteGenerator
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.physics.kernel_field import KernelField, WeightedKernel
from acutance.core.blind.restoration.upscaler import TiledUpscaler
from acutance.core.blind.temporal.frames import prepare_frame, select_neighbours
from acutance.core.blind.temporal.fusion import Fusion
from acutance.core.blind.temporal.gather import Neighbour
from acutance.core.blind.temporal.motion import estimate_motion
from acutance.core.weights import load_network

BICUBIC = Kernel("bicubic")
DISPLAY = ValueTransform(linear=False, in_light=False)
FIELD = KernelField.from_taps(BICUBIC.taps(), 0)
NOISY_FIELD = KernelField.from_taps(BICUBIC.taps(), 0.02)
# In 2x pixels.
SIZE = 160
# The index of the frame that is upscaled, out of five.
MIDDLE = 2


def make_pan(name="astronaut", offsets=((0, 0), (1, 1), (1, 2), (2, 3), (2, 5))):
    """Return ideal frames at (y, x) `offsets` in 2x pixels, which are half pixels of the plate."""
    scene = load_photograph(SIZE + 48, name)
    return [scene[y : y + SIZE, x : x + SIZE].copy() for y, x in offsets]


def downsample_frames(ideal_frames, kernel=BICUBIC):
    return [downsample_through_kernel(frame, kernel).clip(0) for frame in ideal_frames]


def draw_grain():
    return np.random.default_rng(0).normal(0, 0.02, (5, SIZE // 2, SIZE // 2, 1)).astype(np.float32)


def to_planes(frame):
    return np.ascontiguousarray(frame.transpose(2, 0, 1), np.float32)


def find_neighbours(frames, index=MIDDLE, *, transform=DISPLAY, temporal_radius=2, origins=None):
    origins = origins or [(0, 0)] * len(frames)
    prepared = {
        frame_index - index: prepare_frame(to_planes(frame[..., :3]), transform, origins[frame_index])
        for frame_index, frame in enumerate(frames)
    }
    motions = {
        offset: estimate_motion(prepared[0], prepared[offset])
        for offset in select_neighbours(prepared, temporal_radius)
    }
    return [Neighbour(prepared[offset], motion) for offset, motion in motions.items() if motion]


def upscale_frame(frame, neighbours=(), *, field=FIELD, transform=DISPLAY, origin=(0, 0), active_area=None, **settings):
    upscaler = TiledUpscaler(
        generator=load_network(Generator, device="cpu"),
        chroma_cleaner=load_network(ChromaCleaner, device="cpu"),
        matte_generator=load_network(MatteGenerator, device="cpu"),
        fusion=load_network(Fusion, device="cpu"),
        transform=transform,
        **settings,
    )
    planes = upscaler.upscale_image(
        to_planes(frame),
        field,
        passes=1,
        has_alpha=frame.shape[2] == 4,
        active_area=active_area,
        neighbours=neighbours,
        origin=origin,
    )
    return planes.transpose(1, 2, 0)


def upscale_fused(frames, *, transform=DISPLAY, **settings):
    return upscale_frame(frames[MIDDLE], find_neighbours(frames, transform=transform), transform=transform, **settings)


def upscale_fused_and_single(frames, **settings):
    """Return the middle frame upscaled with its neighbours, and without them."""
    return upscale_fused(frames, **settings), upscale_frame(frames[MIDDLE], **settings)


def compute_fusion_gain(ideal_frames, area=np.s_[:, :]):
    """Return the decibels that the neighbours add over `area` of the middle frame."""
    fused, single = upscale_fused_and_single(downsample_frames(ideal_frames))
    ground_truth = ideal_frames[MIDDLE][area]
    return compute_psnr(fused[area], ground_truth) - compute_psnr(single[area], ground_truth)


@cache
def upscale_default_pan():
    return upscale_fused(downsample_frames(make_pan()))


@cache
def prepare_default_pan():
    return [prepare_frame(to_planes(frame), DISPLAY) for frame in downsample_frames(make_pan())]


@cache
def upscale_linear_pan(transform):
    return upscale_fused([frame**2.2 for frame in downsample_frames(make_pan())], transform=transform)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["astronaut", "gravel"])
def test_fusion_recovers_detail_from_pan(name):
    assert compute_fusion_gain(make_pan(name)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("in_light", [False, True])
def test_fusion_recovers_detail_from_overexposed_linear_pan(in_light):
    ideal_frames = make_pan("gravel")
    if in_light:
        frames = downsample_frames([40 * frame**2.2 for frame in ideal_frames])
    else:
        frames = [40 * frame**2.2 for frame in downsample_frames(ideal_frames)]
    transform = ValueTransform(linear=True, in_light=in_light, exposure=np.log2(40), peak=40)
    fused_score, single_score = (
        compute_psnr((result / 40).clip(0) ** (1 / 2.2), ideal_frames[MIDDLE])
        for result in upscale_fused_and_single(frames, transform=transform)
    )
    assert fused_score > single_score + 0.7


@pytest.mark.slow
def test_each_region_is_fused_with_its_kernel():
    ideal_frames = make_pan("gravel")
    left_mask = np.zeros((SIZE // 2, SIZE // 2), np.float32)
    left_mask[:, : SIZE // 4] = 1
    pairs = zip(downsample_frames(ideal_frames), downsample_frames(ideal_frames, SOFT), strict=True)
    frames = [np.where(left_mask[..., None], sharp, soft) for sharp, soft in pairs]
    kernels = WeightedKernel(BICUBIC.taps(), 0, left_mask), WeightedKernel(SOFT.taps(), 0, 1 - left_mask)
    blended = upscale_fused(frames, field=KernelField(kernels))
    for kernel, area in zip(kernels, (np.s_[:, :24], np.s_[:, -24:]), strict=True):
        uniform = upscale_fused(frames, field=KernelField.from_taps(kernel.taps, 0))
        assert np.abs(blended - uniform)[area].max() < 0.004


@pytest.mark.slow
def test_pan_flickers_less_than_with_lanczos():
    offsets = [(index // 2, index) for index in range(7)]
    frames = downsample_frames(make_pan("gravel", offsets))

    def measure_flicker(results):
        aligned = [np.roll(result, offset, (0, 1)) for result, offset in zip(results, offsets[2:5], strict=True)]
        return np.abs(np.diff(aligned, axis=0))[:, 24:-24, 24:-24].mean()

    fused = [upscale_frame(frames[index], find_neighbours(frames, index)) for index in range(2, 5)]
    assert measure_flicker(fused) < measure_flicker(map(resize_with_lanczos, frames[2:5]))


@pytest.mark.slow
def test_result_is_independent_of_tile_size():
    assert np.abs(upscale_fused(downsample_frames(make_pan()), tile_size=30) - upscale_default_pan()).max() < 1e-4


def test_data_windows_may_move_and_differ_in_size():
    corners = [(0, 6), (5, 0), (3, 2), (1, 9), (8, 4)]
    frames = [frame[y:, x : 78 - y] for frame, (y, x) in zip(downsample_frames(make_pan()), corners, strict=True)]
    origins = [(y - 100, x + 50) for y, x in corners]
    result = upscale_frame(frames[MIDDLE], find_neighbours(frames, origins=origins), origin=origins[MIDDLE])
    ground_truth, uncropped = (image[6:, 4:150][24:, 24:] for image in (make_pan()[MIDDLE], upscale_default_pan()))
    assert compute_psnr(result[24:, 24:], ground_truth) > compute_psnr(uncropped, ground_truth) - 0.3


@pytest.mark.slow
def test_data_window_may_move_with_element():
    scene = np.pad(load_photograph(SIZE, "gravel") * draw_disc(SIZE, 70), [(4, 4), (4, 4), (0, 0)])
    ideal_frames = [scene[y : y + SIZE, x : x + SIZE] for y, x in ((2, 2), (3, 3), (3, 4), (4, 5), (4, 7))]
    frames = downsample_frames(ideal_frames)
    origins = [(-30 * index, 200 * index) for index in range(5)]
    neighbours = find_neighbours(frames, origins=origins)
    assert len(neighbours) == 4
    fused = upscale_frame(frames[MIDDLE], neighbours, origin=origins[MIDDLE])
    single = upscale_frame(frames[MIDDLE], origin=origins[MIDDLE])
    assert compute_psnr(fused, ideal_frames[MIDDLE]) > compute_psnr(single, ideal_frames[MIDDLE]) + 1


def test_bars_and_alpha_preserve_alignment():
    frames = downsample_frames(make_pan())
    letterboxed = np.pad(np.dstack([frames[MIDDLE], np.ones_like(frames[0][..., 0])]), [(6, 6), (0, 0), (0, 0)])
    result = upscale_frame(letterboxed, find_neighbours(frames, origins=[(6, 0)] * 5), active_area=Window(0, 6, 80, 80))
    assert np.array_equal(result[12:-12, :, :3], upscale_default_pan())
    assert not result[:12].any()


@pytest.mark.slow
def test_cut_out_gains_detail_and_keeps_alpha():
    matte = draw_disc(SIZE + 48, 60)
    scene = np.dstack([load_photograph(SIZE + 48, "gravel") * matte, matte])
    ideal_frames = [scene[y : y + SIZE, x : x + SIZE] for y, x in ((20, 20), (21, 21), (21, 22), (22, 23), (22, 25))]
    fused, single = upscale_fused_and_single([frame.clip(0, 1).round(5) for frame in downsample_frames(ideal_frames)])
    assert compute_psnr(fused, ideal_frames[MIDDLE]) > compute_psnr(single, ideal_frames[MIDDLE]) + 0.5
    assert np.array_equal(fused[..., 3], single[..., 3])
    assert not fused[:8].any()


@pytest.mark.parametrize("transition", ["cut", "flash", "dissolve"])
def test_no_neighbour_is_matched_across_transition(transition):
    if transition == "dissolve":
        steps = zip(make_pan(), make_pan("gravel"), (0.0, 0.25, 0.5, 0.75, 1.0), strict=True)
        ideal_frames = [outgoing + fraction * (incoming - outgoing) for outgoing, incoming, fraction in steps]
    else:
        ideal_frames = make_pan("camera") if transition == "cut" else [0.7 * frame for frame in make_pan()]
        ideal_frames[MIDDLE] = make_pan()[MIDDLE]
    assert not find_neighbours(downsample_frames(ideal_frames))


@pytest.mark.slow
def test_slow_dissolve_is_not_made_worse():
    pairs = zip(make_pan(), make_pan("gravel", [(3, 9), (3, 6), (4, 3), (4, 2), (5, 0)]), strict=True)
    ideal_frames = [
        outgoing + (0.1 + 0.03 * index) * (incoming - outgoing) for index, (outgoing, incoming) in enumerate(pairs)
    ]
    assert compute_fusion_gain(ideal_frames) > -0.1


@pytest.mark.slow
def test_falsely_matched_frames_have_no_visible_effect():
    frames = downsample_frames(make_pan())
    unrelated = prepare_frame(to_planes(downsample_frames(make_pan("gravel"))[0]), DISPLAY)
    neighbours = [replace(neighbour, frame=unrelated) for neighbour in find_neighbours(frames)]
    assert compute_psnr(upscale_frame(frames[MIDDLE], neighbours), upscale_frame(frames[MIDDLE])) > 48


@pytest.mark.slow
@pytest.mark.parametrize("spark_index", [MIDDLE, MIDDLE + 1])
def test_spark_appears_only_in_its_frame(spark_index):
    ideal_frames = make_pan("camera")
    ideal_frames[spark_index][70:74, 60:90] = 1
    assert compute_fusion_gain(ideal_frames, np.s_[58:86, 48:102]) > -0.2


@pytest.mark.slow
def test_spark_far_above_white_does_not_ring():
    ideal_frames = [frame**2.2 for frame in make_pan("camera")]
    ideal_frames[MIDDLE][70:73, 60:90] = 1000
    results = upscale_fused_and_single(
        downsample_frames(ideal_frames), transform=ValueTransform(linear=True, in_light=True)
    )
    fused, single = (result.clip(0, 1) ** (1 / 2.2) for result in results)
    assert np.abs(fused - single)[64:79, 54:96].max() < 0.01


@pytest.mark.slow
def test_rain_causes_no_ghosting():
    rng = np.random.default_rng(0)
    ideal_frames = make_pan()
    for frame in ideal_frames:
        for y, x in rng.integers(0, SIZE, (25, 2)):
            frame[y : y + 14, x : x + 2] += 0.5 * (1 - frame[y : y + 14, x : x + 2])
    assert compute_fusion_gain(ideal_frames) > 0


@pytest.mark.slow
def test_fast_object_causes_no_ghosting():
    ideal_frames = make_pan()
    for index, frame in enumerate(ideal_frames):
        alpha = np.roll(draw_disc(SIZE, 14), 30 * (index - MIDDLE), 1)
        frame += alpha * (np.roll(load_photograph(SIZE, "gravel"), 30 * index, 1) - frame)
    ground_truth = ideal_frames[MIDDLE]
    fused, single = upscale_fused_and_single(downsample_frames(ideal_frames))
    fused_error, single_error = (
        np.abs(downsample_by_box(result - ground_truth, 4))[15:25].max() for result in (fused, single)
    )
    assert fused_error < single_error + 0.005
    assert compute_psnr(fused[60:100], ground_truth[60:100]) > compute_psnr(single[60:100], ground_truth[60:100])


def test_held_frame_has_no_neighbours():
    assert not find_neighbours(downsample_frames(make_pan()[:1] * 5))


@pytest.mark.parametrize("temporal_radius", [1, 2, 3, 4])
@pytest.mark.parametrize("hold_length", [2, 3, 6])
def test_duplicates_select_same_distinct_neighbours(hold_length, temporal_radius):
    images = prepare_default_pan()
    image_indices = [image_index for image_index in range(5) for _ in range(hold_length)]
    selections = set()
    for current in range(MIDDLE * hold_length, (MIDDLE + 1) * hold_length):
        frames = {index - current: images[image_index] for index, image_index in enumerate(image_indices)}
        selections.add(tuple(image_indices[current + offset] for offset in select_neighbours(frames, temporal_radius)))
    (selection,) = selections
    assert len(set(selection)) == len(selection)
    assert MIDDLE not in selection
    assert bool(selection) == (hold_length <= temporal_radius)


@pytest.mark.slow
def test_animation_on_twos_gains_detail_without_flicker():
    frames = [frame for frame in downsample_frames(make_pan()) for _ in range(2)]
    first, second = (
        upscale_frame(frames[index], find_neighbours(frames, index, temporal_radius=3)) for index in (4, 5)
    )
    ground_truth = make_pan()[MIDDLE]
    assert np.array_equal(first, second)
    assert compute_psnr(first, ground_truth) > compute_psnr(upscale_frame(frames[4]), ground_truth) + 0.5


def test_missing_frames_are_skipped():
    frames = dict(zip((-3, 0, 2, 3), prepare_default_pan(), strict=False))
    assert select_neighbours(frames, 2) == [2]
    assert select_neighbours(frames, 0) == []


@pytest.mark.slow
def test_grain_keeps_its_strength_and_comes_from_current_frame():
    def apply_high_pass(image):
        return (image - gaussian_filter(image, 2)).ravel()

    ideal_frames = make_pan()
    grain = draw_grain()
    frames = list(downsample_frames(ideal_frames, SOFT) + grain)
    regressors = np.stack([apply_high_pass(resize_with_lanczos(frame_grain)[..., 0]) for frame_grain in grain], 1)
    fused_coefficients, single_coefficients = (
        np.linalg.lstsq(regressors, apply_high_pass((result - ideal_frames[MIDDLE]) @ LUMA_WEIGHTS))[0]
        for result in upscale_fused_and_single(frames, field=KernelField.from_taps(SOFT.taps(), 0.02))
    )
    assert fused_coefficients[MIDDLE] == pytest.approx(single_coefficients[MIDDLE], rel=0.1)
    assert np.abs(np.delete(fused_coefficients, MIDDLE)).max() < 0.1


@pytest.mark.slow
def test_neighbours_denoise_locked_off_shot_at_zero_grain():
    clean_plate = downsample_through_kernel(make_pan()[MIDDLE], BICUBIC)
    expected = upscale_frame(clean_plate)
    fused, single = upscale_fused_and_single(list(clean_plate + draw_grain()), field=NOISY_FIELD, grain=0)
    assert compute_psnr(fused, expected) > compute_psnr(single, expected) + 1


@pytest.mark.slow
def test_neighbours_denoise_chroma_without_leaking_colour_at_zero_grain():
    def subtract_luma(image):
        return image - (image @ LUMA_WEIGHTS)[..., None]

    settings = {"field": NOISY_FIELD, "grain": 0}
    clean_frames = downsample_frames(make_pan())
    frames = list(clean_frames + np.random.default_rng(0).normal(0, 0.03, (5, SIZE // 2, SIZE // 2, 3)))
    fused, single = upscale_fused_and_single(frames, **settings)
    clean_fused, clean_single = upscale_fused_and_single(clean_frames, **settings)
    assert subtract_luma(fused - clean_fused).std() < 0.9 * subtract_luma(single - clean_single).std()
    # Every neighbour gets a red patch that does not change its luma.
    for frame in frames[:MIDDLE] + frames[MIDDLE + 1 :]:
        frame[30:50, 30:50] += subtract_luma(np.array([0.2, 0, 0]))
    result = upscale_fused(frames, **settings)
    assert np.abs((result - single)[66:94, 66:94].mean((0, 1))).max() < 0.005
    assert_close(upscale_fused(frames, tile_size=40, **settings), result, absolute=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, -1e30])
@pytest.mark.parametrize("in_light", [False, True])
def test_corrupt_pixels_in_neighbour_have_no_visible_effect(value, in_light):
    transform = ValueTransform(linear=True, in_light=in_light)
    frames = [frame**2.2 for frame in downsample_frames(make_pan())]
    frames[1][40:42, 40:42] = value
    assert compute_psnr(upscale_fused(frames, transform=transform), upscale_linear_pan(transform).clip(0, 1)) > 45


@pytest.mark.parametrize("shape", [(1, 1), (7, 200), (16, 16), (17, 300), (300, 17), (31, 47)])
def test_fusion_accepts_any_frame_size(shape):
    scene = load_photograph(400, "gravel")
    height, width = shape
    fused, single = upscale_fused_and_single([scene[index : index + height, :width] for index in range(5)])
    assert np.abs(fused - single).mean() < 0.03
