"""The 3x3 convolutions in which the networks spend their time. On a CPU they run twice as fast as torch's own."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.dispatch import is_readable
from acutance.core.compiled import winograd
from acutance.core.compiled.simd import LANES
from acutance.core.compiled.winograd import Filters
from acutance.core.system.progress import raise_if_cancelled

# Below this many pixels, dispatching to other threads costs more than it saves.
_MIN_THREADED_PIXELS = 96 * 96
# Threads start only as they are needed.
_THREAD_POOL = ThreadPoolExecutor(os.cpu_count())
# Inputs in half precision are clamped to this, which leaves features room to grow before they overflow at 65504.
_MAX_HALF_INPUT = 1024.0
_is_half_precision: ContextVar[bool] = ContextVar("is_half_precision", default=False)


class Convolution(nn.Conv2d):
    """A 3x3 convolution that keeps the image's size. It is fastest with channels in multiples of sixteen."""

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype == torch.float16:
            return functional.conv2d(input, *self._half_parameters, padding=self.padding, dilation=self.dilation)
        if not _can_use_winograd(input):
            return super().forward(input)
        images = _pad_to_lanes(input) if torch.is_grad_enabled() else _to_input(input)
        result: Tensor = _Winograd.apply(images, self.weight, self.bias, self)
        return result[..., : self.out_channels].permute(0, 3, 1, 2)

    def add_to(self, total: Tensor, input: Tensor) -> Tensor:
        """Return `total` plus the convolution of `input`. Without gradients it may work in place."""
        if torch.is_grad_enabled() or not _can_use_winograd(input):
            return total + self.forward(input)
        result = _convolve(
            _to_input(input), self.get_filters(), self.dilation[0], _pad_to_lanes(total), accumulate=True
        )
        return result[..., : self.out_channels].permute(0, 3, 1, 2)

    def get_filters(self) -> Filters:
        """Return the weights and bias as `winograd.convolve` takes them. A frozen layer's are computed once."""
        return _build_filters(self.weight, self.bias) if self.weight.requires_grad else self._frozen_filters

    @cached_property
    def _frozen_filters(self) -> Filters:
        return _build_filters(self.weight, self.bias)

    @cached_property
    def _frozen_planar_filters(self) -> Filters:
        return _build_filters(self.weight, self.bias, is_grouped=True)

    @cached_property
    def _half_parameters(self) -> tuple[Tensor, Tensor | None]:
        return self.weight.half(), None if self.bias is None else self.bias.half()

    def convolve_to_planes(self, input: Tensor) -> Tensor:
        """Return the convolution of `input` as contiguous float32 planes."""
        if not _is_single_cpu_image(input) or self.weight.requires_grad or self.out_channels > LANES:
            return self.forward(input).float().contiguous()
        result = torch.empty(1, self.out_channels, *input.shape[2:])
        _convolve(_to_input(input), self._frozen_planar_filters, self.dilation[0], result.permute(0, 2, 3, 1))
        return result


def _build_filters(weight: Tensor, bias: Tensor | None, *, is_grouped: bool = False) -> Filters:
    return Filters.build(_to_array(weight), None if bias is None else _to_array(bias), is_grouped=is_grouped)


class MixedGain(NamedTuple):
    """A gain that varies over the image: (k, channels) `rows`, summed at each pixel by an (n, k, h, w) `mix`."""

    rows: Tensor
    mix: Tensor

    def to_map(self) -> Tensor:
        """Return the gain as an (n, channels, h, w) map."""
        return (self.mix.permute(0, 2, 3, 1).contiguous() @ self.rows).permute(0, 3, 1, 2)


# A tensor is (n, channels, 1, 1).
Gain = Tensor | MixedGain
# Two convolutions, and the gain between them if there is one.
Pair = tuple[nn.Module, nn.Module, Gain | None]


@contextmanager
def use_half_precision(*, is_enabled: bool = True) -> Iterator[None]:
    """Make `apply_stage` run its pairs in float16 in the block, if `is_enabled`. It is for frozen networks."""
    with _is_half_precision.set(is_enabled):
        yield


