"""Test movies, written and read with PyAV alone, and helpers that render them."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import yaml
from support import load_photograph

from acutance.core.system.platform_api import preserve_thread_priority
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.graph import Graph

SAMPLE_RATE = 48_000
LOSSLESS_OPTIONS = {"libx264": {"qp": "0"}, "libx265": {"x265-params": "lossless=1:log-level=none:pools=1"}}


def make_pan_frames(count, size=(48, 64), step=2):
    """Return `count` 8-bit RGB frames of `size`, (height, width), that pan by `step` pixels over a photograph."""
    height, width = size
    image = load_photograph(max(height, width + step * count))
    return [(255 * image[:height, x : x + width]).round().astype(np.uint8) for x in range(0, step * count, step)]


def make_numbered_frames(count, size=(32, 48)):
    """Return `count` flat grey frames, whose level encodes their index modulo 50 for `decode_number`."""
    return [np.full((*size, 3), 20 + 4 * (index % 50), np.uint8) for index in range(count)]


def decode_number(pixels):
    return round((float(np.mean(pixels)) * (255 if pixels.dtype.kind == "f" else 1) - 20) / 4)


def make_frame(planes, pixel_format):
    """Return a frame in `pixel_format` with exactly the code values in `planes`."""
    frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], pixel_format)
    for target, codes in zip(get_planes(frame), planes, strict=True):
        target[:] = codes
    return frame


def get_planes(frame):
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


def write_clip(
    path,
    frames,
    codec="libx264",
    pixel_format="yuv420p",
    *,
    rate=25,
    options=None,
    container_options=None,
    times=None,
    first_index=0,
    audio_codec=None,
    field_flag=None,
    prepare=None,
    **codec_attributes,
):
    """Write `frames`, which are RGB or RGBA arrays or PyAV frames, to `path`.

    `times` are timestamps in milliseconds, and `first_index` offsets the default ones by that many frames.
    `audio_codec` adds beeps. `field_flag` is `tff` or `bff`. `prepare` is called with the container and the video
    stream, and may return a function to call before the container is closed.
    """
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    options = LOSSLESS_OPTIONS.get(codec, {}) if options is None else options
    frames = [_to_video_frame(frame, pixel_format) for frame in frames]
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, Fraction(rate), options)
        context = stream.cctx
        context.width, context.height = frames[0].width, frames[0].height
        context.pix_fmt = pixel_format
        context.thread_count = 1
        context.time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
        for name, value in codec_attributes.items():
            setattr(context, name, value)
        if field_flag:
            context.flags |= av.codec.context.Flags.interlaced_dct
        audio_stream = container.add_stream(audio_codec, SAMPLE_RATE, layout="mono") if audio_codec else None
        finalise = prepare(container, stream) if prepare else None
        with preserve_thread_priority():
            container.start_encoding()
        for index, frame in enumerate(frames):
            frame.pts = times[index] if times else first_index + index
            frame.time_base = context.time_base
            for name in "colorspace", "color_range", "color_primaries", "color_trc":
                setattr(frame, name, getattr(context, name))
            container.mux(stream.encode(_set_field_flag(frame, field_flag) if field_flag else frame))
        container.mux(stream.encode(None))
        if audio_stream:
            period = 1 / Fraction(rate)
            starts = [time / 1000 for time in times] if times else [index * period for index in range(len(frames))]
            beeps = _make_beeps(starts, starts[-1] + period)
            beeps.pts = round(first_index * SAMPLE_RATE / rate)
            container.mux([*audio_stream.encode(beeps), *audio_stream.encode(None)])
        if finalise:
            finalise()
    return Path(path)


def _to_video_frame(frame, pixel_format):
    if not isinstance(frame, np.ndarray):
        return frame
    packed = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgba" if frame.shape[2] == 4 else "rgb24")
    return packed.reformat(format=pixel_format)


def _set_field_flag(frame, field_flag):
    graph = av.filter.Graph()
    graph.link_nodes(graph.add_buffer(frame), graph.add("setfield", field_flag), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def _make_beeps(starts, end):
    """Return `end` seconds of audio, with a 5 ms beep at every fourth of the frames' `starts`."""
    samples = np.zeros(round(end * SAMPLE_RATE), np.float32)
    for start in starts[::4]:
        samples[round(start * SAMPLE_RATE) :][:240] = 0.8 * np.cos(np.arange(240) * 2 * np.pi / 24)
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    frame.time_base = Fraction(1, SAMPLE_RATE)
    return frame


