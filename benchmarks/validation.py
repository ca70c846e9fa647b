"""The validation set, on which designs and checkpoints are chosen: held-out photographs and clips, through cameras."""

import cv2
import numpy as np
from cameras import LENS
from common import HELD_OUT_SEED, compute_luma_psnr, draw_kernel, load_photographs, print_row
from PIL import Image
from support import downsample_through_kernel, resize_with_lanczos, to_uint8

import acutance
from acutance import Kernel
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.training.camera import record_with_camera
from acutance.training.codecs import compress_as_video

MAX_SIZE = 512
CAMERAS_PER_PHOTOGRAPH = 4
# In dB against Lanczos: a result below this is a failure.
FAILURE_GAIN = -0.2
SHARPENED = LENS._replace(sharpen=1.2, radius=2.0)
OVERSHARPENED = LENS._replace(sharpen=2.2, radius=2.6)
# City100 stores each wide shot enlarged to its close shot's size. These are the wide shots' own sizes.
REAL_CAMERA_SIZES = {"NikonD5500": (420, 300), "iPhoneX": (350, 250)}


def add_noise(plate, rng):
    return plate + rng.normal(0, 0.015, plate.shape)


def build_camera(kernel=None, postprocess=lambda plate, _rng: plate, *, in_linear_light=False):
    """Return a function from an original to its plate and the true kernel. `kernel` is random by default."""

    def record_plate(original, rng):
        true_kernel = kernel or draw_kernel(rng, int(rng.integers(4)))
        plate = (
            encode_srgb(downsample_through_kernel(decode_srgb(original), true_kernel))
            if in_linear_light
            else downsample_through_kernel(original, true_kernel)
        )
        return postprocess(plate, rng), true_kernel.taps()

    return record_plate


def record_with_training_camera(original, rng):
    recording = record_with_camera(original, rng)
    return recording.plate, recording.taps


CAMERAS = {
    "plain reduction": build_camera(Kernel("bicubic")),
    "random kernel": build_camera(),
    "lens in light": build_camera(LENS, in_linear_light=True),
    "sharpened": build_camera(SHARPENED),
    "oversharpened": build_camera(OVERSHARPENED),
    "sharpened video": build_camera(SHARPENED, compress_as_video),
    "noisy": build_camera(postprocess=add_noise),
    "whole camera": record_with_training_camera,
}
SOFT_CAMERAS = "plain reduction", "sharpened"
CLIP_CAMERAS = "plain reduction", "random kernel", "sharpened", "oversharpened"


