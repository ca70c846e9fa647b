"""The clip-art network's recipe."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.clipart import mixing
from acutance.core.clipart.network import CLASS_NAMES, REFERENCE_ERROR, ClipArtNetwork
from acutance.core.errors import AcutanceError
from acutance.training.clipart_examples import INPUT_SIZE, ClipArtExample, crop_drawing, crop_photograph
from acutance.training.drawings import (
    add_outlines,
    draw_lettering,
    rasterise_for_training,
    read_drawings,
    recolour_stroked_drawing,
)
from acutance.training.examples import Examples
from acutance.training.icons import draw_flat_icon, draw_shaded_icon
from acutance.training.image_library import ImageLibrary, find_image_files
from acutance.training.recipe import BankedRecipe

_DRAWINGS_PER_DRAW = 23
# This bounds memory.
_MAX_DRAWING_COUNT = 12000
# Generated icons for each drawing that is read.
_FLAT_ICON_RATIO = 0.02
_SHADED_ICON_RATIO = 0.07
# The fraction of examples with each subject. An outlined drawing is a flat one with outlines added, and a stroked
# one has its artist's own.
_SUBJECT_FRACTIONS = {"shaded": 0.08, "lettering": 0.07, "outlined": 0.24, "stroked": 0.16, "flat": 0.45}
# Weights in the loss, relative to the error of the output (crisp or smooth) that an example would be rendered with.
_OTHER_OUTPUT_WEIGHT = 0.4
_UNCERTAINTY_WEIGHT = 0.006
_CLASSIFICATION_WEIGHT = 0.012
# An imperceptible RGBA error. It keeps the gradients of the loss's root and of the uncertainty's log finite.
_ERROR_FLOOR = 0.004
# Photographs are rare in a batch, so they have this weight in the loss of their class.
_PHOTOGRAPH_WEIGHT = 4.0
# Photographs are downscaled, since a thumbnail is the hardest to distinguish from an icon.
_PHOTOGRAPH_SCALES = (0.5, 0.2, 0.08)


class ClipArtRecipe(BankedRecipe[ClipArtNetwork]):
    """Flat, outlined, stroked and shaded SVGs, and lettering; rendered or resized; JPEG and WebP; L1; SOAP."""

    network_class = ClipArtNetwork
    draws_per_step = 12
    is_capturable = False

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        drawings = list(islice(read_drawings(directories), _MAX_DRAWING_COUNT))
        if not drawings:
            raise AcutanceError(f"{', '.join(map(str, directories))}: no SVG drawings to train on")
        rng = np.random.default_rng(0)
        file_count = len(drawings)
        for draw_icon, ratio in (draw_flat_icon, _FLAT_ICON_RATIO), (draw_shaded_icon, _SHADED_ICON_RATIO):
            icons = [draw_icon(rng) for _ in range(2 + int(ratio * file_count))]
            drawings += filter(None, (rasterise_for_training(icon, rng) for icon in icons))
        self._flat_drawings = [drawing for drawing in drawings if drawing.is_flat and not drawing.is_stroked]
        self._stroked_drawings = [drawing for drawing in drawings if drawing.is_flat and drawing.is_stroked]
        self._shaded_drawings = [drawing for drawing in drawings if not drawing.is_flat]
        self._font_paths = sorted(path for directory in directories for path in directory.rglob("*.[ot]tf"))
        self._photographs = None
        if find_image_files(directories):
            self._photographs = ImageLibrary(directories, INPUT_SIZE, is_rgb=True, scales=_PHOTOGRAPH_SCALES)
        class_weights = [_PHOTOGRAPH_WEIGHT if name == "photograph" else 1 for name in CLASS_NAMES]
        self._class_weights = torch.tensor(class_weights, device=device)

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        examples = [self._draw_example(rng) for _ in range(_DRAWINGS_PER_DRAW)]
        if self._photographs:
            examples.append(crop_photograph(self._photographs, rng))
        sources, *targets = (np.array(column, np.float32, order="C") for column in zip(*examples, strict=True))
        # These two take most of an example's memory.
        features = (
            torch.from_numpy(maps).half()
            for maps in (mixing.compute_network_inputs(sources)[0], mixing.compute_jacobians(sources))
        )
        interior = slice(mixing.RADIUS, -mixing.RADIUS)
        return Examples(None, (*features, *map(torch.from_numpy, (sources[:, interior, interior], *targets))))

    def score_batch(self, network: ClipArtNetwork, examples: Examples) -> Tensor:
        inputs, colour_differences, colours, crisp, smooth, classes = (tensor.float() for tensor in examples.tensors)
        with self.use_bfloat16():
            prediction = network.run_with_gradients(inputs, colour_differences, colours)
        # The outermost pixels lack their neighbours' features.
        interior = np.s_[:, 1:-1, 1:-1]
        interior_2x = np.s_[:, 2:-2, 2:-2]
        crisp_residual = (prediction.crisp - crisp)[interior_2x]
        crisp_error = crisp_residual.abs().mean((1, 2, 3))
        smooth_error = (prediction.smooth - smooth)[interior_2x].abs().mean((1, 2, 3))
        is_shaded = classes[interior][..., CLASS_NAMES.index("shaded")].mean((1, 2)) > 0.1
        errors = torch.where(
            is_shaded,
            _OTHER_OUTPUT_WEIGHT * crisp_error + smooth_error,
            crisp_error + _OTHER_OUTPUT_WEIGHT * smooth_error,
        )
        residual_norm = crisp_residual.detach().square().sum(-1, keepdim=True).sqrt()
        expected_uncertainty = ((residual_norm + _ERROR_FLOOR) / REFERENCE_ERROR).log()
        uncertainty_errors = (prediction.log_uncertainty[interior_2x] - expected_uncertainty).abs().mean((1, 2, 3))
        classification_loss = functional.binary_cross_entropy_with_logits(
            prediction.class_logits[interior], classes[interior], pos_weight=self._class_weights
        )
        # The root keeps drawings that are too detailed for their resolution from dominating the loss.
        row_losses = (errors + _ERROR_FLOOR).sqrt() + _UNCERTAINTY_WEIGHT * uncertainty_errors
        # A photograph has no target images.
        row_weights = 1 - classes[:, 0, 0, CLASS_NAMES.index("photograph")]
        image_loss = (row_losses * row_weights).sum() / row_weights.sum()
        loss: Tensor = image_loss + _CLASSIFICATION_WEIGHT * len(CLASS_NAMES) * classification_loss
        return loss

    def _draw_example(self, rng: np.random.Generator) -> ClipArtExample:
        subject = rng.choice(list(_SUBJECT_FRACTIONS), p=list(_SUBJECT_FRACTIONS.values()))
        if subject == "lettering":
            return crop_drawing(draw_lettering(self._font_paths, rng), rng, is_degraded=rng.random() < 0.85)
        if subject == "stroked" and self._stroked_drawings:
            drawing = recolour_stroked_drawing(self._stroked_drawings[rng.integers(len(self._stroked_drawings))], rng)
        else:
            drawings = self._shaded_drawings if subject == "shaded" else self._flat_drawings
            drawing = drawings[rng.integers(len(drawings))]
            if subject in ("outlined", "stroked"):
                drawing = add_outlines(drawing, rng)
        return crop_drawing(drawing, rng, is_degraded=rng.random() < 0.22)
