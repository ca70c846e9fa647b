"""Running the clip-art network over an image of any size."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.parallel import map_parallel, process_tiles
from acutance.core.arrays.window import Window
from acutance.core.clipart.colours import compute_distance
from acutance.core.clipart.matching import count_colours
from acutance.core.clipart.mixing import RADIUS
from acutance.core.clipart.network import CLASS_NAMES, REFERENCE_ERROR, ClipArtNetwork

# In input pixels. It affects only memory and speed.
_TILE_SIZE = 540
# In input pixels: the network processes this much background colour around an image, as it does in training.
_BACKGROUND_MARGIN = 2
# In RGBA: a corner within this distance of the background colour is background, despite compression or a nearby edge.
_MAX_BACKGROUND_DISTANCE = 0.1
# The network runs on as many of an image's eight rotations and flips as total at most this many pixels. They help most
# in the smallest images, where they cost least.
_MAX_AUGMENTED_PIXELS = 28_000
# The class logit for a tile of one colour, on which the network is not run.
_CONSTANT_TILE_LOGIT = -20.0


@dataclass(frozen=True)
class Prediction:
    """The network's prediction for an (h, w, 4) image.

    `crisp` has no blur and `smooth` is anti-aliased: both are (2h, 2w, 4). `uncertainty` is the (2h, 2w) expected error
    of `crisp`, in RGBA. The rest are (h, w) probabilities: that a pixel is in a gradient or a shadow, that it is part
    of a photograph, and that it had lossy compression.
    """

    crisp: Pixels
    smooth: Pixels
    uncertainty: Pixels
    shaded: Pixels
    photograph: Pixels
    compressed: Pixels


def predict_image(network: ClipArtNetwork, image: Pixels) -> Prediction:
    """Return the prediction for the (h, w, 4) `image`. For a small image it combines rotations and flips."""
    height, width, _ = image.shape
    augmentation_count = next((count for count in (8, 4, 2) if count * height * width <= _MAX_AUGMENTED_PIXELS), 1)
    crisp, smooth = (np.empty((2 * height, 2 * width, 4), np.float32) for _ in range(2))
    uncertainty = np.empty(crisp.shape[:2], np.float32)
    probabilities = np.empty((len(CLASS_NAMES), height, width), np.float32)
    padding = _BACKGROUND_MARGIN + RADIUS
    # The network was trained on colours up to about 1. A brighter image is scaled by a power of two, which is exact.
    gain = np.append(np.full(3, 2 ** np.round(np.log2(image.max(initial=1)))), 1).astype(np.float32)
    padded = _pad_with_background(image, padding) / gain

    def predict_tile(area: Window) -> None:
        padded_area = Window.from_shape(padded.shape[:2])
        inner_area = area.translate(padding, padding)
        crop_area = inner_area.expand(RADIUS + network.margin).intersect(padded_area)
        crop = padded[crop_area.to_slices()]
        target_slices = area.scale(2).to_slices()
        if (crop[0] == crop[0, 0]).all() and (crop == crop[0]).all():
            crisp[target_slices] = smooth[target_slices] = gain * crop[0, 0]
            uncertainty[target_slices] = 0
            probabilities[(..., *area.to_slices())] = torch.tensor(_CONSTANT_TILE_LOGIT).sigmoid()
            return
        region = inner_area.translate(-crop_area.x - RADIUS, -crop_area.y - RADIUS)
        crisp_stack, smooth_stack, log_uncertainties, logits = _run_augmented(
            network, torch.from_numpy(crop), region, augmentation_count
        )
        # The median of crisp images is still crisp.
        crisp[target_slices] = gain * _compute_median(crisp_stack.numpy())
        smooth[target_slices] = gain * _compute_mean(smooth_stack).numpy()
        uncertainty[target_slices] = REFERENCE_ERROR * gain[0].item() * _compute_mean(log_uncertainties)[..., 0].exp()
        probabilities[(..., *area.to_slices())] = _compute_mean(logits).sigmoid().permute(2, 0, 1)

    if augmentation_count == 1:
        # Even an image that fits in one tile is split in two, for two threads.
        process_tiles(Window(0, 0, width, height), min(_TILE_SIZE, max(height, width)), network.device, predict_tile)
    else:
        map_parallel([Window(0, 0, width, height)], predict_tile)
    return Prediction(crisp, smooth, uncertainty, *probabilities)


def _pad_with_background(image: Pixels, padding: int) -> Pixels:
    """Return `image` padded with its background colour if three corners have it, and otherwise with its edge pixels."""
    padded = np.pad(image, [(padding, padding), (padding, padding), (0, 0)], "edge")
    background = estimate_background_colour(image)
    if (
        np.count_nonzero(compute_distance(image[[0, 0, -1, -1], [0, -1, 0, -1]], background) < _MAX_BACKGROUND_DISTANCE)
        > 2
    ):
        padded[:padding] = padded[-padding:] = padded[:, :padding] = padded[:, -padding:] = background
    return padded


def estimate_background_colour(image: Pixels) -> Pixels:
    """Return the most frequent colour on `image`'s edges. Corners weigh more, since an icon often fills the rest."""
    corners = image[[0, 0, -1, -1], [0, -1, 0, -1]].repeat(max(image.shape[:2]) * 3 // 4, 0)
    edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1], corners])
    background: Pixels = count_colours(edge)[0][0]
    return background


def _run_augmented(network: ClipArtNetwork, tile: Tensor, region: Window, augmentation_count: int) -> list[Tensor]:
    """Return each output of `network` for the (h, w, 4) `tile`, stacked over `augmentation_count` rotations and flips.

    Each is transformed back to the orientation of `tile`.
    """
    if augmentation_count == 1:
        return list(network(tile[None], region))
    flips = [[], [0, 1], [0], [1]][: augmentation_count // 2]
    groups = []
    for axis_order, area in ((0, 1), region), ((1, 0), Window(region.y, region.x, region.height, region.width)):
        # An augmented image is a single tile, so `region` is symmetric under flips.
        outputs = network(torch.stack([tile.permute(*axis_order, 2).flip(axes) for axes in flips]), area)
        flipped_outputs = (zip(output, flips, strict=True) for output in outputs)
        groups.append(
            [[result.flip(axes).permute(*axis_order, 2) for result, axes in pairs] for pairs in flipped_outputs]
        )
    return [torch.stack(upright + transposed) for upright, transposed in zip(*groups, strict=True)]


def _compute_mean(stack: Tensor) -> Tensor:
    """Return the mean of `stack` over its first axis. Pairwise averaging keeps a constant value exact."""
    while len(stack) > 1:
        stack = (stack[::2] + stack[1::2]) / 2
    return stack[0]


def _compute_median(stack: Pixels) -> Pixels:
    """Return the median of `stack` over its first axis. An odd-even sorting network is fastest for so few values."""
    sorted_values = list(stack)
    for sweep in range(len(sorted_values)):
        for low in range(sweep % 2, len(sorted_values) - 1, 2):
            sorted_values[low], sorted_values[low + 1] = (
                np.minimum(sorted_values[low], sorted_values[low + 1]),
                np.maximum(sorted_values[low], sorted_values[low + 1]),
            )
    middle = len(sorted_values) // 2
    median: Pixels = (sorted_values[middle] + sorted_values[middle - 1]) / 2 if middle > 0 else sorted_values[0]
    return median
