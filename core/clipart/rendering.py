"""Rendering artwork onto a target pixel grid, by the method that suits its kind."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.limits import ArtworkKind
from acutance.core.clipart.matching import find_nearest_colours
from acutance.core.clipart.method import Artwork
from acutance.core.clipart.shapes import Shapes
from acutance.core.compiled.resample import Resampler, resample, resample_nearest
from acutance.kernels.filters import Curve


@dataclass(frozen=True)
class TargetGrid:
    """The centres of the target's `rows` and `columns`, as fractional indices into the image, and the two scales."""

    rows: Curve
    columns: Curve
    scale_x: float
    scale_y: float

    def compute_positions(self, factor: int) -> tuple[Curve, Curve]:
        """Return the rows and columns as fractional indices into the image upscaled by `factor`."""
        return (self.rows + 0.5) * factor - 0.5, (self.columns + 0.5) * factor - 0.5


@dataclass(frozen=True)
class ArtworkRenderer:
    """Renders one `artwork`. `palette` holds its flat colours, the only ones used unless `keeps_shading` is set."""

    artwork: Artwork
    kind: ArtworkKind
    palette: Pixels
    keeps_shading: bool

    def trace_shapes(self) -> Shapes:
        """Return the outlines, in pixels of the image. Any shading is quantised into bands."""
        if self.kind == "pixels":
            return Shapes.from_square_pixels(find_nearest_colours(self.artwork.image, self.palette)[0], self.palette)
        has_bands = self.keeps_shading and (self.kind == "shaded" or self.artwork.shading_mask.any())
        palette = self.artwork.estimate_palette(self.palette, quantise_gradients=True) if has_bands else self.palette
        return self.artwork.trace_shapes(palette)

    def render_planes(self, grid: TargetGrid, to_planes: Callable[[Pixels], Pixels], *, antialias: bool) -> Pixels:
        """Return the (channels, h, w) result. `to_planes` converts (..., 4) colours to (channels, ...) values."""
        if self.kind == "shaded":
            return self._render_continuous(grid, to_planes, antialias=antialias)
        if self.kind == "pixels" and self.keeps_shading and not antialias:
            return np.stack(
                [resample_nearest(plane, *grid.compute_positions(1)) for plane in to_planes(self.artwork.image)]
            )
        flat = self._render_flat(grid, to_planes(self.palette), antialias=antialias)
        if self.kind == "flat" and self.keeps_shading and self.artwork.shading_mask.any():
            is_shaded = resample_nearest(self.artwork.shading_mask, *grid.compute_positions(1))
            np.copyto(flat, self._render_continuous(grid, to_planes, antialias=antialias), where=is_shaded)
        return flat

    def _render_flat(self, grid: TargetGrid, colours: Pixels, *, antialias: bool) -> Pixels:
        """Return the image in only the palette's (channels, n) `colours`."""
        if self.kind == "flat" and not antialias and grid.scale_x == grid.scale_y == 2:
            return colours.take(
                resample_nearest(self.artwork.compute_labels(self.palette), *grid.compute_positions(2)), 1
            )
        shapes = replace(replace(self, keeps_shading=False).trace_shapes(), palette=colours.T)
        offset_x = 0.5 - (grid.columns[0] + 0.5) * grid.scale_x
        offset_y = 0.5 - (grid.rows[0] + 0.5) * grid.scale_y
        shapes = shapes.transform(grid.scale_x, grid.scale_y, offset_x, offset_y)
        return shapes.rasterise(len(grid.rows), len(grid.columns), antialias=antialias)

    def _render_continuous(self, grid: TargetGrid, to_planes: Callable[[Pixels], Pixels], *, antialias: bool) -> Pixels:
        """Return the network's image without a palette, which preserves gradients."""
        image = self.artwork.image
        prediction = self.artwork.predict_at_scale(max(grid.scale_x, grid.scale_y))
        upscaled = _clip_to_valid_range(prediction.smooth if antialias else prediction.crisp, image)
        # Emission with low alpha is very large once it is unpremultiplied and linearised, so it is clipped again.
        planes = np.minimum(to_planes(upscaled), to_planes(image).max(initial=1))
        factor = len(upscaled) // len(image)
        positions = grid.compute_positions(factor)
        if not antialias or grid.scale_x == grid.scale_y == factor:
            return np.stack([resample_nearest(plane, *positions) for plane in planes])
        # Lanczos would ring at edges this sharp, so it is clipped to the range of the nearest pixels.
        bilinear = Resampler(upscaled.shape[:2], *positions, "triangle")
        return np.stack(
            [
                resample(plane, *positions, "lanczos").clip(
                    bilinear.compute_minimum(plane), -bilinear.compute_minimum(-plane)
                )
                for plane in planes
            ]
        )


def _clip_to_valid_range(upscaled: Pixels, image: Pixels) -> Pixels:
    """Return `upscaled` with alpha in 0..1, and colour no darker, or brighter for its alpha, than `image` allows."""
    alpha = upscaled[..., 3:].clip(0, 1)
    max_emission = (image[..., :3] - image[..., 3:]).max(initial=0)
    return np.concatenate([upscaled[..., :3].clip(image.min(initial=0), alpha + max_emission), alpha], -1)
