"""A comparison of a pipeline's inputs: each shot's samples under each setting, and the forecast of the job."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from acutance.core.colour.display_view import DisplayView
from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.io.formats.containers import find_container
from acutance.core.io.sequence import describe_frame_span
from acutance.core.system.device import select_device
from acutance.core.system.path_status import is_directory
from acutance.core.system.utf8 import escape_invalid_utf8
from acutance.nodes.comparison.forecast import Trial
from acutance.nodes.comparison.images import Viewer
from acutance.nodes.comparison.original import Original, match_originals
from acutance.nodes.comparison.report import Report, SettingReport
from acutance.nodes.comparison.sampler import SampledShot, SamplerPool
from acutance.nodes.comparison.settings import Setting
from acutance.nodes.comparison.shot_renderer import ShotRenderer
from acutance.nodes.comparison.warning_log import WarningLog, collect_warnings
from acutance.nodes.comparison.workers import start_workers
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.pipeline import Pipeline
from acutance.nodes.read import Read
from acutance.nodes.timing_source import find_timing_source
from acutance.nodes.upscale.node import Upscale

# Shots times settings. Each takes up to 2 MB of the page, which a browser must hold in memory.
MAX_RESULTS = 200
# Pixels times channels, in one frame of each shot that is in progress: eight HD frames, or two UHD. It bounds memory.
_MAX_PARALLEL_VALUES = 50_000_000


class _Input(NamedTuple):
    """The `job` for the input `path`, and the frames of each of its `shots` that the job selects.

    `value_count` is a frame's pixels times its channels.
    """

    path: Path
    job: Job
    node: Upscale
    samplers: SamplerPool
    shots: list[list[int]]
    value_count: int


@dataclass(kw_only=True)
class Comparison:
    """Compares `settings` of the Upscale node in `pipeline`. The first setting has no changes.

    `original_path` is the known original of one input, or a directory of them. `crop` is as in `ShotRenderer`.
    `progress` receives the completed fraction, from 0 to 1.
    """

    pipeline: Pipeline
    settings: Sequence[Setting]
    view: DisplayView
    thread_count: int
    original_path: Path | None = None
    crop: str | None = None
    keep_going: bool = False
    progress: Callable[[float], None] = lambda _fraction: None

    def run(self, input_paths: Sequence[Path]) -> Report:
        """Return the report on `input_paths`. A shot that cannot be rendered is among its failures."""
        self._report = report = Report(
            ocio_display=self.view.display,
            ocio_view=self.view.view,
            thread_count=self.thread_count,
            settings=[SettingReport(name=setting.name) for setting in self.settings],
        )
        self._trials: list[dict[Hashable, Trial]] = [{} for _ in self.settings]
        self._cancelled = threading.Event()
        # The jobs are checked as if they wrote into this directory, but they never run.
        with TemporaryDirectory(prefix="acutance-") as directory:
            self._log = WarningLog(directory + os.sep)
            with self._log.install(), collect_warnings(report.warnings):
                self._compare_inputs(input_paths, directory)
        for shot in report.shots:
            shot.warnings = [warning for warning in shot.warnings if warning not in report.warnings]
        return report

    def _compare_inputs(self, input_paths: Sequence[Path], directory: str) -> None:
        start = time.perf_counter()
        jobs, failures = self.pipeline.build_jobs(input_paths, directory + os.sep, keep_going=self.keep_going)
        self._report.failures += map(self._log.clean_message, failures)
        inputs = self._prepare_inputs(jobs, Path(directory, ".analyses"))
        worker_count = self._count_workers(inputs)
        # Every setting's job does the same checks, search for cuts, and imports.
        set_up_seconds = time.perf_counter() - start

        # Each input's forecast counts as one more step.
        self._step_count = sum(len(each.shots) + 1 for each in inputs)
        self._completed_count = 0
        shots_by_input = self._sample_shots(inputs, worker_count)
        # A trial is timed, so it runs once the workers have finished.
        for source, shots in zip(inputs, shots_by_input, strict=True):
            with self._record_step(f"the forecast for {source.path}"):
                self._add_forecasts(source, shots)
        for setting in self._report.settings:
            setting.seconds = round(setting.seconds + set_up_seconds, 1)

    @contextmanager
    def _record_step(self, subject: str) -> Iterator[None]:
        """Report progress after the block. If it raises `AcutanceError`, list `subject` as a failure."""
        try:
            with translate_system_errors():
                yield
        except AcutanceError as error:
            self._report.failures.append(self._log.clean_message(f"{error}; {subject} is omitted"))
        self._completed_count += 1
        self.progress(self._completed_count / self._step_count)

    def _prepare_inputs(self, jobs: Sequence[Job], analysis_directory: Path) -> list[_Input]:
        """Check the settings and the originals of `jobs`, and find their shots."""
        nodes = [next(node for node in job.nodes if isinstance(node, Upscale)) for job in jobs]
        reads = [node.source for node in nodes if isinstance(node.source, Read)]
        original_paths = self._list_original_paths([read.file for read in reads])
        remaining_count = MAX_RESULTS // len(self.settings)
        inputs = []
        for job, node, read, original_path in zip(jobs, nodes, reads, original_paths, strict=True):
            job.evaluator.release_resources()
            (write,) = job.writes
            create_renderer = partial(self._create_renderer, read.file, node, original_path)
            samplers = SamplerPool(write, create_renderer, analysis_directory, self._cancelled)
            with samplers.acquire_sampler():
                shots = list(islice(_iterate_shots(job, node), remaining_count + 1))
                value_count = _count_frame_values(node, shots)
                # This logs any warning of interlace for the input, and not for whichever shot is read first.
                _ = read.footage.scan
            if (remaining_count := remaining_count - len(shots)) < 0:
                raise AcutanceError(
                    f"a comparison is limited to {MAX_RESULTS} shots and stills, counting each once for each setting; "
                    "give fewer inputs or variants, or --frames"
                )
            inputs.append(_Input(read.file, job, node, samplers, shots, value_count))
        return inputs

    def _create_renderer(self, path: Path, node: Upscale, original_path: Path | None) -> ShotRenderer:
        return ShotRenderer(
            path=path,
            nodes={setting.name: setting.create_node(node) for setting in self.settings},
            viewer=Viewer(self.view),
            original=Original.from_path(original_path, node) if original_path else None,
            crop=self.crop,
        )

    def _list_original_paths(self, input_paths: list[Path]) -> Sequence[Path | None]:
        if self.original_path and is_directory(self.original_path):
            return match_originals(self.original_path, input_paths)
        if self.original_path and len(input_paths) > 1:
            raise AcutanceError(f"{self.original_path}: {len(input_paths)} inputs need a directory of originals")
        return [self.original_path] * len(input_paths)

    def _count_workers(self, inputs: Sequence[_Input]) -> int:
        """Return how many shots to sample at a time. A crop is too small to keep several threads busy."""
        if not inputs or select_device(inputs[0].node.device).type != "cpu":
            return 1
        max_count = _MAX_PARALLEL_VALUES // max(each.value_count for each in inputs)
        return max(1, min(self.thread_count, sum(len(each.shots) for each in inputs), max_count))

    def _sample_shots(self, inputs: Sequence[_Input], worker_count: int) -> list[list[SampledShot]]:
        """Add the shots of `inputs` to the report, and return each input's."""
        shots_by_input: list[list[SampledShot]] = [[] for _ in inputs]
        with start_workers(worker_count, self._cancelled) as pool:
            futures = [[pool.submit(_sample_shot, each, frames) for frames in each.shots] for each in inputs]
            for source, source_futures, shots in zip(inputs, futures, shots_by_input, strict=True):
                for frames, future in zip(source.shots, source_futures, strict=True):
                    location = f", {describe_frame_span(frames)}" if frames != [STILL_FRAME] else ""
                    with self._record_step(f"{source.path}{location}"):
                        shots.append(future.result())
        self._report.shots += [shot.report for shots in shots_by_input for shot in shots]
        return shots_by_input

    def _add_forecasts(self, source: _Input, shots: Sequence[SampledShot]) -> None:
        """Add the job of `source`, which has `shots`, to each setting's forecast."""
        (write,) = source.job.writes
        written_count = len(source.job.get_frames(write))
        # An interlaced output has one frame for every two that are upscaled.
        stored_fraction = written_count / max(1, sum(map(len, source.shots)))
        for index, setting in enumerate(self._report.settings):
            # Each trial starts with empty caches, as its job would.
            with source.samplers.acquire_sampler() as sampler:
                samples = [shot.samples[index] for shot in shots]
                forecast = sampler.forecasters[index].compute_forecast(samples, self.thread_count, self._trials[index])
                track_bytes = _count_track_bytes(source.job, source.node)
            setting.frame_count += written_count
            setting.seconds += forecast.seconds
            setting.bytes += round(forecast.byte_count * stored_fraction + track_bytes)
            warnings = (f"{escape_invalid_utf8(write.file.name)}: {loss}" for loss in forecast.losses)
            self._report.warnings += [warning for warning in warnings if warning not in self._report.warnings]


