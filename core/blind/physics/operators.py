"""A kernel's linear operators, applied to batches of images.

A plate y is modelled as `y = H x + noise`, where x is the ideal 2x image and H blurs by the kernel and downsamples by
2. x is stored as (n, 4, h, w) phases: its pixels at the four offsets of each plate pixel, in `pixel_unshuffle` order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.dispatch import can_use_compiled, is_readable
from acutance.core.arrays.elementwise import sum_products
from acutance.core.arrays.window import Window
from acutance.core.blind.physics.encoding import NOISE_FLOOR
from acutance.core.blind.physics.wiener import build_downsampling_filters, build_wiener_filters
from acutance.core.compiled import correlation
from acutance.core.compiled.layers import Gain, MixedGain
from acutance.core.compiled.simd import LANES

# The `power` of the image spectrum that each Wiener filter assumes: the conservative start, the aggressive start and
# the data step; for blur in the curve, then in light. More power deblurs more and rings more. A network cannot cancel
# the ringing of a highlight, so the powers for light are lower.
_SPECTRUM_POWERS = ((4e-5, 8e-4, 2e-4), (2e-6, 4e-5, 2e-5))
# The spectrum's slope, as a power of squared frequency: a photograph's for the start, and flatter for a residual.
_START_SLOPE = 1.0
_STEP_SLOPE = 0.5
# The size of the data step for blur in light. Its residual is measured in encoded values, where the blur is not
# linear, so a full step could overshoot.
_STEP_SIZE_IN_LIGHT = 0.5
# A kernel's gain at 12 x 7 frequencies, followed by its noise, whether it acted in light, and its uncertainty.
DESCRIPTOR_SIZE = 12 * 7 + 3
# Skipping fewer rows than this between two areas of a kernel's weight would not repay another call.
_MIN_GAP_ROWS = 16

# Pixel counts at the left, right, top and bottom edges.
Insets = Sequence[int]
NO_INSETS: Insets = (0, 0, 0, 0)


@dataclass(frozen=True)
class Operators:
    """The filters that apply and invert n kernels, and the descriptors that condition the networks on them.

    With H the blur and downsampling, S the assumed image spectrum and s the noise's standard deviation, a Wiener
    upsampling is `W = S H' (H S H' + s² I)⁻¹`. Filters are correlations at the plate's resolution:

        downsampling  (n, 1, 4, 13, 13)     H: from the four phases to the plate
        start         (n, 8, 1, 11, 11)     x = W y: four phases from a conservative W, then four from an aggressive W
        step          (n, 4, 1, 11, 11)     x += W (y - H x): the data step, with a W suited to a residual
        descriptor    (n, DESCRIPTOR_SIZE)  the input from which a network computes each kernel's code
    """

    downsampling: Tensor
    start: Tensor
    step: Tensor
    descriptor: Tensor

    @classmethod
    def build(cls, taps: Tensor, noise: Tensor, in_light: Tensor, uncertainty: Tensor | None = None) -> Self:
        """Build the operators of (n, SIZE, SIZE) `taps`.

        The other arguments are (n,). `noise` is a standard deviation in encoded units, `in_light` flags blur in light,
        and `uncertainty` is one minus the confidence in each kernel, or None if the kernels are exact.
        """
        noise = noise.clamp(min=NOISE_FLOOR)
        *start_powers, step_power = taps.new_tensor(_SPECTRUM_POWERS)[in_light.long()].unbind(1)
        start = torch.cat([build_wiener_filters(taps, noise, power, _START_SLOPE) for power in start_powers], 1)
        step_size = torch.where(in_light, _STEP_SIZE_IN_LIGHT, 1.0).view(-1, 1, 1, 1, 1)
        step = step_size * build_wiener_filters(taps, noise, step_power, _STEP_SLOPE)
        # The square root separates a good estimate from an exact kernel.
        regularisation_weight = torch.zeros_like(noise) if uncertainty is None else 3 * uncertainty.sqrt()
        conditions = torch.stack([(noise / NOISE_FLOOR).log() / 2, in_light.float(), regularisation_weight], 1)
        descriptor = torch.cat([compute_response(taps), conditions], 1)
        return cls(build_downsampling_filters(taps), start, step, descriptor)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the operators of all the kernels in `parts`, in order."""
        return cls(*(torch.cat(tensors) for tensors in zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, kernel_indices: Tensor | slice) -> Self:
        """Return the operators of the kernels at `kernel_indices`."""
        return type(self)(*(tensor[kernel_indices] for tensor in vars(self).values()))


def compute_response(taps: Tensor) -> Tensor:
    """Return the (n, 12 * 7) gains of (n, SIZE, SIZE) `taps`, with which a descriptor begins."""
    response: Tensor = torch.fft.rfft2(taps)[:, ::2, ::2].abs().flatten(1)
    return response


def correlate(images: Tensor, filters: Tensor) -> Tensor:
    """Correlate each image with its filters, returning only the pixels that need no padding.

    `images` are (n, inputs, h, w), and `filters` are (n, outputs, inputs, size, size). Each output is a sum over the
    inputs. A single image is broadcast.
    """
    batch_size, output_count, input_count, _, filter_size = filters.shape
    height, width = images.shape[2:]
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        # Every engine that runs exported models has a plain convolution. All images there share their filters.
        return functional.conv2d(images, filters[0])
    result_height, result_width = height - filter_size + 1, width - filter_size + 1
    if can_use_compiled(images, filters) and result_height >= correlation.GROUP_SIZE and result_width >= LANES:
        planes = (images if images.stride(3) == 1 else images.contiguous()).expand(batch_size, -1, -1, -1).numpy()
        results = torch.empty(batch_size, output_count, result_height, result_width)
        for arguments in zip(planes, filters.numpy(), results.numpy(), strict=True):
            correlation.correlate(*arguments)
        return results
    # Depthwise is by far torch's fastest form for such large filters, and on a CPU it must be channels-last.
    layout = torch.channels_last if images.is_cpu else torch.contiguous_format
    stack = images[:, None].expand(batch_size, output_count, -1, -1, -1).flatten(0, 2)[None]
    stack = stack.contiguous(memory_format=layout)
    # Images stay in float32 while the networks train in lower precision.
    with torch.autocast("cuda", enabled=False):
        result = functional.conv2d(stack, filters.flatten(0, 2)[:, None], groups=stack.shape[1])
    filtered: Tensor = result[0].unflatten(0, (batch_size, output_count, input_count))
    return filtered.sum(2) if input_count > 1 else filtered[:, :, 0]


def crop_insets(images: Tensor, insets: Insets) -> Tensor:
    """Crop `insets` pixels from the left, right, top and bottom of (..., h, w) `images`."""
    left, right, top, bottom = insets
    return images[..., top : -bottom or None, left : -right or None] if any(insets) else images


def crop_margin(images: Tensor, margin: int) -> Tensor:
    """Crop `margin` pixels from every edge of (..., h, w) `images`."""
    return crop_insets(images, [margin] * 4)


def get_margin(images: Tensor, reference: Tensor) -> int:
    """Return the number of pixels by which (..., h, w) `images` extend beyond `reference` on each edge."""
    # While a model is traced, sizes are tensors. A margin is the same at any size.
    return int(images.shape[-1] - reference.shape[-1]) // 2


def crop_like(images: Tensor, reference: Tensor) -> Tensor:
    """Return the centre of (..., h, w) `images`, at the size of `reference`."""
    return crop_margin(images, get_margin(images, reference))


@dataclass(frozen=True)
class PeriodicBlur:
    """The blur of a training batch: one kernel for each image. Images wrap around, so crops need no margin."""

    operators: Operators

    def filter(self, images: Tensor, filters: Tensor) -> Tensor:
        """Correlate `images` with `filters`, with circular padding that preserves their size."""
        return correlate(functional.pad(images, [filters.shape[-1] // 2] * 4, "circular"), filters)

    def to_pixel_map(self, values: Tensor, insets: Insets) -> Tensor:
        """Return (n, channels) `values`, a row for each kernel, as an (n, channels, 1, 1) map over the images."""
        return values[:, :, None, None]

    def to_gain(self, values: Tensor, insets: Insets) -> Gain:
        """Return `to_pixel_map(values, insets)` in the form that `apply_residual_pairs` takes."""
        return self.to_pixel_map(values, insets)

    def trim(self, images: Tensor, margin: int) -> Tensor:
        """Return `images` unchanged, since a periodic boundary has no invalid `margin`."""
        return images


@dataclass(frozen=True)
class BlendedBlur:
    """The blur of one tile: n kernels, blended by (n, h, w) `weights` that sum to one, or None for a single kernel.

    Every step crops the pixels that it cannot compute exactly, so results do not depend on the tiling.
    """

    operators: Operators
    weights: Tensor | None = None

    def filter(self, images: Tensor, filters: Tensor) -> Tensor:
        """Return the sum over kernels of `weight * correlate(images, filter)`, for a batch of one image."""
        if self.weights is None:
            return correlate(images, filters)
        if not is_readable(self.weights):
            parts = [correlate(images, kernel_filters) for kernel_filters in filters.split(1)]
            return sum_products(crop_like(self.weights, parts[0]).unbind(), parts)
        overlap = filters.shape[-1] - 1
        shape = 1, filters.shape[1], images.shape[2] - overlap, images.shape[3] - overlap
        margin = (self.weights.shape[2] - shape[3]) // 2
        area = Window(margin, margin, shape[3], shape[2])
        total = None
        for kernel_filters, weight, windows in zip(filters, self.weights, self._weighted_windows, strict=True):
            for window in (each.intersect(area) for each in windows):
                if window.is_empty:
                    continue
                source = Window(window.x, window.y, window.width + overlap, window.height + overlap)
                filtered = correlate(images[..., *source.to_slices(area)], kernel_filters[None])
                if total is None and window == area:
                    total = filtered.mul_(weight[window.to_slices()])
                    continue
                total = images.new_zeros(shape) if total is None else total
                total[..., *window.to_slices(area)].addcmul_(filtered, weight[window.to_slices()])
        return images.new_zeros(shape) if total is None else total

    @cached_property
    def _weighted_windows(self) -> list[list[Window]]:
        """For each kernel, disjoint windows that cover all of its weight. It is applied only in those."""
        assert self.weights is not None
        return [_find_weighted_windows(weight.numpy()) for weight in self.weights.detach()]

    def to_pixel_map(self, values: Tensor, insets: Insets) -> Tensor:
        """Blend (n, channels) `values`, a row for each kernel, into a (1, channels, h, w) map.

        The map covers the tile cropped by `insets`. For a single kernel h and w are 1.
        """
        gain = self.to_gain(values, insets)
        return gain.to_map() if isinstance(gain, MixedGain) else gain

    def to_gain(self, values: Tensor, insets: Insets) -> Gain:
        """Return `to_pixel_map(values, insets)` in the unevaluated form that `apply_residual_pairs` takes."""
        if self.weights is None:
            return values[:, :, None, None]
        return MixedGain(values, crop_insets(self.weights, insets)[None])

    def trim(self, images: Tensor, margin: int) -> Tensor:
        """Crop from `images` the `margin` that a network's zero padding has made invalid."""
        return crop_margin(images, margin)


Blur = PeriodicBlur | BlendedBlur


def _find_weighted_windows(weight: Pixels) -> list[Window]:
    """Return the bounding box of the non-zero `weight` in each run of rows that has any."""
    windows = []
    rows = np.flatnonzero(weight.any(1))
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > _MIN_GAP_ROWS) + 1) if rows.size else []:
        top, bottom = int(run[0]), int(run[-1]) + 1
        columns = np.flatnonzero(weight[top:bottom].any(0))
        windows.append(Window.from_edges(int(columns[0]), top, int(columns[-1]) + 1, bottom))
    return windows


def downsample_phases(blur: Blur, phases: Tensor) -> Tensor:
    """Return H x: the (n, 1, h, w) plate that `blur` makes of a 2x image's (n, 4, h, w) `phases`."""
    return blur.filter(phases, blur.operators.downsampling)


def filter_channels(blur: Blur, channels: Tensor, filters: Tensor) -> Tensor:
    """Apply the same `filters` to each of (channels, 1 or 4, h, w) `channels`."""
    if isinstance(blur, BlendedBlur) and blur.weights is None:
        return correlate(channels, filters.expand(len(channels), -1, -1, -1, -1))
    return torch.cat([blur.filter(channel, filters) for channel in channels.split(1)])
