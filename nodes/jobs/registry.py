"""The registry of node classes: the built-in ones, and those that a studio adds through an entry point."""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from acutance.core.errors import AcutanceError
from acutance.nodes.declaration import Node
from acutance.nodes.jobs.built_in import BUILT_IN_MODULES

ENTRY_POINT_GROUP = "acutance.nodes"


@cache
def load_node_classes() -> dict[str, type[Node]]:
    """Return every node class by name. Raise `AcutanceError` if a plugin is invalid."""
    node_classes: dict[str, type[Node]] = {
        name: getattr(import_module(module_name), name) for name, module_name in BUILT_IN_MODULES.items()
    }
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        # Skipping a broken plugin would let one farm machine render differently from the others.
        try:
            node_class = entry_point.load()
        except Exception as error:
            raise AcutanceError(f"the node plugin {entry_point.value} does not load: {error}") from error
        if not (isinstance(node_class, type) and issubclass(node_class, Node)):
            raise AcutanceError(f"the node plugin {entry_point.value} is not a subclass of Node")
        if node_classes.setdefault(node_class.__name__, node_class) is not node_class:
            raise AcutanceError(
                f"the node plugin {entry_point.value} has the name {node_class.__name__!r}, which is already registered"
            )
    return node_classes
