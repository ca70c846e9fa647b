"""The clip-art network's input features, and the mixing of neighbouring colours by its output weights.

Images here are (n, h + 2 * RADIUS, w + 2 * RADIUS, 4) premultiplied RGBA, and results cover their inner h x w.
"""

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import LUMA_WEIGHTS
from acutance.core.compiled.jit import compile_cached, compile_inline

Mask = NDArray[np.bool_]

# In input pixels: the radius of the square of colours that an output pixel is mixed from.
RADIUS = 2
_WINDOW_SIZE = 2 * RADIUS + 1
NEIGHBOUR_COUNT = _WINDOW_SIZE**2
# The directions in colour space other than those towards a neighbour: see `_find_directions`.
EXTRA_DIRECTION_COUNT = 7
DIRECTION_COUNT = NEIGHBOUR_COUNT + EXTRA_DIRECTION_COUNT
# Four output pixels for each input pixel, in each of two images.
OUTPUT_PIXEL_COUNT = 8
# The index of each group of inputs. The groups are the distances to the neighbours, their maximum, the mean offset,
# the pixel's colour, the luma differences, and the offsets and distances of the nearest 3x3 pixels.
_CONTRAST_INDEX = NEIGHBOUR_COUNT
_MEAN_INDEX = _CONTRAST_INDEX + 1
_COLOUR_INDEX = _MEAN_INDEX + 4
_LUMA_INDEX = _COLOUR_INDEX + 4
_NEAREST_INDEX = _LUMA_INDEX + NEIGHBOUR_COUNT
INPUT_COUNT = _NEAREST_INDEX + 5 * 9
# In RGBA: contrast below this is not amplified, since it is mostly quantisation error.
_MIN_CONTRAST = np.float32(0.02)
# Keeps the mixing weights near the magnitude of the network's other activations.
_GAIN = np.float32(0.2)
# Single-precision constants. A float literal in compiled code would promote its expression to double precision.
_HALF, _ONE, _TWO = np.array([0.5, 1, 2], np.float32)
_RED_WEIGHT, _GREEN_WEIGHT, _BLUE_WEIGHT = np.array(LUMA_WEIGHTS, np.float32)

_compile_fast = compile_cached(fastmath=True, error_model="numpy")


@compile_inline
def _find_directions(image: Pixels, y: int, x: int, directions: Pixels) -> float:
    """Fill (4, DIRECTION_COUNT) `directions` for pixel (`x`, `y`). Return its largest difference from a neighbour.

    The first directions lead to its neighbours. But a line thinner than a pixel is nearer to black or white than it
    appears, and JPEG reduces the chroma of thin details. So the rest lead to black, to white, along the pixel's chroma
    and its neighbourhood's, and along red, green and blue. They fade with the contrast, so flat areas stay exact.
    """
    colour = image[y + RADIUS, x + RADIUS]
    contrast = np.float32(0)
    for channel in range(4):
        total = np.float32(0)
        for row in range(_WINDOW_SIZE):
            for column in range(_WINDOW_SIZE):
                offset = image[y + row, x + column, channel] - colour[channel]
                directions[channel, row * _WINDOW_SIZE + column] = offset
                total += offset
                contrast = max(contrast, abs(offset))
        directions[channel, NEIGHBOUR_COUNT + 3] = total / np.float32(NEIGHBOUR_COUNT)
    fade = contrast / (contrast + _TWO * _TWO * _MIN_CONTRAST)
    third = np.float32(1 / 3)
    extra = directions[:, NEIGHBOUR_COUNT:]
    grey = (colour[0] + colour[1] + colour[2]) * third
    mean_grey = (extra[0, 3] + extra[1, 3] + extra[2, 3]) * third
    for channel in range(4):
        rgb_weight = _ONE if channel < 3 else np.float32(0)
        extra[channel, 0] = fade * (_ONE - rgb_weight - colour[channel])
        extra[channel, 1] = fade * (_ONE - colour[channel])
        extra[channel, 2] = fade * rgb_weight * (colour[channel] - grey)
        extra[channel, 3] = fade * rgb_weight * (extra[channel, 3] - mean_grey)
        for axis in range(3):
            extra[channel, 4 + axis] = _HALF * contrast * (_ONE if axis == channel else np.float32(0))
    return contrast  # type: ignore[return-value]


