"""Validation of a job before any frame is rendered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from acutance.core.errors import AcutanceError, OutOfMemoryError, translate_system_errors
from acutance.core.io.sequence import describe_frames
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.interlace import Interlace
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.output_guard import OutputGuard
from acutance.nodes.read import Read
from acutance.nodes.write import Write

# Maps a node's error to the error to raise, such as one that also gives the node's line in a graph file.
type ErrorLocator = Callable[[Node, AcutanceError], AcutanceError]


def _keep_error(_node: Node, error: AcutanceError) -> AcutanceError:
    return error


def check_job(job: Job, *, keep_going: bool = False, locate_error: ErrorLocator = _keep_error) -> None:
    """Check the nodes, frames and files of `job`. With `keep_going`, a missing frame fails only when it is rendered."""
    with job.evaluator.activate():
        _check_parameters(job.nodes, locate_error)
        for write in job.writes:
            with _add_error_location(write, locate_error):
                frames = job.get_frames(write)
                _check_file_name(write, job)
            if not keep_going:
                _check_frames_exist(write, frames, locate_error)
        guard = OutputGuard(job.list_input_paths())
        for node in job.nodes:
            with _add_error_location(node, locate_error):
                guard.reserve_paths(job.list_output_paths(node))
        analysed_frames = (frame for node in job.nodes for frame in node.analysed_frames())
        frames = list(job.writes_by_frame) or list(analysed_frames) or [STILL_FRAME]
        check_descriptions(job.evaluator, job.nodes, frames, locate_error)
        for write in job.active_writes:
            with _add_error_location(write, locate_error):
                job.plan_sink(write)


def check_output_conflicts(jobs: Sequence[Job], rejected_jobs: Sequence[Job] = ()) -> None:
    """Check that none of `jobs` overwrites another's inputs or outputs, or the inputs of `rejected_jobs`."""
    guard = OutputGuard(path for job in (*jobs, *rejected_jobs) for path in job.list_input_paths())
    guard.reserve_paths([path for job in jobs for path in job.list_output_paths()])


def check_descriptions(
    evaluator: Evaluator, nodes: Sequence[Node], frames: Sequence[int], locate_error: ErrorLocator = _keep_error
) -> None:
    """Raise `AcutanceError` if `nodes`, listed inputs first, fail on all of the first, middle and last of `frames`.

    Frames can differ, and one invalid frame must not block the others: it fails when it is rendered.
    """
    sampled_frames = list(dict.fromkeys([frames[0], frames[len(frames) // 2], frames[-1]]))
    with evaluator.activate():
        error = _find_common_error(nodes, sampled_frames, locate_error)
        if error and any(isinstance(node, ImageNode) and not node.has_custom_description for node in nodes):
            # A node with the default description may add the layer that appears to be missing.
            evaluator.disable_default_descriptions()
            error = _find_common_error(nodes, sampled_frames, locate_error)
    if error:
        raise error


def _check_parameters(nodes: Sequence[Node], locate_error: ErrorLocator) -> None:
    for node in nodes:
        if not node.is_bypassed:
            with _add_error_location(node, locate_error):
                node.check()


def _find_common_error(
    nodes: Sequence[Node], frames: Sequence[int], locate_error: ErrorLocator
) -> AcutanceError | None:
    """Return the first frame's error if all of `frames` have one, and otherwise None."""
    errors = []
    for frame in frames:
        try:
            _describe_nodes(nodes, frame, locate_error)
        except AcutanceError as error:
            errors.append(error)
        else:
            return None
    return errors[0]


def _describe_nodes(nodes: Sequence[Node], frame: int, locate_error: ErrorLocator) -> None:
    # Nodes that depend on a corrupt or missing file. That error is reported when the frame is rendered.
    unreadable_ids: set[int] = set()
    for node in nodes:
        if any(id(source) in unreadable_ids for source in node.get_active_inputs() if isinstance(source, ImageNode)):
            unreadable_ids.add(id(node))
            continue
        try:
            with _add_error_location(node, locate_error):
                if not node.is_bypassed:
                    node.check_frame(frame)
                if isinstance(node, ImageNode):
                    node.description(frame)
        except AcutanceError:
            if node.get_inputs():
                raise
            unreadable_ids.add(id(node))


def _check_file_name(write: Write, job: Job) -> None:
    """Raise `AcutanceError` if the file name of `write` does not suit its number of frames."""
    frame_count = len(job.get_frames(write))
    if write.sink.pattern.is_sequence and write.frames is None and not (job.selected_frames or write.frame_range):
        raise AcutanceError(f"{write.file}: the input is a still, so name a single file, or pass --frames")
    if frame_count > 1 and not write.sink.accepts_sequence:
        raise AcutanceError(
            f"{write.file}: {frame_count} frames need a name with ####, a movie, or a directory ending in /"
        )


def _check_frames_exist(write: Write, frames: Sequence[int], locate_error: ErrorLocator) -> None:
    sources = list(write.walk_frame_sources())
    # Nodes upstream of an Interlace receive other frame numbers than the Write does.
    retimed_ids = {
        id(source) for node in sources if isinstance(node, Interlace) for source in node.walk_frame_sources()
    }
    for read in sources:
        if not isinstance(read, Read) or id(read) in retimed_ids:
            continue
        with _add_error_location(read, locate_error):
            if read.frames and (missing_frames := set(frames) - set(read.frames)):
                hint = f"; it has {describe_frames(read.frames)}" if read.footage.movie else ""
                raise AcutanceError(f"{read.file}: missing frames: {describe_frames(missing_frames)}{hint}")


@contextmanager
def _add_error_location(node: Node, locate_error: ErrorLocator) -> Iterator[None]:
    """Attribute any input or system error in the block to `node`."""
    try:
        with translate_system_errors():
            yield
    except OutOfMemoryError:
        raise
    except AcutanceError as error:
        raise locate_error(node, error) from None
