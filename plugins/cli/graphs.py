"""`acutance render` and `acutance nodes`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from acutance.core.system.threads import set_thread_count
from acutance.nodes.jobs.graph import Graph
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.reference import build_graph_schema, format_reference_page
from acutance.nodes.jobs.registry import load_node_classes
from acutance.nodes.jobs.shot_table import GraphRun, build_run_jobs, list_graph_runs
from acutance.plugins.cli.batch_options import BatchOptions, Flag, report_failures
from acutance.plugins.cli.options import parse_assignments
from acutance.plugins.cli.streams import print_status, write_stdout
from acutance.plugins.farm.escaping import unescape

GraphArgument = Annotated[Path, Parameter(help="The graph's YAML file.")]
VariablesOption = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        negative=(),
        help="NAME=VALUE, repeatable: fills in `${NAME}` in the graph. NODE.PARAMETER=VALUE replaces a parameter.",
    ),
]
ShotsOption = Annotated[
    Path | None,
    Parameter(help="A CSV file with a row for each run of the graph. Its columns are `frames` and names for `--set`."),
]


def render_graph(
    graph: GraphArgument,
    /,
    *,
    variables: VariablesOption = None,
    shots: ShotsOption = None,
    check: Flag = False,
    analyse: Flag = False,
    no_join: Flag = False,
    escaped: Flag = False,
    frame_offset: int = 0,
    batch: BatchOptions = BatchOptions(),
) -> int:
    """Renders a node graph.

    Parameters
    ----------
    check
        Only check the graph and its files.
    analyse
        Only do the shot-level work, and keep it beside the graph for the chunks that follow.
    no_join
        Leave a movie's frames as chunks, as a farm's tasks do. A later `--resume` of all the frames joins them.
    escaped
        The graph's path and each `--set` are percent-encoded, as farm jobs give text that they cannot represent.
    frame_offset
        Subtracted from each of `--frames`, for farms that cannot schedule negative frames.
    """  # noqa: D401
    decode = unescape if escaped else str
    overrides = {decode(name): decode(value) for name, value in parse_assignments(variables, "--set").items()}
    frames = batch.selected_frames and [frame - frame_offset for frame in batch.selected_frames]
    graph_path = Path(decode(str(graph)))

    def build_job(loaded_graph: Graph, run: GraphRun) -> Job:
        return loaded_graph.build_job(
            run.frames,
            keep_going=batch.keep_going,
            should_join=not (no_join or analyse),
            allow_truncate=batch.allow_truncate,
        )

    runs = list_graph_runs(graph_path, shots, GraphRun(overrides, frames))
    jobs, failures = build_run_jobs(graph_path, runs, build_job, table_path=shots, keep_going=batch.keep_going)
    if check and batch.progress != "none":
        file_count = sum(len(job.list_output_paths()) for job in jobs)
        print_status(f"checked; it would write {file_count} {'file' if file_count == 1 else 'files'}")
    if analyse and not check:
        set_thread_count(batch.threads)
        for job in jobs:
            job.analyse(store=True)
            job.evaluator.release_resources()
    return report_failures(failures) if check or analyse else batch.run_jobs(jobs, failures)


def list_nodes(*, markdown: Flag = False, schema: Flag = False) -> None:
    """Lists the nodes that graphs can use.

    Parameters
    ----------
    markdown
        Print the reference page, with every parameter.
    schema
        Print a JSON schema of graphs, for editors.
    """  # noqa: D401
    if schema:
        write_stdout(json.dumps(build_graph_schema(), indent=1))
    elif markdown:
        write_stdout(format_reference_page().removesuffix("\n"))
    else:
        for name, node_class in load_node_classes().items():
            first_paragraph = node_class.get_help().partition("\n\n")[0]
            write_stdout(f"{name:16}{' '.join(first_paragraph.split())}")