def apply_stage(
    inputs: Tensor, head: Convolution, pairs: Sequence[Pair], tail: Convolution, previous_features: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the float32 output of `head`, `pairs` and `tail` for `inputs`, and the features that `tail` read.

    The output of `head` is added to any `previous_features`, which may be overwritten.
    """
    is_half = _is_half_precision.get()
    if is_half:
        inputs = inputs.clamp(-_MAX_HALF_INPUT, _MAX_HALF_INPUT)
    if not (is_readable(inputs) or torch.jit.is_tracing()):  # type: ignore[attr-defined, no-untyped-call]
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    features = head(inputs) if previous_features is None else head.add_to(previous_features, inputs)
    features = (_apply_half_pairs if is_half else apply_residual_pairs)(features, pairs)
    return tail.convolve_to_planes(features), features


def _apply_half_pairs(features: Tensor, pairs: Sequence[Pair]) -> Tensor:
    """Do as `apply_residual_pairs` does, in place, with float16 convolutions. Gains and sums stay float32."""
    for first, second, gain in pairs:
        hidden = first(features.half())
        if gain is not None:
            hidden *= gain.to_map() if isinstance(gain, MixedGain) else gain
        features += second(hidden.relu_())
    return features


def apply_residual_pairs(features: Tensor, pairs: Sequence[Pair]) -> Tensor:
    """Add `second(relu(gain * first(features)))` to `features` for each of `pairs` in turn. It may work in place."""
    if not _is_single_cpu_image(features):
        for first, second, gain in pairs:
            hidden = first(features)
            gain = gain.to_map() if isinstance(gain, MixedGain) else gain
            features = features + second((hidden if gain is None else hidden * gain).relu())
        return features

    # The same, with the gain, the rectifier and the sum done as each block is written.
    image = _pad_to_lanes(features)
    hidden_image = torch.empty(image.shape)
    for first, second, gain in pairs:
        assert isinstance(first, Convolution) and isinstance(second, Convolution)
        _convolve(image, first.get_filters(), first.dilation[0], hidden_image, **_convert_gain(gain, features.shape[1]))
        _convolve(hidden_image, second.get_filters(), second.dilation[0], image, accumulate=True)
    return image[..., : features.shape[1]].permute(0, 3, 1, 2)


def _convert_gain(gain: Gain | None, channels: int) -> dict[str, Pixels]:
    """Convert one image's `gain` to the keyword arguments of `winograd.convolve`."""
    if isinstance(gain, MixedGain):
        return _convert_gain(gain.rows, channels) | {"mix": _to_array(gain.mix.permute(0, 2, 3, 1))}
    rows = torch.ones(1, channels) if gain is None else gain.flatten(1)
    return {"gains": _to_array(functional.pad(rows, (0, -channels % LANES)))}


def _can_use_winograd(maps: Tensor) -> bool:
    return is_readable(maps) and maps.dtype == torch.float32


def _is_single_cpu_image(maps: Tensor) -> bool:
    return not torch.is_grad_enabled() and _can_use_winograd(maps) and len(maps) == 1


def _to_input(maps: Tensor) -> Tensor:
    """Convert (n, channels, h, w) `maps` to (n, h, w, channels). A few planes are read where they are."""
    return maps.permute(0, 2, 3, 1) if maps.shape[1] <= LANES else _pad_to_lanes(maps)


def _pad_to_lanes(maps: Tensor) -> Tensor:
    """Convert (n, channels, h, w) `maps` to (n, h, w, channels), with contiguous pixels of whole vectors."""
    channels_last = maps.permute(0, 2, 3, 1)
    padding = -maps.shape[1] % LANES
    if not padding and channels_last.stride(3) == 1 and all(channels_last.stride()):
        return channels_last
    return functional.pad(channels_last, (0, padding)).contiguous()


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, _bias: Tensor | None, layer: Convolution) -> Tensor:
        context.save_for_backward(images, weight)
        context.dilation = layer.dilation[0]
        filters = layer.get_filters()
        return _convolve(images, filters, context.dilation, torch.empty(*images.shape[:3], len(filters.bias)))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (images, weight) = context.saved_tensors
        gradient = gradient.contiguous()
        outputs, inputs = weight.shape[:2]
        image_gradient = weight_gradient = bias_gradient = None
        if context.needs_input_grad[0]:
            transposed_filters = _build_filters(weight.flip(2, 3).transpose(0, 1), None)
            image_gradient = _convolve(gradient, transposed_filters, context.dilation, torch.empty(images.shape))
        if context.needs_input_grad[1]:
            padded_weight = winograd.compute_weight_gradient(_to_array(images), _to_array(gradient), context.dilation)
            weight_gradient = torch.from_numpy(padded_weight[:outputs, :inputs])
        if context.needs_input_grad[2]:
            bias_gradient = gradient.sum((0, 1, 2))[:outputs]
        return image_gradient, weight_gradient, bias_gradient, None


def _convolve(images: Tensor, filters: Filters, dilation: int, result: Tensor, **options: Any) -> Tensor:
    raise_if_cancelled()
    thread_count = torch.get_num_threads() if images.shape[:3].numel() > _MIN_THREADED_PIXELS else 1
    convolve_part = partial(winograd.convolve, _to_array(images), filters, dilation, _to_array(result), **options)
    futures = [_THREAD_POOL.submit(convolve_part, partition=(part, thread_count)) for part in range(1, thread_count)]
    convolve_part(partition=(0, thread_count))
    for future in futures:
        future.result()
    return result


def _to_array(tensor: Tensor) -> Pixels:
    return tensor.detach().numpy()
