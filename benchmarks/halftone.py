"""The accuracy of Halftone and of the moiré classifier on held-out simulated print, and of Halftone on real scans."""

import numpy as np
import torch
from common import HELD_OUT_SEED, load_photographs, print_row
from support import downsample_by_box, downsample_through_kernel, resize_with_lanczos, to_uint8, write_image

import acutance
from acutance.core.halftone.moire import MoireClassifier, compute_moire_map
from acutance.core.weights import load_network
from acutance.training.moire import STRONG_MOIRE_DEVIATION, MoireRecipe
from acutance.training.prints import PRINT_PROFILES, PrintLibrary, scan_page


def _write_photographs(options):
    """Write the benchmark's photographs as training data, and return their directory."""
    for index, image in enumerate(load_photographs(options.image_directory)):
        write_image(options.temporary_directory / f"{index}.png", image)
    return options.temporary_directory


def _generate_scan_pairs(library, profile_name, count):
    """Return `count` (h, w, 3) scans with the print profile `profile_name`, each at half and at full size."""
    rng = np.random.default_rng(HELD_OUT_SEED)
    pairs = [scan_page(library.generate_page(HELD_OUT_SEED + index, profile_name), rng) for index in range(count)]
    return [(pair.half_size.permute(1, 2, 0).numpy(), pair.full_size.permute(1, 2, 0).numpy()) for pair in pairs]


def _compute_error_ratio(source, ground_truth, weights):
    result = acutance.halftone(source, colorspace="display", kind="scan", weights=weights)
    baseline = resize_with_lanczos(source).clip(0, 1)
    return np.abs(result - ground_truth).mean() / np.abs(baseline - ground_truth).mean()


def score_prints(options):
    """Print statistics of each scan's error as a ratio to Lanczos's."""
    library = PrintLibrary([_write_photographs(options)])
    print_row("print", "mean", "worst", "fraction worse than Lanczos")
    for profile_name in PRINT_PROFILES:
        pairs = _generate_scan_pairs(library, profile_name, 60)
        ratios = [_compute_error_ratio(source, ground_truth, options.weights) for source, ground_truth in pairs]
        print_row(profile_name, np.mean(ratios), max(ratios), np.mean(np.greater(ratios, 1)))


def score_real_scans(options):
    """Print the error as a ratio to Lanczos's, for a crop of each scan in `--pictures`, downsampled three ways."""
    if not options.image_directory:
        print("skipped: give a directory of scans with --pictures")
        return
    crops = [page[len(page) // 3 :, page.shape[1] // 3 :] for page in load_photographs(options.image_directory)]
    crops = [crop[: min(len(crop) // 2 * 2, 384), : min(crop.shape[1] // 2 * 2, 384)] for crop in crops]
    kernels = {"area": None, "Lanczos": acutance.Kernel("lanczos"), "soft optics": acutance.Kernel("disk", (0.6, 0.6))}
    print_row("downsampled through", "mean", "worst")
    for name, kernel in kernels.items():
        sources = (downsample_through_kernel(crop, kernel) if kernel else downsample_by_box(crop) for crop in crops)
        ratios = [
            _compute_error_ratio(to_uint8(source.clip(0, 1)) / np.float32(255), crop, options.weights)
            for source, crop in zip(sources, crops, strict=True)
        ]
        print_row(name, np.mean(ratios), max(ratios))


def score_moire(options):
    recipe = MoireRecipe([_write_photographs(options)], torch.device("cpu"), None)
    classifier = load_network(MoireClassifier, options.weights)

    def has_strong_moire(rgb):
        return bool(compute_moire_map(classifier, np.ascontiguousarray(rgb, np.float32)).mean() > 0.5)

    examples = [recipe.generate_example(HELD_OUT_SEED + index) for index in range(1000)]
    labels = np.array([beat_deviation > STRONG_MOIRE_DEVIATION for _, beat_deviation in examples])
    predictions = np.array([has_strong_moire(patch.numpy() / 255) for patch, _ in examples])
    rng = np.random.default_rng(HELD_OUT_SEED)
    coarse_predictions = [has_strong_moire(recipe.draw_coarse_scan(rng, 1).numpy()) for _ in range(200)]
    print_row("held-out pages", "labelled strong", "accuracy", "false positives on coarse screens")
    print_row(len(labels), labels.mean(), (labels == predictions).mean(), np.mean(coarse_predictions))

    sources, ground_truths = zip(*_generate_scan_pairs(recipe.prints, "comic", 120), strict=True)
    results = {
        "(the full-size scans)": ground_truths,
        "Lanczos": map(resize_with_lanczos, sources),
        "Acutance": (acutance.halftone(source, colorspace="display", weights=options.weights) for source in sources),
    }
    print_row("simulated comics, downsampled and upscaled by", "fraction with strong moiré")
    for name, images in results.items():
        print_row(name, np.mean([has_strong_moire(image.transpose(2, 0, 1)) for image in images]))
