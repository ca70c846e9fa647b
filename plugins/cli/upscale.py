"""`acutance upscale` and `acutance estimate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from acutance.core.blind.estimation.summary import describe_region
from acutance.core.blind.shot import Shot
from acutance.core.io.classification import classify_path
from acutance.core.io.sequence import SequencePattern
from acutance.core.system.threads import set_thread_count
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.jobs.checks import check_job
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.output_paths import get_shot_file_path
from acutance.nodes.jobs.shot_reporter import ShotReporter
from acutance.nodes.matte import Matte
from acutance.nodes.read import Read
from acutance.nodes.upscale.estimate_kernel import EstimateKernel
from acutance.nodes.upscale.node import Upscale
from acutance.nodes.upscale.reporting import describe_keyframes, describe_shot_position
from acutance.nodes.write import Write
from acutance.plugins.cli.batch_options import BatchOptions, ThreadsOption
from acutance.plugins.cli.exit_codes import SUCCESS
from acutance.plugins.cli.file_commands import add_file_options, render_files
from acutance.plugins.cli.options import OutputOption, add_node_options, parse_assignments, select_parameters
from acutance.plugins.cli.streams import print_status

_MATTE_SOURCE_HELP = (
    "an image, a sequence, a movie, `file:channel`, or a channel or Cryptomatte name in the plate; "
    "a leading `~` inverts it"
)
MattesOption = Annotated[
    list[str] | None,
    Parameter(
        negative=(), help=f"NAME=SOURCE, repeatable: a region with its own kernel. SOURCE is {_MATTE_SOURCE_HELP}."
    ),
]
PaintOption = Annotated[
    str | None, Parameter(help="A matte, given as for `--matte`, that says where `--sharpness` applies.")
]


@add_file_options
@add_node_options(Upscale, "Upscale")
def upscale(
    inputs: list[Path],
    /,
    *,
    output: OutputOption,
    matte: MattesOption = None,
    paint: PaintOption = None,
    batch: BatchOptions = BatchOptions(),
    **settings: Any,
) -> int:
    """Run Upscale on each input.

    Parameters
    ----------
    inputs
        Stills, each measured alone; sequences with `####`, `%04d` or `$F4`; movies; or directories of them.
    output
        A file, a pattern, or a directory ending in `/`.
    """
    build_node = partial(create_upscale, matte=matte, paint=paint, settings=settings)
    report_frame = None if batch.progress == "none" else ShotReporter(print_status).report_frame
    return render_files(inputs, output, batch, settings, build_node=build_node, frame_callback=report_frame)


def create_upscale(read: Read, *, matte: list[str] | None, paint: str | None, settings: dict[str, Any]) -> Upscale:
    """Return the Upscale node for `read` that the options `matte`, `paint` and `settings` describe."""
    paint_matte = _parse_matte(paint, read) if paint else None
    return Upscale.create(
        source=read, mattes=parse_mattes(matte, read), paint=paint_matte, **select_parameters(Upscale, settings)
    )


@add_node_options(Read, "Input", exclude=["file"])
@add_node_options(EstimateKernel, "Estimate", exclude=["file"])
def estimate(
    plate: Path,
    /,
    *,
    output: OutputOption,
    matte: MattesOption = None,
    sheet: Path | None = None,
    threads: ThreadsOption = None,
    **settings: Any,
) -> int:
    """Run EstimateKernel on a plate, and print the result.

    Parameters
    ----------
    plate
        A still, a movie, or a sequence with `####`, `%04d` or `$F4`.
    output
        The shot file to write, such as `shot.yaml`.
    sheet
        Also write an image of each region's kernel, the map of sigmas, and a crop before and after, for each shot.
    threads
        Threads for every library.
    """
    set_thread_count(threads)
    read = Read.create(file=plate, **select_parameters(Read, settings))
    shot_path = get_shot_file_path(plate, output)
    node = EstimateKernel.create(
        source=read, mattes=parse_mattes(matte, read), file=shot_path, **select_parameters(EstimateKernel, settings)
    )
    outputs: list[Node] = [node]
    if sheet:
        from acutance.nodes.internal.sheet import Sheet

        outputs.append(Write.create(source=Sheet(estimate=node), file=sheet))
    job = Job(outputs)
    check_job(job)
    if exit_code := BatchOptions(threads=threads, progress="none").run_jobs([job]):
        return exit_code
    shot_file = Shot.from_text(job.evaluator.get_analysis(node), "the analysis")
    for index, shot in enumerate(shot_file.shots or [shot_file]):
        if shot_file.shots:
            print_status(describe_shot_position(shot_file, index))
        for name, region in shot.regions.items():
            print_status(f"{name}: {region.kernel}, noise {region.noise}, confidence {region.confidence}")
            print_status(f"  {describe_region(shot, name)}{describe_keyframes(region)}")
    return SUCCESS


def parse_mattes(assignments: list[str] | None, plate: Read) -> dict[str, ImageNode]:
    return {name: _parse_matte(source, plate) for name, source in parse_assignments(assignments, "--matte").items()}


def _parse_matte(text: str, plate: Read) -> ImageNode:
    """Return the node for the matte source `text`, which refers to a channel of `plate` unless it names a file."""
    source = text.removeprefix("~")
    invert = source != text
    # A Cryptomatte name may contain colons, slashes and dots, so a file is recognised by its suffix.
    for path_length in [len(source), *(index for index, character in enumerate(source) if character == ":")]:
        path = Path(source[:path_length])
        if classify_path(path).is_footage:
            channel = source[path_length + 1 :] or None
            return Matte.create(source=_create_aligned_read(path, plate), channel=channel, invert=invert)
    return Matte.create(source=plate, channel=source, invert=invert)


def _create_aligned_read(path: Path, plate: Read) -> Read:
    """Return a Read of `path` with the first frame number and the field mode of `plate`."""
    first_frame = min(SequencePattern.find(plate.file).names, default=plate.first_frame)
    return Read.create(file=path, fields=plate.fields, first_frame=first_frame)
