"""One line for each shot that a batch upscales, which says what was measured."""

from collections.abc import Callable

from acutance.core.blind.estimation.summary import describe_region
from acutance.core.blind.shot import Shot
from acutance.core.io.sequence import describe_frame_span
from acutance.core.system.utf8 import escape_invalid_utf8
from acutance.core.video.shot_list import ShotSpan
from acutance.nodes.framework.request import Request
from acutance.nodes.jobs.job import Job
from acutance.nodes.timing_source import find_timing_source
from acutance.nodes.upscale.node import Upscale


class ShotReporter:
    """Calls `print_line` once for each shot of each Upscale node, after the first of its frames is rendered."""

    def __init__(self, print_line: Callable[[str], None]) -> None:
        self._print_line = print_line
        self._reported_shots: set[tuple[Job, int, ShotSpan]] = set()

    def report_frame(self, job: Job, frame: int) -> None:
        """Report any new shot that `frame` of `job` shows. The job's evaluator must be active."""
        # An Interlace node gives the nodes upstream other frame numbers.
        for task in job.evaluator.plan_tasks(Request(write, frame) for write in job.writes_by_frame[frame]):
            if isinstance(node := task.node, Upscale) and not node.is_bypassed:
                analysis = node.get_frame_analysis(task.frame)
                span = node.shot_list.find_span(task.frame)
                if not analysis.is_dissolve and (job, id(node), span) not in self._reported_shots:
                    self._reported_shots.add((job, id(node), span))
                    self._print_line(f"{_describe_source(node, span)}: {_describe_measurements(analysis.shot)}")


def _describe_source(node: Upscale, span: ShotSpan) -> str:
    read = find_timing_source(node).read
    frames = f", {describe_frame_span(span.frames)}" if node.frames else ""
    return escape_invalid_utf8(f"{read.file if read else 'the plate'}{frames}")


def _describe_measurements(shot: Shot) -> str:
    descriptions = []
    for name, region in shot.regions.items():
        prefix = f"{name}: " if len(shot.regions) > 1 else ""
        noise = "" if region.noise is None else f", noise {region.noise:.2g}"
        confidence = "" if region.confidence is None else f", confidence {region.confidence:.2f}"
        descriptions.append(f"{prefix}{describe_region(shot, name)} (kernel {region.kernel}{noise}{confidence})")
    return " | ".join(descriptions)