def crop_centre(image):
    """Return the centre of `image`. Its width and height are multiples of 8, up to MAX_SIZE."""
    height, width = (min(size, MAX_SIZE) // 8 * 8 for size in image.shape[:2])
    top = (len(image) - height) // 2
    left = (image.shape[1] - width) // 2
    return np.ascontiguousarray(image[top : top + height, left : left + width])


def read_clips(directory):
    return [list(map(crop_centre, load_photographs(clip))) for clip in sorted(directory.iterdir())] if directory else []


def generate_cases(options):
    """Yield (group name, camera name, original, seed)."""
    names = list(CAMERAS)
    for index, original in enumerate(map(crop_centre, load_photographs(options.image_directory))):
        for offset in range(CAMERAS_PER_PHOTOGRAPH):
            name = names[(index * CAMERAS_PER_PHOTOGRAPH + offset) % len(names)]
            yield name, name, original, (index, offset)
        if index % 2 == 0:
            rng = np.random.default_rng([HELD_OUT_SEED, index])
            name = SOFT_CAMERAS[index // 2 % 2]
            grain = rng.normal(0, 0.004, (*original.shape[:2], 1))
            soft = to_uint8(cv2.GaussianBlur(original, (0, 0), rng.uniform(0.5, 1.3)) + grain) / np.float32(255)
            yield f"soft original, {name}", name, soft, (index, CAMERAS_PER_PHOTOGRAPH)
    for index, frames in enumerate(read_clips(options.clip_directory)):
        for name in CLIP_CAMERAS:
            yield f"clip frame, {name}", name, frames[len(frames) // 2], (index, 0)


def score_stills(options):
    """Print gains over Lanczos by camera, and then by the estimator's confidence."""
    records = []
    for group, camera, original, seed in generate_cases(options):
        plate, taps = CAMERAS[camera](original, np.random.default_rng([HELD_OUT_SEED, *seed]))
        plate = to_uint8(plate)
        shot = acutance.estimate(plate, weights=options.weights)
        baseline = compute_luma_psnr(resize_with_lanczos(plate / 255), original)
        results = (acutance.upscale(plate, kernel=kernel, weights=options.weights) for kernel in (shot, taps))
        gains = [compute_luma_psnr(result, original) - baseline for result in results]
        records.append((group, shot.regions["background"].confidence, *gains))
    groups, confidence, blind_gains, oracle_gains = map(np.array, zip(*records, strict=True))
    masks = {group: groups == group for group in sorted(set(groups))} | {"all": groups != ""}
    for low, high in (0, 0.6), (0.6, 0.8), (0.8, 0.9), (0.9, 1.01):
        masks[f"confidence {low} to {min(high, 1)}"] = (low <= confidence) & (confidence < high)
    print_row("cases", "count", "blind", "given the kernel", "worst", "fraction of failures", "confidence")
    for name, mask in masks.items():
        if mask.any():
            gains = blind_gains[mask]
            failure_fraction = (gains < FAILURE_GAIN).mean()
            print_row(
                name,
                np.count_nonzero(mask),
                gains.mean(),
                oracle_gains[mask].mean(),
                gains.min(),
                failure_fraction,
                confidence[mask].mean(),
            )


def score_clips(options):
    """Print the gain over Lanczos of each clip's middle frame, alone and with its neighbours."""
    print_row("camera", "alone", "with neighbours", "worst")
    for name, kernel in ("plain reduction", Kernel("bicubic")), ("lens", LENS), ("sharpened", SHARPENED):
        gains = []
        for originals in read_clips(options.clip_directory):
            plates = [to_uint8(downsample_through_kernel(original, kernel)) for original in originals]
            middle = len(originals) // 2
            shot = acutance.estimate(plates, weights=options.weights)
            single_frame = acutance.upscale(plates[middle], kernel=shot, weights=options.weights)
            fused = acutance.upscale(plates, kernel=shot, weights=options.weights)[middle]
            baseline = compute_luma_psnr(resize_with_lanczos(plates[middle] / 255), originals[middle])
            gains.append([compute_luma_psnr(result, originals[middle]) - baseline for result in (single_frame, fused)])
        if gains:
            print_row(name, *np.mean(gains, 0), np.min(gains, 0)[1])


def read_real_pairs(directory, camera):
    """Yield the wide shot, and the close shot at twice its size, of every fifth scene in the City100 `directory`."""
    width, height = REAL_CAMERA_SIZES[camera]
    for number in range(5, 101, 5):
        wide, close = (Image.open(directory / f"City100_{camera}" / f"{number:03}{suffix}.PNG") for suffix in "LH")
        plate = wide.resize((width, height), Image.Resampling.LANCZOS)
        original = close.resize((2 * width, 2 * height), Image.Resampling.LANCZOS)
        yield np.asarray(plate), np.asarray(original) / np.float32(255)


def score_real_cameras(options):
    """Print gains over Lanczos on scenes that real cameras shot both wide and close."""
    if not options.dataset_directory:
        print("This needs --datasets.")
        return
    print_row("camera", "blind", "worst", "fraction of failures")
    for camera in REAL_CAMERA_SIZES:
        gains = []
        for plate, original in read_real_pairs(options.dataset_directory / "City100", camera):
            result = acutance.upscale(plate, weights=options.weights)
            gains.append(
                compute_luma_psnr(result, original) - compute_luma_psnr(resize_with_lanczos(plate / 255), original)
            )
        print_row(camera, np.mean(gains), np.min(gains), np.mean(np.less(gains, FAILURE_GAIN)))
