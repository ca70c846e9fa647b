"""The forecast of a job's time and disk space.

One trial renders and encodes a large part of a typical frame, and its time is scaled by each shot's pixel count and
by its loop's time. Each shot's source is encoded in the output format, which is cheap, and that size is scaled by the
ratio that the trial shows between a result and its source. Inter frames take their ratio from the shots' loops.
"""

import math
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.comparison.crops import GRID_SIZE
from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.nodes.comparison.sample_encoder import SampleEncoder
from acutance.nodes.comparison.samples import create_window_node
from acutance.nodes.declaration import Request, Step
from acutance.nodes.framework.context import get_current_evaluator
from acutance.nodes.sinks.chunk_assembler import MAX_CHUNK_FRAMES
from acutance.nodes.upscale.node import Upscale
from acutance.nodes.write import Write

# In plate pixels: two tiles for each thread, so that the trial keeps as many busy as a full frame does.
_TRIAL_PIXELS_PER_THREAD = 2 * 500**2
# Motion is measured at a bounded size, so a smaller trial would overstate its cost for each pixel.
_MIN_TRIAL_PIXELS = 1_000_000
# A trial of small frames takes further frames until it has lasted this long, since a short time is noisy.
_MIN_TRIAL_SECONDS = 3.0
# A shot's cost is within this factor of the typical shot's. A greater difference between two loops is noise.
_MAX_COST_RATIO = 2.0


class Loop(NamedTuple):
    """The `results` of the consecutive `frames` in the source's `window`, and the typical time for one."""

    frames: list[int]
    window: Window
    results: list[Plate]
    seconds_per_frame: float


class Trial(NamedTuple):
    """The time for each source pixel, the result's size over its source's, and the output format's warnings."""

    seconds_per_pixel: float
    byte_ratio: float
    losses: list[str]


class Forecast(NamedTuple):
    """The time to analyse and render one input, the size of its output, and the output format's warnings."""

    seconds: float
    byte_count: float
    losses: list[str]


@dataclass(frozen=True, kw_only=True)
class ShotSample:
    """A shot's size in frames and in pixels, and the bytes of its source's key frame and its result's inter frame."""

    frame_count: int
    pixel_count: int
    key_bytes: float
    inter_bytes: float
    analysis_seconds: float
    loop_frames: list[int]
    loop_seconds_per_frame: float


class Forecaster:
    """Forecasts the output of `node` through `write`."""

    def __init__(self, node: Upscale, write: Write) -> None:
        self._node = node
        self._write = write
        self._encoder: SampleEncoder | None = None

    def sample_shot(self, frame_count: int, loop: Loop, analysis_seconds: float) -> ShotSample:
        """Return the sample of a shot of `frame_count` frames, of which `loop` has just been rendered."""
        encoder = self._get_encoder(loop.frames[0])
        inter_ratio = self._measure_inter_ratio(encoder, loop)
        plates = list(map(self._node.source.plate, loop.frames if inter_ratio else loop.frames[:1]))
        window = encoder.get_stored_window(plates[0])
        key_bytes, *inter_sizes = encoder.estimate_bytes(plates, window)
        return ShotSample(
            frame_count=frame_count,
            pixel_count=max(1, window.width * window.height),
            key_bytes=key_bytes,
            inter_bytes=float(np.mean(inter_sizes)) * inter_ratio if inter_sizes else 0.0,
            analysis_seconds=analysis_seconds,
            loop_frames=loop.frames,
            loop_seconds_per_frame=loop.seconds_per_frame,
        )

    def compute_forecast(
        self, shots: Sequence[ShotSample], thread_count: int, trials: dict[Hashable, Trial]
    ) -> Forecast:
        """Return the forecast for `shots` on `thread_count` threads.

        `trials` are those of this setting's earlier inputs. Unless one was similar, run a trial and add it.
        """
        if not shots:
            return Forecast(0, 0, [])
        shot = _find_median_shot(shots)
        plate = self._node.source.description(shot.loop_frames[0])
        key = (
            round(math.log2(shot.pixel_count)),
            sum(len(part.channels) for part in plate.parts),
            self._write.file.suffix.lower(),
            len(shot.loop_frames) > 1,
            not shot.inter_bytes,
        )
        is_new = key not in trials
        if is_new:
            trials[key] = self._run_trial(shot, thread_count)
        trial = trials[key]
        seconds = sum(
            each.analysis_seconds
            + trial.seconds_per_pixel * each.frame_count * each.pixel_count * _compute_cost_ratio(each, shot)
            for each in shots
        )
        byte_count = sum(
            key_count * trial.byte_ratio * each.key_bytes + (each.frame_count - key_count) * each.inter_bytes
            for each in shots
            for key_count in [_count_key_frames(each, is_only_shot=len(shots) == 1)]
        )
        return Forecast(seconds, byte_count, trial.losses if is_new else [])

    def _get_encoder(self, readable_frame: int) -> SampleEncoder:
        self._encoder = self._encoder or SampleEncoder(self._write, self._node, readable_frame)
        return self._encoder

    def _measure_inter_ratio(self, encoder: SampleEncoder, loop: Loop) -> float:
        """Return the size of the inter frames of `loop` over that of its source's, or 0 if the codec has none."""
        if self._write.sink.needs_join and len(loop.frames) > 1:
            # Only intra-frame codecs have a minimum size that a loop can be below.
            with suppress(AcutanceError):
                result = encoder.encode_window(loop.results, loop.results[0].display_window)
                if result.has_inter_frames:
                    source = encoder.encode_window(list(map(self._node.source.plate, loop.frames)), loop.window)
                    return sum(result.byte_counts[1:]) / sum(source.byte_counts[1:])
        return 0.0

    def _run_trial(self, shot: ShotSample, thread_count: int) -> Trial:
        first_frame, *later_frames = shot.loop_frames
        frames = later_frames or [first_frame]
        encoder = self._get_encoder(first_frame)
        window = _select_trial_window(encoder.get_stored_window(self._node.source.description(frames[0])), thread_count)
        node = create_window_node(self._node, window, frames[0])
        read_seconds = _prepare_trial(node, frames[0], first_frame if later_frames else None)
        durations: list[float] = []
        for frame in frames:
            start = time.perf_counter()
            result = node.plate(frame)
            render_seconds = time.perf_counter() - start
            start, cpu_start = time.perf_counter(), time.process_time()
            sample = encoder.encode_window([result], result.display_window)
            write_seconds = time.perf_counter() - start
            write_cpu_seconds = time.process_time() - cpu_start
            if thread_count == 1:
                durations.append(render_seconds + write_seconds)
            else:
                # A batch writes one frame while it renders the next, on the same cores.
                durations.append(max(render_seconds + write_cpu_seconds / thread_count, write_seconds))
            if sum(durations) > _MIN_TRIAL_SECONDS:
                break
        (source_bytes,) = encoder.estimate_bytes([node.source.plate(frame)], window)
        pixel_count = max(1, window.width * window.height)
        seconds_per_pixel = float(np.median(durations)) / pixel_count + read_seconds / shot.pixel_count
        return Trial(seconds_per_pixel, sample.byte_counts[0] / source_bytes, sample.losses)


