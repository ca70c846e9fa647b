"""`acutance deblur`."""

from pathlib import Path
from typing import Any

from acutance.nodes.read import Read
from acutance.nodes.upscale.deblur import Deblur
from acutance.plugins.cli.batch_options import BatchOptions
from acutance.plugins.cli.file_commands import add_file_options, render_files
from acutance.plugins.cli.options import OutputOption, add_node_options, select_parameters
from acutance.plugins.cli.upscale import MattesOption, parse_mattes


@add_file_options
@add_node_options(Deblur, "Deblur")
def deblur(
    inputs: list[Path],
    /,
    *,
    output: OutputOption,
    matte: MattesOption = None,
    batch: BatchOptions = BatchOptions(),
    **settings: Any,
) -> int:
    """Run Deblur on each input.

    Parameters
    ----------
    inputs
        Stills; sequences with `####`, `%04d` or `$F4`; movies; or directories of them.
    output
        A file, a pattern, or a directory ending in `/`.
    """

    def build_node(read: Read) -> Deblur:
        return Deblur.create(source=read, mattes=parse_mattes(matte, read), **select_parameters(Deblur, settings))

    return render_files(inputs, output, batch, settings, build_node=build_node)
