"""Each shot of an edit is measured by itself, and blur can be tracked along a shot."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from clips import write_clip, write_graph
from edit_frames import dissolve, make_originals, make_shot
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_through_kernel,
    list_file_names,
    read_image,
    to_uint8,
    write_image,
)

import acutance as api
from acutance import AcutanceError, Kernel, Shot
from acutance.core.blind.frame_analysis import FrameAnalysis
from acutance.kernels.shape import compute_effective_sigma

pytestmark = pytest.mark.slow

SHOTS = make_shot("astronaut", 4), make_shot("camera", 3)
FRAMES = [*SHOTS[0], *SHOTS[1]]
SHOT_FILE = """\
version: 3
shots:
- {first_frame: 1, last_frame: 4, regions: {background: {base: bicubic, sigmas: [1.6]}}}
- {first_frame: 5, last_frame: 7, regions: {background: {base: bicubic, sigmas: [0.4]}}}
"""


def write_frames(frames, first_frame=1):
    for frame, image in enumerate(frames, first_frame):
        write_image(f"in.{frame:04}.png", image / 255)
    return "in.####.png"


def read_frames(directory):
    return [read_image(path) for path in sorted(Path(directory).glob("*.png"))]


def list_spans(shot_file):
    return [(shot.first_frame, shot.last_frame) for shot in shot_file.shots]


def test_each_shot_is_rendered_as_it_is_alone():
    expected = [frame for shot in SHOTS for frame in api.upscale(shot)]
    assert np.array_equal(api.upscale(FRAMES), expected)
    assert np.array_equal(api.upscale(FRAMES, kernel=api.estimate(FRAMES)), expected)
    assert not np.array_equal(api.upscale(FRAMES, cuts="none"), expected)


def test_chunks_give_same_pixels_and_measure_only_their_shots(acutance):
    pattern = write_frames(FRAMES)
    acutance("upscale", pattern, "-o", "whole/")
    graph = write_graph(pattern, "chunks/", filter_node={"type": "Upscale"})
    acutance("render", graph, "--frames", "6-7")
    assert len(list(Path().rglob("Upscale.*.txt"))) == 1
    acutance("render", graph, "--frames", "1-5")
    assert np.array_equal(read_frames("chunks"), read_frames("whole"))


def test_changing_one_shot_renders_only_that_shot(acutance):
    pattern = write_frames(FRAMES)
    acutance("upscale", pattern, "-o", "out/")
    write_frames(make_shot("coffee", 3), 5)
    assert "3 rendered" in acutance("upscale", pattern, "-o", "out/", "--resume")


def test_editing_one_entry_renders_only_that_shot(acutance):
    arguments = "upscale", write_frames(FRAMES), "-o", "out/", "--kernel", "edit.yaml", "--resume"
    Path("edit.yaml").write_text(SHOT_FILE)
    acutance(*arguments)
    Path("edit.yaml").write_text(SHOT_FILE.replace("0.4", "0.6"))
    assert "3 rendered" in acutance(*arguments)


def test_estimate_reports_each_shot_of_movie(acutance):
    write_clip("edit.mkv", FRAMES, "ffv1", "bgr0")
    output = acutance("estimate", "edit.mkv", "-o", "edit.yaml", "--sheet", "sheet.png", "--first-frame", 101)
    assert "Shot 1 of 2, frames 101-104" in output
    assert "Shot 2 of 2, frames 105-107" in output
    soft, sharp = (compute_effective_sigma(shot.kernel.taps()) for shot in Shot.load("edit.yaml").shots)
    assert soft > sharp + 0.5
    assert len(read_image("sheet.png")) > 2 * 384


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [("none", []), ("4", [(1, 3), (4, 7)]), ([4, 1], [(1, 3), (4, 7)]), (" 4 - 4 ,", [(1, 4), (4, 7)])],
)
def test_listed_cuts_replace_detection(cuts, expected):
    assert list_spans(api.estimate(FRAMES, cuts=cuts)) == expected


@pytest.mark.parametrize(("cuts", "message"), [("90", "frame 90 is not among"), ("soon", "'soon' is not auto")])
def test_invalid_cuts_are_rejected(cuts, message):
    with pytest.raises(AcutanceError, match=message):
        api.estimate(FRAMES, cuts=cuts)


def test_flat_or_short_shot_borrows_from_most_similar():
    frames = [*FRAMES, SHOTS[0][0], *[np.full_like(FRAMES[0], 9)] * 3]
    first, _, short, flat = api.estimate(frames, cuts="5,8,9").shots
    assert short.kernel == first.kernel
    assert "kernel of frames 1-4" in short.regions["background"].note
    assert flat.regions["background"].confidence > 0


def test_taps_are_blended_across_dissolve():
    frames = dissolve(make_shot("astronaut", 6), make_shot("camera", 6), 3)
    shot_file = api.estimate(frames, cuts="4-6")
    assert [shot.measured_from.frames for shot in shot_file.shots] == [(1, 2, 3), (7, 8, 9)]
    outgoing, incoming = (shot.kernel.taps() for shot in shot_file.shots)
    for frame, fraction in (3, 0), (4, 0.25), (5, 0.5), (6, 0.75), (7, 1):
        actual = FrameAnalysis.from_shot_file(shot_file, frame).compute_taps("background")
        np.testing.assert_allclose(actual, outgoing + fraction * (incoming - outgoing), atol=1e-12)
    assert np.array_equal(api.upscale(frames, cuts="4-6"), api.upscale(frames, kernel=shot_file))


def test_corrupt_shot_does_not_fail_other_shots(acutance):
    pattern = write_frames(FRAMES)
    for frame in 5, 6, 7:
        shutil.copy(__file__, f"in.{frame:04}.png")
    assert acutance.get_exit_code("upscale", pattern, "-o", "out/", "--cuts", 5, "--keep-going")
    assert len([name for name in list_file_names("out") if name.endswith(".png")]) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("first_frame: 5", "first_frame: 6", "shot 2, frames 6 to 7, must follow shot 1"),
        ("first_frame: 5, ", "", "shot 2 needs a first_frame"),
        ("last_frame: 7", "last_frame: 6", "has shots for frames 1-6, and the plate has frames 1-7"),
        ("shots:", "exposure: 1\nshots:", "each shot has its own exposure"),
    ],
)
def test_inconsistent_shot_file_is_rejected(acutance, old, new, message):
    Path("edit.yaml").write_text(SHOT_FILE.replace(old, new))
    assert message in acutance.get_error("upscale", write_frames(FRAMES), "-o", "out/", "--kernel", "edit.yaml")


def test_python_rejects_edit_for_other_frames():
    with pytest.raises(AcutanceError, match=r"one of kernel\.shots"):
        api.upscale(FRAMES[2:], kernel=Shot.from_text(SHOT_FILE, "edit"))


def test_degrade_takes_each_shots_kernel():
    images = [FRAMES[0]] * 7
    actual = api.degrade(images, Shot.from_text(SHOT_FILE, "edit"))
    assert np.array_equal(actual[3:5], [api.degrade(images[0], kernel) for kernel in (SOFT, SHARP)])


def make_rack(sigmas):
    originals = make_originals("astronaut", len(sigmas), 192)
    kernels = [Kernel("disk", (sigma, sigma)) for sigma in sigmas]
    return originals, [to_uint8(downsample_through_kernel(*pair)) for pair in zip(originals, kernels, strict=True)]


def test_tracking_follows_rack_without_flicker():
    originals, frames = make_rack(np.linspace(0.4, 2, 9))
    shot = Shot.from_text(api.estimate(frames, track_blur=True).to_yaml(), "shot")
    taps = [FrameAnalysis.from_shot_file(shot, frame).compute_taps("background") for frame in range(1, 10)]
    assert (np.diff(compute_effective_sigma(np.array(taps))) > 0).all()
    tracked, fixed = (api.upscale(frames, kernel=each, neighbours=0)[-1] for each in (shot, api.estimate(frames)))
    assert compute_psnr(tracked, originals[-1]) > compute_psnr(fixed, originals[-1]) + 1


def test_tracking_is_by_region_and_leaves_steady_one_alone():
    matte = np.zeros((96, 96), np.float32)
    matte[:, 48:] = 1
    pairs = zip(make_rack(np.linspace(0.4, 2, 9))[1], make_rack([1] * 9)[1], strict=True)
    frames = [np.where(matte[..., None] > 0, racked, steady) for racked, steady in pairs]
    regions = api.estimate(frames, mattes={"hero": matte}, track_blur=True).regions
    assert len(regions["hero"].keyframes) >= 2
    assert not regions["background"].keyframes