def find_beeps(path):
    """Return the start of each beep in the movie at `path`, and the end of its audio, in seconds."""
    with av.open(f"file:{path}") as container:
        frames = list(container.decode(audio=0))
    samples = np.concatenate([av.AudioResampler("flt").resample(frame)[0].to_ndarray()[0] for frame in frames])
    loud_indices = np.flatnonzero(np.abs(samples) > 0.4)
    starts = loud_indices[np.diff(loud_indices, prepend=-SAMPLE_RATE) > 500]
    return (frames[0].time + starts / SAMPLE_RATE).tolist(), frames[0].time + len(samples) / SAMPLE_RATE


@dataclass(kw_only=True)
class DecodedClip:
    frames: list
    codec: str
    rate: Fraction
    pixel_aspect: Fraction
    tags: dict
    side_data: dict
    stream_types: list

    @property
    def times(self):
        return [frame.pts * Fraction(frame.time_base) for frame in self.frames]

    @property
    def rgb(self):
        return [frame.to_ndarray(format="rgb24") for frame in self.frames]

    @property
    def numbers(self):
        """The indices that `make_numbered_frames` encoded, from luma in video range."""
        lumas = (get_planes(frame)[0] / 2 ** (frame.format.components[0].bits - 8) for frame in self.frames)
        return [decode_number((luma - 16) / 219) for luma in lumas]

    @property
    def colour_tags(self):
        first = self.frames[0]
        return first.color_primaries, first.color_trc, first.colorspace, first.color_range


def read_clip(path):
    with av.open(f"file:{path}") as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        storage_aspect = Fraction(frames[0].width, frames[0].height)
        return DecodedClip(
            frames=frames,
            codec=stream.cctx.codec.canonical_name,
            rate=Fraction(stream.guessed_rate or 0),
            pixel_aspect=Fraction(stream.display_aspect_ratio or storage_aspect) / storage_aspect,
            tags={name.lower(): text for name, text in (container.metadata | stream.metadata).items()},
            side_data=stream.cctx.coded_side_data,
            stream_types=[other.type for other in container.streams],
        )


def write_graph(source, target, read=None, filter_node=None, **write):
    """Write a graph from `source` to `target`, through any `filter_node`. `read` and `write` are those nodes' keys."""
    nodes = {"in": {"type": "Read", "file": str(source), **(read or {})}}
    if filter_node:
        nodes["filter"] = {"source": "in", **filter_node}
    nodes["out"] = {"type": "Write", "source": list(nodes)[-1], "file": str(target), **write}
    Path("graph.yaml").write_text(yaml.safe_dump({"version": 1, "nodes": nodes}))
    return "graph.yaml"


def convert(acutance, source, target, *options, **settings):
    """Render `source` to `target` through the command line, and return its output. `settings` are `write_graph`'s."""
    return acutance("render", write_graph(source, target, **settings), *options)


def transcode(source, target, read=None, **settings):
    """Render as `convert` does, in half the time: without the command line or, by default, interlace detection."""
    graph = write_graph(source, target, {"fields": "off", **(read or {})}, **settings)
    assert Batch(overlap=False).run([Graph.load(graph).build_job()]).failures == []


def get_rejection(acutance, source, target, *options, **settings):
    """Assert that a conversion is rejected before it writes any file, and return the one-line error."""
    expected_paths = set(Path().rglob("*")) | {Path("graph.yaml")}
    assert acutance.get_exit_code("render", write_graph(source, target, **settings), *options) == 2
    assert set(Path().rglob("*")) == expected_paths
    (line,) = acutance.err.splitlines()
    return line


def join_streams(path, parts):
    """Concatenate the files `parts`, as `cat` does."""
    Path(path).write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    return Path(path)


def corrupt_packet(path, packet_number, start_fraction):
    """Overwrite a quarter of video packet `packet_number` with noise, from `start_fraction` of its size."""
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux(video=0) if packet.size][packet_number]
        content = bytearray(Path(path).read_bytes())
        start = content.index(bytes(packet)[8:]) + int(start_fraction * packet.size)
        byte_count = packet.size // 4
    content[start : start + byte_count] = np.random.default_rng(0).bytes(byte_count)
    Path(path).write_bytes(content)
