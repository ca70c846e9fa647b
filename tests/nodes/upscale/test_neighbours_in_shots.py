"""Upscale uses a shot's neighbouring frames, and each output frame depends only on its input frames."""

import logging
from pathlib import Path

import numpy as np
import pytest
from support import SHARP, compute_psnr, downsample_through_kernel, draw_disc, load_photograph, read_image, write_image

import acutance as api
from acutance.nodes.upscale.neighbours import PreparedFrame

pytestmark = pytest.mark.slow

PLATE_SIZE = 48
# (y, x) in ground-truth pixels, of which two make one plate pixel. An odd offset gives a neighbour new samples.
PAN_OFFSETS = [(0, 0), (1, 3), (3, 4), (4, 7), (5, 9), (7, 10), (8, 13)]


def make_ground_truth(index):
    offset_y, offset_x = PAN_OFFSETS[index]
    return load_photograph(200)[60 + offset_y :, 20 + offset_x :][: 2 * PLATE_SIZE, : 2 * PLATE_SIZE]


def make_shot(frame_count=7):
    return [downsample_through_kernel(make_ground_truth(index), SHARP).clip(0, 1) for index in range(frame_count)]


def write_frames(images):
    for frame, image in enumerate(images, 1):
        write_image(f"in.{frame}.exr", image**2.2)


def run_upscale(acutance, *options, output_directory="out"):
    return acutance("upscale", "in.#.exr", "-o", f"{output_directory}/", "--kernel", SHARP, *options)


def test_neighbours_are_enabled_by_default_and_zero_disables_them():
    parameters = {"kernel": api.Shot.of(SHARP), "colorspace": "display"}
    images = make_shot(5)
    single_frame = api.upscale(images[3], **parameters)
    assert np.array_equal(api.upscale(images[2:], neighbours=0, **parameters)[1], single_frame)
    ground_truth = make_ground_truth(3)
    assert (
        compute_psnr(api.upscale(images, **parameters)[3], ground_truth)
        > compute_psnr(single_frame, ground_truth) + 0.3
    )


@pytest.mark.parametrize(("colorspace", "scale"), [("linear", 2), ("log", 2), ("linear", 3)])
def test_neighbours_work_with_alpha_passes_and_moving_data_window(acutance, colorspace, scale):
    alpha = draw_disc(PLATE_SIZE, 28)
    channel_names = [*"RGBA", *(f"{layer}.{channel}" for layer in ("diffuse", "specular") for channel in "RGB")]
    for frame, image in enumerate(make_shot(5), 1):
        linear_rgb = image**2.2
        pixels = np.dstack([linear_rgb * alpha, alpha, 0.3 * linear_rgb * alpha, 0.7 * linear_rgb * alpha])[:, frame:]
        write_image(
            f"in.{frame}.exr", pixels, channels=channel_names, x=frame, full_width=PLATE_SIZE, full_height=PLATE_SIZE
        )
    options = "--frames", 3, "--colorspace", colorspace, "--scale", scale, "--blurred-in", "curve"
    run_upscale(acutance, *options)
    run_upscale(acutance, *options, "--neighbours", 0, output_directory="single")
    fused, single = read_image("out/in.3.exr"), read_image("single/in.3.exr")
    assert np.abs(fused[..., :3] - single[..., :3]).max() > 0.01
    if scale == 2:
        assert np.array_equal(fused[..., 3], single[..., 3])
    # Passes sum to the beauty only in scene-linear values.
    if colorspace == "linear":
        errors = [np.abs(result[..., 4:7] + result[..., 7:] - result[..., :3]) for result in (fused, single)]
        if scale == 2:
            assert errors[0].max() <= errors[1].max() + 1e-5
        else:
            # The final resize leaves a few pixels above black where the plate is black, beyond a pass's maximum gain.
            assert all(error.max() < 1e-3 and (error > 1e-5).mean() < 1e-3 for error in errors)
    if (colorspace, scale) == ("linear", 2):
        ground_truth = (make_ground_truth(2) * draw_disc(2 * PLATE_SIZE, 56, 2) ** (1 / 2.2))[:, 6:]
        fused_psnr, single_psnr = (
            compute_psnr(rgb[..., :3].clip(0) ** (1 / 2.2), ground_truth) for rgb in (fused, single)
        )
        assert fused_psnr > single_psnr


def test_chunks_and_crop_match_full_render_which_prepares_each_frame_once(acutance, monkeypatch):
    write_frames(make_shot(5))
    prepared_frames = []
    compute = PreparedFrame.compute
    monkeypatch.setattr(
        PreparedFrame, "compute", lambda step, frame: prepared_frames.append(frame) or compute(step, frame)
    )
    run_upscale(acutance, "--reference", 3)
    assert sorted(prepared_frames) == [1, 2, 3, 4, 5]
    for frames in "4-5", "1,3", "2":
        run_upscale(acutance, "--reference", 3, "--frames", frames, output_directory="chunks")
    for frame in range(1, 6):
        assert np.array_equal(read_image(f"chunks/in.{frame}.exr"), read_image(f"out/in.{frame}.exr"))
    run_upscale(acutance, "--reference", 3, "--frames", 3, "--crop", "10,20,8,8", output_directory="crop")
    assert read_image("crop/in.3.exr") == pytest.approx(read_image("out/in.3.exr")[40:56, 20:36], abs=1e-4)


def test_resume_renders_only_frames_whose_neighbours_changed(acutance, caplog):
    def get_modification_times():
        return {int(path.name.split(".")[1]): path.stat().st_mtime_ns for path in Path("out").glob("*")}

    def list_resumed_frames():
        times_before = get_modification_times()
        options = "--reference", 1, "--neighbours", 1, "--resume", "--keep-going"
        acutance.get_exit_code("upscale", "in.#.exr", "-o", "out/", *options)
        return sorted(frame for frame, time in get_modification_times().items() if times_before.get(frame) != time)

    write_frames(make_shot())
    complete_content = Path("in.5.exr").read_bytes()
    Path("in.5.exr").write_bytes(complete_content[:900])
    assert list_resumed_frames() == [1, 2, 3, 4, 6, 7]
    records = [record for record in caplog.records if "skipped as a neighbouring frame: in.5.exr" in record.message]
    assert [record.levelno for record in records] == [logging.WARNING]
    result_with_corrupt_neighbour = read_image("out/in.4.exr")
    Path("in.5.exr").unlink()
    assert list_resumed_frames() == [4, 6]
    assert np.array_equal(read_image("out/in.4.exr"), result_with_corrupt_neighbour)
    Path("in.5.exr").write_bytes(complete_content)
    assert list_resumed_frames() == [4, 5, 6]
    assert list_resumed_frames() == []
