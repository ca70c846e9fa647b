"""What a node measures on a single frame. Such a node has no analysis, and reports through the log."""

import logging

from acutance.nodes.declaration import ImageNode, Request
from acutance.nodes.framework.evaluator import ACTIVE_EVALUATOR, Evaluator


class _EvaluatorHandler(logging.Handler):
    """A handler that collects the messages of `evaluator`, and not those of renders in other threads."""

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(logging.INFO)
        self._evaluator = evaluator
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if ACTIVE_EVALUATOR.get() is self._evaluator:
            self.messages.append(record.getMessage())


def collect_findings(evaluator: Evaluator, node: ImageNode, frame: int) -> list[str]:
    """Render `frame` of `node` with `evaluator`, and return the messages that the node's module logs."""
    logger = logging.getLogger(type(node).__module__)
    logger.setLevel(logging.INFO)
    handler = _EvaluatorHandler(evaluator)
    logger.addHandler(handler)
    try:
        evaluator.render(Request(node, frame))
    finally:
        logger.removeHandler(handler)
    return handler.messages