def _prepare_trial(node: Upscale, frame: int, previous_frame: int | None) -> float:
    """Cache the source frames for `frame` of `node`, and the steps that any `previous_frame` would have left it.

    Return the seconds that one source frame takes to read.
    """
    evaluator = get_current_evaluator()
    tasks = evaluator.plan_tasks([Request(node, frame)])
    durations = []
    for source_frame in sorted(task.frame for task in tasks if task.node is node.source):
        start = time.perf_counter()
        with suppress(AcutanceError):
            node.source.plate(source_frame)
        durations.append(time.perf_counter() - start)
    if previous_frame is not None:
        for task in tasks.keys() & evaluator.plan_tasks([Request(node, previous_frame)]):
            if isinstance(task.node, Step):
                task.node.result(task.frame)
    # The first read of a movie includes a seek.
    return float(np.median(durations))


def _find_median_shot(shots: Sequence[ShotSample]) -> ShotSample:
    """Return the shot of the median frame of `shots`, by its loop's time."""
    sorted_shots = sorted(shots, key=lambda shot: shot.loop_seconds_per_frame)
    cumulative_counts = np.cumsum([shot.frame_count for shot in sorted_shots])
    return sorted_shots[int(np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2))]


def _count_key_frames(shot: ShotSample, *, is_only_shot: bool) -> float:
    """Return the number of key frames in `shot`. Each chunk starts with one, and so does each cut."""
    if not shot.inter_bytes:
        return shot.frame_count
    chunk_start_count = (shot.frame_count - 1) / MAX_CHUNK_FRAMES
    return 1 + (math.floor(chunk_start_count) if is_only_shot else chunk_start_count)


def _compute_cost_ratio(shot: ShotSample, typical_shot: ShotSample) -> float:
    """Return the time for a frame of `shot` over that of `typical_shot`. One with no usable neighbours is faster."""
    ratio = shot.loop_seconds_per_frame / typical_shot.loop_seconds_per_frame
    return min(max(ratio, 1 / _MAX_COST_RATIO), _MAX_COST_RATIO)


def _select_trial_window(window: Window, thread_count: int) -> Window:
    """Return the smallest of a quarter, a half and all of `window` that keeps `thread_count` threads busy.

    Each has the frame's own fraction of letterbox and pillarbox bars, which cost little.
    """
    left, top = (size // 2 // GRID_SIZE * GRID_SIZE for size in (window.width, window.height))
    for x, y in (left, top), (left, 0):
        candidate = Window.from_edges(window.x + x, window.y + y, window.right, window.bottom)
        if candidate.width * candidate.height >= max(_TRIAL_PIXELS_PER_THREAD * thread_count, _MIN_TRIAL_PIXELS):
            return candidate
    return window
