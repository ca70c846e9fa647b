"""Refining a kernel with the discriminator, on a few of a region's most detailed patches.

The discriminator predicts D, the error in the generator's output that a wrong kernel causes. With J the Jacobian of
that output along a few directions in kernel space, a step is the least-squares solution of `J step = D`. Where the
discriminator is uncertain it predicts zero, so the kernel is unchanged. The paper instead minimises the norm of D,
which also converges to kernels about which the discriminator is merely uncertain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.window import Window
from acutance.core.blind.estimation.cells import CellGrid
from acutance.core.blind.networks.discriminator import Discriminator
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.physics.operators import Operators, PeriodicBlur, crop_margin
from acutance.core.blind.shot import Region
from acutance.core.system.progress import report_progress
from acutance.kernels.fit import fit_kernel
from acutance.kernels.space import DEFAULT_RADIUS, Kernel, Taps, apply_unsharp_mask, convolve_with_gaussians

# The maximum number of patches, and their size in cells. The time of every step grows with both.
_MAX_PATCH_COUNT = 8
_PATCH_SIZE = 7
# In plate pixels: the margin that is ignored, because patches wrap around and the seam is not a real edge.
_PATCH_MARGIN = 8
# Gaussians, as two sigmas and an angle, whose linear combinations soften or sharpen a kernel along any axis.
_GAUSSIAN_BASIS = np.array([(0.8, 0.45, angle) for angle in (0, 60, 120)])
# The finite-difference step for the Jacobian, as a fraction of each direction.
_DIFFERENCE_STEP = 0.1
# The relative ridge term, which suppresses steps that have little visible effect.
_RIDGE = 0.02
# A step is significant if at least this many patches gain, by this many standard errors. The threshold is high because
# the errors of one scene's patches are correlated: steps below it lose on average.
_MIN_PATCH_COUNT = 3
_MIN_STANDARD_ERRORS = 9.0
# In encoded units: a step that changes the image by less than this standard deviation is not taken.
_INVISIBLE_ERROR = 0.001


@dataclass(frozen=True)
class KernelRefiner:
    """Adjusts a region's kernel to cancel the error that the discriminator predicts."""

    generator: Generator
    discriminator: Discriminator
    transform: ValueTransform

    @torch.no_grad()
    def refine_kernel(self, region: Region, frames: Sequence[CellGrid], region_index: int, max_steps: int) -> Kernel:
        """Return the kernel of `region` after at most `max_steps`, stopping at the first that is not significant."""
        patches = _select_patches(frames, region_index, self.transform)
        taps = region.kernel.taps()
        step_count = 0
        while step_count < max_steps and (step := self._compute_step(patches, taps, region)) is not None:
            report_progress(step_count / max_steps)
            taps = taps + step
            step_count += 1
        return fit_kernel(taps) if step_count else region.kernel

    def _compute_step(self, patches: Tensor, taps: Taps, region: Region) -> Taps | None:
        """Return the step to add to `taps`, or None if its gain on `patches` is not significant."""
        if len(patches) < _MIN_PATCH_COUNT:
            return None
        in_light = self.transform.in_light

        def build_blur(assumed_taps: Taps) -> PeriodicBlur:
            operators = Operators.build(
                torch.from_numpy(assumed_taps).to(patches)[None],
                patches.new_tensor([region.effective_noise]),
                patches.new_tensor([in_light], dtype=torch.bool),
                patches.new_tensor([region.uncertainty]),
            )
            return PeriodicBlur(operators[torch.zeros(len(patches), dtype=torch.long)])

        def flatten_interior(phases: Tensor) -> np.ndarray:
            return crop_margin(phases, min(_PATCH_MARGIN, patches.shape[-1] // 4)).flatten(1).double().cpu().numpy()

        def compute_derivative(direction: Taps) -> np.ndarray:
            phases, _ = self.generator(patches, build_blur(taps + _DIFFERENCE_STEP * direction), in_light=in_light)
            return np.asarray((flatten_interior(phases) - output) / _DIFFERENCE_STEP)

        softened = convolve_with_gaussians(np.stack([taps] * len(_GAUSSIAN_BASIS)), _GAUSSIAN_BASIS)
        directions = np.stack([*softened, apply_unsharp_mask(taps, 1, DEFAULT_RADIUS)]) - taps
        predictions = self.discriminator(self.generator, patches, build_blur(taps), in_light=in_light)
        predicted_error, output = map(flatten_interior, predictions)
        jacobian = np.stack([compute_derivative(direction) for direction in directions], 1)
        coefficients = _solve_cross_validated(jacobian, predicted_error)
        return None if coefficients is None else np.tensordot(coefficients, directions, 1)


def _solve_cross_validated(jacobian: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return the least-squares coefficients of (patches, directions, pixels) `jacobian` for (patches, pixels) `target`.

    Return None unless the mean gain in leave-one-out cross-validation over the patches is significant.
    """
    grams = jacobian @ jacobian.mT
    projections = jacobian @ target[..., None]
    identity = np.eye(grams.shape[-1])

    def solve_ridge(gram: np.ndarray, projection: np.ndarray) -> np.ndarray:
        return np.linalg.solve(gram * (1 + _RIDGE * identity) + 1e-12 * identity, projection)

    held_out = solve_ridge(grams.sum(0) - grams, projections.sum(0) - projections)
    gains = (held_out.mT @ (2 * projections - grams @ held_out)).ravel() / target.shape[1]
    threshold = max(_MIN_STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5, _INVISIBLE_ERROR**2)
    return solve_ridge(grams.sum(0), projections.sum(0))[:, 0] if gains.mean() > threshold else None


def _select_patches(frames: Sequence[CellGrid], region_index: int, transform: ValueTransform) -> Tensor:
    """Return the (n, 1, size, size) encoded patches of a region that have the most contrast, with little overlap."""
    size = min(_PATCH_SIZE, *((length + 1) // 2 for cells in frames for length in cells.contrast.shape))
    candidates = []
    for cells in frames:
        scores = functional.avg_pool2d((cells.weights[region_index] * cells.contrast)[None], size, 1)[0]
        for _ in range(_MAX_PATCH_COUNT):
            row, column = divmod(int(scores.argmax()), scores.shape[1])
            lumas = cells.crop_lumas(Window(column, row, size, size))[0]
            candidates.append((float(scores[row, column]), cells.sample.encode_luma(lumas, transform)))
            scores[max(row - size + 2, 0) : row + size - 1, max(column - size + 2, 0) : column + size - 1] = 0
    ranked = sorted(candidates, key=lambda candidate: -candidate[0])
    return torch.stack([patch for score, patch in ranked[:_MAX_PATCH_COUNT] if score > 0])
