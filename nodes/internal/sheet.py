"""The node behind `estimate --sheet`: a contact sheet of the measurements. Graph files cannot name it."""

import logging
from dataclasses import replace
from itertools import batched

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.estimation.summary import describe_region
from acutance.core.blind.shot import BACKGROUND, Shot
from acutance.core.colour import conversion
from acutance.core.comparison.crops import DETAIL, select_crops
from acutance.core.plate.layers import extract_beauty_rgba, picture_layer
from acutance.core.plate.model import Plate
from acutance.core.resize.plate_resizer import Resize
from acutance.kernels.space import Taps
from acutance.nodes.declaration import ImageNode
from acutance.nodes.upscale.estimate_kernel import EstimateKernel
from acutance.nodes.upscale.node import Upscale
from acutance.nodes.upscale.previews import SIGMA_RANGE, colourise_sigmas
from acutance.nodes.upscale.reporting import describe_shot_position

log = logging.getLogger(__name__)

# With more rows, the sheet would pass the height limit of JPEG.
_MAX_SHOT_COUNT = 120
# In pixels. The plate's crop fills one panel.
_PANEL_SIZE = 384
_CROP_SIZE = 96
_PANEL_GAP = 8
_LINE_HEIGHT = 18
_FONT_SIZE = 14
_KERNELS_PER_ROW = 6
_BACKGROUND_GREY = 0.12
_TEXT_COLOUR = (0.9, 0.9, 0.9)


