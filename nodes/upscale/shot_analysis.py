"""The base of the nodes that analyse each shot of an edit by itself."""

from abc import abstractmethod

from acutance.core.video.shot_list import ShotList, ShotSpan
from acutance.nodes.declaration import Node
from acutance.nodes.framework.context import get_current_evaluator, memoised


class ShotAnalysisNode(Node):
    """A node whose analysis has an entry for each shot in `shot_list`."""

    @property
    @abstractmethod
    def shot_list(self) -> ShotList:
        """The shots of the input that is analysed."""

    @abstractmethod
    def _list_analysed_frames(self, span: ShotSpan) -> list[int]:
        """Return the frames on which the analysis of `span` depends."""

    @property
    @memoised
    def _is_analysed_by_shot(self) -> bool:
        """Whether each shot is measured when it is first needed, so that one frame of a long edit costs little."""
        return not (get_current_evaluator().has_analysis(self) or self.shot_list.is_single_shot)

    def analysed_frames(self) -> list[int]:
        return [frame for span in self.shot_list.iterate_spans() for frame in self._list_analysed_frames(span)]

    def store_analysis(self, *, is_complete: bool) -> None:
        if is_complete or not self._is_analysed_by_shot:
            super().store_analysis(is_complete=is_complete)
