"""The method of Yang et al. 2023, which upscales an anti-aliased image in the artist's original colours."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart import classification, label_cleanup, seeds
from acutance.core.clipart.colours import compute_distance
from acutance.core.clipart.labelling import LabelCandidates, Labels, solve_graph_cut
from acutance.core.clipart.limits import MAX_COLOURS, MAX_PIXELS, ArtworkKind
from acutance.core.clipart.matching import count_colours, find_nearest_colours
from acutance.core.clipart.network import ClipArtNetwork
from acutance.core.clipart.palette_extension import extend_palette
from acutance.core.clipart.prediction import Prediction, estimate_background_colour, predict_image
from acutance.core.clipart.shapes import Shapes

NO_COLOURS = np.zeros((0, 4), np.float32)
# An image is shaded art, not flat art with a gradient, if more than this fraction of its foreground is shaded.
_MIN_SHADED_FRACTION = 0.5
# So is a compressed image, if more than this fraction is uneven. It was tuned empirically: a smaller value classifies
# flat art of similar colours as shaded.
_MIN_UNEVEN_FRACTION = 0.03
# In RGBA: a pixel further than this from the background colour is foreground.
_MIN_FOREGROUND_DISTANCE = 0.04
# In stops: up to this far above a power of two, a resize is as good as another pass of the network, and far cheaper.
_MAX_RESIZE_STOPS = 0.3
# A large image is classified on a grid of this many patches in x and y, each this many pixels square.
_PATCH_GRID_SIZE = 5
_PATCH_SIZE = 40
# Outlines are traced at 4x in an image of up to this many pixels, and otherwise at 2x.
_MAX_PIXELS_FOR_4X_TRACING = 512 * 512


@dataclass(frozen=True)
class Artwork:
    """One image and the intermediate results of the clip-art method, each of which is computed once.

    `image` is (h, w, 4) premultiplied, sRGB-encoded RGBA. `simplify` is from 0, most detail, to 1, cleanest.
    `classifier`, if given, supplies the uncertainty and the class probabilities in place of `network`.
    """

    image: Pixels
    network: ClipArtNetwork
    simplify: float = 0.5
    classifier: ClipArtNetwork | None = None

    @cached_property
    def prediction(self) -> Prediction:
        return self._predict(self.image)

    def _predict(self, image: Pixels) -> Prediction:
        prediction = predict_image(self.network, image)
        if self.classifier is None:
            return prediction
        return replace(predict_image(self.classifier, image), crisp=prediction.crisp, smooth=prediction.smooth)

    # Classification.

    @cached_property
    def is_pixel_art(self) -> bool:
        return classification.is_pixel_art(self.image)

    @cached_property
    def is_photograph(self) -> bool:
        # The network's receptive field is too small to distinguish a broad gradient from a photograph's sky.
        if self.is_pixel_art or not classification.has_texture(self.image):
            return False
        if min(self.image.shape[:2]) < 2 * _PATCH_GRID_SIZE * _PATCH_SIZE:
            return bool(self.prediction.photograph.mean() > 0.5)
        # A large image is classified on a grid of patches, so that it is rejected quickly.
        rows, columns = (
            ((np.arange(_PATCH_GRID_SIZE)[:, None] + 0.5) * size / _PATCH_GRID_SIZE).astype(int)
            + np.arange(_PATCH_SIZE)
            - _PATCH_SIZE // 2
            for size in self.image.shape[:2]
        )
        return bool(self._predict(self.image[np.ix_(rows.ravel(), columns.ravel())]).photograph.mean() > 0.5)

    @cached_property
    def _foreground_mask(self) -> seeds.Mask:
        return compute_distance(self.image, estimate_background_colour(self.image)) > _MIN_FOREGROUND_DISTANCE

    @cached_property
    def is_compressed(self) -> bool:
        """Whether the image had lossy compression, so that its flat areas are only nearly constant."""
        return bool(self._foreground_mask.any() and self.prediction.compressed[self._foreground_mask].mean() > 0.5)

    @cached_property
    def shading_mask(self) -> seeds.Mask:
        """An (h, w) mask of the gradients and soft shadows."""
        return classification.find_shaded_areas(self.prediction.shaded)

    @cached_property
    def kind(self) -> ArtworkKind:
        if self.is_pixel_art:
            return "pixels"
        is_shaded = (
            self.shading_mask.any()
            and self.shading_mask[self._foreground_mask].sum() > _MIN_SHADED_FRACTION * self._foreground_mask.sum()
        )
        return "shaded" if is_shaded or len(self._default_flat_colours) == MAX_COLOURS or self._is_uneven else "flat"

    @property
    def _is_uneven(self) -> bool:
        """Whether compression hides gradients from the network, whose receptive field covers too little of them."""
        if not self.is_compressed:
            return False
        denoised = self.prediction.smooth[::2, ::2]
        return (
            classification.compute_uneven_fraction(
                denoised, self.estimate_palette(), self._foreground_mask & ~self.shading_mask
            )
            > _MIN_UNEVEN_FRACTION
        )

    # Palettes.

    @cached_property
    def _seed_colours(self) -> Pixels:
        return self.image[seeds.find_seeds(self.image, self.prediction.crisp) & ~self.shading_mask]

    @cached_property
    def _default_flat_colours(self) -> Pixels:
        return self._find_patch_colours(NO_COLOURS)

    def find_flat_colours(self, known_colours: Pixels = NO_COLOURS, min_pixels: int | None = None) -> Pixels:
        """Return an (n, 4) palette: `known_colours`, then the colours of flat patches of at least `min_pixels`."""
        return (
            self._find_patch_colours(known_colours, min_pixels)
            if len(known_colours) or min_pixels
            else self._default_flat_colours
        )

    def _find_patch_colours(self, known_colours: Pixels, min_pixels: int | None = None) -> Pixels:
        # Compression leaves small patches of false colours.
        large_patch_pixels = max(seeds.LARGE_PATCH_PIXELS, int(seeds.LARGE_PATCH_FRACTION * len(self._seed_colours)))
        min_pixels = min_pixels or (large_patch_pixels if self.is_compressed else 1)
        return seeds.find_patch_colours(
            self._seed_colours, known_colours, is_compressed=self.is_compressed, min_pixels=min_pixels
        )

    def estimate_palette(self, known_colours: Pixels = NO_COLOURS, *, quantise_gradients: bool = False) -> Pixels:
        """Return an (n, 4) palette: `known_colours`, then any others that the image needs.

        `quantise_gradients` also adds enough colours to divide its gradients into bands.
        """
        ignores_shading = self.shading_mask.any() and not quantise_gradients
        is_ignored = self.shading_mask.repeat(2, 0).repeat(2, 1) if ignores_shading else None
        return extend_palette(
            self.find_flat_colours(known_colours),
            self.image,
            self.prediction,
            is_ignored=is_ignored,
            is_compressed=self.is_compressed,
            simplify=self.simplify,
        )

    def list_all_colours(self, known_colours: Pixels = NO_COLOURS) -> Pixels:
        """Return the palette of pixel art: `known_colours`, then all the image's others, up to `MAX_COLOURS`."""
        image_colours = count_colours(self.image.reshape(-1, 4))[0]
        new_colours = (
            image_colours[find_nearest_colours(image_colours, known_colours)[1] > 1e-6]
            if len(known_colours)
            else image_colours
        )
        return np.concatenate([known_colours, new_colours])[:MAX_COLOURS]

    # Upscaling.

    def predict_at_scale(self, scale: float) -> Prediction:
        """Return the prediction at the power of two that suits `scale`, which is at least 2."""
        prediction = self.prediction
        for _ in range(math.ceil(math.log2(scale) - _MAX_RESIZE_STOPS) - 1):
            if 4 * prediction.uncertainty.size > MAX_PIXELS:
                break
            # The anti-aliased 2x image is the kind of input that the network was trained on.
            prediction = self._predict(prediction.smooth)
        return prediction

    def compute_labels(self, palette: Pixels, prediction: Prediction | None = None) -> Labels:
        """Return indices into `palette`, at the size of `prediction`, by default 2x."""
        candidates = LabelCandidates.from_prediction(prediction or self.prediction, palette)
        labels = label_cleanup.merge_regions(solve_graph_cut(candidates, self.simplify), candidates, self.simplify)
        return label_cleanup.smooth_boundaries(labels, candidates, self.simplify)

    def trace_shapes(self, palette: Pixels) -> Shapes:
        """Return the outlines of the colours in `palette`, in pixels of the image."""
        scale = 4 if self.image[..., 0].size <= _MAX_PIXELS_FOR_4X_TRACING else 2
        prediction = self.predict_at_scale(scale)
        shapes = Shapes.from_labels(self.compute_labels(palette, prediction), palette, prediction.smooth)
        return replace(shapes.transform(1 / scale, 1 / scale), pixel_size=1)
