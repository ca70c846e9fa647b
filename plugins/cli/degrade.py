"""`acutance degrade`."""

from pathlib import Path
from typing import Any

from acutance.core.errors import AcutanceError
from acutance.nodes.read import Read
from acutance.nodes.upscale.degrade import Degrade
from acutance.plugins.cli.batch_options import BatchOptions
from acutance.plugins.cli.file_commands import add_file_options, render_files
from acutance.plugins.cli.options import OutputOption, add_node_options, select_parameters


@add_file_options
@add_node_options(Degrade, "Degrade")
def degrade(
    inputs: list[Path],
    /,
    *,
    output: OutputOption,
    match: Path | None = None,
    batch: BatchOptions = BatchOptions(),
    **settings: Any,
) -> int:
    """Run Degrade on each input.

    Parameters
    ----------
    inputs
        The elements: stills, or sequences with `####`, `%04d` or `$F4`.
    output
        A file, a pattern, or a directory ending in `/`.
    match
        The plate to match: a still, a sequence or a movie.
    """
    if not (match or "kernel" in settings):
        raise AcutanceError("give a plate to --match, or a --kernel")

    def build_node(read: Read) -> Degrade:
        plate = Read.create(file=match) if match else None
        return Degrade.create(source=read, match=plate, **select_parameters(Degrade, settings))

    return render_files(inputs, output, batch, settings, build_node=build_node)
