"""Images, scores, timed commands and table output for the benchmarks."""

import subprocess
import sys

import numpy as np
from skimage import data
from support import PROGRAM, read_image

from acutance import Kernel
from acutance.kernels.space import BASES
from acutance.training.image_library import find_image_files

# Rec. 601, scaled to the limited range.
STUDIO_LUMA_WEIGHTS = np.array([65.481, 128.553, 24.966]) / 255
# Training uses far smaller seeds.
HELD_OUT_SEED = 10**6
# A child's peak memory starts from its parent's, so a new, small process measures it.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
result = subprocess.run(sys.argv[1:], capture_output=True, text=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)
sys.exit(result.stderr if result.returncode else 0)
"""
_DEFAULT_PHOTOGRAPH_NAMES = "astronaut", "camera", "chelsea", "coffee", "gravel", "brick"


def measure_command(*arguments):
    """Run `acutance` with `arguments`, and return its seconds and its peak memory in GiB."""
    output = subprocess.check_output([sys.executable, "-c", _MEASUREMENT_SCRIPT, *PROGRAM, *map(str, arguments)])
    return list(map(float, output.split()))


def load_photographs(directory):
    """Return the images in `directory`, or else scikit-image's, as display-encoded RGB of even size."""
    if directory:
        images = map(read_image, find_image_files([directory]))
    else:
        images = (getattr(data, name)() / np.float32(255) for name in _DEFAULT_PHOTOGRAPH_NAMES)
    rgb_images = (np.atleast_3d(image)[..., :3] * np.ones(3, np.float32) for image in images)
    return [image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2] for image in rgb_images]


def draw_kernel(rng, base_index, min_sigma=0.2, max_sigma=2.0):
    sigmas = tuple(rng.uniform(min_sigma, max_sigma, 2).round(2))
    return Kernel(BASES[base_index % 4], sigmas, float(rng.integers(180)))


def compute_luma_psnr(result, ground_truth):
    """Return PSNR in dB as the literature reports it: on limited-range luma, without a border of two pixels."""
    return -10 * np.log10(np.mean(((result.clip(0, 1) - ground_truth)[2:-2, 2:-2] @ STUDIO_LUMA_WEIGHTS) ** 2))


def print_row(*cells):
    """Print a row of a Markdown table. Numbers have four significant digits."""
    print("| " + " | ".join(cell if isinstance(cell, str) else f"{cell:.4g}" for cell in cells) + " |", flush=True)
