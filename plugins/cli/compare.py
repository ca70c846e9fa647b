"""`acutance compare`."""

import json
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from acutance.core.colour.display_view import DisplayView
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import cache_directory_listings, parse_frames
from acutance.core.system.atomic import write_text
from acutance.core.system.path_status import exists
from acutance.core.system.paths import expand_wildcards
from acutance.core.system.threads import set_thread_count
from acutance.nodes.comparison.comparison import Comparison
from acutance.nodes.comparison.settings import Setting
from acutance.nodes.jobs.output_guard import OutputGuard
from acutance.nodes.upscale.crop import parse_crop
from acutance.nodes.upscale.node import Upscale
from acutance.plugins.cli.batch_options import (
    Flag,
    FramesOption,
    ProgressStyle,
    ThreadsOption,
    report_failures,
    show_progress,
)
from acutance.plugins.cli.file_commands import add_file_options, create_pipeline
from acutance.plugins.cli.options import RepeatedOption, add_node_options
from acutance.plugins.cli.streams import print_status, write_stdout
from acutance.plugins.cli.upscale import MattesOption, PaintOption, create_upscale
from acutance.plugins.comparison_page.page import describe_forecast, format_page

_TextOption = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
_DEFAULT_PAGE = Path("compare.html")
_BASE_SETTING_NAME = "as given"
_FRAME_RANGE = re.compile(r"[-\d,x:\s]+")


@add_file_options
@add_node_options(Upscale, "Upscale", exclude=["reference", "crop"])
def compare(
    inputs: list[Path],
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    variant: RepeatedOption = None,
    reference: _TextOption = None,
    prints_json: Annotated[Flag, Parameter(name="--json")] = False,
    crop: _TextOption = None,
    matte: MattesOption = None,
    paint: PaintOption = None,
    frames: FramesOption = None,
    keep_going: Flag = False,
    threads: ThreadsOption = None,
    progress: ProgressStyle = "auto",
    **settings: Any,
) -> int:
    """Shows what `upscale` would do to each shot, and forecasts its time and disk space, on one HTML page.

    Parameters
    ----------
    inputs
        Stills, sequences, movies or directories, as for `upscale`.
    output
        The page to write. By default `compare.html`, or none with `--json`.
    variant
        Repeatable: another setting to show beside the given one, as in `'grain=0 mix=0.8'`.
    reference
        A known original of the result's size, or a directory of them, for PSNR and SSIM. A frame range instead names
        the frames to measure, as for `upscale`.
    prints_json
        Print the page's facts as JSON.
    crop
        The one crop to show, as `x,y,width,height` in the plate's pixels. By default three are chosen.
    frames
        The frames of the job, such as `1001-1100`. By default all.
    keep_going
        List invalid inputs as failures, and compare the others.
    threads
        Threads for every library. The forecast is for this many.
    progress
        How to show progress.
    """  # noqa: D401
    thread_count = set_thread_count(threads)
    page_path = output or (None if prints_json else _DEFAULT_PAGE)
    if page_path:
        _check_page_path(page_path)
    original_path = Path(reference) if reference else None
    if reference and _FRAME_RANGE.fullmatch(reference) and not exists(Path(reference)):
        settings["reference"] = reference
        original_path = None
    if crop:
        _check_crop(crop)
    pipeline = create_pipeline(settings, partial(create_upscale, matte=matte, paint=paint, settings=settings))
    variants = {setting.name: setting for setting in map(Setting.parse, variant or ())}
    # A farm's progress lines would go to standard output with the JSON.
    style = ("bar" if sys.stderr.isatty() and progress != "none" else "none") if prints_json else progress
    with show_progress(style) as report_progress, cache_directory_listings():
        comparison = Comparison(
            pipeline=replace(pipeline, selected_frames=parse_frames(frames) if frames else None),
            settings=[Setting(_BASE_SETTING_NAME, {}), *variants.values()],
            view=DisplayView.from_names(settings.get("ocio_display"), settings.get("ocio_view")),
            thread_count=thread_count,
            original_path=original_path,
            crop=crop,
            keep_going=keep_going,
            progress=report_progress,
        )
        report = comparison.run(expand_wildcards(inputs))
    if page_path:
        write_text(page_path, format_page(report))
    if prints_json:
        write_stdout(json.dumps(report.to_dict(has_images=False), indent=1))
    else:
        for setting in report.settings:
            print_status(f"{setting.name}: {describe_forecast(setting)}")
        print_status(f"wrote {page_path}")
    return report_failures(report.failures)


def _check_crop(crop: str) -> None:
    try:
        parse_crop(crop)
    except ValueError as error:
        raise AcutanceError(f"crop: {error}") from error


def _check_page_path(path: Path) -> None:
    """Raise `AcutanceError` unless `path` is writable. With its suffix, it cannot be one of the inputs."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise AcutanceError(f"{path}: the page's name must end in .html; --file-type sets the job's format")
    OutputGuard([]).reserve_paths([path])
