"""Tests in real MLT, 7.41 or later, a host that shares no code with Natron. MLT_LIBRARY names its libmlt-7.

Run as a script, this applies one filter to `in.npy`, and writes `out.npy`.
"""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
from support import SOFT, compute_psnr, downsample_through_kernel, load_photograph

import acutance as api

pytestmark = pytest.mark.skipif("MLT_LIBRARY" not in os.environ, reason="MLT_LIBRARY is not set")


def render_in_mlt(plugin_directory, name, pixels, **values):
    np.save("in.npy", np.round(pixels * 65535).astype(np.uint16))
    settings = [f"{key}={value}" for key, value in values.items()]
    paths = os.pathsep.join(sys.path)
    environment = os.environ | {"OFX_PLUGIN_PATH": str(plugin_directory), "PYTHONPATH": paths}
    subprocess.run([sys.executable, __file__, name, *settings], env=environment, check=True, timeout=300)
    return np.load("out.npy") / 65535


def test_straight_alpha_and_display_colours_round_trip(plugin_directory, here):
    source = load_photograph(96)
    semi_transparent = np.dstack([source, np.full((96, 96), 0.5)])
    result = render_in_mlt(plugin_directory, "Degrade", semi_transparent, kernel="disk:2", blurred_in="light")
    expected = api.degrade(source, "disk:2", colorspace="display", blurred_in="light")
    assert np.abs(result - np.dstack([expected.clip(0, 1), semi_transparent[..., 3]])).max() < 1e-3


def test_upscale_sharpens_at_source_size(plugin_directory, here):
    soft = downsample_through_kernel(load_photograph(192), SOFT).clip(0, 1)
    sharp = downsample_through_kernel(load_photograph(192), api.Kernel("bicubic"))
    kernel = {"backgroundBase": "bicubic", "backgroundSigma1": 1.6, "backgroundSigma2": 1.6}
    result = render_in_mlt(plugin_directory, "Upscale", np.dstack([soft, np.ones((96, 96))]), **kernel)
    assert compute_psnr(result[..., :3], sharp) > compute_psnr(soft, sharp) + 3


def _apply_filter(name, settings, pixels):
    library = ctypes.CDLL(os.environ["MLT_LIBRARY"], ctypes.RTLD_GLOBAL)

    def call_mlt(function, *arguments):
        call = getattr(library, f"mlt_{function}")
        call.restype = ctypes.c_void_p
        return ctypes.c_void_p(
            call(*(argument.encode() if isinstance(argument, str) else argument for argument in arguments))
        )

    call_mlt("factory_init", None)
    profile = call_mlt("profile_init", None)
    height, width, _ = pixels.shape
    # A profile starts with its description, then its rate, size, scanning and pixel aspect as integers.
    (ctypes.c_int * 7).from_address(profile.value + ctypes.sizeof(ctypes.c_void_p))[:] = 25, 1, width, height, 1, 1, 1
    effect = call_mlt("factory_filter", profile, f"openfx.org.acutance.{name}", None)
    frame = call_mlt("frame_init", None)
    for setting in settings:
        call_mlt("properties_parse", effect, setting)
    rgba = library.mlt_image_format_id(b"rgba64")
    for key, value in {"width": width, "height": height, "format": rgba}.items():
        call_mlt("properties_set_int", frame, key, value)
    call_mlt("frame_set_image", frame, ctypes.c_void_p(pixels.ctypes.data), pixels.nbytes, None)
    call_mlt("filter_process", effect, frame)
    image = ctypes.POINTER(ctypes.c_uint16)()
    image_format = ctypes.c_int(rgba)
    call_mlt(
        "frame_get_image",
        frame,
        *map(ctypes.byref, (image, image_format, ctypes.c_int(width), ctypes.c_int(height))),
        1,
    )
    assert image_format.value == rgba
    return np.ctypeslib.as_array(image, pixels.shape).copy()


if __name__ == "__main__":
    np.save("out.npy", _apply_filter(sys.argv[1], sys.argv[2:], np.load("in.npy")))