class Sheet(ImageNode):
    """The sigma map, a crop before and after upscaling, and each region's kernel."""

    estimate: EstimateKernel

    def describe(self, frame: int) -> Plate:
        # The true size depends on the analysis, and every file format can hold it.
        return Plate.from_pixels(np.zeros((1, 1, 3), np.float32), conversion.DISPLAY)

    def render(self, frame: int) -> Plate:
        shot_file = self.estimate.shot
        if not shot_file.shots:
            rows = self._draw_rows(shot_file, frame)
        else:
            # Each shot's panels are joined into one row.
            rows = [
                [panel for row in self._draw_rows(shot, shot.frames.start, title) for panel in row]
                for index, shot in enumerate(shot_file.shots[:_MAX_SHOT_COUNT])
                for title in [describe_shot_position(shot_file, index) + "\n"]
            ]
        if len(shot_file.shots) > _MAX_SHOT_COUNT:
            log.warning("the sheet shows the first %d of %d shots", _MAX_SHOT_COUNT, len(shot_file.shots))
        return Plate.from_pixels(draw_contact_sheet(rows), conversion.DISPLAY)

    def _draw_rows(self, shot: Shot, frame: int, title: str = "") -> list[list[tuple[Pixels, str]]]:
        """Return rows of captioned panels for `shot`. `frame` is shown if none was measured."""
        frames = shot.measured_from.frames or (frame,)
        frame = frames[len(frames) // 2]
        plate = self.estimate.source.plate(frame)
        luma = _convert_for_display(plate, shot.exposure)[..., 1]
        crop = ",".join(map(str, select_crops(luma, _CROP_SIZE, _CROP_SIZE)[DETAIL]))
        top_row = [
            (self._draw_sigma_map(plate, frame), f"{title}sigmas: blue {SIGMA_RANGE[0]} to red {SIGMA_RANGE[1]}"),
            (self._render_crop(frame, crop, mix=0), "Lanczos"),
            (
                self._render_crop(frame, crop, mix=1),
                "\n".join(["Acutance", *describe_region(shot, BACKGROUND).split("; ")]),
            ),
        ]
        kernel_panels = [
            (
                draw_kernel(region.kernel.taps(), _PANEL_SIZE // 2),
                f"{name}\n" + str(region.kernel).replace("+", "\n+"),
            )
            for name, region in shot.regions.items()
        ]
        return [top_row, *map(list, batched(kernel_panels, _KERNELS_PER_ROW, strict=False))]

    def _draw_sigma_map(self, plate: Plate, frame: int) -> Pixels:
        """Return an sRGB panel of the mean sigma at each pixel of `plate`."""
        layer = picture_layer(plate)
        part = plate.parts[layer.part]
        field = self.estimate.compute_kernel_field(plate, layer, frame)
        sigmas = field.compute_sigmas(part.data_window.height, part.data_window.width)[..., :2].mean(2)
        # Zero is reserved for pixels outside the image, and a sharpened kernel's sigma can be zero.
        sigma_plate = Plate((replace(part, channels={"Y": sigmas.clip(SIGMA_RANGE[0])}),), conversion.DISPLAY)
        panel_sigmas = _convert_for_display(_fit_to_panel(sigma_plate))[..., 0]
        overview = _convert_for_display(_fit_to_panel(plate), self.estimate.get_frame_analysis(frame).shot.exposure)
        panel: Pixels = colourise_sigmas(panel_sigmas, overview.mean(2)) * (panel_sigmas > 0)[..., None]
        return panel

    def _render_crop(self, frame: int, crop: str, mix: float) -> Pixels:
        """Return an sRGB panel of `crop` upscaled with `mix`, and magnified by 2."""
        shared = {name: getattr(self.estimate, name) for name in ("source", "mattes", "layers", "weights", "device")}
        node = Upscale(**shared, estimate=self.estimate, crop=crop, mix=mix)
        return (
            _convert_for_display(node.plate(frame), self.estimate.get_frame_analysis(frame).shot.exposure)
            .repeat(2, 0)
            .repeat(2, 1)
        )


def draw_kernel(taps: Taps, size: int) -> Pixels:
    """Draw the central 16x16 of `taps` as an RGB image of `size` pixels: white where positive, blue where negative."""
    centre = taps[4:-4, 4:-4] / taps.max()
    image = centre.clip(0)[..., None] ** 0.6 + (-centre).clip(0)[..., None] ** 0.6 * np.array([0.2, 0.4, 1])
    return np.kron(image, np.ones((size // 16, size // 16, 1))).astype(np.float32)


def draw_contact_sheet(rows: list[list[tuple[Pixels, str]]]) -> Pixels:
    """Draw `rows` of (h, w, 3) images, each with its caption beneath, as one RGB image."""
    row_heights = [
        max(len(image) + _LINE_HEIGHT * len(caption.splitlines()) for image, caption in row) + 2 * _PANEL_GAP
        for row in rows
    ]
    sheet_width = max(sum(image.shape[1] + _PANEL_GAP for image, _ in row) for row in rows) + _PANEL_GAP
    sheet = oiio.ImageBuf(np.full((sum(row_heights) + _PANEL_GAP, sheet_width, 3), _BACKGROUND_GREY, np.float32))
    for row, top in zip(rows, np.cumsum([_PANEL_GAP, *row_heights]).tolist(), strict=False):
        left = _PANEL_GAP
        for image, caption in row:
            height, width, _ = image.shape
            sheet.set_pixels(oiio.ROI(left, left + width, top, top + height), np.ascontiguousarray(image, np.float32))
            for line_number, line in enumerate(caption.splitlines(), 1):
                text_y = top + height + _LINE_HEIGHT * line_number
                oiio.ImageBufAlgo.render_text(sheet, left, text_y, line, _FONT_SIZE, "", _TEXT_COLOUR)
            left += width + _PANEL_GAP
    return np.asarray(sheet.get_pixels(oiio.FLOAT), np.float32).clip(0, 1)


def _fit_to_panel(plate: Plate) -> Plate:
    return Resize.for_scale_or_format(plate, 1, f"{_PANEL_SIZE}x{_PANEL_SIZE}").apply(plate)


def _convert_for_display(plate: Plate, exposure: float = 0) -> Pixels:
    """Return the beauty of `plate` over its display window, as sRGB. `exposure` is ignored if it is display-encoded."""
    rgb = np.nan_to_num(extract_beauty_rgba(conversion.convert_inks_to_rgb(plate), plate.display_window)[..., :3])
    if conversion.get_transfer_type(plate.colorspace) == "display":
        return rgb
    linear_rgb = conversion.convert_pixels(rgb, plate.colorspace, conversion.LINEAR) * np.float32(2**-exposure * 0.7)
    return conversion.convert_pixels(linear_rgb, conversion.LINEAR, conversion.DISPLAY).clip(0, 1)
