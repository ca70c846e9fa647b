"""Recording what a function does to its tensors, as a list of elementwise operations and box filters."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from acutance.core.compiled.expressions import Expression

Statistic = Literal["mean", "minimum", "maximum"]

# The operations that are not methods of `Expression`.
OPERAND = "operand"
BOX_FILTER = "box filter"


class Reference(NamedTuple):
    """The value of the operation at index `position` in a recording."""

    position: int


class Operation(NamedTuple):
    """A call to the `Expression` method `name`, whose arguments are references or constants.

    An OPERAND has no arguments. A BOX_FILTER has a reference, a radius and a `Statistic`.
    """

    name: str
    arguments: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()

    def list_sources(self) -> list[int]:
        """Return the positions of the operations that this one reads."""
        values = *self.arguments, *(value for _, value in self.keywords)
        return [value.position for value in values if isinstance(value, Reference)]

    @property
    def radius(self) -> int:
        """The distance in pixels within which it reads its sources."""
        return int(self.arguments[1]) if self.name == BOX_FILTER else 0


class Symbol:
    """The result of `operation`, which is appended to `recording`. It has the methods of `Expression`."""

    def __init__(self, recording: list[Operation], operation: Operation) -> None:
        self.reference = Reference(len(recording))
        self._recording = recording
        recording.append(operation)

    def __bool__(self) -> bool:
        raise TypeError("a fused function cannot branch on a positional argument; use `where`, or a keyword argument")

    def apply_box_filter(self, radius: int, statistic: Statistic) -> Symbol:
        """Return the `statistic` of the pixels within `radius` of each pixel, with edges replicated."""
        return Symbol(self._recording, Operation(BOX_FILTER, (self.reference, radius, statistic))) if radius else self


class SymbolStack(NamedTuple):
    """A fused function's result that is its `symbols`, stacked along a new negative `axis`."""

    symbols: Sequence[Symbol]
    axis: int


def _define_method(name: str) -> Callable[..., Symbol]:
    def convert(value: Any) -> Any:
        return value.reference if isinstance(value, Symbol) else value

    def record(*arguments: Any, **keywords: Any) -> Symbol:
        converted_keywords = tuple((key, convert(value)) for key, value in keywords.items())
        return Symbol(arguments[0]._recording, Operation(name, tuple(map(convert, arguments)), converted_keywords))

    return record


for _name, _method in vars(Expression).items():
    if callable(_method) and _name not in ("__init__", "__annotate_func__"):
        setattr(Symbol, _name, _define_method(_name))
