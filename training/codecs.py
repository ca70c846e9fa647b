"""Real JPEG and video compression, with chroma subsampling, of display-encoded (h, w, 3) images and of clips."""

from fractions import Fraction
from functools import partial
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from acutance.core.arrays.array_types import Pixels
from acutance.training.distributions import draw_log_uniform

# The most frames that are encoded to obtain one.
_MAX_FRAME_COUNT = 3
_DECODERS = {"libx264": "h264", "libx265": "hevc"}
# The fraction of clips that each codec gets. "rawvideo" only subsamples the chroma, as a mezzanine codec does.
_CODEC_FRACTIONS = {
    "libx264": 0.5,
    "libx265": 0.1,
    "mpeg2video": 0.22,
    "mjpeg": 0.09,
    "dvvideo": 0.04,
    "rawvideo": 0.05,
}
# DV's frame height for each pixel format. Its frames are 720 pixels wide.
_DV_FORMATS = {"yuv411p": 480, "yuv420p": 576}
_DV_WIDTH = 720
# The filters with which decoders upsample chroma, the commonest twice.
_CHROMA_FILTERS = (
    Interpolation.BICUBIC,
    Interpolation.BICUBIC,
    Interpolation.BILINEAR,
    Interpolation.LANCZOS,
    Interpolation.POINT,
)
_JPEG_SUBSAMPLINGS = (
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
)


def compress_as_jpeg(rgb: Pixels, rng: np.random.Generator, min_quality: int) -> Pixels:
    """Return `rgb` after JPEG, at a random quality from `min_quality` to 97."""
    settings = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(min_quality, 98))]
    settings += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, _JPEG_SUBSAMPLINGS[rng.integers(3)]]
    _, jpeg_bytes = cv2.imencode(".jpg", _to_uint8(rgb[..., ::-1]), settings)
    return np.asarray(cv2.imdecode(jpeg_bytes, cv2.IMREAD_COLOR), np.float32)[..., ::-1] / np.float32(255)


