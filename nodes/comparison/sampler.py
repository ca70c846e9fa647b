"""The work on one input's shots, of which several threads each take some."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from acutance.nodes.comparison.forecast import Forecaster, ShotSample
from acutance.nodes.comparison.report import ShotReport
from acutance.nodes.comparison.shot_renderer import ShotRenderer
from acutance.nodes.framework.context import get_current_evaluator
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.write import Write


class SampledShot(NamedTuple):
    """A shot's `report`, and its sample for each setting's forecast."""

    report: ShotReport
    samples: list[ShotSample]


class _Sampler(NamedTuple):
    """An `evaluator`, and the objects that hold its nodes. One thread at a time uses them."""

    evaluator: Evaluator
    renderer: ShotRenderer
    forecasters: list[Forecaster]


class SamplerPool:
    """Samples the shots of the input of `write`, on any number of threads. Each has its own evaluator and decoder.

    `create_renderer` is called under each evaluator. They share cuts and analyses through `analysis_directory`, and
    stop when `cancelled` is set.
    """

    def __init__(
        self,
        write: Write,
        create_renderer: Callable[[], ShotRenderer],
        analysis_directory: Path,
        cancelled: threading.Event,
    ) -> None:
        self._write = write
        self._create_renderer = create_renderer
        self._analysis_directory = analysis_directory
        self._cancelled = cancelled
        self._idle_samplers: SimpleQueue[_Sampler] = SimpleQueue()

    @contextmanager
    def acquire_sampler(self) -> Iterator[_Sampler]:
        """Yield a sampler that no other thread is using, with its evaluator active."""
        try:
            sampler = self._idle_samplers.get_nowait()
        except Empty:
            sampler = self._create_sampler()
        try:
            with sampler.evaluator.activate():
                yield sampler
        finally:
            sampler.evaluator.release_resources()
            self._idle_samplers.put(sampler)

    def sample_shot(self, frames: Sequence[int]) -> SampledShot:
        """Analyse the shot that has `frames`, and render its samples."""
        with self.acquire_sampler() as sampler:
            durations = _time_analyses(sampler.renderer, frames[len(frames) // 2])
            report, loops = sampler.renderer.render_shot(frames)
            samples = [
                forecaster.sample_shot(len(frames), loop, seconds)
                for forecaster, loop, seconds in zip(sampler.forecasters, loops, durations, strict=True)
            ]
        return SampledShot(report, samples)

    def _create_sampler(self) -> _Sampler:
        evaluator = Evaluator(analysis_directory=self._analysis_directory, cancelled=self._cancelled)
        evaluator.stores_analyses = True
        with evaluator.activate():
            renderer = self._create_renderer()
        return _Sampler(evaluator, renderer, [Forecaster(node, self._write) for node in renderer.nodes.values()])


def _time_analyses(renderer: ShotRenderer, frame: int) -> list[float]:
    """Analyse the shot at `frame`, and return the seconds that this takes under each setting of `renderer`."""
    durations_by_owner: dict[int, float] = {}
    durations = []
    for node in renderer.nodes.values():
        start = time.perf_counter()
        node.get_frame_analysis(frame)
        owner_id = id(get_current_evaluator().get_analysis_owner(node))
        durations.append(durations_by_owner.setdefault(owner_id, time.perf_counter() - start))
    return durations
