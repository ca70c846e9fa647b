"""`deblur` on photographs with a simulated defocus or motion blur, in dB over the blurred plate."""

import time

import numpy as np
from blurred_plates import blur_in_light, draw_disc_weights, draw_streak_weights
from common import HELD_OUT_SEED, compute_luma_psnr, load_photographs, print_row
from inputs import make_mosaic
from scipy.ndimage import gaussian_filter
from support import to_uint8

import acutance

# In pixels. Larger photographs are cropped to this.
_MAX_SIZE = 448
_KERNELS = "defocus:2.5", "defocus:6", "defocus:13", "motion:7,30", "motion:16,100", "motion:34,140"


def _draw_weights(kernel):
    name, _, numbers = kernel.partition(":")
    return (draw_disc_weights if name == "defocus" else draw_streak_weights)(*map(float, numbers.split(",")))


def _crop_centre(image):
    top, left = (max(size - _MAX_SIZE, 0) // 2 for size in image.shape[:2])
    return image[top : top + _MAX_SIZE, left : left + _MAX_SIZE]


def _score_best_unsharp_mask(plate, original):
    """Return the PSNR of the unsharp mask that is best for this plate, which a user could not know."""
    details = (plate - gaussian_filter(plate, (sigma, sigma, 0)) for sigma in (1.5, 3, 6))
    return max(compute_luma_psnr(plate + amount * detail, original) for detail in details for amount in (0, 0.5, 1, 2))


def score_blurs(options):
    originals = [_crop_centre(image) for image in load_photographs(options.image_directory)]
    print_row("blur", "best unsharp mask", "measured", "measured, worst", "given")
    for kernel in _KERNELS:
        gains = []
        for index, image in enumerate(originals):
            plate, original = blur_in_light(image, _draw_weights(kernel), seed=HELD_OUT_SEED + index)
            results = acutance.deblur(to_uint8(plate)), acutance.deblur(to_uint8(plate), kernel=kernel)
            scores = [_score_best_unsharp_mask(plate, original), *(compute_luma_psnr(r, original) for r in results)]
            gains.append(np.array(scores) - compute_luma_psnr(plate, original))
        unsharp_mask, measured, given = np.transpose(gains)
        print_row(kernel, unsharp_mask.mean(), measured.mean(), measured.min(), given.mean())
    changes = [np.abs(acutance.deblur(image, colorspace="display") - image).max() for image in originals]
    print(f"{changes.count(0)} of {len(originals)} originals are unchanged.")


def time_hd_frame(options):
    sharp = make_mosaic(options, 1968, 1128)
    plates = {"sharp": sharp[24:-24, 24:-24]}
    plates |= {kernel: blur_in_light(sharp, _draw_weights(kernel))[0] for kernel in ("defocus:2.5", "motion:16,100")}
    print_row("plate", "deblur, CPU seconds", "upscale, CPU seconds")
    for name, plate in plates.items():
        seconds = []
        for function in acutance.deblur, acutance.upscale:
            # Loads the networks and the compiled code.
            function(to_uint8(plate[:256, :256]))
            start = time.process_time()
            function(to_uint8(plate))
            seconds.append(time.process_time() - start)
        print_row(name, *seconds)