@_compile_fast
def compute_network_inputs(images: Pixels) -> tuple[Pixels, Mask]:
    """Return the (n, h, w, INPUT_COUNT) inputs for `images`, and a mask of the pixels that differ from a neighbour."""
    count = len(images)
    height = images.shape[1] - 2 * RADIUS
    width = images.shape[2] - 2 * RADIUS
    inputs = np.zeros((count, height, width, INPUT_COUNT), np.float32)
    directions = np.empty((4, DIRECTION_COUNT), np.float32)
    distances = np.empty(DIRECTION_COUNT, np.float32)
    has_contrast = np.zeros((count, height, width), np.bool_)
    for index, y, x in np.ndindex(count, height, width):
        features = inputs[index, y, x]
        for channel in range(4):
            features[_COLOUR_INDEX + channel] = images[index, y + RADIUS, x + RADIUS, channel] - _HALF
        features[_CONTRAST_INDEX] = _HALF * np.log(_MIN_CONTRAST)
        if _find_directions(images[index], y, x, directions) == 0:
            continue
        has_contrast[index, y, x] = True
        for direction in range(DIRECTION_COUNT):
            distances[direction] = np.sqrt(
                directions[0, direction] ** 2
                + directions[1, direction] ** 2
                + directions[2, direction] ** 2
                + directions[3, direction] ** 2
            )
        scale = np.float32(0)
        for direction in range(NEIGHBOUR_COUNT):
            scale = max(scale, distances[direction])
        gain = _TWO / (scale + _MIN_CONTRAST)
        features[_CONTRAST_INDEX] = _HALF * np.log(scale + _MIN_CONTRAST)
        for direction in range(NEIGHBOUR_COUNT):
            features[direction] = gain * distances[direction]
            features[_LUMA_INDEX + direction] = gain * (
                _RED_WEIGHT * directions[0, direction]
                + _GREEN_WEIGHT * directions[1, direction]
                + _BLUE_WEIGHT * directions[2, direction]
            )
        for channel in range(4):
            features[_MEAN_INDEX + channel] = (
                gain * directions[channel, :NEIGHBOUR_COUNT].sum() / np.float32(NEIGHBOUR_COUNT)
            )
        for neighbour in range(9):
            direction = (RADIUS - 1 + neighbour // 3) * _WINDOW_SIZE + RADIUS - 1 + neighbour % 3
            for channel in range(4):
                features[_NEAREST_INDEX + 5 * neighbour + channel] = gain * directions[channel, direction]
            # This function amplifies a difference of one code value, which distinguishes compressed from clean images.
            features[_NEAREST_INDEX + 5 * neighbour + 4] = distances[direction] / (distances[direction] + _MIN_CONTRAST)
    return inputs, has_contrast


@_compile_fast
def mix_colours(images: Pixels, has_contrast: Mask, weights: Pixels) -> Pixels:
    """Return the (n, 2, 2h, 2w, 4) crisp and smooth results of `images`.

    `weights` is (pixels, OUTPUT_PIXEL_COUNT, DIRECTION_COUNT), for the pixels where `has_contrast` is set.
    """
    count, height, width = has_contrast.shape
    weight_index = 0
    results = np.empty((count, 2, 2 * height, 2 * width, 4), np.float32)
    directions = np.empty((4, DIRECTION_COUNT), np.float32)
    # The compiler would unroll a loop of constant length, but it vectorises this one.
    direction_count = weights.shape[2]
    for index, y, x in np.ndindex(count, height, width):
        if has_contrast[index, y, x]:
            _find_directions(images[index], y, x, directions)
        colour = images[index, y + RADIUS, x + RADIUS]
        for output in range(OUTPUT_PIXEL_COUNT):
            red = green = blue = alpha = np.float32(0)
            for direction in range(direction_count if has_contrast[index, y, x] else 0):
                weight = weights[weight_index, output, direction]
                red, green = red + weight * directions[0, direction], green + weight * directions[1, direction]
                blue, alpha = blue + weight * directions[2, direction], alpha + weight * directions[3, direction]
            result = results[index, output // 4, 2 * y + output // 2 % 2, 2 * x + output % 2]
            result[0], result[1] = colour[0] + _GAIN * red, colour[1] + _GAIN * green
            result[2], result[3] = colour[2] + _GAIN * blue, colour[3] + _GAIN * alpha
        if has_contrast[index, y, x]:
            weight_index += 1
    return results


@_compile_fast
def compute_jacobians(images: Pixels) -> Pixels:
    """Return the (n, h, w, 4, DIRECTION_COUNT) derivatives of each pixel's colour in `mix_colours` by its weights."""
    count = len(images)
    height = images.shape[1] - 2 * RADIUS
    width = images.shape[2] - 2 * RADIUS
    result = np.empty((count, height, width, 4, DIRECTION_COUNT), np.float32)
    for index, y, x in np.ndindex(count, height, width):
        _find_directions(images[index], y, x, result[index, y, x])
    return _GAIN * result
