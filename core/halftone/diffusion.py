"""Error diffusion, for plates with no regular screen."""

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.jit import compile_cached


@compile_cached()
def diffuse_error(tone: Pixels, errors: Pixels, plate: Pixels) -> None:
    """Fill the (h, w) binary `plate` from `tone` by serpentine Floyd-Steinberg error diffusion.

    `errors` is a working buffer: two rows of zeros, two pixels wider than `plate`.
    """
    height, width = tone.shape
    for row in range(height):
        current_errors = errors[row % 2]
        next_errors = errors[1 - row % 2]
        step = 1 - 2 * (row % 2)
        for index in range(width):
            x = index if step > 0 else width - 1 - index
            # Paper and solids receive no error, so text keeps clean edges.
            value = tone[row, x] + current_errors[x + 1] if 0.02 < tone[row, x] < 0.98 else round(tone[row, x])
            plate[row, x] = 1 if value > 0.5 else 0
            error = (value - plate[row, x]) / 16
            current_errors[x + 1] = 0
            current_errors[x + 1 + step] += 7 * error
            next_errors[x + 1 - step] += 3 * error
            next_errors[x + 1] += 5 * error
            next_errors[x + 1 + step] += error
