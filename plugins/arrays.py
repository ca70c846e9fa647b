"""The Python API on numpy arrays, which `import acutance` exposes.

Images are (height, width) or (height, width, channels): grey, grey and alpha, RGB, or RGBA, with colour
premultiplied. A shot is a list of images or a (frames, height, width, channels) array, and comes back in the same
form. Results are float32.
"""

import inspect
import logging
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from acutance.core.blind.shot import Shot
from acutance.core.colour.conversion import DISPLAY, LINEAR, resolve_colorspace
from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.plate.model import INKS, Plate
from acutance.kernels.space import Kernel
from acutance.nodes.artwork.clipart import ClipArt
from acutance.nodes.artwork.halftone import Halftone
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.request import STILL_FRAME, Request
from acutance.nodes.grain.denoise import Denoise
from acutance.nodes.grain.regrain import Regrain
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.jobs.checks import check_descriptions
from acutance.nodes.upscale.deblur import Deblur
from acutance.nodes.upscale.degrade import Degrade
from acutance.nodes.upscale.estimate_kernel import EstimateKernel
from acutance.nodes.upscale.node import Upscale
from acutance.plugins.keywords import (
    ClipArtKeywords,
    DeblurKeywords,
    DegradeKeywords,
    DenoiseKeywords,
    EstimateKeywords,
    HalftoneKeywords,
    RegrainKeywords,
    UpscaleKeywords,
)

log = logging.getLogger(__name__)

ImageArray = NDArray[Any]
ImageFrames = ImageArray | Sequence[ImageArray]


def _document_keywords[Function: Callable[..., Any]](
    node_class: type[Node], keywords: type
) -> Callable[[Function], Function]:
    """Return a decorator that appends the help of the `node_class` parameters in `keywords` to a docstring."""

    def decorate(function: Function) -> Function:
        fields = [field for field in node_class.get_fields() if field.name in keywords.__annotations__]
        lines = [textwrap.fill(f"{field.name}: {field.help}", 100, subsequent_indent="    ") for field in fields]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Other keywords:", "", *lines])
        return function

    return decorate


@_document_keywords(EstimateKernel, EstimateKeywords)
@translate_system_errors()
def estimate(
    frames: ImageFrames,
    *,
    colorspace: str | None = None,
    mattes: Mapping[str, ImageFrames] = {},
    **settings: Unpack[EstimateKeywords],
) -> Shot:
    """Measure the kernels of an image, or of a list of a shot's frames.

    `colorspace` is by default `linear` for floats and `display` for integers. `mattes` names regions that each get
    their own kernel; each is one image, or a list with one for every frame.
    """
    node = EstimateKernel.create(
        source=_create_source(frames, colorspace), mattes=_create_matte_sources(mattes), **settings
    )
    evaluator = Evaluator()
    _check_node(evaluator, node)
    with evaluator.activate():
        return node.shot


@_document_keywords(Upscale, UpscaleKeywords)
@translate_system_errors()
def upscale[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT,
    *,
    kernel: Shot | Kernel | str | Path | ImageArray | None = None,
    colorspace: str | None = None,
    mattes: Mapping[str, ImageFrames] = {},
    paint: ImageFrames | None = None,
    **settings: Unpack[UpscaleKeywords],
) -> FramesT:
    """Upscale an image or a shot, undoing its blur.

    The blur is measured unless `kernel` gives it: a `Shot`, a `Kernel`, text, a path or an array of taps. A `Shot`
    keeps its noise and exposure, so that all of its frames are treated alike. `colorspace` and `mattes` are as for
    `estimate`, and `paint` is a matte that says where `sharpness` applies.
    """
    paint_source = None if paint is None else _create_source(paint, LINEAR)
    inputs = {
        "source": _create_source(picture, colorspace),
        "mattes": _create_matte_sources(mattes),
        "paint": paint_source,
    }
    node = Upscale.create(**inputs, kernel=kernel, **settings)
    if not isinstance(kernel, Shot):
        return _render_arrays(node, picture)
    if kernel.shots:
        frame_count = len(_list_frames(picture))
        edit_frames = range(kernel.shots[0].frames.start, kernel.shots[-1].frames.stop)
        if frame_count > 1 and edit_frames != range(STILL_FRAME, STILL_FRAME + frame_count):
            raise AcutanceError(
                f"kernel is an edit of frames {edit_frames.start}-{edit_frames[-1]}, and the images are frames "
                f"1-{frame_count}; give all of its frames, or one of kernel.shots"
            )
        if frame_count == 1:
            log.warning("kernel has %d shots, and one image takes the longest one's kernel", len(kernel.shots))
    else:
        # One of an edit's shots applies to any frames.
        kernel = Shot.from_shots([kernel])
    return _render_arrays(node, picture, kernel.to_yaml())


