"""A job: its output nodes, the frames that they write, and the files that they read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path

from acutance.core.colour.ocio_config import load_studio_config
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import MAX_FRAMES, parse_frames
from acutance.core.system.atomic import write_text
from acutance.nodes.declaration import Node
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.sinks.frame_sink import FrameSelection
from acutance.nodes.write import Write


@dataclass(eq=False)
class Job:
    """The `outputs` that write files, and the `selected_frames`: by default each input's first to its last."""

    outputs: Sequence[Node]
    selected_frames: list[int] | None = None
    _: KW_ONLY
    # Files that no node reads but that no output may replace, such as the graph file.
    extra_input_paths: Sequence[Path] = ()
    # Nodes of the same graph that feed no output. Their files are also protected as inputs.
    unused_nodes: Sequence[Node] = ()
    evaluator: Evaluator = field(default_factory=Evaluator)
    # If false, a movie's frames stay as chunks for another job to join.
    should_join: bool = True
    # Permits a frame range to replace a movie that has more frames.
    allow_truncate: bool = False

    @cached_property
    def nodes(self) -> list[Node]:
        """The outputs and all their upstream nodes, inputs first."""
        visited_ids: set[int] = set()
        return [node for output in self.outputs for node in output.walk_upstream(visited_ids)]

    @property
    def writes(self) -> list[Write]:
        return [node for node in self.outputs if isinstance(node, Write)]

    @property
    def active_writes(self) -> list[Write]:
        """The writes that have at least one frame in this job."""
        return [write for write in self.writes if self.get_frames(write)]

    @property
    def joined_writes(self) -> list[Write]:
        """The active writes whose frames are joined into one file."""
        with self.evaluator.activate():
            return [write for write in self.active_writes if write.sink.needs_join]

    @cached_property
    def writes_by_frame(self) -> dict[int, list[Write]]:
        """The writes of each frame, in frame order. A still is written with the first frame of any sequence."""
        writes: dict[int, list[Write]] = {}
        for write in sorted(self.writes, key=self._is_still):
            frames = [min(writes, default=STILL_FRAME)] if self._is_still(write) else self.get_frames(write)
            for frame in frames:
                writes.setdefault(frame, []).append(write)
        return dict(sorted(writes.items()))

    def _is_still(self, write: Write) -> bool:
        with self.evaluator.activate():
            return write.frames is None and not write.sink.accepts_sequence

    def get_frames(self, write: Write) -> list[int]:
        """Return the sorted frames that `write` renders in this job."""
        with self.evaluator.activate():
            available_frames = write.frames
            accepts_sequence = write.sink.accepts_sequence
        if write.frame_range and (available_frames or accepts_sequence):
            range_frames = parse_frames(write.frame_range)
            return sorted(set(range_frames).intersection(self.selected_frames or range_frames))
        if available_frames is None:
            return self.selected_frames if self.selected_frames and accepts_sequence else [STILL_FRAME]
        if self.selected_frames:
            return self.selected_frames
        first_frame, last_frame = available_frames[0], available_frames[-1]
        if last_frame - first_frame >= MAX_FRAMES:
            raise AcutanceError(
                f"frames {first_frame} to {last_frame} are past the limit of {MAX_FRAMES}; select some with --frames"
            )
        return list(range(first_frame, last_frame + 1))

    def plan_sink(self, write: Write) -> None:
        """Give the sink of `write`, one of `active_writes`, its frames. Raise `AcutanceError` if it rejects them."""
        selection = FrameSelection(
            frames=self.get_frames(write), should_join=self.should_join, allow_truncate=self.allow_truncate
        )
        with self.evaluator.activate():
            write.sink.plan(selection)

    def list_input_paths(self) -> list[Path]:
        """Return every file that no output may replace."""
        config = load_studio_config()
        paths = [*self.extra_input_paths, *(config.files if config else ())]
        for node in (*self.nodes, *self.unused_nodes):
            # Files that cannot be found need no protection.
            with suppress(AcutanceError, OSError), self.evaluator.activate():
                paths += node.list_input_files()
        return paths

    def list_output_paths(self, node: Node | None = None) -> list[Path]:
        """Return the files that `node` writes in this job, or by default those of all the job's nodes."""
        if node is None:
            return [path for job_node in self.nodes for path in self.list_output_paths(job_node)]
        if isinstance(node, Write) and node.output_file:
            with self.evaluator.activate():
                return node.sink.list_paths(self.get_frames(node))
        return [node.output_file] if node.output_file else []

    def analyse(self, *, store: bool, is_complete: bool = True) -> None:
        """Run the shot-level analyses and write their files. With `store`, save them for the job's other processes.

        Unless `is_complete`, each shot of an edit is analysed and saved only when one of its frames is rendered.
        """
        self.evaluator.stores_analyses |= store
        for node in self.nodes:
            if store and not node.is_bypassed:
                with self.evaluator.activate():
                    node.store_analysis(is_complete=is_complete)
            if (path := node.output_file) and not isinstance(node, Write):
                write_text(path, self.evaluator.get_analysis(node))
