"""Steps, through which nodes cache expensive intermediate results."""

from collections.abc import Callable, Collection, Hashable
from typing import Annotated, Any

from acutance.core.arrays.array_types import ResultCache, compute_uncached
from acutance.nodes.framework.context import get_current_evaluator
from acutance.nodes.framework.fields import Indirect
from acutance.nodes.framework.node import Node
from acutance.nodes.framework.request import AbstractStep, Request


class Step[T](Node, AbstractStep[T]):
    """An expensive part of another node's work, such as the motion between two frames, which is cached separately.

    That node lists the step among its `needs`. The cache key is the step's digest, so the result survives a change to
    any parameter that the step does not have. The result is shared, so it must not be modified in place.
    """

    def compute(self, frame: int) -> T:
        """Compute the step's result for `frame`."""
        raise NotImplementedError

    def result(self, frame: int) -> T:
        """Return the result of `compute` for `frame`, through the evaluator's cache."""
        return get_current_evaluator().get_result(self, frame)


class _FunctionStep(Step[Any]):
    """A step that calls `function`, whose result `key` determines."""

    key: Any
    function: Annotated[Any, Indirect]

    def compute(self, frame: int) -> Any:
        return self.function()


def create_result_cache(request: Request, ignored_parameters: Collection[str] = ()) -> ResultCache:
    """Return a `ResultCache` that runs parts of the work on `request` as steps, for code in `core`, which has no nodes.

    The cached results must not depend on the node's `ignored_parameters`. Nothing is cached unless the evaluator is
    interactive, because no parameter changes during a batch.
    """
    evaluator = get_current_evaluator()
    if not evaluator.is_interactive:
        return compute_uncached
    request_digest = evaluator.compute_partial_digest(request, frozenset(ignored_parameters))

    def run_as_step(name: Hashable, function: Callable[[], Any]) -> Any:
        return _FunctionStep(key=(request_digest, request.window, name), function=function).result(request.frame)

    return run_as_step
