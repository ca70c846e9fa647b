"""The options and execution that the commands from input files to output files share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from acutance.core.io.sequence import cache_directory_listings
from acutance.core.system.paths import expand_wildcards
from acutance.core.system.threads import set_thread_count
from acutance.nodes.declaration import ImageNode
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.pipeline import Pipeline
from acutance.nodes.read import Read
from acutance.nodes.write import Write
from acutance.plugins.cli.batch_options import BatchOptions
from acutance.plugins.cli.options import add_node_options, add_option, select_parameters

_FILE_TYPE_HELP = (
    "The type of every file that is written into a directory, such as `exr` or `mov`. By default each input's own."
)


def add_file_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the options of Read and Write to `command`. `--colorspace` is Read's, so Write's is not offered."""
    for decorate in (
        add_node_options(Read, "Input", exclude=["file", "fit_size"]),
        add_option("file_type", str | None, group_title="Output", help_text=_FILE_TYPE_HELP),
        add_node_options(Write, "Output", exclude=["file", "colorspace", "frame_range"]),
    ):
        command = decorate(command)
    return command


@cache_directory_listings()
def render_files(
    input_paths: Sequence[Path],
    output: str,
    batch: BatchOptions,
    settings: dict[str, Any],
    *,
    build_node: Callable[[Read], ImageNode],
    build_extra_writes: Callable[[Write], list[Write]] | None = None,
    frame_callback: Callable[[Job, int], None] | None = None,
) -> int:
    """Render `input_paths` to `output` through the `Pipeline` that `settings` describe, and return the exit code."""
    set_thread_count(batch.threads)
    pipeline = replace(
        create_pipeline(settings, build_node),
        build_extra_writes=build_extra_writes,
        selected_frames=batch.selected_frames,
        allow_truncate=batch.allow_truncate,
    )
    jobs, failures = pipeline.build_jobs(expand_wildcards(input_paths), output, keep_going=batch.keep_going)
    return batch.run_jobs(jobs, failures, frame_callback)


def create_pipeline(settings: dict[str, Any], build_node: Callable[[Read], ImageNode]) -> Pipeline:
    """Return the pipeline through `build_node` that has the options of `add_file_options` in `settings`."""
    write_parameters = select_parameters(Write, settings)
    write_parameters.pop("colorspace", None)
    return Pipeline(
        build_node=build_node,
        read_parameters=select_parameters(Read, settings),
        write_parameters=write_parameters,
        output_format=settings.get("format"),
        file_type=settings.get("file_type"),
    )
