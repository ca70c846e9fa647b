"""The loop that renders frames to files, for every command and farm adapter."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.nodes.framework.digests import compute_digest
from acutance.nodes.framework.request import Request
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.movie_sources import MovieSources
from acutance.nodes.write import Write

# An older temporary file belongs to a process that was killed.
_MAX_TEMPORARY_FILE_AGE_SECONDS = 3600


@dataclass
class BatchResult:
    """The numbers of frames that were rendered and that `--resume` skipped, and a message for each failure."""

    rendered_count: int = 0
    up_to_date_count: int = 0
    failures: list[str] = field(default_factory=list)


class PendingWrite(NamedTuple):
    """A Write node that must render the current frame, and the digest for that frame's provenance record."""

    write: Write
    frame_digest: str


@dataclass(kw_only=True)
class Batch:
    """Renders jobs to their sinks, frame by frame.

    `progress` receives the completed fraction, from 0 to 1. With `overlap`, the next frame is read and the previous
    one is written while the current one renders. `frame_callback` receives each job and frame that has been rendered.
    """

    resume: bool = False
    keep_going: bool = False
    overlap: bool = True
    progress: Callable[[float], None] = lambda _fraction: None
    frame_callback: Callable[[Job, int], None] = lambda _job, _frame: None
    _result: BatchResult = field(default_factory=BatchResult, init=False)

    def run(self, jobs: Sequence[Job]) -> BatchResult:
        """Render `jobs` in order. Stop at the first failure, unless `keep_going` is set."""
        self._frame_count = max(1, sum(len(job.writes_by_frame) for job in jobs))
        self._completed_count = 0
        self._write_futures: list[Future[None]] = []
        with ThreadPoolExecutor(1) as self._read_pool, ThreadPoolExecutor(1) as self._write_pool:
            for job in jobs:
                if not self._should_stop:
                    self._run_job(job)
            self._wait_for_writes()
        if not self._should_stop:
            self.progress(1.0)
        return self._result

    @property
    def _should_stop(self) -> bool:
        return bool(self._result.failures) and not self.keep_going

    @contextmanager
    def _record_failure(self, output_path: Path | None = None) -> Iterator[None]:
        """Catch an `AcutanceError` in the block and add it to the failures, naming any `output_path`."""
        try:
            with translate_system_errors():
                yield
        except AcutanceError as error:
            self._result.failures.append(f"{error}; {output_path} was not written" if output_path else str(error))

    def _run_job(self, job: Job) -> None:
        for directory in {write.file.parent for write in job.writes}:
            _remove_stale_temporary_files(directory)
        job.evaluator.progress_callback = self._report_progress
        with self._record_failure(), job.evaluator.activate():
            # A frame range is probably one of several chunks. If the analysis cannot be stored, each repeats it.
            if job.selected_frames:
                with suppress(AcutanceError):
                    job.analyse(store=True, is_complete=False)
            job.analyse(store=False)
            self._movie_sources = MovieSources(job)
            with self._movie_sources.monitor(self._result.failures, keep_going=self.keep_going), self._open_sinks(job):
                self._render_frames(job)
        job.evaluator.release_resources()

    def _report_progress(self, frame_fraction: float) -> None:
        self.progress((self._completed_count + frame_fraction) / self._frame_count)

    @contextmanager
    def _open_sinks(self, job: Job) -> Iterator[None]:
        """Start the sinks of `job` before the block, and flush and join them after it."""
        for write in job.active_writes:
            job.plan_sink(write)
            write.sink.start(resume=self.resume)
        # The last writes of the other sinks overlap with the next job.
        joined_sinks = [write.sink for write in job.joined_writes]
        try:
            yield
        finally:
            # Also after an interrupt, so that `--resume` finds every completed frame.
            flush_futures = [self._write_pool.submit(sink.flush) for sink in joined_sinks]
        for sink, flush_future in zip(joined_sinks, flush_futures, strict=True):
            self._wait_for_writes()
            with self._record_failure():
                flush_future.result()
                sink.join()

    def _render_frames(self, job: Job) -> None:
        frames = list(job.writes_by_frame)
        # A movie decodes sequentially. Reading ahead of the first rendered frame's inputs would decode those twice.
        reads_movie = bool(self._movie_sources.movies)
        was_previous_rendered = False
        for frame, next_frame in zip(frames, [*frames[1:], None], strict=False):
            prefetch_frame = next_frame if was_previous_rendered or not reads_movie else None
            with self._record_failure():
                was_previous_rendered = self._render_frame(job, frame, prefetch_frame)
            self._completed_count += 1
            if self._completed_count < self._frame_count:
                self._report_progress(0)
            if self._should_stop:
                break

    def _render_frame(self, job: Job, frame: int, prefetch_frame: int | None) -> bool:
        """Render the pending writes of `frame` and start writing them. Return whether there were any."""
        pending_writes = self._get_pending_writes(job, frame)
        job.evaluator.start_frame(Request(pending.write, frame) for pending in pending_writes)
        if pending_writes and self.overlap and prefetch_frame is not None:
            requests = (Request(write, prefetch_frame) for write in job.writes_by_frame[prefetch_frame])
            job.evaluator.read_ahead(requests, self._read_pool)
        write_tasks: list[Callable[[], None]] = []
        for write, frame_digest in pending_writes:
            with self._record_failure(write.sink.pattern.get_frame_path(frame)):
                write_callback = write.sink.render_frame(frame)
                if self._movie_sources.record_concealment(write, frame):
                    # `--resume` must not mistake a concealed frame for the intact one.
                    frame_digest = compute_digest([frame_digest, "concealed"])
                write_tasks.append(partial(write_callback, frame_digest))
        if write_tasks:
            self.frame_callback(job, frame)
        # At most one frame is queued for writing, so memory does not grow with the length of the shot.
        self._wait_for_writes()
        if not self._should_stop:
            self._write_futures += map(self._write_pool.submit, write_tasks)
        if not self.overlap:
            self._wait_for_writes()
        return bool(pending_writes)

    def _get_pending_writes(self, job: Job, frame: int) -> list[PendingWrite]:
        """Return the writes that must render `frame`, and count those that `resume` skips."""
        pending_writes = []
        for write in job.writes_by_frame[frame]:
            with self._record_failure(write.sink.pattern.get_frame_path(frame)):
                frame_digest = job.evaluator.get_digest(Request(write, frame))
                if self.resume and write.sink.is_up_to_date(frame, frame_digest):
                    self._result.up_to_date_count += 1
                else:
                    pending_writes.append(PendingWrite(write, frame_digest))
        return pending_writes

    def _wait_for_writes(self) -> None:
        while self._write_futures:
            with self._record_failure():
                self._write_futures.pop(0).result()
                self._result.rendered_count += 1


def _remove_stale_temporary_files(directory: Path) -> None:
    with suppress(OSError):
        for temporary_path in directory.glob(".acutance-*.partial"):
            if time.time() - temporary_path.stat().st_mtime > _MAX_TEMPORARY_FILE_AGE_SECONDS:
                temporary_path.unlink()
