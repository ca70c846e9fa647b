"""Jobs for a list of files and directories: one chain of nodes from Read to Write for each input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import cache_directory_listings
from acutance.core.resize.resolutions import parse_format
from acutance.nodes.declaration import ImageNode
from acutance.nodes.jobs.checks import check_job, check_output_conflicts
from acutance.nodes.jobs.interlace_policy import plan_fields
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.output_paths import PathPair, assign_output_paths
from acutance.nodes.read import Read
from acutance.nodes.write import Write


class PipelineJobs(NamedTuple):
    """The valid jobs, and an error message for each rejected input."""

    jobs: list[Job]
    failures: list[str]


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """The processing to apply to each input.

    `build_node` returns the node that processes a Read, and `build_extra_writes` any outputs that accompany a Write.
    `output_format` is the `format` parameter that `build_node` uses, if any. `file_type` is as in
    `assign_output_paths`, and `selected_frames` and `allow_truncate` are as in `Job`.
    """

    build_node: Callable[[Read], ImageNode]
    build_extra_writes: Callable[[Write], list[Write]] | None = None
    read_parameters: Mapping[str, Any] = field(default_factory=dict)
    write_parameters: Mapping[str, Any] = field(default_factory=dict)
    output_format: str | None = None
    file_type: str | None = None
    selected_frames: list[int] | None = None
    allow_truncate: bool = False

    @cache_directory_listings()
    def build_jobs(self, input_paths: Sequence[Path], output: str, *, keep_going: bool = False) -> PipelineJobs:
        """Build and check a job for each input in `input_paths`. `output` is a file, a pattern or a directory.

        With `keep_going` and several inputs, an invalid input is reported in the result and does not raise.
        """
        path_pairs = assign_output_paths(input_paths, output, self.file_type)
        has_several_inputs = len(path_pairs) > 1
        result = PipelineJobs(jobs=[], failures=[])
        rejected_jobs = []
        for path_pair in path_pairs:
            write = self._build_write(path_pair)
            job = Job([write], self.selected_frames, allow_truncate=self.allow_truncate)
            try:
                if self.build_extra_writes:
                    with job.evaluator.activate():
                        job.outputs = [write, *self.build_extra_writes(write)]
                check_job(job, keep_going=keep_going)
            except AcutanceError as error:
                if not (keep_going and has_several_inputs):
                    raise
                rejected_jobs.append(job)
                result.failures.append(str(error))
            else:
                result.jobs.append(job)
            if has_several_inputs:
                job.evaluator.release_resources()
        if has_several_inputs:
            check_output_conflicts(result.jobs, rejected_jobs)
        return result

    def _build_write(self, path_pair: PathPair) -> Write:
        # A fixed format already gives every frame one size, and larger frames keep their detail if not fitted first.
        parameters = {**self.read_parameters, "fit_size": not _is_fixed_format(self.output_format)}
        field_plan = plan_fields(Read.create(file=path_pair.input_path, **parameters))
        source = field_plan.interlace_output(self.build_node(field_plan.read))
        return Write.create(source=source, file=path_pair.output_path, **self.write_parameters)


def _is_fixed_format(text: str | None) -> bool:
    """Return whether the format `text` gives both width and height. If it is invalid, the node reports that."""
    try:
        return text is not None and all(parse_format(text))
    except ValueError:
        return False
