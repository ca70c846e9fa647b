"""Reading and setting a frame's field order flag, which PyAV exposes only to filters."""

import av
from av.filter import Graph

from acutance.core.video.interlace_detection import FieldOrder


def read_field_order(frame: av.VideoFrame) -> FieldOrder:
    """Return the field order of the interlaced `frame`."""
    return "upper" if _apply_filter(frame, "select", expr="eq(interlace_type,TOPFIRST)") else "lower"


def mark_interlaced(frame: av.VideoFrame, order: FieldOrder) -> av.VideoFrame:
    """Return `frame`, flagged as interlaced with field order `order`."""
    return _apply_filter(frame, "setfield", mode="tff" if order == "upper" else "bff")[0]


def _apply_filter(frame: av.VideoFrame, filter_name: str, **options: str) -> list[av.VideoFrame]:
    """Return the output of FFmpeg's filter `filter_name` for `frame`: one frame or none."""
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=str(frame.time_base or 1),
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
    )
    graph.link_nodes(source, graph.add(filter_name, None, **options), graph.add("buffersink")).configure()
    graph.vpush(frame)
    try:
        return [graph.vpull()]
    except BlockingIOError:
        return []
