"""A tile's margin, and statistics of each pixel's square neighbourhood, for which edges are replicated."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.dispatch import can_use_compiled
from acutance.core.arrays.window import Window
from acutance.core.compiled.fused import apply_box_filter, fuse, stack_results
from acutance.core.compiled.simd import LANES
from acutance.core.compiled.symbols import Statistic, Symbol


def pad_mirrored(images: Tensor, margin: int) -> Tensor:
    """Return (..., height, width) `images` with `margin` more pixels on each edge, mirrored as often as necessary."""
    for axis in images.dim() - 2, images.dim() - 1:
        size = images.shape[axis]
        images = images.index_select(axis, _mirror_indices(-margin, size + margin, size, images.device))
    return images


def _mirror_indices(start: int, stop: int, size: int, device: torch.device) -> Tensor:
    indices = torch.arange(start, stop, device=device) % (2 * size)
    return torch.minimum(indices, 2 * size - 1 - indices)


def crop_with_margin(images: Tensor, tile: Window | None, margin: int) -> Tensor:
    """Return a contiguous `tile` of (..., height, width) `images` with `margin` pixels more, mirrored at the edges.

    A `tile` of None is the full frame, in a form that an exported model can apply to any size.
    """
    if tile is None:
        return pad_mirrored(images, margin)
    shape = images.shape[-2:]
    starts = [max(span.start - margin, 0) for span in tile.to_slices()]
    crop = images[..., starts[0] : tile.bottom + margin, starts[1] : tile.right + margin]
    for axis, span, size, start in zip((-2, -1), tile.to_slices(), shape, starts, strict=True):
        if span.start < margin or span.stop + margin > size:
            indices = _mirror_indices(span.start - margin, span.stop + margin, size, crop.device) - start
            # Gathering single pixels is slow, so only the margin is gathered.
            before = max(margin - span.start, 0)
            after = max(span.stop + margin - size, 0)
            ends = [crop.index_select(axis, end) for end in (indices[:before], indices[len(indices) - after :])]
            crop = torch.cat([ends[0], crop, ends[1]], axis)
    return crop.contiguous()


def compute_local_mean(images: Tensor, radius: int) -> Tensor:
    return _compute_local_statistic(images, radius, "mean")


def compute_tapered_mean(images: Tensor, radius: int) -> Tensor:
    """Return a local mean whose weights fall towards `radius`, so that a point leaves no square outline."""
    return compute_local_mean(compute_local_mean(images, 1), radius - 1)


def compute_local_min(images: Tensor, radius: int) -> Tensor:
    return _compute_local_statistic(images, radius, "minimum")


def compute_local_max(images: Tensor, radius: int) -> Tensor:
    return _compute_local_statistic(images, radius, "maximum")


def _compute_local_statistic(images: Tensor, radius: int, statistic: Statistic) -> Tensor:
    """Return a `statistic` of the pixels within `radius` of each pixel of (..., h, w) `images`, separably."""
    if isinstance(images, Symbol) or (can_use_compiled(images) and images.shape[-1] >= LANES):
        filtered: Tensor = apply_box_filter(images, radius=radius, statistic=statistic)
        return filtered
    padded = functional.pad(images, [radius] * 4, "replicate")
    size = 2 * radius + 1
    pool = functional.avg_pool2d if statistic == "mean" else functional.max_pool2d
    if statistic == "minimum":
        return -pool(pool(-padded, (size, 1), 1), (1, size), 1)
    pooled: Tensor = pool(pool(padded, (size, 1), 1), (1, size), 1)
    return pooled


def upsample_by_max(images: Tensor) -> Tensor:
    """Return the maximum of the four source pixels nearest to each 2x pixel: (n, 4, h, w) phases from (n, 1, h, w)."""
    padded = functional.pad(images, [1] * 4, "replicate")
    neighbourhood = [padded[..., y : y - 2 or None, x : x - 2 or None] for y in range(3) for x in range(3)]
    return _compute_corner_maxima(neighbourhood)[:, 0]


@fuse
def _compute_corner_maxima(neighbourhood: Sequence[Tensor]) -> Tensor:
    """Return the maximum of each 2x2 corner of the nine pixels in `neighbourhood`."""
    pairs = [first.maximum(second) for first, second in zip(neighbourhood, neighbourhood[3:], strict=False)]
    return stack_results([pairs[index].maximum(pairs[index + 1]) for index in (0, 1, 3, 4)], -3)
