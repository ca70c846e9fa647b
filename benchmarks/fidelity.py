"""The PSNR of `upscale` against known originals, in dB."""

import time
from types import SimpleNamespace

import no_kernel
import numpy as np
from common import compute_luma_psnr, draw_kernel, load_photographs, print_row
from support import downsample_by_box, downsample_through_kernel, draw_disc, resize_with_lanczos, to_uint8

import acutance
from acutance.kernels.space import BASES, OFFSETS, Kernel


def _build_welch_taps(_rng):
    profile = (1 - (OFFSETS / 3) ** 2).clip(0)
    return np.outer(profile, profile)


def _draw_motion_taps(rng):
    """Return camera shake along a curved path, eight pixels long. Training has only straight paths."""
    angles = rng.uniform(0, np.pi) + rng.uniform(0.5, 1.5) * np.linspace(-1, 1, 32)
    path = np.exp(1j * angles).cumsum() / 4
    distances = np.abs((OFFSETS + 1j * OFFSETS[:, None])[..., None] - (path - path.mean()))
    return np.exp(-(distances**2) / 1.2).sum(-1)


def score_kernel_families(options):
    originals = load_photographs(options.image_directory)
    rng = np.random.default_rng(0)
    families = {base: lambda rng, index=index: draw_kernel(rng, index).taps() for index, base in enumerate(BASES)}
    print_row("kernels", "Lanczos", "no-kernel generator", "blind", "given the kernel")
    for name, draw_taps in (families | {"Welch": _build_welch_taps, "motion": _draw_motion_taps}).items():
        scores = []
        for original in originals:
            taps = draw_taps(rng)
            plate = to_uint8(
                downsample_through_kernel(original, SimpleNamespace(taps=lambda taps=taps: taps / taps.sum()))
            )
            results = (
                resize_with_lanczos(plate / 255),
                acutance.upscale(plate, kernel=no_kernel.FIXED_KERNEL, weights=no_kernel.WEIGHTS_PATH),
                acutance.upscale(plate),
                acutance.upscale(plate, kernel=taps),
            )
            scores.append([compute_luma_psnr(result, original) for result in results])
        print_row(name, *np.mean(scores, 0))


def _make_pan(image, frame_count):
    """Return a slow diagonal pan across `image`, by integer offsets, which are half pixels of the plate."""
    height = len(image) - 16
    width = image.shape[1] - 16
    return [image[index // 2 :, index:][:height, :width] for index in range(frame_count)]


def _compute_shimmer(frames):
    """Return the mean absolute difference between consecutive `frames` of a pan, after stabilisation."""
    stabilised = [np.roll(frame, (index // 2, index), (0, 1)) for index, frame in enumerate(frames)]
    return np.abs(np.diff(stabilised, axis=0))[:, 24:-24, 24:-24].mean()


def score_neighbour_counts(options):
    """Print scores for the middle frame of a seven-frame pan with one code value of noise, upscaled blind."""
    rng = np.random.default_rng(0)
    scores = []
    for index, image in enumerate(load_photographs(options.image_directory)):
        originals = _make_pan(image, 7)
        kernel = draw_kernel(rng, index, max_sigma=1.0)
        plates = [downsample_through_kernel(original, kernel) for original in originals]
        plates = [to_uint8(plate + rng.normal(0, 1 / 255, plate.shape)) for plate in plates]
        baseline = [resize_with_lanczos(plate / 255) for plate in plates]
        baseline_shimmer = _compute_shimmer(baseline)
        shots = [baseline, *(acutance.upscale(plates, neighbours=count) for count in range(5))]
        scores.append(
            [(compute_luma_psnr(shot[3], originals[3]), _compute_shimmer(shot) / baseline_shimmer) for shot in shots]
        )
    print_row("neighbours", "dB", "shimmer, over Lanczos's")
    for name, score in zip(["Lanczos", *range(5)], np.mean(scores, 0), strict=True):
        print_row(name, *score)


def score_estimators(options):
    originals = load_photographs(options.image_directory)
    rng = np.random.default_rng(0)
    plates = [
        to_uint8(downsample_through_kernel(original, draw_kernel(rng, index)))
        for index, original in enumerate(originals)
    ]
    # This loads the networks before any timing.
    acutance.estimate(plates[0], refine=1)
    print_row("kernel from", "dB", "CPU seconds per image")
    for name, settings in {"estimator": {}, "estimator, then refined": {"refine": 3}}.items():
        start_time = time.process_time()
        kernels = [acutance.estimate(plate, **settings).kernel for plate in plates]
        seconds = (time.process_time() - start_time) / len(plates)
        results = (acutance.upscale(plate, kernel=kernel) for plate, kernel in zip(plates, kernels, strict=True))
        print_row(name, np.mean(list(map(compute_luma_psnr, results, originals, strict=True))), seconds)


def _downsample_with_radial_blur(original):
    """Return a plate whose blur grows from a sigma of 0.3 at the centre to 2.2 in the corners."""
    height = len(original) // 2
    width = original.shape[1] // 2
    radius = np.hypot(np.arange(height)[:, None] - height / 2, np.arange(width) - width / 2)[..., None]
    levels = 5 * radius / radius.max()
    return sum(
        (1 - np.abs(levels - level)).clip(0) * downsample_through_kernel(original, Kernel("bicubic", (sigma, sigma)))
        for level, sigma in enumerate(np.linspace(0.3, 2.2, 6))
    )


def score_regions(options):
    originals = load_photographs(options.image_directory)
    rng = np.random.default_rng(0)
    size = min(length for original in originals for length in original.shape[:2])
    matte = draw_disc(size, 0.37 * size)
    plate_matte = downsample_by_box(matte)
    cases = {"composite": [], "blur growing outwards": [], "even blur": []}
    for index, original in enumerate(originals):
        composite = matte * original[:size, :size] + (1 - matte) * originals[index - 1][:size, :size]
        kernels = draw_kernel(rng, index, 0.2, 0.7), draw_kernel(rng, index + 1, 1.3, 2)
        foreground_kernel, background_kernel = reversed(kernels) if index % 2 else kernels
        foreground = plate_matte * downsample_through_kernel(composite, foreground_kernel)
        background = (1 - plate_matte) * downsample_through_kernel(composite, background_kernel)
        cases["composite"].append((composite, foreground + background))
        cases["blur growing outwards"].append((original, _downsample_with_radial_blur(original)))
        cases["even blur"].append((original, downsample_through_kernel(original, draw_kernel(rng, index))))

    def compute_mean_psnr(pairs, **settings):
        scores = [
            compute_luma_psnr(acutance.upscale(to_uint8(plate), **settings), original) for original, plate in pairs
        ]
        return np.mean(scores)

    print_row("images", "one kernel", "local", "with the matte")
    for name, pairs in cases.items():
        scores = [compute_mean_psnr(pairs), compute_mean_psnr(pairs, local=True)]
        if name == "composite":
            scores.append(compute_mean_psnr(pairs, mattes={"front": plate_matte}))
        print_row(name, *scores)
