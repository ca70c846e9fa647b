"""Selection of the sink for an output path."""

from pathlib import Path

from acutance.core.io.classification import PathType, classify_path
from acutance.core.io.formats.containers import find_container
from acutance.core.io.sequence import SequencePattern
from acutance.nodes.declaration import ImageNode
from acutance.nodes.read import Read
from acutance.nodes.sinks.frame_sink import FrameSink, SinkOptions
from acutance.nodes.sinks.movie_sink import MovieSink
from acutance.nodes.sinks.still_sink import StillSink
from acutance.nodes.sinks.svg_sink import SvgSink
from acutance.nodes.timing_source import find_timing_source


def create_sink(node: ImageNode, options: SinkOptions) -> FrameSink:
    """Return the sink that writes the frames of `node` to `options.file`."""
    if _is_movie_output(node, options):
        return MovieSink(node, _parse_pattern(node, options.file, is_single_file=True), options)
    sink_class = SvgSink if classify_path(options.file, probe=False) is PathType.SVG else StillSink
    return sink_class(node, _parse_pattern(node, options.file, is_single_file=node.frames is None), options)


def _is_movie_output(node: ImageNode, options: SinkOptions) -> bool:
    """Return whether all frames of `node` go into the one file `options.file`."""
    path_type = classify_path(options.file, probe=False)
    if path_type is not PathType.STILL_OR_ANIMATION:
        return path_type is PathType.ANIMATION or find_container(options.file) is not None
    if node.frames is None or _parse_pattern(node, options.file, is_single_file=True).is_sequence:
        return False
    # A sequence that is written to one PNG more likely lacks its padding token than requests an animation.
    movie = find_timing_source(node).movie
    return bool(options.fps or (movie and movie.is_animation))


def _parse_pattern(node: ImageNode, path: Path, *, is_single_file: bool) -> SequencePattern:
    """Return the sequence pattern of `path`, in which a name copied from an input of `node` keeps its meaning."""
    input_patterns = [source.pattern for source in node.walk_frame_sources() if isinstance(source, Read)]
    return SequencePattern.parse_output(path, input_patterns, is_still=is_single_file)
