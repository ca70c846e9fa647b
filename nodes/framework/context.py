"""Access to the active evaluator, through which a node reaches its inputs and its memoised values."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, cast

from acutance.nodes.framework.evaluator import ACTIVE_EVALUATOR, Evaluator


def get_current_evaluator() -> Evaluator:
    """Return the evaluator that called the running node. Outside any, as in a script, return a new one for one call."""
    return ACTIVE_EVALUATOR.get() or Evaluator()


def memoised[Method: Callable[..., Any]](method: Method) -> Method:
    """Memoise a node's `method` in the evaluator for the rest of the run, by the node's identity and the arguments.

    Use it for small values that are constant for a shot, such as a list of frames, and for the nodes and open files
    that a node owns. Pixels belong in a `Step`, whose cache is bounded.
    """

    @wraps(method)
    def call_memoised(node: object, *arguments: Hashable) -> Any:
        return get_current_evaluator().memoise(node, method, *arguments)

    return cast(Method, call_memoised)
