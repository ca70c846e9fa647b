"""Shot tables: CSV files in which each row gives one run of a graph its variables and parameters."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from acutance.core.errors import AcutanceError, OutOfMemoryError
from acutance.core.io.sequence import cache_directory_listings, parse_frames
from acutance.core.schema.name_matching import normalise_name
from acutance.nodes.jobs.checks import check_output_conflicts
from acutance.nodes.jobs.graph import Graph, GraphNames
from acutance.nodes.jobs.job import Job

MAX_ROWS = 5000
_MAX_BYTES = 4 * 2**20
# The header may follow a title, within this many rows.
_MAX_HEADER_ROW = 20
_DELIMITERS = ",;\t"
_FRAMES_COLUMN = "frames"
_COMMENT_PREFIX = "#"


@dataclass(frozen=True)
class GraphRun:
    """One run of a graph, with its `overrides` and `frames`. `location` is its row in a table, for error messages."""

    overrides: Mapping[str, str]
    frames: list[int] | None = None
    location: str = ""


@contextmanager
def _add_error_location(location: str) -> Iterator[None]:
    """Prefix an `AcutanceError` in the block with `location`, unless that is empty."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except AcutanceError as error:
        raise AcutanceError(f"{location}: {error}" if location else str(error)) from error


def list_graph_runs(graph_path: Path, table_path: Path | None, defaults: GraphRun) -> list[GraphRun]:
    """Return a run for each row of `table_path`, whose cells replace `defaults`, or else only `defaults`."""
    if table_path is None:
        return [defaults]
    names = GraphNames.from_file(graph_path)
    header, rows = _read_rows(table_path, names)
    runs = []
    for line_number, cells in rows:
        location = f"{table_path}, line {line_number}"
        with _add_error_location(location):
            values = _parse_row(header, cells)
            frame_text = next((values.pop(name) for name in list(values) if _is_frames_column(name, names)), None)
            frames = parse_frames(frame_text) if frame_text else defaults.frames
        row_names = set(map(normalise_name, values))
        inherited = {name: value for name, value in defaults.overrides.items() if normalise_name(name) not in row_names}
        if values or frame_text:
            runs.append(GraphRun(inherited | values, frames, location))
    if not runs:
        raise AcutanceError(f"{table_path}: has no rows below its header")
    return runs


@cache_directory_listings()
def build_run_jobs(
    graph_path: Path,
    runs: Sequence[GraphRun],
    build_job: Callable[[Graph, GraphRun], Job],
    *,
    table_path: Path | None,
    keep_going: bool = False,
) -> tuple[list[Job], list[str]]:
    """Return the job of each of `runs`, and the errors of the rows that `keep_going` skips.

    No job may write the files of another, or `table_path`.
    """
    jobs = []
    rejected_jobs = []
    failures = []
    for run in runs:
        graph = None
        try:
            with _add_error_location(run.location):
                graph = Graph.load(graph_path, run.overrides)
                job = build_job(graph, run)
        except AcutanceError as error:
            if not (keep_going and table_path):
                raise
            failures.append(str(error))
            rejected_jobs.append(Job([], unused_nodes=list(graph.nodes.values()) if graph else ()))
            continue
        jobs.append(job)
        if table_path:
            job.evaluator.release_resources()
    if table_path:
        with _add_error_location(str(table_path)):
            check_output_conflicts(jobs, [*rejected_jobs, Job([], extra_input_paths=[table_path])])
    return jobs, failures


def _is_frames_column(name: str, names: GraphNames) -> bool:
    return normalise_name(name) == _FRAMES_COLUMN and not names.is_known(name)


def _read_rows(path: Path, names: GraphNames) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the header of the table at `path`, and the line number and the cells of each row below it."""
    text = _read_text(path)

    def count_known(cells: list[str]) -> int:
        return sum(names.is_known(cell) or _is_frames_column(cell, names) for cell in cells)

    # The header is the row, and the delimiter is the one, with which most cells name something in the graph.
    candidates = [
        (count_known(cells), -line_number, delimiter, cells)
        for delimiter in _DELIMITERS
        for line_number, cells in islice(_iterate_rows(text, delimiter, path), _MAX_HEADER_ROW)
    ]
    known_count, negated_line, delimiter, header = max(candidates, key=lambda each: each[:2], default=(0, 0, "", []))
    if not known_count:
        variables = ", ".join(names.variables) or "none"
        raise AcutanceError(
            f"{path}: needs a header row that names variables or NODE.PARAMETER; the graph's variables are {variables}"
        )
    with _add_error_location(f"{path}, line {-negated_line}"):
        _check_header(header, names)
    all_rows = _iterate_rows(text, delimiter, path)
    rows = list(islice((row for row in all_rows if row[0] > -negated_line and row[1] != header), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise AcutanceError(f"{path}: is past the limit of {MAX_ROWS} rows")
    return header, rows


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise AcutanceError(f"{path}: is past the limit of {_MAX_BYTES // 2**20} MiB for a shot table")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AcutanceError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error


def _iterate_rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the last line number and the stripped cells of each row that is not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if any(stripped):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise AcutanceError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from error


def _check_header(header: list[str], names: GraphNames) -> None:
    visited_names = set()
    for name in header:
        if not name or name.startswith(_COMMENT_PREFIX):
            continue
        if not (names.is_known(name) or _is_frames_column(name, names)):
            raise AcutanceError(f"{names.describe_unknown(name)}; start a column's name with # to skip it")
        if normalise_name(name) in visited_names:
            raise AcutanceError(f"the column {name!r} is given twice")
        visited_names.add(normalise_name(name))


def _parse_row(header: list[str], cells: list[str]) -> dict[str, str]:
    """Return the non-empty `cells` by their names in `header`, without comments."""
    if cells[0].startswith(_COMMENT_PREFIX) and not header[0].startswith(_COMMENT_PREFIX):
        return {}
    values = {}
    for name, cell in zip_longest(header, cells, fillvalue=""):
        if cell and not name:
            raise AcutanceError(f"{cell!r} is in a column with no name; quote a value that contains the delimiter")
        if cell and not name.startswith(_COMMENT_PREFIX):
            values[name] = cell
    return values
