"""The command table. A command's module is imported only when it is called, so that help starts quickly."""

import ast
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from acutance.nodes.jobs.built_in import BUILT_IN_MODULES


@dataclass(frozen=True)
class CommandEntry:
    """The function or sub-application `attribute` in `module_name`, and the name of any node that it runs."""

    module_name: str
    attribute: str
    node_name: str | None = None

    @property
    def import_path(self) -> str:
        return f"{self.module_name}:{self.attribute}"

    def read_summary(self) -> str:
        """Return the first paragraph of the node's docstring, or else of the command's, without importing either."""
        if self.node_name:
            return _read_summary(BUILT_IN_MODULES[self.node_name], self.node_name)
        return _read_summary(self.module_name, self.attribute)


COMMANDS = {
    "upscale": CommandEntry("acutance.plugins.cli.upscale", "upscale", "Upscale"),
    "estimate": CommandEntry("acutance.plugins.cli.upscale", "estimate", "EstimateKernel"),
    "compare": CommandEntry("acutance.plugins.cli.compare", "compare"),
    "deblur": CommandEntry("acutance.plugins.cli.deblur", "deblur", "Deblur"),
    "denoise": CommandEntry("acutance.plugins.cli.grain", "denoise", "Denoise"),
    "regrain": CommandEntry("acutance.plugins.cli.grain", "regrain", "Regrain"),
    "degrade": CommandEntry("acutance.plugins.cli.degrade", "degrade", "Degrade"),
    "clipart": CommandEntry("acutance.plugins.cli.artwork", "run_clipart", "ClipArt"),
    "halftone": CommandEntry("acutance.plugins.cli.artwork", "run_halftone", "Halftone"),
    "export-model": CommandEntry("acutance.plugins.cli.export_model", "export_model"),
    "render": CommandEntry("acutance.plugins.cli.graphs", "render_graph"),
    "farm": CommandEntry("acutance.plugins.cli.farm", "app"),
    "nodes": CommandEntry("acutance.plugins.cli.graphs", "list_nodes"),
    "plugin": CommandEntry("acutance.plugins.cli.plugin", "app"),
    "doctor": CommandEntry("acutance.plugins.cli.plugin", "run_doctor"),
    "train": CommandEntry("acutance.plugins.cli.train", "train"),
}


def _read_summary(module_name: str, name: str) -> str:
    """Return the first docstring paragraph of the class or function `name`, or else of the module `module_name`."""
    spec = find_spec(module_name)
    assert spec and spec.origin
    tree = ast.parse(Path(spec.origin).read_bytes())
    definitions = {item.name: item for item in tree.body if isinstance(item, ast.ClassDef | ast.FunctionDef)}
    docstring = ast.get_docstring(definitions.get(name, tree)) or ""
    return " ".join(docstring.partition("\n\n")[0].split())
