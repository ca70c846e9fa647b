"""`acutance denoise` and `acutance regrain`."""

from pathlib import Path
from typing import Any

from acutance.core.io.sequence import SequencePattern
from acutance.nodes.grain.denoise import Denoise
from acutance.nodes.grain.regrain import Regrain
from acutance.nodes.read import Read
from acutance.plugins.cli.batch_options import BatchOptions
from acutance.plugins.cli.file_commands import add_file_options, render_files
from acutance.plugins.cli.options import OutputOption, add_node_options, select_parameters
from acutance.plugins.cli.upscale import parse_mattes


@add_file_options
@add_node_options(Denoise, "Denoise")
def denoise(
    inputs: list[Path], /, *, output: OutputOption, batch: BatchOptions = BatchOptions(), **settings: Any
) -> int:
    """Run Denoise on each input.

    Parameters
    ----------
    inputs
        Stills; sequences with `####`, `%04d` or `$F4`; movies; or directories of them.
    output
        A file, a pattern, or a directory ending in `/`.
    """

    def build_node(read: Read) -> Denoise:
        return Denoise.create(source=read, **select_parameters(Denoise, settings))

    return render_files(inputs, output, batch, settings, build_node=build_node)


@add_file_options
@add_node_options(Regrain, "Regrain")
def regrain(
    inputs: list[Path],
    /,
    *,
    output: OutputOption,
    plate: Path,
    denoised: Path,
    matte: str | None = None,
    plate_colorspace: str | None = None,
    batch: BatchOptions = BatchOptions(),
    **settings: Any,
) -> int:
    """Run Regrain on each input.

    Parameters
    ----------
    inputs
        The finished comps: stills, sequences with `####`, `%04d` or `$F4`, or movies.
    output
        A file, a pattern, or a directory ending in `/`.
    plate
        The plate, with its grain.
    denoised
        The denoised plate, over which the comp was made.
    matte
        Where to use synthetic grain: a file, `FILE:CHANNEL`, or a channel or Cryptomatte name in the comp. A leading
        `~` inverts it.
    plate_colorspace
        The colour space of the plate and the denoised plate. By default a file of the comp's type has the comp's
        `--colorspace`, and any other has its own.
    """

    def build_node(read: Read) -> Regrain:
        def create_read(path: Path) -> Read:
            is_same_type = path.suffix.lower() == read.file.suffix.lower()
            colorspace = plate_colorspace or (read.colorspace if is_same_type else None)
            first_frame = min(SequencePattern.find(read.file).names, default=read.first_frame)
            return Read.create(file=path, colorspace=colorspace, fields=read.fields, first_frame=first_frame)

        return Regrain.create(
            source=read,
            original=create_read(plate),
            denoised=create_read(denoised),
            matte=parse_mattes([f"matte={matte}"], read)["matte"] if matte else None,
            **select_parameters(Regrain, settings),
        )

    return render_files(inputs, output, batch, settings, build_node=build_node)