@_document_keywords(Deblur, DeblurKeywords)
@translate_system_errors()
def deblur[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT,
    *,
    kernel: Shot | Kernel | str | Path | None = None,
    colorspace: str | None = None,
    mattes: Mapping[str, ImageFrames] = {},
    **settings: Unpack[DeblurKeywords],
) -> FramesT:
    """Remove defocus or motion blur from an image or a shot, at its own size.

    Each frame's blur is measured, and logged at the INFO level, unless `kernel` gives it, as in `defocus:4` or
    `motion:12,30`. With `mattes`, only their regions change. `colorspace` and `mattes` are as for `estimate`.
    """
    source = _create_source(picture, colorspace)
    node = Deblur.create(source=source, mattes=_create_matte_sources(mattes), kernel=kernel, **settings)
    return _render_arrays(node, picture)


@_document_keywords(Denoise, DenoiseKeywords)
@translate_system_errors()
def denoise[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT, *, colorspace: str | None = None, **settings: Unpack[DenoiseKeywords]
) -> FramesT:
    """Remove grain from an image or a shot, at its own size. `colorspace` is as for `estimate`."""
    return _render_arrays(Denoise.create(source=_create_source(picture, colorspace), **settings), picture)


@_document_keywords(Regrain, RegrainKeywords)
@translate_system_errors()
def regrain[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT,
    *,
    plate: ImageFrames,
    denoised: ImageFrames,
    matte: ImageFrames | None = None,
    colorspace: str | None = None,
    **settings: Unpack[RegrainKeywords],
) -> FramesT:
    """Put the grain of `plate` back over a comp that was made on its `denoised` copy.

    Inside `matte` the grain is synthetic. `colorspace` is of all three images, and by default follows the type of
    `plate` as for `estimate`, since `denoise` returns floats in its input's colour space.
    """
    colorspace = colorspace or _get_default_colorspace(plate)
    node = Regrain.create(
        source=_create_source(picture, colorspace),
        original=_create_source(plate, colorspace),
        denoised=_create_source(denoised, colorspace),
        matte=None if matte is None else _create_source(matte, LINEAR),
        **settings,
    )
    return _render_arrays(node, picture)


@_document_keywords(Degrade, DegradeKeywords)
@translate_system_errors()
def degrade[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT,
    kernel: Shot | Kernel | str | Path | ImageArray | None = None,
    *,
    match: ImageFrames | None = None,
    colorspace: str | None = None,
    **settings: Unpack[DegradeKeywords],
) -> FramesT:
    """Blur an image or a shot with a kernel, given as for `upscale`; or give it a plate's softness and grain.

    `match` is that plate, as one image or a list of its frames. `colorspace` is as for `estimate`, and is of both.
    """
    if kernel is None and match is None:
        raise AcutanceError("give a kernel, or a plate to match")
    plate = None if match is None else _create_source(match, colorspace)
    return _render_arrays(
        Degrade.create(source=_create_source(picture, colorspace), kernel=kernel, match=plate, **settings), picture
    )


