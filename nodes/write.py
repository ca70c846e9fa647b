"""The Write node."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import model_validator

from acutance.core.arrays.window import Window
from acutance.core.colour.display_view import DisplayView
from acutance.core.errors import AcutanceError
from acutance.core.io.stills.conform import Depth
from acutance.core.plate.model import Plate
from acutance.core.system.path_status import is_directory
from acutance.nodes.declaration import File, ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import Output, Runtime
from acutance.nodes.framework.parameters import ColourSpace, FrameRange, Rate
from acutance.nodes.framework.request import Request
from acutance.nodes.sinks.factory import create_sink
from acutance.nodes.sinks.frame_sink import FrameSink, SinkOptions

if TYPE_CHECKING:
    from acutance.core.clipart.shapes import Shapes


class Write(ImageNode):
    """Writes stills, a sequence, a movie or clip-art as SVG, atomically, and passes its input on.

    A file of the source's type keeps the source's colour space, pixel types, compression and metadata. Another type
    gets the space that is usual for it: linear for EXR, Cineon log for DPX, sRGB for the rest. A movie made from
    a movie keeps its codec, depth, alpha, tags, timing, audio, subtitles, chapters and timecode.
    """

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """The image to write."""
    file: Annotated[File, Output]
    """A still, a movie, or a sequence with `####`, `%04d` or `$F4` for the frame. Missing directories are
    created. In a directory, ending in `/`, the file is named after the input."""
    colorspace: ColourSpace | None = None
    """The colour space to convert to and write, where the next program expects another than the usual one."""
    ocio_view: str | None = None
    """An OpenColorIO view to apply, or `default` for the config's own, as for a review copy of a scene-linear plate.
    Without one, highlights above 1 are clipped in a display-encoded file."""
    ocio_display: str | None = None
    """The OpenColorIO display whose view is applied. By default the config's default one."""
    depth: Depth | None = None
    """The pixel type to write. Fewer bits give smaller files, and may band or clip. Data layers keep their own."""
    compression: str | None = None
    """The compression to write, such as `piz`, `dwaa:45` or `jpeg:90`, or a movie's codec, such as `prores:4444` or
    `h264:16`. Lossy ones suit previews, since they soften the finest detail. Parts with data layers stay lossless."""
    frame_range: Annotated[FrameRange | None, Runtime] = None
    """The frames to write, such as `1001-1100`, where this output covers less than its input. `--frames` chooses among
    them."""
    fps: Rate | None = None
    """A movie's frames a second, such as `24`, `23.976` or `30000/1001`. By default the source's. Every frame is kept,
    so another rate plays faster or slower. With it, a PNG or a WebP with no frame number is an animation."""
    alpha: bool = True
    """Keep alpha in a movie, and reject a codec that has none. Without it the image is composited over black."""
    only_picture: bool = False
    """Omit the source movie's audio, subtitles and chapters."""

    @model_validator(mode="after")
    def _check_view_or_colorspace(self) -> Self:
        if self.colorspace and (self.ocio_view or self.ocio_display):
            raise ValueError(f"give a colorspace ({self.colorspace}) or an ocio_view and ocio_display, not both")
        return self

    @property
    @memoised
    def sink(self) -> FrameSink:
        """The destination of this node's frames, of which each evaluator has one."""
        has_view = self.ocio_view or self.ocio_display
        view = DisplayView.from_names(self.ocio_display, self.ocio_view) if has_view else None
        options = SinkOptions(
            file=self.file,
            colorspace=view.colorspace if view else self.colorspace,
            view=view,
            depth=self.depth,
            compression=self.compression,
            fps=self.fps,
            alpha=self.alpha,
            only_picture=self.only_picture,
        )
        return create_sink(self, options)

    def check(self) -> None:
        self.sink.check_options()
        if is_directory(self.file):
            raise AcutanceError(f"{self.file}: is a directory; end its name with / to write into it")

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        self.sink.check_plate(plate)
        return plate

    def needs(self, request: Request) -> list[Request]:
        return [request.forward_to(self.source)]

    def render(self, frame: int) -> Plate:
        return self.source.plate(frame)

    def render_shapes(self, frame: int) -> Shapes | None:
        return self.source.get_shapes(frame)

    def render_window(self, frame: int, window: Window) -> Plate:
        return self.source.plate(frame, window)
