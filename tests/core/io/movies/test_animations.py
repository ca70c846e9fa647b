"""Animated PNG, GIF and WebP, written and read back by Pillow."""

from pathlib import Path

import numpy as np
import pytest
from clips import convert, get_rejection, make_numbered_frames, make_pan_frames, transcode, write_clip, write_graph
from PIL import Image, ImageCms, ImageSequence
from support import draw_icon, list_file_names, read_header, read_image, resize, write_image

DELAYS = [40, 300, 70, 120]


def make_sprite_frames():
    """Return an opaque frame, and then three in which a rectangle moves over transparency."""
    frames = np.zeros((4, 12, 20, 4), np.uint8)
    frames[0] = 10, 200, 90, 255
    for index in 1, 2, 3:
        frames[index, 3:9, 4 * index : 4 * index + 4] = 250, 60 * index, 7, 255
    return frames


def save_animation(name, frames, loop=3, **options):
    first, *others = map(Image.fromarray, frames)
    options |= {"disposal": 2} if name.endswith("gif") else {"lossless": True}
    options |= {} if loop is None else {"loop": loop}
    first.save(name, save_all=True, append_images=others, duration=DELAYS[: len(frames)], **options)
    return name


def load_animation(name):
    """Return the frames, their delays in milliseconds, and the loop count as the format stores it."""
    with Image.open(name) as image:
        loop = image.info.get("loop")
        frames = [(np.array(frame.convert("RGBA")), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
    return np.array([pixels * (pixels[..., 3:] > 0) for pixels, _ in frames]), [delay for _, delay in frames], loop


@pytest.mark.parametrize(("source", "target"), [("png", "png"), ("webp", "webp"), ("png", "webp"), ("webp", "apng")])
@pytest.mark.slow
def test_animation_keeps_frames_alpha_and_timing(acutance, source, target):
    convert(acutance, save_animation(f"a.{source}", make_sprite_frames()), f"b.{target}")
    frames, delays, loop = load_animation(f"b.{target}")
    assert np.array_equal(frames, make_sprite_frames()) and (delays, loop) == (DELAYS, 3)
    assert "0 rendered, 4 already" in convert(acutance, f"a.{source}", f"b.{target}", "--resume")
    content = bytearray(Path(f"b.{target}").read_bytes())
    content[len(content) // 2] ^= 1
    Path(f"b.{target}").write_bytes(content)
    assert "4 rendered" in convert(acutance, f"a.{source}", f"b.{target}", "--resume")


@pytest.mark.parametrize("loop", [None, 0, 3])
@pytest.mark.slow
def test_gif_keeps_colours_timing_and_loop_count(acutance, loop):
    convert(acutance, save_animation("a.gif", make_sprite_frames()[[1, 2, 3, 0]], loop), "b.gif")
    frames, delays, actual_loop = load_animation("b.gif")
    assert np.array_equal(frames, make_sprite_frames()[[1, 2, 3, 0]]) and (delays, actual_loop) == (DELAYS, loop)
    assert not acutance.log


@pytest.mark.slow
def test_gif_clears_opaque_frame_before_next(here):
    transcode(save_animation("a.png", make_sprite_frames()), "b.gif")
    transcode("b.gif", "c.png")
    assert np.array_equal(load_animation("c.png")[0], make_sprite_frames())


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
@pytest.mark.slow
def test_repeated_frames_and_total_duration_are_kept(acutance, suffix):
    for frame in range(6):
        write_image(f"a.{frame}.tif", make_pan_frames(1)[0] / 255)
    convert(acutance, "a.#.tif", f"b.{suffix}", fps=30)
    frames, delays, _ = load_animation(f"b.{suffix}")
    assert (len(frames), sum(delays)) == (6, pytest.approx(200))
    assert np.abs(frames[..., :3] - make_pan_frames(1)[0].astype(int)).mean() <= (4 if suffix == "gif" else 0)
    assert ("256 colours" in acutance.log) == (suffix == "gif")


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
@pytest.mark.slow
def test_upscale_to_directory_keeps_animation_format(acutance, suffix):
    resize(acutance, save_animation(f"a.{suffix}", make_pan_frames(3, (16, 24))), "out/")
    frames, delays, _ = load_animation(f"out/a.{suffix}")
    assert (frames.shape, delays) == ((3, 32, 48, 4), DELAYS[:3])


@pytest.mark.slow
def test_clipart_keeps_animation_frames_and_colours(acutance):
    icons = [draw_icon(16, shift)[0] for shift in (0, 0.05, -0.05)]
    straight = [np.dstack([pixels[..., :3] / pixels[..., 3:].clip(1e-6), pixels[..., 3]]) for pixels in icons]
    acutance(
        "clipart",
        save_animation("a.png", [(255 * pixels).round().astype(np.uint8) for pixels in straight]),
        "-o",
        "b.png",
    )
    frames, delays, _ = load_animation("b.png")
    assert (frames.shape, delays) == ((3, 32, 32, 4), DELAYS[:3])
    assert len(np.unique(frames.reshape(-1, 4), axis=0)) <= 6
    assert not np.array_equal(frames[1], frames[2])


@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_animation_keeps_icc_profile(here, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    transcode(save_animation(f"a.{suffix}", make_sprite_frames(), icc_profile=profile), f"b.{suffix}")
    assert Image.open(f"b.{suffix}").info["icc_profile"] == profile


def test_apng_default_image_is_not_a_frame(here):
    first, *others = map(Image.fromarray, make_sprite_frames())
    first.save("a.png", save_all=True, append_images=others, default_image=True, duration=100)
    transcode("a.png", "out/b.#.png")
    assert list_file_names("out") == ["b.1.png", "b.2.png", "b.3.png"]
    assert np.array_equal((255 * read_image("out/b.1.png")).round(), make_sprite_frames()[1])
    assert read_header("out/b.1.png").format == "uint8"


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
def test_truncated_animation_fails(acutance, suffix):
    path = Path(save_animation(f"a.{suffix}", make_pan_frames(4)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 8])
    assert (", or not an image format" if suffix == "webp" else "frame 3 is truncated") in acutance.get_error(
        "render", write_graph(path, "b.apng")
    )
    assert not Path("b.apng").exists()


def test_animation_rejects_still_output_and_excessive_gif_rate(acutance):
    assert "4 frames need a name with ####" in get_rejection(
        acutance, save_animation("a.png", make_sprite_frames()), "b.jpg"
    )
    assert "at most 50" in get_rejection(acutance, write_clip("a.mp4", make_numbered_frames(2), rate=60), "b.gif")
