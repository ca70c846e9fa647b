"""The movies that a job reads: concealment of corrupt frames, and reports of concealed frames and omitted data."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from acutance.core.io.sequence import describe_frames
from acutance.nodes.framework.request import Request
from acutance.nodes.jobs.job import Job
from acutance.nodes.read import Read
from acutance.nodes.timing_source import find_timing_source
from acutance.nodes.write import Write

if TYPE_CHECKING:
    from acutance.core.io.movies.reader import Movie

log = logging.getLogger(__name__)


class MovieSources:
    """The source movies of `job`, whose evaluator must be active."""

    def __init__(self, job: Job) -> None:
        self._job = job
        reads = [node for node in job.nodes if isinstance(node, Read) and not node.is_bypassed]
        self.movies: list[Movie] = [read.footage.movie for read in reads if read.footage.movie]
        # For each source, the cause of concealment by output frame.
        self._concealment_causes: dict[Path, dict[int, str]] = defaultdict(dict)

    @contextmanager
    def monitor(self, failures: list[str], *, keep_going: bool) -> Iterator[None]:
        """With `keep_going`, conceal corrupt frames during the block, and add one message per source to `failures`.

        Only a job that joins a movie conceals: a sequence can have missing frames, and a farm task is not the last.
        """
        for movie in self.movies:
            movie.conceals_errors = keep_going and self._job.should_join and bool(self._job.joined_writes)
        try:
            yield
        finally:
            for movie in self.movies:
                movie.conceals_errors = False
            for path, causes in self._concealment_causes.items():
                failures.append(
                    f"{path}: corrupt frames were concealed: {describe_frames(causes)}; "
                    f"at frame {min(causes)}, {causes[min(causes)]}"
                )
        self._warn_of_omitted_side_data()

    def record_concealment(self, write: Write, frame: int) -> bool:
        """Return whether `frame`, which `write` has just rendered, shows a concealed frame, and record it if so."""
        if not any(movie.concealed_frames for movie in self.movies):
            return False
        requests = self._job.evaluator.plan_tasks([Request(write, frame)])
        is_concealed = False
        for request in requests:
            node = request.node
            # A neighbouring frame contributes detail only where it matches, so it does not corrupt this frame.
            is_neighbour = (
                request.frame != frame
                and Request(node, frame) in requests
                and not find_timing_source(write).field_order
            )
            if not isinstance(node, Read) or node.is_bypassed or is_neighbour:
                continue
            if cause := node.footage.get_concealment_cause(request.frame):
                self._concealment_causes[node.file][frame] = cause
                is_concealed = True
        return is_concealed

    def _warn_of_omitted_side_data(self) -> None:
        """Warn of captions and dynamic metadata. They can start at any frame, so only decoding reveals them."""
        for write in self._job.joined_writes:
            movie = find_timing_source(write).movie
            if movie and (names := [name for name in movie.extras if name not in movie.video.extras]):
                log.warning("%s: the source's %s cannot be carried, and is omitted", write.file, " and ".join(names))
