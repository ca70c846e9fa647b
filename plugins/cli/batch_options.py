"""The batch options, progress display and exit code that every rendering command shares."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from acutance.core.io.sequence import parse_frames
from acutance.core.system.threads import set_thread_count
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.job import Job
from acutance.plugins.cli.exit_codes import FRAMES_FAILED, SUCCESS
from acutance.plugins.cli.streams import print_error, print_status

ProgressStyle = Literal["auto", "bar", "openjd", "deadline", "afanasy", "tractor", "none"]
Flag = Annotated[bool, Parameter(negative=())]
ThreadsOption = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))]
FramesOption = Annotated[str | None, Parameter(allow_leading_hyphen=True)]

_PROGRESS_FORMATS = {
    "openjd": "openjd_progress: {:.1f}",
    "deadline": "Progress: {:.0f}%",
    "afanasy": "PROGRESS: {:.0f}%",
    "tractor": "TR_PROGRESS {:.0f}%",
}
# A variable that each farm sets for its tasks.
_FARM_VARIABLES = {"OPENJD_SESSION_WORKING_DIR": "openjd", "AF_ROOT": "afanasy", "TR_ENV_JID": "tractor"}


@Parameter(name="*", group="Batch")
@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    frames: FramesOption = None
    """The frames to render, such as `1001-1100`. By default all."""
    resume: Flag = False
    """Render only the frames that are missing, corrupt, or made from other inputs, settings or weights."""
    keep_going: Flag = False
    """When a frame fails, finish the others and list the failures. A movie's corrupt frames are concealed."""
    allow_truncate: Flag = False
    """Let a frame range replace a movie that has more frames."""
    threads: ThreadsOption = None
    """Threads for every library. By default `$CUE_THREADS`, or else the cores that this process may use."""
    progress: ProgressStyle = "auto"
    """How to show progress: by default a bar on a terminal, and the farm's own lines elsewhere. `none` is silent."""

    @property
    def selected_frames(self) -> list[int] | None:
        return None if self.frames is None else parse_frames(self.frames)

    def run_jobs(
        self,
        jobs: Sequence[Job],
        earlier_failures: Sequence[str] = (),
        frame_callback: Callable[[Job, int], None] | None = None,
    ) -> int:
        """Render `jobs`, print their failures after `earlier_failures`, and return the exit code.

        `frame_callback` is as in `Batch`.
        """
        thread_count = set_thread_count(self.threads)
        with show_progress(self.progress) as progress:
            batch = Batch(resume=self.resume, keep_going=self.keep_going, overlap=thread_count > 1, progress=progress)
            batch.frame_callback = frame_callback or batch.frame_callback
            result = batch.run(jobs)
        if self.resume:
            print_status(f"{result.rendered_count} rendered, {result.up_to_date_count} already up to date")
        return report_failures([*earlier_failures, *result.failures])


def report_failures(failures: Sequence[str]) -> int:
    """Print each of `failures` to standard error, and return the exit code."""
    for failure in failures:
        print_error(failure)
    return FRAMES_FAILED if failures else SUCCESS


@contextmanager
def show_progress(style: ProgressStyle) -> Iterator[Callable[[float], None]]:
    """Yield a callback that displays a progress fraction, from 0 to 1, in `style`."""
    if style == "bar" or (style == "auto" and sys.stderr.isatty()):
        from rich.console import Console
        from rich.progress import Progress

        # rich would send the lines for a redirected standard output to the bar's terminal.
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task("", total=1)
            yield lambda progress_fraction: bar.update(task, completed=progress_fraction)
        return
    farm = next((farm for name, farm in _FARM_VARIABLES.items() if name in os.environ), "deadline")
    line_format = _PROGRESS_FORMATS.get(farm if style == "auto" else style)
    last_percent = 0

    def print_progress(progress_fraction: float) -> None:
        nonlocal last_percent
        percent = int(100 * progress_fraction)
        if line_format and percent > last_percent:
            last_percent = percent
            print_status(line_format.format(percent))

    yield print_progress
