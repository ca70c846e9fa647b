"""The crops, measurements and scores of one shot, under each setting."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.blind.estimation.summary import describe_region
from acutance.core.colour.conversion import get_transfer_type
from acutance.core.comparison.crops import GRID_SIZE, select_crops
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import picture_layer
from acutance.core.plate.model import Plate
from acutance.core.plate.orientation import get_pixel_aspect
from acutance.core.system.utf8 import escape_invalid_utf8
from acutance.nodes.comparison.forecast import Loop
from acutance.nodes.comparison.images import Viewer, encode_image
from acutance.nodes.comparison.original import Original
from acutance.nodes.comparison.report import CropReport, EncodedImage, RegionReport, ResultReport, ShotReport
from acutance.nodes.comparison.samples import create_lanczos_node, create_sample_node
from acutance.nodes.internal.sheet import draw_kernel
from acutance.nodes.upscale.crop import locate_crop
from acutance.nodes.upscale.node import Upscale

# In pixels of the result, at a scale of 2 or more.
_CROP_WIDTH = 288
_CROP_HEIGHT = 224
_MIN_CROP_SIZE = 48
_LOOP_LENGTH = 4
_KERNEL_IMAGE_SIZE = 16
# Results that are worse than Lanczos are several times as common below this.
_LOW_CONFIDENCE = 0.8


@dataclass(frozen=True, kw_only=True)
class ShotRenderer:
    """Renders samples of the shots of the input `path`. `nodes` has each setting's node by name, the command's first.

    `crop` is the one crop to show, as in Upscale's parameter, in place of those that are selected.
    """

    path: Path
    nodes: dict[str, Upscale]
    viewer: Viewer
    original: Original | None
    crop: str | None

    def render_shot(self, frames: Sequence[int]) -> tuple[ShotReport, list[Loop]]:
        """Return the report for the shot that has `frames`, and the loop of each setting."""
        base = next(iter(self.nodes.values()))
        loop_start = max(len(frames) - _LOOP_LENGTH, 0) // 2
        loop_frames = list(frames[loop_start : loop_start + _LOOP_LENGTH])
        frame = loop_frames[len(loop_frames) // 2]
        plate = _read_through(base, loop_frames[0], frame)
        display = plate.display_window
        windows = self._select_windows(base, plate, frame)
        crops = [
            CropReport(
                name=name,
                **window.translate(-display.x, -display.y)._asdict(),
                frames=[frame] if index else loop_frames,
            )
            for index, (name, window) in enumerate(windows.items())
        ]
        results = []
        loops = []
        for name, node in self.nodes.items():
            result, loop = self._render_setting(name, node, frame, dict(zip(windows.values(), crops, strict=True)))
            results.append(result)
            loops.append(loop)
        report = ShotReport(
            file=escape_invalid_utf8(self.path),
            first_frame=frames[0] if base.frames else None,
            last_frame=frames[-1] if base.frames else None,
            frame=frame,
            width=display.width,
            height=display.height,
            pixel_aspect=get_pixel_aspect(plate.parts[0]),
            uses_view=self.viewer.uses_view(plate.colorspace),
            crops=crops,
            results=results,
            warnings=_list_confidence_warnings(results[0].regions),
            images={"overview": self.viewer.draw_overview(plate)},
        )
        return report, loops

    def _select_windows(self, node: Upscale, plate: Plate, frame: int) -> dict[str, Window]:
        """Return the windows of `plate`, which is `frame` of the source of `node`, to show."""
        if self.crop:
            return {"crop": locate_crop(self.crop, plate)}
        layer = picture_layer(plate)
        part = plate.parts[layer.part]
        visible = part.data_window.intersect(plate.display_window)
        visible = plate.display_window if visible.is_empty else visible
        luma = np.nan_to_num(part.get_plane(layer.channels[len(layer.channels) // 2], visible))
        if get_transfer_type(plate.colorspace) == "linear":
            luma = (luma * np.float32(2 ** -node.get_frame_analysis(frame).shot.exposure)).clip(0, 1) ** (1 / 2.2)
        scale = max(2, node.description(frame).display_window.height / plate.display_window.height)
        width, height = (
            max(_MIN_CROP_SIZE, round(size / scale / GRID_SIZE) * GRID_SIZE) for size in (_CROP_WIDTH, _CROP_HEIGHT)
        )
        crops = select_crops(luma.clip(0, 1), width, height)
        return {name: window.translate(visible.x, visible.y) for name, window in crops.items()}

    def _render_setting(
        self, name: str, node: Upscale, frame: int, crops: dict[Window, CropReport]
    ) -> tuple[ResultReport, Loop]:
        original = self.original if self.original and self.original.has_size_of(node, frame) else None
        images = []
        loops = []
        for window, crop in crops.items():
            sample_node = create_sample_node(node, window, frame)
            loops.append(_render_loop(sample_node, window, crop.frames))
            results = loops[-1].results
            lanczos_plates = map(create_lanczos_node(sample_node).plate, crop.frames)
            crop_images: dict[str, list[EncodedImage]] = {
                "result": list(map(self.viewer.draw_plate, results)),
                "lanczos": list(map(self.viewer.draw_plate, lanczos_plates)),
            }
            if original:
                crop_images["original"] = [
                    self.viewer.draw_plate(*original.read_window(node, each, results[0].display_window))
                    for each in crop.frames
                ]
            images.append(crop_images)
        display = node.description(frame).display_window
        report = ResultReport(
            setting=name,
            width=display.width,
            height=display.height,
            regions=_describe_regions(node, frame),
            scores=original.score_frame(node, frame) if original else None,
            images=images,
        )
        return report, loops[0]


def _render_loop(node: Upscale, window: Window, frames: list[int]) -> Loop:
    results = []
    durations = []
    for frame in frames:
        start = time.perf_counter()
        results.append(node.plate(frame))
        durations.append(time.perf_counter() - start)
    # The first frame also loads the networks, and prepares all its neighbours.
    return Loop(frames, window, results, float(np.median(durations[1:] or durations)))


def _read_through(node: Upscale, first_frame: int, frame: int) -> Plate:
    """Return `frame` of the source of `node`. First cache a movie's frames for a loop from `first_frame`, in order."""
    if node.source.description(frame).is_movie_frame:
        for earlier_frame in node.list_frames(range(first_frame - node.neighbours, frame)):
            # The error recurs if that frame is shown.
            with suppress(AcutanceError):
                node.source.plate(earlier_frame)
    return node.source.plate(frame)


def _describe_regions(node: Upscale, frame: int) -> list[RegionReport]:
    analysis = node.get_frame_analysis(frame)
    return [
        RegionReport(
            name=name,
            description=describe_region(analysis.shot, name),
            kernel=str(region.kernel),
            noise=region.noise,
            confidence=region.confidence,
            images={"kernel": encode_image(draw_kernel(analysis.compute_taps(name), _KERNEL_IMAGE_SIZE))},
        )
        for name, region in analysis.shot.regions.items()
    ]


def _list_confidence_warnings(regions: Sequence[RegionReport]) -> list[str]:
    return [
        f"the kernel{f' of {region.name}' if len(regions) > 1 else ''} has a low confidence, {region.confidence:.2f}; "
        "look for halos, and consider --mix or --kernel"
        for region in regions
        if region.confidence and region.confidence < _LOW_CONFIDENCE
    ]
