"""Converting between a frame's integer samples and floating-point RGB, by the formulas of ITU-T H.273.

FFmpeg's converter uses integer arithmetic, clips to the legal range and guesses missing tags, so it is used only to
unpack samples into planes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.format import VideoFormat
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.resample import resample
from acutance.core.io.movies.colour_description import (
    CHROMA_BLOCK_SIZES,
    MATRIX_COEFFICIENTS,
    SITING_POSITIONS,
    SignalFormat,
)

# FFV1 stores 8-bit RGB only in these packed formats, whose four bytes are blue, green, red and alpha.
PACKED_RGB_FORMATS = {"gbrp": "bgr0", "gbrap": "bgra"}
# A frame size that is a multiple of every chroma block size.
_PROBE_SIZE = 16


class _Quantisation(NamedTuple):
    """A code value is `offset + scale * value`."""

    offset: int
    scale: float


def parse_pixel_format(pixel_format: str) -> SignalFormat:
    """Return the planar format that stores FFmpeg's `pixel_format` losslessly, with a default colour description."""
    layout = VideoFormat(pixel_format, _PROBE_SIZE, _PROBE_SIZE)
    component_count = len(layout.components)
    bit_depth = max(8, *(component.bits for component in layout.components))
    if layout.is_rgb or layout.has_palette or component_count == 2:
        keeps_depth = bit_depth == 8 or (layout.is_planar and bit_depth <= 16)
        has_alpha = component_count in (2, 4) or layout.has_palette
        return SignalFormat("rgb", bit_depth if keeps_depth else 16, has_alpha=has_alpha)
    if component_count == 1:
        return SignalFormat("gray", min(bit_depth, 16))
    block_size = _PROBE_SIZE // layout.chroma_width(), _PROBE_SIZE // layout.chroma_height()
    subsampling = next(name for name, size in CHROMA_BLOCK_SIZES.items() if size == block_size)
    return SignalFormat("yuv", bit_depth, subsampling, has_alpha=component_count == 4)


def convert_to_channels(
    frame: av.VideoFrame, signal: SignalFormat, *, is_interlaced: bool, omits_chroma: bool = False
) -> dict[str, Pixels]:
    """Return the channels of `frame` by name, with black at 0 and white at 1. Nothing is premultiplied or clipped.

    With `omits_chroma`, an opaque YCbCr frame gives only its luma, as `Y`.
    """
    codes = _unpack_planes(frame, signal)
    luma_quantisation = _get_luma_quantisation(signal)
    if signal.model == "gray" or (omits_chroma and signal.model == "yuv" and not signal.has_alpha):
        channels = {"Y": _dequantise(codes[0], luma_quantisation)}
    elif signal.model == "rgb":
        channels = {name: _dequantise(codes["GBR".index(name)], luma_quantisation) for name in "RGB"}
    else:
        red_weight, blue_weight = MATRIX_COEFFICIENTS[signal.matrix]
        luma = _dequantise(codes[0], luma_quantisation)
        blue_difference, red_difference = (
            _resample_chroma(
                _dequantise(plane, _get_chroma_quantisation(signal, weight)),
                luma.shape,
                signal,
                is_interlaced=is_interlaced,
            )
            for plane, weight in ((codes[1], blue_weight), (codes[2], red_weight))
        )
        green_difference = (red_weight * red_difference + blue_weight * blue_difference) / (
            red_weight + blue_weight - 1
        )
        channels = {"R": red_difference + luma, "G": green_difference + luma, "B": blue_difference + luma}
    if signal.has_alpha:
        channels["A"] = _dequantise(codes[3], _Quantisation(0, 2**signal.bit_depth - 1))
    return channels


