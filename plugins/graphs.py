"""The Python API for graphs, which `import acutance` exposes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.io.sequence import describe_frames, parse_frames
from acutance.core.schema.name_matching import normalise_name
from acutance.core.schema.yaml_file import Document
from acutance.core.system.threads import set_thread_count
from acutance.kernels.space import Kernel
from acutance.nodes.jobs import graph as graph_files
from acutance.nodes.jobs.batch import Batch, BatchResult
from acutance.nodes.jobs.job import Job

Frames = str | int | Iterable[int] | None


class _MemoryDocument(Document):
    """A document that is not from a file, so that its errors have no line numbers."""

    def make_error(self, key_path: Sequence[str | int], message: str) -> AcutanceError:
        return AcutanceError(message)


@dataclass(frozen=True)
class Graph:
    """A graph of nodes from files to files. It is immutable, and is validated when it is checked or rendered."""

    _document: Document
    _path: Path | None
    _overrides: Mapping[str, str]

    @classmethod
    def load(cls, path: Path | str, variables: Mapping[str, object] = {}) -> Self:
        """Read the graph file at `path`. `variables` are as for `with_variables`."""
        return cls(Document.read(Path(path)), Path(path).absolute(), {}).with_variables(variables)

    @classmethod
    def from_nodes(cls, nodes: Mapping[str, Mapping[str, Any]], variables: Mapping[str, object] = {}) -> Self:
        """Create a graph from `nodes`, as in a file's `nodes` section. Paths are relative to the working directory."""
        content = {"version": str(graph_files.GRAPH_FORMAT_VERSION), "nodes": _to_document_value(nodes)}
        return cls(_MemoryDocument("the graph", content), None, {}).with_variables(variables)

    def with_variables(self, variables: Mapping[str, object]) -> Self:
        """Return a copy with `variables` set, as by `--set`. A name may be NODE.PARAMETER."""
        new_names = set(map(normalise_name, variables))
        overrides = {name: value for name, value in self._overrides.items() if normalise_name(name) not in new_names}
        return replace(self, _overrides=overrides | {name: _to_text(value) for name, value in variables.items()})

    @translate_system_errors()
    def check(self, frames: Frames = None) -> list[Path]:
        """Check the graph and its files as `--check` does, and return the files that rendering `frames` would write."""
        job = self._build_job(frames)
        try:
            return job.list_output_paths()
        finally:
            job.evaluator.release_resources()

    @translate_system_errors()
    def render(
        self,
        frames: Frames = None,
        *,
        progress: Callable[[float], object] | None = None,
        resume: bool = False,
        keep_going: bool = False,
        allow_truncate: bool = False,
        threads: int | None = None,
    ) -> BatchResult:
        """Render `frames`, by default all: a range such as `"1001-1100"`, a frame number, or several.

        `progress` receives the completed fraction, from 0 to 1, and may raise an exception to cancel. The other
        options are those of `acutance render`; `threads` changes the whole process. The result has `rendered_count`,
        `up_to_date_count` and `failures`. A failed frame raises `AcutanceError`, unless `keep_going` is set.
        """
        if threads is not None and threads < 1:
            raise AcutanceError(f"threads must be at least 1, not {threads}")
        if threads:
            set_thread_count(threads)
        job = self._build_job(frames, keep_going=keep_going, allow_truncate=allow_truncate)

        def report_progress(progress_fraction: float) -> None:
            if progress:
                progress(progress_fraction)

        try:
            result = Batch(resume=resume, keep_going=keep_going, overlap=threads != 1, progress=report_progress).run(
                [job]
            )
        finally:
            job.evaluator.release_resources()
        if result.failures and not keep_going:
            raise AcutanceError(result.failures[0])
        return result

    def _build_job(self, frames: Frames, *, keep_going: bool = False, allow_truncate: bool = False) -> Job:
        selected_frames = None
        if frames is not None:
            selected_frames = parse_frames(str(frames) if isinstance(frames, str | int) else describe_frames(frames))
        graph = graph_files.Graph.from_document(self._document, self._overrides, self._path)
        return graph.build_job(selected_frames, keep_going=keep_going, allow_truncate=allow_truncate)


def _to_text(value: object) -> str:
    """Return `value` as a user would type it. None is empty, which selects a parameter's default."""
    # A `Kernel` is a named tuple, and has its own text.
    if isinstance(value, list | tuple) and not isinstance(value, Kernel):
        return ",".join(map(_to_text, value))
    return "" if value is None else str(value)


def _to_document_value(value: object) -> object:
    """Return `value` as a `Document` holds it: mappings and lists of text."""
    if isinstance(value, Mapping):
        return {str(key): _to_document_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_to_document_value, value))
    return None if value is None else _to_text(value)
