"""The evaluator, which holds all the state of a run: cached results, digests, analyses and progress.

Nodes hold none. Graphs, commands, farms, the array API and the OpenFX worker all get their pixels from it.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, cast

from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.core.system.device import set_overlapped_work
from acutance.core.system.progress import ProgressCallback, report_progress, set_progress_callback, suppress_progress
from acutance.nodes.framework.analyses import load_analysis, save_analysis
from acutance.nodes.framework.cache import Cache
from acutance.nodes.framework.digests import compute_code_digest, compute_digest
from acutance.nodes.framework.placeholders import make_placeholder_plate
from acutance.nodes.framework.request import STILL_FRAME, AbstractImageNode, AbstractNode, AbstractStep, Request

# An upper limit: a run through a shot retains only the results that its next frames need.
_DEFAULT_CACHE_BYTES = 2**30
# Digests and descriptions are small, so they are limited by count. This is twice a frame of the largest graph.
_MAX_SMALL_ENTRIES = 2**13

ACTIVE_EVALUATOR: ContextVar[Evaluator | None] = ContextVar("evaluator", default=None)


class Evaluator:
    """Evaluates requests to nodes, and computes nothing twice that its caches can hold. One thread drives it.

    Plates and step results each have a cache of `cache_bytes`. Steps are keyed by digest, so evaluators can share a
    `step_cache`. Processes that share an `analysis_directory` analyse a shot once between them. `progress_callback`
    receives the completed fraction of the current frame. Any thread may set `cancelled`, and the work then raises
    `CancelledError` promptly. `proxy_scale` is for a host's previews: see `ImageNode.proxy_scale`. `is_interactive`
    means that parameters may change between renders: see `create_result_cache`.
    """

    def __init__(
        self,
        *,
        cache_bytes: int = _DEFAULT_CACHE_BYTES,
        step_cache: Cache | None = None,
        analysis_directory: Path | None = None,
        progress_callback: ProgressCallback = lambda progress_fraction: None,
        cancelled: threading.Event | None = None,
        proxy_scale: float = 1.0,
        is_interactive: bool = False,
    ) -> None:
        self.progress_callback = progress_callback
        self.cancelled = cancelled or threading.Event()
        self.proxy_scale = proxy_scale
        self.is_interactive = is_interactive
        # Whether `cache_text` writes to the analysis directory, for the other processes of a job.
        self.stores_analyses = False
        self._plate_cache = Cache(cache_bytes)
        self._step_cache = step_cache or Cache(cache_bytes)
        self._digest_cache = Cache(_MAX_SMALL_ENTRIES)
        self._description_cache = Cache(_MAX_SMALL_ENTRIES)
        self._analysis_directory = analysis_directory
        # Keyed by the owner's id. Each entry references its owner, so that the id cannot be reused.
        self._analyses: dict[int, tuple[AbstractNode, str]] = {}
        self._analysis_owners: dict[int, tuple[AbstractNode, AbstractNode]] = {}
        self._memoised_values: dict[Hashable, tuple[object, Any]] = {}
        # How many times the current frame uses each result, and the results that it uses more than once.
        self._use_counts: Counter[Request] = Counter()
        self._pinned_results: dict[Request, Any] = {}
        self._step_keys: dict[Request, Hashable] = {}
        self._pending_reads: dict[Request, Future[Plate]] = {}
        # The steps that the next frame needs, which run while a GPU computes this one.
        self._upcoming_steps: list[tuple[AbstractStep[Any], int]] = []
        self._progress_fraction = 0.0
        self._uses_default_descriptions = True

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the evaluator that nodes use on this thread."""
        if ACTIVE_EVALUATOR.get() is self:
            yield
            return
        token = ACTIVE_EVALUATOR.set(self)
        try:
            with (
                set_progress_callback(self._report_progress, self.cancelled),
                set_overlapped_work(self._run_upcoming_steps),
            ):
                yield
        finally:
            ACTIVE_EVALUATOR.reset(token)

    def memoise[T](self, owner: object, method: Callable[..., T], *arguments: Hashable) -> T:
        """Return `method(owner, *arguments)`, which is computed once for the run."""
        key = id(owner), method, arguments
        if key not in self._memoised_values:
            with self.activate():
                self._memoised_values.setdefault(key, (owner, method(owner, *arguments)))
        value: T = self._memoised_values[key][1]
        return value

    # Pixels.

    def render(self, request: Request) -> Plate:
        """Start a frame and return the plate for `request`. The evaluator's owner calls this; nodes use `get_plate`."""
        self.start_frame([request])
        return self.get_plate(request)

    def start_frame(self, requests: Iterable[Request]) -> None:
        """Declare the next `requests`, and evict the cached results that they do not need."""
        previous_use_counts = self._use_counts
        self._use_counts = self.plan_tasks(requests)
        self._pinned_results = {}
        self._upcoming_steps = []
        self._progress_fraction = 0.0
        self._plate_cache.discard(lambda request: request not in self._use_counts)
        self._pending_reads = {
            request: future for request, future in self._pending_reads.items() if request in self._use_counts
        }
        unused_requests = previous_use_counts.keys() - self._use_counts.keys()
        unused_keys = {self._step_keys.pop(request, None) for request in unused_requests}
        self._step_cache.discard(unused_keys.__contains__)

    def read_ahead(self, requests: Iterable[Request], pool: Executor) -> None:
        """Start reading, in `pool`, the files that the next frame's `requests` need and the current frame does not.

        The steps that they need, such as motion, are computed if this frame has to wait for a GPU.
        """
        # An error in the next frame is raised when that frame is rendered.
        with suppress(AcutanceError):
            for request in self.plan_tasks(requests):
                node = request.node
                if isinstance(node, AbstractImageNode) and node.reads_ahead and request not in self._use_counts:
                    # The digest comes first, so that a file which changes meanwhile leaves a stale provenance record.
                    self.get_digest(request)
                    self._pending_reads[request] = pool.submit(self._read_frame, node, request.frame)
                elif isinstance(node, AbstractStep) and request not in self._use_counts:
                    self._upcoming_steps.append((node, request.frame))

    def _run_upcoming_steps(self) -> None:
        # A step may itself wait for the GPU, and must then find the list empty.
        steps, self._upcoming_steps = self._upcoming_steps, []
        with suppress(AcutanceError), self._hide_progress():
            for step, frame in reversed(steps):
                self.get_result(step, frame)

    def _read_frame(self, node: AbstractImageNode, frame: int) -> Plate:
        with self.activate(), suppress_progress():
            return make_placeholder_plate(node.describe(frame)) if node.is_bypassed else node.render(frame)

    def get_plate(self, request: Request) -> Plate:
        """Return the pixels for `request`, whose node is an image node."""
        with self.activate():
            task = self._normalise_request(request)
            plate: Plate | None = self._pinned_results.get(task) or self._plate_cache.get(task)
            if plate is None:
                report_progress(0)
                pending_read = self._pending_reads.pop(task, None)
                plate = pending_read.result() if pending_read else self._render_task(task)
                self._plate_cache.put(task, plate)
            self._pin_if_reused(task, plate)
            return request.extract_from(plate)

    def _render_task(self, task: Request) -> Plate:
        node = task.node
        assert isinstance(node, AbstractImageNode)
        if node.is_bypassed:
            source = node.main_input
            return self.get_plate(task.forward_to(source)) if source else self.get_description(node, task.frame)
        return node.render_window(task.frame, task.window) if task.window else node.render(task.frame)

    def get_result[T](self, step: AbstractStep[T], frame: int) -> T:
        """Return the result of `step` for `frame`."""
        with self.activate():
            task = self._normalise_request(Request(step, frame))
            key = self.get_digest(task), task.frame
            self._step_keys[task] = key
            # The result is wrapped in a tuple, because it may be None.
            entry: tuple[T] | None = self._pinned_results.get(task) or self._step_cache.get(key)
            if entry is None:
                report_progress(0)
                entry = (step.compute(task.frame),)
                self._step_cache.put(key, entry)
            self._pin_if_reused(task, entry)
            return entry[0]

    def _pin_if_reused(self, task: Request, result: object) -> None:
        # Without pinning, a small cache would make a graph that forks and joins take exponential time.
        if self._use_counts[task] > 1:
            self._pinned_results[task] = result

    def release_resources(self) -> None:
        """Evict all cached results, and close the memoised values that can be closed, as between jobs."""
        for _, value in list(self._memoised_values.values()):
            getattr(value, "close", lambda: None)()
        self.start_frame([])
        step_keys = set(self._step_keys.values())
        self._step_keys = {}
        self._step_cache.discard(step_keys.__contains__)

    def _normalise_request(self, request: Request) -> Request:
        """Return the task that satisfies `request`: every layer, and the full frame unless the node renders windows."""
        node = request.node
        accepts_window = isinstance(node, AbstractImageNode) and (node.can_render_window or node.is_bypassed)
        return Request(
            node, STILL_FRAME if node.is_constant else request.frame, request.window if accepts_window else None
        )

    def _get_dependencies(self, task: Request) -> list[Request]:
        if not task.node.is_bypassed:
            return task.node.needs(task)
        source = task.node.main_input
        return [task.forward_to(source)] if source else []

    def plan_tasks(self, requests: Iterable[Request]) -> Counter[Request]:
        """Return every task that `requests` depend on, with the number of times it is used. Compute no pixels."""
        use_counts: Counter[Request] = Counter()
        stack = list(requests)
        with self.activate():
            while stack:
                task = self._normalise_request(stack.pop())
                use_counts[task] += 1
                if use_counts[task] == 1:
                    stack += self._get_dependencies(task)
        return use_counts

    def _report_progress(self, progress_fraction: float) -> None:
        # Each of a frame's passes counts from zero, and the reported progress must be monotonic.
        self._progress_fraction = max(self._progress_fraction, progress_fraction)
        self.progress_callback(self._progress_fraction)

    # Descriptions.

    def get_description(self, node: AbstractImageNode, frame: int) -> Plate:
        """Return the windows, channels, metadata and colour space of `node` at `frame`, with placeholder planes."""
        with self.activate():
            task = self._normalise_request(Request(node, frame))
            plate: Plate | None = self._description_cache.get(task)
            if plate is None:
                if node.is_bypassed and (source := node.main_input):
                    plate = self.get_description(source, frame)
                elif node.has_custom_description or (node.main_input and self._uses_default_descriptions):
                    plate = make_placeholder_plate(node.describe(task.frame))
                else:
                    plate = make_placeholder_plate(node.render(task.frame))
                self._description_cache.put(task, plate, size=1)
            return plate

    def disable_default_descriptions(self) -> None:
        """Describe any node that does not override `describe` by rendering it, from now on."""
        self._uses_default_descriptions = False
        self._description_cache.discard(lambda _: True)

    # Digests.

    def get_digest(self, request: Request) -> str:
        """Return a digest of all that affects the result of `request`, from the dependencies that its node declares."""
        with self.activate():
            task = self._normalise_request(request)
            task_digest: str | None = self._digest_cache.get(task)
            if task_digest is None:
                task_digest = self._compute_task_digest(task, task.node.get_settings_digest())
                self._digest_cache.put(task, task_digest, size=1)
            if request.window or request.layers is not None:
                return compute_digest([task_digest, request.window, request.layers])
            return task_digest

    def compute_partial_digest(self, request: Request, ignored_parameters: frozenset[str]) -> str:
        """Return a digest of the task for `request` that does not depend on its node's `ignored_parameters`."""
        with self.activate():
            settings_digest = request.node.get_settings_digest(ignored_parameters)
            return self._compute_task_digest(self._normalise_request(request), settings_digest)

    def _compute_task_digest(self, task: Request, settings_digest: str) -> str:
        node = task.node
        dependencies = [
            (request.frame - task.frame, self.get_digest(request)) for request in self._get_dependencies(task)
        ]
        if node.is_bypassed and dependencies:
            return dependencies[0][1]
        return compute_digest(
            [
                settings_digest,
                self.proxy_scale,
                node.outside(task.frame),
                node.get_effective_analysis(task.frame),
                dependencies,
            ]
        )

    # Analyses.

    def get_analysis(self, node: AbstractNode) -> str:
        """Return the analysis of `node`, from the analysis directory if it is stored there."""
        node = self.get_analysis_owner(node)
        if id(node) not in self._analyses:
            with self.activate(), self._hide_progress():
                path = self._get_analysis_path(node)
                text = load_analysis(path) if path else None
                self.set_analysis(node, node.analyse() if text is None else text)
        return self._analyses[id(node)][1]

    def set_analysis(self, node: AbstractNode, text: str) -> None:
        """Set the analysis of `node` to `text`, as stored in a host's project, so that it is not measured."""
        self._analyses[id(node)] = node, text

    def has_analysis(self, node: AbstractNode) -> bool:
        """Return whether the analysis of `node` has been set or measured."""
        return id(node) in self._analyses

    def share_analysis(self, node: AbstractNode, owner: AbstractNode) -> None:
        """Give `node`, a copy of `owner` with other parameter values, the analysis of `owner`."""
        self._analysis_owners[id(node)] = node, owner

    def get_analysis_owner[N: AbstractNode](self, node: N) -> N:
        """Return the node whose analysis `node` shares, or else `node`."""
        return cast(N, self._analysis_owners.get(id(node), (node, node))[1])

    def store_analysis(self, node: AbstractNode) -> None:
        """Write the analysis of `node` to the analysis directory, unless a valid copy is already there."""
        if (path := self._get_analysis_path(node)) and load_analysis(path) is None:
            save_analysis(path, self.get_analysis(node))

    def cache_text(self, node: AbstractNode, key: object, compute: Callable[[], str]) -> str:
        """Return `compute()`, a part of an analysis by `node` that `key` determines, through the analysis directory."""
        path = None
        if self._analysis_directory:
            digest = compute_digest([compute_code_digest(type(node)), key])
            path = self._analysis_directory / f"{type(node).__name__}.{digest}.txt"
            if (text := load_analysis(path)) is not None:
                return text
        with self._hide_progress():
            text = compute()
        if path and self.stores_analyses:
            # Without it, the other processes only repeat the work.
            with suppress(AcutanceError):
                save_analysis(path, text)
        return text

    def compute_analysis_key(self, node: AbstractNode, frames: Sequence[int], parameters: object) -> str:
        """Return a digest of all that affects an analysis of `frames` by `node`, with the analysis `parameters`."""
        with self.activate():
            input_digests = [
                [self.get_digest(Request(source, frame)) for frame in frames] for source in node.get_analysed_inputs()
            ]
            external_state = [node.outside(frame) for frame in frames]
            return compute_digest([node.get_settings_digest(), parameters, frames, external_state, input_digests])

    def _hide_progress(self) -> AbstractContextManager[None]:
        # An analysis can be cancelled, but it does not count towards a frame's progress.
        return set_progress_callback(lambda progress_fraction: self._report_progress(0))

    def _get_analysis_path(self, node: AbstractNode) -> Path | None:
        """Return the file for the analysis of `node`, or None if there is no directory or nothing to analyse."""
        with self.activate():
            if self._analysis_directory is None or not (frames := node.analysed_frames()):
                return None
            key = self.compute_analysis_key(node, frames, node.get_analysis_parameters())
            return self._analysis_directory / f"{type(node).__name__}.{key}.txt"