@_document_keywords(ClipArt, ClipArtKeywords)
@translate_system_errors()
def clipart[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT, *, colorspace: str | None = None, **settings: Unpack[ClipArtKeywords]
) -> FramesT:
    """Upscale small anti-aliased artwork with no blur, in the artist's own colours.

    `colorspace` is as for `estimate`.
    """
    return _render_arrays(ClipArt.create(source=_create_source(picture, colorspace), **settings), picture)


@_document_keywords(Halftone, HalftoneKeywords)
@translate_system_errors()
def halftone[FramesT: (ImageArray, Sequence[ImageArray])](
    picture: FramesT, *, cmyk: bool = False, colorspace: str | None = None, **settings: Unpack[HalftoneKeywords]
) -> FramesT:
    """Upscale halftone print by 2 and keep its dots.

    With `cmyk`, the four channels are inks, from 0 for paper to 1. `colorspace` is as for `estimate`.
    """
    for frame in _list_frames(picture):
        if cmyk and np.shape(frame)[2:] != (4,):
            raise AcutanceError(f"with cmyk=True, the shape must be (height, width, 4), not {np.shape(frame)}")
    return _render_arrays(
        Halftone.create(source=_create_source(picture, colorspace, INKS if cmyk else None), **settings), picture
    )


def _is_shot(frames: ImageFrames) -> bool:
    return not isinstance(frames, np.ndarray) or frames.ndim == 4


def _list_frames(frames: ImageFrames) -> list[Any]:
    return list(frames) if _is_shot(frames) else [frames]


def _get_default_colorspace(frames: ImageFrames) -> str:
    """Return linear for floats and display for integers. Raise `AcutanceError` if `frames` is empty."""
    images = _list_frames(frames)
    if not images:
        raise AcutanceError("there are no frames")
    return LINEAR if np.asarray(images[0]).dtype.kind == "f" else DISPLAY


def _create_source(frames: ImageFrames, colorspace: str | None, channels: Sequence[str] | None = None) -> ArraySource:
    """Return a node that outputs `frames`. `colorspace` defaults to linear for floats and display for integers."""
    images = _list_frames(frames)
    default_space = _get_default_colorspace(images)
    space = resolve_colorspace(colorspace) if colorspace else default_space
    plates = {frame: Plate.from_pixels(image, space, channels) for frame, image in enumerate(images, STILL_FRAME)}
    return ArraySource(plates=plates)


def _create_matte_sources(mattes: Mapping[str, ImageFrames]) -> dict[str, ImageNode]:
    return {name: _create_source(matte, LINEAR) for name, matte in mattes.items()}


def _check_node(evaluator: Evaluator, node: Node) -> None:
    """Raise `AcutanceError` if the parameters of `node` are invalid, or its inputs differ in frame count."""
    with evaluator.activate():
        frames = node.get_inputs()["source"].frames or [STILL_FRAME]
        for name, input_node in node.get_inputs().items():
            if name != "match" and input_node.frames and len(input_node.frames) != len(frames):
                raise AcutanceError(
                    f"{name} has {len(input_node.frames)} frames for {len(frames)}; give one, or one for every frame"
                )
        node.check()
        check_descriptions(evaluator, list(node.walk_upstream()), frames)


def _render_arrays[FramesT: (ImageArray, Sequence[ImageArray])](
    node: ImageNode, source_frames: FramesT, analysis: str | None = None
) -> FramesT:
    """Return every frame of `node` in the form of `source_frames`: one image, a stack or a list.

    A given `analysis` replaces the node's own measurement.
    """
    evaluator = Evaluator()
    if analysis:
        evaluator.set_analysis(node, analysis)
    _check_node(evaluator, node)
    results = []
    for frame, image in enumerate(_list_frames(source_frames), STILL_FRAME):
        pixels = evaluator.render(Request(node, frame)).parts[0].pixels()
        results.append(pixels[..., 0] if np.ndim(image) == 2 and pixels.shape[2] == 1 else pixels)
    if isinstance(source_frames, np.ndarray):
        return np.stack(results) if _is_shot(source_frames) else results[0]
    return results
