"""`upscale` on plates from simulated cameras and edit suites, in dB over Lanczos."""

import numpy as np
from common import HELD_OUT_SEED, compute_luma_psnr, load_photographs, print_row
from support import downsample_through_kernel, resize_with_lanczos, to_uint8

import acutance
from acutance import Kernel
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.training.camera import record_with_camera
from acutance.training.codecs import compress_as_video

LENS = Kernel("disk", (0.7, 0.7))
SHARPENED = LENS._replace(sharpen=1.3, radius=2.2)
CAMERAS = {
    "plain reduction": lambda original, _: downsample_through_kernel(original, Kernel("bicubic")),
    "a lens, in the curve": lambda original, _: downsample_through_kernel(original, LENS),
    "a lens, in light": lambda original, _: encode_srgb(downsample_through_kernel(decode_srgb(original), LENS)),
    "sharpened": lambda original, _: downsample_through_kernel(original, SHARPENED),
    "sharpened video": lambda original, rng: compress_as_video(downsample_through_kernel(original, SHARPENED), rng),
    "the training camera": lambda original, rng: record_with_camera(original, rng).plate,
}


def score_cameras(options):
    # A video codec needs a plate of even size.
    originals = [
        image[: len(image) // 4 * 4, : image.shape[1] // 4 * 4].copy()
        for image in load_photographs(options.image_directory)
    ]
    print_row("camera", "mean", "worst", "mean from linear floats", "fraction detected as linear", "confidence")
    for name, record_plate in CAMERAS.items():
        rng = np.random.default_rng(HELD_OUT_SEED)
        scores = []
        for original in originals:
            plate = to_uint8(record_plate(original, rng))
            shot = acutance.estimate(plate)
            baseline_psnr = compute_luma_psnr(resize_with_lanczos(plate / 255), original)
            results = (
                acutance.upscale(plate, kernel=shot),
                encode_srgb(acutance.upscale(decode_srgb(plate / np.float32(255)))),
            )
            gains = (compute_luma_psnr(result, original) - baseline_psnr for result in results)
            scores.append([*gains, float(shot.blurred_in == "light"), shot.regions["background"].confidence])
        means = np.mean(scores, 0)
        print_row(name, means[0], np.min(scores, 0)[0], *means[1:])
