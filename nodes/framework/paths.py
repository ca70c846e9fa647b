"""Path parameters, which are relative to the graph file that sets them."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

# The key of the graph file's directory in pydantic's validation context.
GRAPH_DIRECTORY_KEY = "graph_directory"


def resolve_graph_path(path: Path, info: ValidationInfo) -> Path:
    """Return `path` joined to the graph file's directory in `info`, or unchanged if there is no graph file."""
    graph_directory: Path = (info.context or {}).get(GRAPH_DIRECTORY_KEY, Path())
    return graph_directory / path


File = Annotated[Path, AfterValidator(resolve_graph_path)]
