"""The base of the nodes that measure the grain of each shot."""

import json
from bisect import bisect_right
from typing import TYPE_CHECKING, Annotated, Any

from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.core.video.shot_list import ShotList, ShotSpan, select_frames
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.framework.fields import ForAnalysis, ListedLast
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.upscale.channel_groups import measure_grain, select_frame_pairs
from acutance.nodes.upscale.cuts import Cuts, find_shots
from acutance.nodes.upscale.shot_analysis import ShotAnalysisNode

# The model needs OpenCV, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.grain.model import Grain


class GrainAnalysisNode(ShotAnalysisNode, ImageNode):
    """A node whose analysis is a line of JSON for each shot: its `first_frame`, and the `grains` of its beauties."""

    source: ImageNode
    """The plate."""
    cuts: Annotated[Cuts, ForAnalysis, ListedLast] = "auto"
    """Where an edit's shots begin, each of which has its own grain: `auto` finds them, and `none` takes all frames for
    one shot. Or list each new shot's first frame, as in `25,49`, or give an EDL or OpenTimelineIO file."""
    layers: Layers = {}

    @property
    def grainy_input(self) -> ImageNode:
        """The input whose grain is measured."""
        return self.source

    @property
    def grainy_layers(self) -> Layers:
        """The treatments that override those of the layers in `grainy_input`."""
        return self.layers

    def read_grainy_plate(self, frame: int) -> Plate:
        """Return `frame` of `grainy_input`, in the colour space in which its grain is used."""
        return self.grainy_input.plate(frame)

    @property
    @memoised
    def shot_list(self) -> ShotList:
        """The shots of `grainy_input`."""
        return find_shots(self.grainy_input, self.cuts)

    def check(self) -> None:
        super().check()
        if self.cuts != "auto":
            _ = self.shot_list

    def list_frames(self, frames: range) -> list[int]:
        """Return those of `frames` that `grainy_input` has."""
        return select_frames(self.grainy_input.frames or [STILL_FRAME], frames)

    def _list_analysed_frames(self, span: ShotSpan) -> list[int]:
        return sorted({frame for pair in select_frame_pairs(self.list_frames(span.unmixed_frames)) for frame in pair})

    def get_analysed_inputs(self) -> list[Node]:
        return [self.grainy_input]

    def get_analysis_parameters(self) -> dict[str, Any]:
        return self.get_measurement_parameters() | {"cuts": list(self.shot_list.iterate_spans())}

    def get_measurement_parameters(self) -> dict[str, Any]:
        """Return what affects one shot's measurement, besides its frames and the node's parameters."""
        return {}

    def analyse(self) -> str:
        return "\n".join(map(self._analyse_shot, self.shot_list.iterate_spans()))

    @memoised
    def _analyse_shot(self, span: ShotSpan) -> str:
        """Return the line of the analysis for `span`, which the processes of a job share."""

        def measure_shot() -> str:
            grains = measure_grain(self.read_grainy_plate, self.list_frames(span.unmixed_frames), self.grainy_layers)
            models = [grain.scale(1 / self.proxy_scale).model_dump() for grain in grains]
            return json.dumps({"first_frame": span.frames.start, "grains": models}, separators=(",", ":"))

        evaluator = get_current_evaluator()
        parameters = self.get_measurement_parameters() | {"cuts": span}
        key = evaluator.compute_analysis_key(self, self._list_analysed_frames(span), parameters)
        return evaluator.cache_text(self, key, measure_shot)

    @memoised
    def _index_analysis(self) -> tuple[list[int], list[str]]:
        """Return the first frame and the line of each shot."""
        lines = self.analysis.splitlines()
        return [_parse_line(line)[0] for line in lines], lines

    def get_effective_analysis(self, frame: int) -> str:
        owner = get_current_evaluator().get_analysis_owner(self)
        if owner._is_analysed_by_shot:
            return owner._analyse_shot(owner.shot_list.find_span(frame))
        first_frames, lines = owner._index_analysis()
        return lines[max(bisect_right(first_frames, frame) - 1, 0)] if lines else ""

    def get_grain(self, frame: int, group_index: int) -> Grain:
        """Return the grain at `frame` of the channel group at `group_index`, at the proxy's scale."""
        from acutance.core.blind.grain.model import Grain

        line = self.get_effective_analysis(frame)
        grains = _parse_line(line)[1] if line else []
        # A proxy's pixel is the mean of several, which attenuates grain in proportion to the pixel's size.
        return grains[min(group_index, len(grains) - 1)].scale(self.proxy_scale) if grains else Grain()

    @classmethod
    def summarise(cls, analysis: str) -> str:
        shots = [_parse_line(line) for line in analysis.splitlines()]
        return "\n".join(
            (f"from frame {first_frame}: " if len(shots) > 1 else "") + grains[0].describe()
            for first_frame, grains in shots
            if grains
        )


def _parse_line(line: str) -> tuple[int, list[Grain]]:
    """Return the first frame and the grains in one `line` of an analysis."""
    from acutance.core.blind.grain.model import Grain

    try:
        shot = json.loads(line)
        return int(shot["first_frame"]), [Grain.model_validate(model) for model in shot["grains"]]
    except (ValueError, KeyError, TypeError) as error:
        raise AcutanceError("the analysis of grain is corrupt or from a newer Acutance; analyse again") from error
