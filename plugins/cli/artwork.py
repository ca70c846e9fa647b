"""`acutance clipart` and `acutance halftone`."""

from pathlib import Path
from typing import Any

from acutance.core.errors import AcutanceError
from acutance.core.system.path_status import is_directory
from acutance.nodes.artwork.clipart import ClipArt
from acutance.nodes.artwork.halftone import Halftone
from acutance.nodes.artwork.moire_meter import MoireMeter
from acutance.nodes.artwork.recolour import Recolour
from acutance.nodes.declaration import ImageNode
from acutance.nodes.jobs.output_paths import get_heat_map_path
from acutance.nodes.read import Read
from acutance.nodes.write import Write
from acutance.plugins.cli.batch_options import BatchOptions, Flag
from acutance.plugins.cli.file_commands import add_file_options, render_files
from acutance.plugins.cli.options import OutputOption, add_node_options, select_parameters
from acutance.plugins.cli.upscale import parse_mattes


@add_file_options
@add_node_options(Recolour, "Recolour")
@add_node_options(ClipArt, "Clip-art")
def run_clipart(
    inputs: list[Path],
    /,
    *,
    output: OutputOption,
    matte: str | None = None,
    batch: BatchOptions = BatchOptions(),
    **settings: Any,
) -> int:
    """Run ClipArt, and Recolour if any of its options is given, on each input.

    Parameters
    ----------
    inputs
        Stills, animations, movies, sequences with `####`, `%04d` or `$F4`, or directories of them. Frames share
        a palette.
    output
        A file, a pattern, or a directory ending in `/`. A name ending in `.svg` gives traced outlines.
    matte
        Selects the connected regions for `--fill` or `--swap`: draw roughly around each, or put a dab inside it. It is
        an image, a sequence, `file:channel` or a channel of the input; a leading `~` inverts it.
    """
    if settings.get("write_palette") and (len(inputs) > 1 or is_directory(inputs[0])):
        raise AcutanceError("--write-palette takes one input, since each has a palette of its own")
    if matte and not (settings.get("fill") or settings.get("swap")):
        raise AcutanceError(f"--matte is {matte}, but there is no new colour; give --fill or --swap")

    def build_node(read: Read) -> ImageNode:
        node = ClipArt.create(source=read, **select_parameters(ClipArt, settings))
        recolour_parameters = select_parameters(Recolour, settings)
        if matte:
            recolour_parameters["matte"] = parse_mattes([f"region={matte}"], read)["region"]
        if matte or settings.get("point"):
            recolour_parameters["reference"] = read
        return Recolour.create(source=node, **recolour_parameters) if recolour_parameters else node

    return render_files(inputs, output, batch, settings, build_node=build_node)


@add_file_options
@add_node_options(Halftone, "Halftone")
def run_halftone(
    inputs: list[Path],
    /,
    *,
    output: OutputOption,
    report: Flag = False,
    batch: BatchOptions = BatchOptions(),
    **settings: Any,
) -> int:
    """Run Halftone on each input.

    Parameters
    ----------
    inputs
        Binary plates or scans: stills, sequences with `####`, `%04d` or `$F4`, movies, or directories of them.
    output
        A file, a pattern, or a directory ending in `/`.
    report
        Print each result's moiré score, and write its heat map beside it, with `.moire.png` added to the name.
    """

    def build_node(read: Read) -> ImageNode:
        return Halftone.create(source=read, **select_parameters(Halftone, settings))

    def build_heat_map_writes(write: Write) -> list[Write]:
        network_parameters = {name: settings[name] for name in ("weights", "device") if name in settings}
        path = get_heat_map_path(write)
        return [Write(source=MoireMeter.create(source=write, **network_parameters), file=path, depth="uint8")]

    return render_files(
        inputs,
        output,
        batch,
        settings,
        build_node=build_node,
        build_extra_writes=build_heat_map_writes if report else None,
    )