def _sample_shot(source: _Input, frames: list[int]) -> SampledShot:
    """Return the shot of `source` that has `frames`, with the warnings that it logs."""
    warnings: list[str] = []
    with collect_warnings(warnings):
        shot = source.samplers.sample_shot(frames)
    shot.report.warnings[:0] = warnings
    return shot


def _count_frame_values(node: Upscale, shots: Sequence[list[int]]) -> int:
    """Return the pixels times the channels of the source of `node`, in the first of `shots` that is readable."""
    for frames in shots:
        with suppress(AcutanceError):
            parts = node.source.description(frames[len(frames) // 2]).parts
            return max(1, sum(part.data_window.width * part.data_window.height * len(part.channels) for part in parts))
    return 1


def _iterate_shots(job: Job, node: Upscale) -> Iterator[list[int]]:
    """Yield the frames of `node` that `job` needs from each shot. A dissolve counts towards the shot that follows."""
    frames = node.frames
    if not frames:
        yield [STILL_FRAME]
        return
    (write,) = job.writes
    if job.selected_frames:
        # An Interlace node makes each frame of two.
        factor = round(len(frames) / len(write.frames or frames))
        selected_frames = set(job.selected_frames)
        frames = [frame for frame in frames if frames[0] + (frame - frames[0]) // factor in selected_frames]
    for _, shot_frames in groupby(frames, node.shot_list.find_span):
        yield list(shot_frames)


def _count_track_bytes(job: Job, node: Upscale) -> float:
    """Return the size of the audio and other tracks that `job` copies from the movie that `node` reads."""
    (write,) = job.writes
    movie = find_timing_source(node).movie
    if not (movie and find_container(write.file)) or write.only_picture:
        return 0
    # Imported here, since PyAV takes 0.1 s to load and stills do not need it.
    from acutance.core.io.movies.index import FrameIndex
    from acutance.core.io.movies.tracks import has_timed_tracks

    if not has_timed_tracks(movie.path):
        return 0
    video_bytes = sum(entry.size for entry in FrameIndex.from_file(movie.path).table.entries)
    return (movie.path.stat().st_size - video_bytes) * len(job.get_frames(write)) / len(write.frames or [STILL_FRAME])
