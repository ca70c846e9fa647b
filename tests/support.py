"""Images and files for the tests, made without the code under test wherever that matters."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from scipy.signal import fftconvolve
from skimage import data

from acutance import Kernel

PROGRAM = [sys.executable, "-m", "acutance.plugins.cli"]
ROOT = Path(__file__).parents[1]
SHARP, SOFT = Kernel("bicubic", (0.4, 0.4)), Kernel("bicubic", (1.6, 1.6))


@cache
def _load_sample(name):
    pixels = getattr(data, name)().astype(np.float32) / 255
    return pixels if pixels.ndim == 3 else pixels[..., None].repeat(3, 2)


def load_photograph(size=192, name="astronaut"):
    """Return `size` square pixels of a scikit-image sample, as display-encoded RGB."""
    top, left = {"astronaut": (512 - size, 30), "camera": (60, 120)}.get(name, (0, 0))
    return _load_sample(name)[top : top + size, left : left + size].copy()


def downsample_through_kernel(image, kernel):
    padded = np.pad(image, [(11, 11), (11, 11), (0, 0)], "symmetric")
    return fftconvolve(padded, kernel.taps()[::-1, ::-1, None], "valid", axes=(0, 1))[::2, ::2].astype(np.float32)


def make_plate(size=48, kernel=SOFT):
    """Return a small scene-linear plate."""
    return downsample_through_kernel(load_photograph(2 * size) ** 2.2, kernel).clip(0)


def downsample_by_box(image, factor=2):
    height = len(image) // factor
    width = image.shape[1] // factor
    return image.reshape(height, factor, width, factor, -1).mean((1, 3))


def resize_with_lanczos(image, scale=2):
    height, width, channels = image.shape
    region = oiio.ROI(0, scale * width, 0, scale * height, 0, 1, 0, channels)
    source = oiio.ImageBuf(np.ascontiguousarray(image, np.float32))
    return oiio.ImageBufAlgo.resize(source, filtername="lanczos3", roi=region).get_pixels("float")


def to_uint8(image):
    return np.round(image.clip(0, 1) * 255).astype(np.uint8)


def compute_psnr(result, ground_truth):
    return -10 * np.log10(np.mean((result.clip(0, 1) - ground_truth)[4:-4, 4:-4] ** 2))


def draw_disc(size, radius, softness=1.0):
    y, x = np.mgrid[:size, :size] - (size - 1) / 2
    return ((radius - np.hypot(x, y)) / softness + 0.5).clip(0, 1).astype(np.float32)[..., None]


def make_spec(pixels, pixel_type="float", channels=None, attributes=None, **fields):
    height, width, count = np.atleast_3d(pixels).shape
    spec = oiio.ImageSpec(width, height, count, pixel_type)
    if channels:
        spec.channelnames, spec.alpha_channel = tuple(channels), list(channels).index("A") if "A" in channels else -1
    for name, value in (attributes or {}).items():
        spec.attribute(name, *value) if isinstance(value, tuple) else spec.attribute(name, value)
    for name, value in fields.items():
        setattr(spec, name, value)
    return spec


def write_image(path, pixels, pixel_type=None, channels=None, attributes=None, **fields):
    """Write `pixels` as they are to be stored: a PNG's alpha is straight."""
    pixel_type = pixel_type or ("float" if str(path).endswith(".exr") else "uint8")
    attributes = ({"oiio:UnassociatedAlpha": 1} if str(path).endswith(".png") else {}) | (attributes or {})
    return write_parts(path, [(make_spec(pixels, pixel_type, channels, attributes, **fields), pixels)])


def write_parts(path, parts):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    output = oiio.ImageOutput.create(str(path))
    assert output.open(str(path), tuple(spec for spec, _ in parts) if len(parts) > 1 else parts[0][0]), (
        output.geterror()
    )
    for index, (spec, pixels) in enumerate(parts):
        assert not index or output.open(str(path), spec, "AppendSubimage")
        assert output.write_image(np.ascontiguousarray(np.atleast_3d(pixels), np.float32)), output.geterror()
    assert output.close()
    return Path(path)


def write_inks(path, inks, **attributes):
    return write_image(path, inks, channels="CMYK", attributes={"tiff:ColorSpace": "CMYK", **attributes})


def read_parts(path):
    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    config.attribute("oiio:RawColor", int(str(path).endswith(".tif")))
    source = oiio.ImageInput.open(str(path), config)
    assert source, oiio.geterror()
    parts = []
    while source.seek_subimage(len(parts), 0):
        parts.append((source.spec().copy(), source.read_image("float")))
    source.close()
    return parts


def read_image(path):
    return read_parts(path)[0][1]


def read_header(path):
    return read_parts(path)[0][0]


def read_channels(path, part=0):
    spec, pixels = read_parts(path)[part]
    return dict(zip(spec.channelnames, np.moveaxis(pixels, 2, 0), strict=True))


def write_shot(pattern, frames, size=40):
    """Write a slow pan. `pattern` has a `{}` field for the frame number."""
    light = load_photograph(2 * size + 2 * len(frames)) ** 2.2
    for index, frame in enumerate(frames):
        write_image(
            pattern.format(frame), downsample_through_kernel(light[: 2 * size, 2 * index : 2 * (index + size)], SOFT)
        )


def list_file_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def write_config(gains):
    """Write an OpenColorIO config whose space `show` is linear times a gain, from a LUT in the directory `$SHOT`."""
    for shot, gain in gains.items():
        Path(shot).mkdir(exist_ok=True)
        Path(shot, "show.spi1d").write_text(f"Version 1\nFrom 0 1\nLength 2\nComponents 1\n{{\n0\n{gain}\n}}\n")
    Path("show.ocio").write_text(
        "ocio_profile_version: 2\nsearch_path: $SHOT\nroles: {default: lin, scene_linear: lin}\n"
        "file_rules:\n  - !<Rule> {name: graded, colorspace: show, pattern: '*graded*', extension: '*'}\n"
        "  - !<Rule> {name: Default, colorspace: default}\n"
        "displays: {monitor: [!<View> {name: raw, colorspace: lin}]}\n"
        "colorspaces:\n  - !<ColorSpace> {name: lin}\n  - !<ColorSpace> {name: show, to_scene_reference:\n"
        "      !<GroupTransform> {children: [!<FileTransform> {src: show.spi1d, interpolation: linear}]}}\n"
    )
    return Path("show.ocio")


def draw_icon(size, shift=0.0):
    """Return an anti-aliased RGBA icon, its aliased 2x image, and its palette, all premultiplied."""
    palette = np.array([[0, 0, 0, 0], [255, 204, 77, 255], [102, 69, 0, 255], [221, 46, 68, 255]], np.float32) / 255
    y, x = (np.mgrid[: 10 * size, : 10 * size] + 0.5) / (10 * size) - 0.5
    x = x - shift
    labels = (np.hypot(x, y) < 0.44).astype(int)
    labels[np.hypot((np.abs(x) - 0.16) * 1.4, y + 0.12) < 0.11] = 2
    labels[(np.abs(x + 0.3 * y) < 0.22) & (np.abs(y - 0.2 - 0.2 * x) < 0.07)] = 3
    return downsample_by_box(palette[labels], 10), palette[labels[2::5, 2::5]], palette


def resize(acutance, source, target, *options):
    """Double a file plainly, which is all that a test of reading and writing needs."""
    acutance("upscale", source, "-o", target, "--mix", 0, "--kernel", SHARP, *options)
