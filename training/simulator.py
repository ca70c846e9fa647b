"""`camera.record_with_filter` for batches, on any device. Images are (n, 3, h, w) and sRGB-encoded."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.kernels.space import SIZE
from acutance.training.camera import DEVIATION_PER_MEAN_ERROR
from acutance.training.examples import Sampler, concatenate_rows, crop_rows
from acutance.training.grain import add_random_grain_to_batch
from acutance.training.range_expansion import ENCODING_GAIN, expand_batch_range
from acutance.training.stills import HARD_EDGED_INDEX, ORDINARY_KERNEL_COUNT, SHARPENED_KERNEL_COUNT, StillBatch

# The fractions of recordings that are expanded to scene-linear, sharpened, and given a hard-edged blur.
_HDR_FRACTION = 0.14
_SHARPENED_FRACTION = 0.21
_HARD_EDGED_FRACTION = 0.04
# Padding in ideal pixels, before and after an axis. It covers the taps, and totals 32, which suits an FFT.
_PADDING = SIZE // 2 - 1, 21


class RecordingBatch(NamedTuple):
    """n plates and their ground truth, as in `StillBatch` but float32. `clean` is the noiseless plate, if known."""

    ideal: Tensor
    plate: Tensor
    clean: Tensor
    taps: Tensor
    noise: Tensor
    in_linear_light: Tensor
    is_hdr: Tensor
    is_stored: Tensor


class RecordingCounts(NamedTuple):
    """The numbers of recordings to simulate with a filter, and to take as stored in a `StillBatch`."""

    filtered: int
    stored: int

    def scale(self, factor: int) -> RecordingCounts:
        return RecordingCounts(self.filtered * factor, self.stored * factor)


def draw_recordings(
    stills: StillBatch, sampler: Sampler, counts: RecordingCounts, size: int, *, allows_overlays: bool
) -> RecordingBatch:
    """Return new filtered recordings of `stills` and then stored ones, cropped to `size` plate pixels."""

    def crop_stills(indices: Tensor) -> StillBatch:
        origins = sampler.draw_integers(stills.plate.shape[-1] - size + 1, len(indices), 2)
        ideal = crop_rows(stills.ideal, indices, 2 * origins, 2 * size)
        plate = crop_rows(stills.plate, indices, origins, size)
        return StillBatch(ideal, plate, *(tensor[indices] for tensor in stills[2:]))

    scene_indices, kernel_indices = sampler.draw_integers(len(stills.plate), 2, counts.filtered)
    ideal, is_hdr = expand_first_rows(sampler.apply_dihedral(crop_stills(scene_indices).ideal)[0].float(), sampler)
    filtered = record_batch_with_filters(ideal, is_hdr, stills.extra_taps[kernel_indices], sampler)
    # Sorting by a random key picks distinct rows.
    sort_keys = sampler.draw_uniform(len(stills.plate)).view(-1)
    if not allows_overlays:
        sort_keys = torch.where(stills.has_overlay, sort_keys + 1, sort_keys)
    stored = _convert_stills(crop_stills(sort_keys.argsort()[: counts.stored]), sampler)
    return RecordingBatch(*concatenate_rows([filtered, stored]))


def expand_first_rows(images: Tensor, sampler: Sampler) -> tuple[Tensor, Tensor]:
    """Return `images` with the first rows expanded to scene-linear and the rest clipped, and (n,) `is_hdr` flags."""
    hdr_count = math.ceil(len(images) * _HDR_FRACTION)
    expanded = encode_srgb(expand_batch_range(images[:hdr_count], sampler) * ENCODING_GAIN)
    is_hdr = torch.arange(len(images), device=images.device) < hdr_count
    return torch.cat([expanded, images[hdr_count:].clamp(0, 1)]), is_hdr


def record_batch_with_filters(ideal: Tensor, is_hdr: Tensor, extra_taps: Tensor, sampler: Sampler) -> RecordingBatch:
    """Record each of `ideal` through one kernel from its row of `extra_taps`, with grain and quantisation."""
    count = len(ideal)
    hdr_mask = is_hdr.view(-1, 1, 1, 1)
    is_sharpened = sampler.draw_mask(count, torch.where(hdr_mask, 0.1, _SHARPENED_FRACTION))
    sharpened_indices = ORDINARY_KERNEL_COUNT + sampler.draw_integers(SHARPENED_KERNEL_COUNT, count)
    indices = torch.where(is_sharpened.view(-1), sharpened_indices, sampler.draw_integers(ORDINARY_KERNEL_COUNT, count))
    indices = torch.where(sampler.draw_mask(count, _HARD_EDGED_FRACTION).view(-1), HARD_EDGED_INDEX, indices)
    (taps,) = sampler.apply_dihedral(extra_taps[torch.arange(count, device=ideal.device), indices])
    return record_batch(ideal, is_hdr, taps, torch.where(is_sharpened, 0.05, 0.22), sampler)


def record_batch(
    ideal: Tensor, is_hdr: Tensor, taps: Tensor, light_probability: float | Tensor, sampler: Sampler
) -> RecordingBatch:
    """Record each of `ideal` through its row of `taps`. Rows that are not HDR blur in light by `light_probability`."""
    count = len(ideal)
    hdr_mask = is_hdr.view(-1, 1, 1, 1)
    in_linear_light = hdr_mask | sampler.draw_mask(count, light_probability)
    clean = downsample_batch(torch.where(in_linear_light, decode_srgb(ideal), ideal), taps)
    clean = torch.where(in_linear_light, encode_srgb(clean), clean)
    keeps_negatives = sampler.draw_mask(count, 0.7)
    clean = torch.where(hdr_mask, torch.where(keeps_negatives, clean, clean.clamp(min=0)), clean.clamp(0, 1))

    plate = add_random_grain_to_batch(clean, sampler)
    max_code = torch.where(sampler.draw_mask(count, 0.8), 255.0, 4095.0)
    plate = torch.where(hdr_mask, plate, (plate.clamp(0, 1) * max_code).round() / max_code)
    return RecordingBatch(
        ideal=ideal,
        plate=plate,
        clean=clean,
        taps=taps,
        noise=DEVIATION_PER_MEAN_ERROR * compute_luma(plate - clean).abs().mean((1, 2, 3)),
        in_linear_light=in_linear_light.view(-1),
        is_hdr=is_hdr,
        is_stored=torch.zeros_like(is_hdr),
    )


def downsample_batch(images: Tensor, taps: Tensor) -> Tensor:
    """Blur each of `images` by its row of (n, SIZE, SIZE) `taps` and downsample by 2. Edges are mirrored."""
    height, width = images.shape[-2:]
    before, after = _PADDING
    for axis in -2, -1:
        start_padding = images.narrow(axis, 0, before).flip(axis)
        end_padding = images.narrow(axis, -after, after).flip(axis)
        images = torch.cat([start_padding, images, end_padding], axis)
    size = images.shape[-2:]
    spectrum = torch.fft.rfft2(images) * torch.fft.rfft2(taps[:, None], s=size).conj()
    blurred: Tensor = torch.fft.irfft2(spectrum, s=size)
    return blurred[..., :height:2, :width:2].contiguous()


def _convert_stills(stills: StillBatch, sampler: Sampler) -> RecordingBatch:
    """Return the recordings that are stored in `stills`, flipped and transposed at random."""
    ideal, plate, taps = (tensor.float() for tensor in sampler.apply_dihedral(stills.ideal, stills.plate, stills.taps))
    return RecordingBatch(
        ideal=ideal.clamp(0, 1),
        plate=plate,
        clean=plate,
        taps=taps,
        noise=stills.noise,
        in_linear_light=stills.in_linear_light,
        is_hdr=torch.zeros_like(stills.in_linear_light),
        is_stored=torch.ones_like(stills.in_linear_light),
    )
