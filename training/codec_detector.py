"""The recipe of the network that tells a codec's artefacts from grain."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.compression.detection import MIN_LEVEL, PATCH_SIZE, CodecDetector, compute_statistics
from acutance.training.camera import mosaic_and_demosaic
from acutance.training.codecs import compress_as_jpeg
from acutance.training.compressed_clips import (
    PLATE_SIZE,
    CompressedClipRecipe,
    CompressedExamples,
    draw_compressed_examples,
    record_clip,
)
from acutance.training.distributions import draw_log_uniform
from acutance.training.examples import Examples, Sampler
from acutance.training.grain import draw_grain
from acutance.training.pixel_conversion import LUMA_VECTOR, to_float32
from acutance.training.recipe import TrainingContext
from acutance.training.scenes import SceneSource

# The fraction of images that are cropped after their codec, which moves its grid.
_SHIFTED_FRACTION = 0.12
_LEVEL_WEIGHT = 0.7


class CodecDetectorRecipe(CompressedClipRecipe[CodecDetector]):
    """Compressed clips and JPEGs against grainy, soft and demosaiced images; cross-entropy and L1; SOAP."""

    network_class = CodecDetector

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        return build_detector_examples(draw_compressed_examples(self.scenes, rng), self.scenes, rng)

    def sample_batch(self, context: TrainingContext, rng: np.random.Generator) -> Examples:
        statistics, levels = context.bank.sample(rng, self.draws_per_step).tensors
        # A random weighting of an image's patches keeps the network from memorising the image.
        weights = Sampler(rng, self.device).draw_normal(*statistics.shape[:2], 1).softmax(1)
        return Examples(None, ((weights * statistics).sum(1), levels))

    def score_batch(self, network: CodecDetector, examples: Examples) -> Tensor:
        statistics, levels = examples.tensors
        log_odds, log_levels = network(statistics)
        is_compressed = (levels > 0).float()
        level_errors = (log_levels - levels.clamp(min=MIN_LEVEL).log()).abs() * is_compressed
        loss: Tensor = (
            functional.binary_cross_entropy_with_logits(log_odds, is_compressed) + _LEVEL_WEIGHT * level_errors.mean()
        )
        return loss


def build_detector_examples(clip: CompressedExamples, scenes: SceneSource, rng: np.random.Generator) -> Examples:
    """Return the (n, patches, statistics) of images, half of them compressed, and their (n,) levels, or 0."""
    clean_frames = [frame.permute(1, 2, 0).float().contiguous().numpy() for frame in clip.clean]
    sources = [*clean_frames[:2], *(_draw_still(scenes, rng) for _ in range(2))]
    images = [_vary_uncompressed_image(source, rng) for source in sources]
    original = images[rng.integers(len(images))]
    jpeg = compress_as_jpeg(original, rng, min_quality=15)
    jpeg_level = float(((jpeg - original) @ LUMA_VECTOR).std())
    stills = torch.from_numpy(np.stack([*images, jpeg])).permute(0, 3, 1, 2)
    levels = torch.cat([torch.tensor([0] * len(images) + [jpeg_level]), clip.levels.float()])
    patches = []
    for image in torch.cat([stills, clip.frames[:, 0].float()]):
        shifts = rng.integers(8, size=2) * (rng.random() < _SHIFTED_FRACTION)
        origins_y, origins_x = ((shift, PLATE_SIZE - PATCH_SIZE - (-shift % 8)) for shift in shifts)
        patches += [image[:, y : y + PATCH_SIZE, x : x + PATCH_SIZE] for y in origins_y for x in origins_x]
    return Examples(None, (compute_statistics(torch.stack(patches)).unflatten(0, (len(levels), -1)), levels))


def _draw_still(scenes: SceneSource, rng: np.random.Generator) -> Pixels:
    """Return a scene at its own size, halved after a JPEG, enlarged, or as pixel art. None needs repair."""
    choice = rng.random()
    if choice < 0.2:
        jpeg = compress_as_jpeg(scenes.draw_scene(rng, 2 * PLATE_SIZE), rng, min_quality=60)
        return np.asarray(record_clip(jpeg[None], rng)[0])
    if choice < 0.8:
        return scenes.draw_scene(rng, PLATE_SIZE).clip(0, 1)
    is_pixel_art = choice > 0.94
    factor = float(rng.choice([2, 3, 4, 8])) if is_pixel_art else rng.uniform(1.1, 3)
    interpolation = cv2.INTER_NEAREST if is_pixel_art else cv2.INTER_CUBIC
    enlarged = cv2.resize(scenes.draw_scene(rng, PLATE_SIZE), None, None, factor, factor, interpolation)
    return to_float32(enlarged[:PLATE_SIZE, :PLATE_SIZE]).clip(0, 1)


def _vary_uncompressed_image(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Give `image` some of the traits that a codec's output shares with other footage, and quantise it."""
    if rng.random() < 0.15:
        image = to_float32(cv2.GaussianBlur(image, (0, 0), draw_log_uniform(rng, 0.5, 3)))
    if rng.random() < 0.25:
        image = image + draw_grain(image, rng)
    if rng.random() < 0.2:
        image = mosaic_and_demosaic(image, rng)
    if rng.random() < 0.12:
        image = to_float32(cv2.bilateralFilter(image, 5, draw_log_uniform(rng, 0.01, 0.1), 2))
    if rng.random() < 0.35:
        # A camera denoises chroma, and a downscaled movie has little chroma detail.
        luma = (image @ LUMA_VECTOR)[..., None]
        image = luma + cv2.GaussianBlur(image - luma, (0, 0), draw_log_uniform(rng, 0.5, 2))
    max_code = np.float32(255 if rng.random() < 0.75 else 4095)
    return to_float32((image.clip(0, 1) * max_code).round() / max_code)
