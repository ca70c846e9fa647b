"""Published benchmarks, by their papers' protocol: 8-bit limited-range BT.601 luma, without a `scale`-pixel border."""

import numpy as np
from common import STUDIO_LUMA_WEIGHTS, print_row
from PIL import Image
from skimage.metrics import structural_similarity
from support import to_uint8

import acutance


def read_image(path):
    return np.asarray(Image.open(path).convert("RGB"))


def compute_scores(result, original, scale):
    """Return PSNR in dB and SSIM, the latter with the Gaussian window of Wang et al. 2004."""
    height, width, _ = result.shape
    actual, expected = (
        image[scale : height - scale, scale : width - scale] @ STUDIO_LUMA_WEIGHTS + 16
        for image in (to_uint8(result), original)
    )
    ssim = structural_similarity(expected, actual, data_range=255, gaussian_weights=True, use_sample_covariance=False)
    return 10 * np.log10(255**2 / np.mean((actual - expected) ** 2)), ssim


def score_div2krk(directory, scale, settings):
    for path in sorted((directory / "gt").glob("*.png")):
        result = acutance.upscale(read_image(directory / f"lr_x{scale}" / path.name), scale=scale, **settings)
        yield compute_scores(result, read_image(path), scale)


def score_vid4(directory, scale, settings):
    for clip in sorted(directory.iterdir()):
        originals = [Image.open(path).convert("RGB") for path in sorted(clip.glob("*.png"))]
        size = originals[0].width // scale, originals[0].height // scale
        plates = [np.asarray(original.resize(size, Image.Resampling.BICUBIC)) for original in originals]
        pairs = zip(acutance.upscale(plates, scale=scale, **settings), originals, strict=True)
        yield np.mean([compute_scores(result, np.asarray(original), scale) for result, original in pairs], 0)


TABLES = {
    "DIV2KRK-2x": ("DIV2KRK", score_div2krk, 2),
    "DIV2KRK-4x": ("DIV2KRK", score_div2krk, 4),
    "Vid4-4x": ("Vid4", score_vid4, 4),
}


def score_tables(options):
    """Print each table's scores. `--datasets` holds DIV2KRK/{gt,lr_x2,lr_x4}/*.png and Vid4/<clip>/*.png."""
    if options.dataset_directory is None:
        print("skipped: give --datasets")
        return
    print_row("table", "PSNR", "SSIM")
    for name in options.tables:
        dataset, score_cases, scale = TABLES[name]
        scores = score_cases(options.dataset_directory / dataset, scale, {"weights": options.weights})
        print_row(name, *np.mean(list(scores), 0))
