"""The Dask adapter, for teams with no farm manager."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple
from uuid import uuid4

from distributed import Client, KilledWorker, LocalCluster, as_completed, get_worker
from distributed.client import FutureCancelledError
from distributed.comm.addressing import get_address_host

from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.io.sequence import describe_frames, parse_frames
from acutance.core.system.device import set_worker_rank
from acutance.core.system.threads import get_default_thread_count, set_thread_count
from acutance.nodes.framework.digests import compute_colour_config_digest
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.graph import Graph
from acutance.nodes.jobs.job import Job
from acutance.plugins.farm.plan import FarmPlan

_WATCH_INTERVAL_SECONDS = 1
_CONNECT_TIMEOUT_SECONDS = 15
# The digest of each colour config that this worker has used, by name. A process loads each config only once.
_loaded_config_digests: dict[str, str] = {}
# A worker runs a task on each of its threads. Thread counts and the environment belong to the process, and each chunk
# needs gigabytes, so it renders one chunk at a time, on all those threads.
_worker_lock = threading.Lock()


def run_plan(
    *plans: FarmPlan,
    scheduler_address: str | None,
    worker_count: int,
    thread_count: int | None,
    report_progress: Callable[[float], None],
) -> list[str]:
    """Render `plans`, and return a message for each failure. Dask reruns the chunk of a lost worker.

    Without a `scheduler_address`, start `worker_count` local workers. `thread_count` is for each worker.
    """
    with ExitStack() as stack:
        if scheduler_address is None:
            thread_count = thread_count or max(1, get_default_thread_count() // worker_count)
            cluster = stack.enter_context(_start_local_cluster(worker_count))
        try:
            client = stack.enter_context(Client(scheduler_address or cluster, timeout=_CONNECT_TIMEOUT_SECONDS))
        except (OSError, ValueError) as error:
            raise AcutanceError(f"{scheduler_address}: cannot connect to a Dask scheduler") from error
        if scheduler_address is None:
            stack.enter_context(_replace_closed_workers(cluster))

        return _run_stages(client, plans, thread_count, report_progress)


def _start_local_cluster(worker_count: int) -> LocalCluster:
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Any process that reaches a Dask port can run code, so even on loopback the cluster has its own TLS keys.
        security=True,
        memory_limit=0,
        # Dask logs even a clean shutdown as lost workers. Tasks return their failures as results.
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@contextmanager
def _replace_closed_workers(cluster: LocalCluster) -> Iterator[None]:
    """Keep the workers of `cluster` running. Dask restarts one that crashes, but waits forever for one that closes."""
    is_finished = threading.Event()
    worker_count = len(cluster.workers)

    def watch_workers() -> None:
        while not is_finished.wait(_WATCH_INTERVAL_SECONDS):
            closed_names = [name for name, nanny in list(cluster.workers.items()) if nanny.status.name == "closed"]
            if closed_names:
                cluster.sync(cluster.scale_down, closed_names)
                cluster.scale(worker_count)

    watcher = threading.Thread(target=watch_workers, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_finished.set()
        watcher.join()


class _Task(NamedTuple):
    """A `function` that returns its failures, for the plan at `plan_index`, and the failure if all its workers die."""

    stage_name: str
    plan_index: int
    function: Callable[[], list[str]]
    death_message: str


def _run_stages(
    client: Client, plans: Sequence[FarmPlan], thread_count: int | None, report_progress: Callable[[float], None]
) -> list[str]:
    """Analyse, render and join `plans`, and return each failure. A plan that fails skips its later stages."""
    analyses, chunks, joins = list[_Task](), list[_Task](), list[_Task]()
    for index, plan in enumerate(plans):
        analyse = partial(_analyse_shot, plan, thread_count)
        analyses.append(_Task("analyse", index, analyse, "every worker that tried to analyse the shot died"))
        for chunk in plan.chunks:
            render = partial(_render_frames, plan, chunk, thread_count)
            chunks.append(_Task("render", index, render, f"frames {chunk}: every worker that tried them died"))
        if plan.has_movie:
            join = partial(_render_frames, plan, describe_frames(plan.frames), thread_count, should_join=True)
            joins.append(_Task("join", index, join, "every worker that tried to join the movie died"))
    failures: list[list[str]] = [[] for _ in plans]
    completed_counts = count(1)
    for stage in analyses, chunks, joins:
        for task, task_failures in _run_tasks(client, [task for task in stage if not failures[task.plan_index]]):
            failures[task.plan_index] += task_failures
            if stage is not analyses:
                report_progress(next(completed_counts) / (len(chunks) + len(joins)))
    return [failure for plan_failures in failures for failure in plan_failures]


def _run_tasks(client: Client, tasks: Sequence[_Task]) -> Iterator[tuple[_Task, list[str]]]:
    """Run `tasks` on the workers of `client`, and yield each one with its failures as it completes."""
    queue = deque(tasks)
    running_tasks: dict[object, _Task] = {}
    futures = as_completed()

    def submit_tasks() -> None:
        """Keep one task running for each worker. More would block on the lock while other workers are idle."""
        while queue and len(running_tasks) < max(1, len(client.nthreads())):
            task = queue.popleft()
            # A scheduler's dashboard and log group tasks by the start of their keys.
            key = f"{task.stage_name}-{uuid4()}"
            future = client.submit(_run_ranked, task.function, sorted(client.nthreads()), key=key)
            running_tasks[future] = task
            futures.add(future)

    submit_tasks()
    for future in futures:
        task = running_tasks.pop(future)
        try:
            failures = future.result()
        except KilledWorker:
            failures = [task.death_message]
        except FutureCancelledError as error:
            raise AcutanceError(
                f"the Dask scheduler cancelled a task ({error.reason}); run the command again, which resumes"
            ) from error
        submit_tasks()
        yield task, failures


def _run_ranked(function: Callable[[], list[str]], addresses: Sequence[str]) -> list[str]:
    """Call `function` on the GPU for this worker's rank among `addresses`, so that a machine's workers spread out."""
    set_worker_rank(get_rank_on_host(get_worker().address, addresses))
    return function()


def get_rank_on_host(address: str, addresses: Sequence[str]) -> int | None:
    """Return the index of `address` among the `addresses` on its host, or None if it has no other worker there."""
    peers = sorted({address, *(each for each in addresses if get_address_host(each) == get_address_host(address))})
    return peers.index(address) if len(peers) > 1 else None


def _analyse_shot(plan: FarmPlan, thread_count: int | None) -> list[str]:
    failures: list[str] = []
    with _worker_lock, _record_failure(failures):
        _set_worker_thread_count(thread_count)
        _build_job(plan, plan.chunks[0], should_join=False).analyse(store=True)
    return failures


def _render_frames(
    plan: FarmPlan, frame_range: str, thread_count: int | None, *, should_join: bool = False
) -> list[str]:
    failures: list[str] = []
    with _worker_lock, _record_failure(failures):
        batch = Batch(resume=True, keep_going=True, overlap=_set_worker_thread_count(thread_count) > 1)
        failures += batch.run([_build_job(plan, frame_range, should_join=should_join)]).failures
    return failures


def _set_worker_thread_count(thread_count: int | None) -> int:
    """Use `thread_count` threads, by default as many as this worker has, and return the number."""
    return set_thread_count(thread_count or min(get_worker().state.nthreads, get_default_thread_count()))


@contextmanager
def _record_failure(failures: list[str]) -> Iterator[None]:
    """Add the message of an `AcutanceError` in the block to `failures`. Dask would log a traceback."""
    try:
        with translate_system_errors():
            yield
    except AcutanceError as error:
        failures.append(str(error))


def _build_job(plan: FarmPlan, frame_range: str, *, should_join: bool) -> Job:
    """Return the job for `frame_range` on this worker, with the colour config of the machine that created `plan`."""
    os.environ.update(plan.environment)
    config_name = plan.environment["OCIO"]
    config_digest = compute_colour_config_digest()
    if _loaded_config_digests.setdefault(config_name, config_digest) != config_digest:
        raise AcutanceError(f"{config_name}: has changed since a worker loaded it; restart the workers")
    graph = Graph.load(plan.graph_path, plan.variables)
    return graph.build_job(parse_frames(frame_range), keep_going=True, should_join=should_join)
