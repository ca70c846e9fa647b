"""A two-layer network that sees one pixel at a time. On a CPU its hidden layer never leaves the registers."""

import torch
from torch import Tensor

from acutance.core.arrays.dispatch import can_use_compiled
from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.loops import Array, LoopBuilder, Pointer, generate_loop
from acutance.core.compiled.simd import LANES


def apply_pointwise_layers(inputs: Tensor, shared_inputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return `second @ relu(first @ cat(input, shared_input))` at each pixel of each frame, as (n, frames, pixels).

    `inputs` are (n, frames, channels, pixels), and `shared_inputs`, which all frames have, are (n, channels, pixels).
    `first` is (n, hidden, all channels), and `second` is (hidden,).
    """
    count, frame_count, channel_count, pixel_count = inputs.shape
    own_weights, shared_weights = first[..., :channel_count], first[..., channel_count:]
    if torch.is_grad_enabled() or not can_use_compiled(inputs, shared_inputs) or pixel_count < LANES:
        offsets = shared_weights @ shared_inputs
        return torch.stack([second @ (own_weights @ frame + offsets).relu_() for frame in inputs.unbind(1)], 1)
    if first.shape != (count, len(second), channel_count + shared_inputs.shape[1]):
        raise ValueError(f"weights {first.shape} do not match inputs {inputs.shape} and {shared_inputs.shape}")
    results = torch.empty(count, frame_count, pixel_count)
    tensors = inputs, shared_inputs.expand(count, -1, pixel_count), first.transpose(1, 2), second, results
    arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
    _apply_layers(arrays, channel_count=channel_count, unit_count=len(second))
    return results


@generate_loop
def _apply_layers(code: LoopBuilder, arrays: list[Array], *, channel_count: int, unit_count: int) -> None:
    inputs, shared_inputs, first, second, results = arrays
    frame_count, pixel_count, shared_count = results.get_size(1), results.get_size(2), shared_inputs.get_size(1)
    output_weights = second.locate()

    def add_channel(sums: list[Expression], values: Pointer, weights: Pointer) -> list[Expression]:
        vector = values.load()
        return [total + vector * (weights + unit).load_repeated() for unit, total in enumerate(sums)]

    with code.iterate(results.get_size(0)) as image:
        own, shared, weights, target = (array.locate(image) for array in (inputs, shared_inputs, first, results))
        with code.iterate_vectors(pixel_count) as x:
            offsets = code.accumulate(
                shared_count,
                [code.broadcast(0)] * unit_count,
                lambda index, sums: add_channel(
                    sums, shared + index * pixel_count + x, weights + (index + channel_count) * unit_count
                ),
            )
            with code.iterate(frame_count) as frame:
                hidden = offsets
                for channel in range(channel_count):
                    values = own + (frame * channel_count + channel) * pixel_count + x
                    # There are more planes than the processor's own prefetcher follows.
                    (values + 4 * LANES).prefetch()
                    hidden = add_channel(hidden, values, weights + channel * unit_count)
                terms = [each.maximum(0) * (output_weights + unit).load_repeated() for unit, each in enumerate(hidden)]
                (target + frame * pixel_count + x).store(sum(terms[1:], terms[0]))