def compress_as_video(rgb: Pixels, rng: np.random.Generator, extra_quantiser: int = 0) -> Pixels:
    """Return `rgb` as the last frame of a short pan in H.264 or MPEG-2. It may be a key frame or a predicted one."""
    if rng.random() < 0.8:
        codec = "libx264"
        options = {"qp": str(rng.integers(14, 33) + extra_quantiser), "preset": "veryfast"}
    else:
        codec = "mpeg2video"
        options = dict.fromkeys(("qmin", "qmax"), str(rng.integers(2, 8) + extra_quantiser))
    frame_count = int(rng.integers(1, _MAX_FRAME_COUNT + 1))
    velocity = rng.normal(0, 1, 2)
    image = _to_uint8(rgb)
    frames = []
    for index in range(frame_count):
        translation = np.column_stack([np.eye(2), velocity * (frame_count - 1 - index)])
        shifted = cv2.warpAffine(image, translation, image.shape[1::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
        frames.append(av.VideoFrame.from_ndarray(np.asarray(shifted, np.uint8), "rgb24").reformat(format="yuv420p"))
    last_frame = encode_and_decode(frames, codec, options)[-1]
    return np.asarray(last_frame.to_ndarray(format="gbrp"), np.float32) / np.float32(255)


def compress_clip(clip: Pixels, rng: np.random.Generator) -> Pixels:
    """Return the (frames, h, w, 3) `clip` after a random codec, from light to heavy settings, and a random decoder."""
    codec = str(rng.choice(list(_CODEC_FRACTIONS), p=list(_CODEC_FRACTIONS.values())))
    if codec == "dvvideo":
        return _compress_as_dv(clip, rng)
    pixel_format = "yuv422p" if rng.random() < (0.5 if codec in ("mjpeg", "rawvideo") else 0.06) else "yuv420p"
    if codec == "mjpeg":
        pixel_format = "yuvj444p" if rng.random() < 0.2 else pixel_format.replace("yuv", "yuvj")
    return _transcode_clip(clip, rng, codec, pixel_format)


def _compress_as_dv(clip: Pixels, rng: np.random.Generator) -> Pixels:
    """Return `clip` after DV. That has one size and no prediction, so the frames are tiled over one image."""
    pixel_format = str(rng.choice(list(_DV_FORMATS)))
    frame_count, height, width, _ = clip.shape
    row_count = -(-_DV_FORMATS[pixel_format] // height)
    column_count = -(-_DV_WIDTH // width)
    # The partial tiles on the right are not read back.
    complete_column_count = _DV_WIDTH // width
    indices = np.add.outer(np.arange(row_count) * complete_column_count, np.arange(column_count)) % frame_count
    mosaic = np.vstack([np.hstack(list(clip[row])) for row in indices])[: _DV_FORMATS[pixel_format], :_DV_WIDTH]
    decoded = _transcode_clip(mosaic[None], rng, "dvvideo", pixel_format)[0]
    positions = (divmod(index, complete_column_count) for index in range(frame_count))
    return np.stack([decoded[row * height :, column * width :][:height, :width] for row, column in positions])


def _transcode_clip(clip: Pixels, rng: np.random.Generator, codec: str, pixel_format: str) -> Pixels:
    """Convert `clip` to `pixel_format`, pass it through `codec` at random settings, and convert it back."""
    matrix = "ITU601" if rng.random() < 0.6 else "ITU709"
    colour_range = "JPEG" if pixel_format.startswith("yuvj") else "MPEG"
    to_ycbcr = partial(VideoReformatter().reformat, dst_colorspace=matrix, dst_color_range=colour_range)
    frames = [to_ycbcr(av.VideoFrame.from_ndarray(_to_uint8(frame), "rgb24"), format=pixel_format) for frame in clip]
    if codec != "rawvideo":
        frames = encode_and_decode(frames, codec, _draw_encoder_options(codec, rng))
    chroma_filter = _CHROMA_FILTERS[rng.integers(len(_CHROMA_FILTERS))]
    to_rgb = partial(
        VideoReformatter().reformat,
        src_colorspace=matrix,
        src_color_range=colour_range,
        interpolation=chroma_filter | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT,
    )
    rgb_format, max_code = ("gbrp", 255) if rng.random() < 0.75 else ("gbrp12le", 255 * 16)
    codes = np.array([to_rgb(frame, format=rgb_format).to_ndarray() for frame in frames], np.float32)
    return codes / np.float32(max_code)


def _draw_encoder_options(codec: str, rng: np.random.Generator) -> dict[str, str]:
    """Return FFmpeg's options for `codec`: a quality, and a structure of key and predicted frames."""
    if codec == "dvvideo":
        return {}
    if codec == "mjpeg":
        return dict.fromkeys(("qmin", "qmax"), str(round(draw_log_uniform(rng, 2, 24))))
    key_frame_interval = str(250 if rng.random() < 0.8 else rng.integers(1, 9))
    if codec == "mpeg2video":
        quantisers = dict.fromkeys(("qmin", "qmax"), str(round(draw_log_uniform(rng, 3, 22))))
        return quantisers | {"g": key_frame_interval, "bf": str(rng.choice([0, 2]))}
    options = {"crf": f"{rng.triangular(14, 27, 41):.1f}", "g": key_frame_interval}
    if codec == "libx265":
        return options | {"preset": "faster", "x265-params": "log-level=none:pools=none:frame-threads=1"}
    # Cameras and phones have simple encoders.
    simple_options = {"preset": str(rng.choice(["ultrafast", "superfast", "veryfast"])), "bf": str(rng.choice([0, 2]))}
    return options | (simple_options if rng.random() < 0.3 else {})


def encode_and_decode(frames: list[av.VideoFrame], codec: str, options: dict[str, str]) -> list[av.VideoFrame]:
    """Return `frames` after the encoder `codec` and its decoder. Each has one thread, to be deterministic."""
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "w"))
    encoder.height = frames[0].height
    encoder.width = frames[0].width
    encoder.pix_fmt = frames[0].format.name
    encoder.time_base = Fraction(1, 25)
    encoder.options = {**options}
    encoder.thread_count = 1
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(_DECODERS.get(codec, codec), "r"))
    decoder.thread_count = 1
    for index, frame in enumerate(frames):
        frame.pts = index
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    return [frame for packet in [*packets, None] for frame in decoder.decode(packet)]


def _to_uint8(rgb: Pixels) -> np.ndarray:
    return np.ascontiguousarray(rgb.clip(0, 1) * 255 + 0.5, np.uint8)