def convert_to_frame(
    planes: Sequence[Pixels], signal: SignalFormat, pixel_format: str, *, is_interlaced: bool
) -> av.VideoFrame:
    """Return a frame in `pixel_format` from (height, width) `planes`: grey, or red, green, blue and any alpha."""
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, pixel_format)
    targets = _get_plane_views(frame, signal.bit_depth)
    luma_quantisation = _get_luma_quantisation(signal)
    max_code = 2**signal.bit_depth - 1
    # Video range reserves its lowest and highest codes for synchronisation.
    reserved_count = 0 if signal.is_full_range else 2 ** (signal.bit_depth - 8)

    def quantise_plane(index: int, plane: Pixels, quantisation: _Quantisation, margin: int = reserved_count) -> None:
        codes = plane * np.float32(quantisation.scale)
        codes += np.float32(quantisation.offset + 0.5)
        np.clip(codes, margin, max_code - margin, out=targets[index], casting="unsafe")

    if signal.model == "yuv":
        red, green, blue = planes[:3]
        red_weight, blue_weight = MATRIX_COEFFICIENTS[signal.matrix]
        luma = (1 - red_weight - blue_weight) * green
        luma += red_weight * red
        luma += blue_weight * blue
        quantise_plane(0, luma, luma_quantisation)
        for index, plane, weight in (1, blue, blue_weight), (2, red, red_weight):
            difference = _resample_chroma(plane - luma, targets[index].shape, signal, is_interlaced=is_interlaced)
            quantise_plane(index, difference, _get_chroma_quantisation(signal, weight))
    else:
        for index, plane in enumerate([planes[1], planes[2], planes[0]] if signal.model == "rgb" else planes[:1]):
            quantise_plane(index, plane, luma_quantisation)
    if signal.has_alpha:
        quantise_plane(3, planes[3], _Quantisation(0, max_code), margin=0)
    return frame


def _get_luma_quantisation(signal: SignalFormat) -> _Quantisation:
    """Return the quantisation of luma, or of red, green and blue."""
    step = 2 ** (signal.bit_depth - 8)
    return _Quantisation(0, 2**signal.bit_depth - 1) if signal.is_full_range else _Quantisation(16 * step, 219 * step)


def _get_chroma_quantisation(signal: SignalFormat, luma_weight: float) -> _Quantisation:
    """Return the quantisation of a primary minus luma, where `luma_weight` is that primary's weight in luma."""
    step = 2 ** (signal.bit_depth - 8)
    excursion = 2**signal.bit_depth - 1 if signal.is_full_range else 224 * step
    return _Quantisation(128 * step, excursion / (2 - 2 * luma_weight))


def _dequantise(codes: NDArray[Any], quantisation: _Quantisation) -> Pixels:
    values = codes.astype(np.float32)
    values -= quantisation.offset
    values /= np.float32(quantisation.scale)
    return values


def _unpack_planes(frame: av.VideoFrame, signal: SignalFormat) -> list[NDArray[Any]]:
    """Return the code values of `frame` in FFmpeg's plane order: Y, Cb and Cr, or G, B and R, and then any alpha."""
    if frame.format.name.replace("yuvj", "yuv") == signal.pixel_format:
        return _get_plane_views(frame, signal.bit_depth)
    if signal.model == "rgb" and not frame.format.is_planar:
        packed = frame.to_ndarray(format="rgba" if signal.bit_depth == 8 else "rgba64le")
        return [packed[..., index] for index in (1, 2, 0, 3)]
    return _get_plane_views(frame.reformat(format=signal.pixel_format), signal.bit_depth)


def _get_plane_views(frame: av.VideoFrame, bit_depth: int) -> list[NDArray[Any]]:
    """Return arrays that share the memory of `frame`, in the order of `_unpack_planes`."""
    dtype = np.uint8 if bit_depth == 8 else np.uint16
    padded_planes = [np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1) for plane in frame.planes]
    if frame.format.name in PACKED_RGB_FORMATS.values():
        return [padded_planes[0][:, index : 4 * frame.width : 4] for index in (1, 0, 2, 3)]
    return [padded[:, : plane.width] for padded, plane in zip(padded_planes, frame.planes, strict=True)]


def _resample_chroma(plane: Pixels, shape: tuple[int, ...], signal: SignalFormat, *, is_interlaced: bool) -> Pixels:
    """Upsample or downsample `plane` to `shape`, between luma and chroma resolution, at the siting of `signal`."""
    if plane.shape == shape:
        return plane
    block_width, block_height = CHROMA_BLOCK_SIZES[signal.subsampling]
    siting_x, siting_y = SITING_POSITIONS[signal.siting]
    is_upsampling = shape[0] * shape[1] > plane.size

    def compute_positions(count: int, block_size: int, siting: float) -> NDArray[np.float64]:
        offset = siting * (block_size - 1)
        indices = np.arange(count, dtype=np.float64)
        return (indices - offset) / block_size if is_upsampling else indices * block_size + offset

    rows = compute_positions(shape[0], block_height, siting_y)
    columns = compute_positions(shape[1], block_width, siting_x)
    if not is_interlaced or block_height == 1 or min(shape[0], len(plane)) < 2:
        return resample(plane, rows, columns, "lanczos")
    # Alternate rows of chroma belong to alternate fields, and must not be mixed.
    result = np.empty(shape, np.float32)
    for parity in 0, 1:
        result[parity::2] = resample(plane[parity::2], (rows[parity::2] - parity) / 2, columns, "lanczos")
    return result
