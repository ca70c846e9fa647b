"""Refining a deblurred image at the plate's size, so that its blur fits the plate.

With K the blur and W its Wiener filter, each iteration takes the data step `x += W (y - K x)`, and then removes the
noise and ringing which that adds with a guided filter. As in the generator, K acts on working values, and the residual
is measured in encoded ones. Images are (channels, h, w).
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from acutance.core.arrays.luma import compute_luma
from acutance.core.blind.physics.encoding import KNEE, ValueTransform
from acutance.core.blind.physics.wide_blur import WideBlur
from acutance.core.compiled.neighbourhood import compute_local_mean
from acutance.core.system.progress import report_progress

# Luma has nearly all the detail, and takes a third of the time, so it has most of the iterations.
_LUMA_ITERATION_COUNT = 6
_COLOUR_ITERATION_COUNT = 2
# In encoded units: the largest data step, and the local deviation below which the guided filter smooths.
_MAX_STEP = 0.15
_SMOOTHED_DEVIATION = 0.02
# In light, a step is exponential. It is damped at a pixel of over this multiple of its blurred value, or would diverge.
_MAX_UNDAMPED_RATIO = 2.0


@dataclass(frozen=True, kw_only=True)
class Deconvolver:
    """Fits images to the encoded `plate`, which is evidence in proportion to the (h, w) mask `is_known`.

    Other pixels, such as the padding beyond a frame's edge, are free to take any value, so that edge does not ring.
    `filter_radius` is the guided filter's, in pixels.
    """

    blur: WideBlur
    transform: ValueTransform
    plate: Tensor
    is_known: Tensor
    filter_radius: int

    def refine_image(self, encoded: Tensor) -> Tensor:
        """Return a better fit than the `encoded` estimate of the sharp image."""
        luma = self._compute_encoded_luma(encoded)
        luma_deconvolver = replace(self, plate=self._compute_encoded_luma(self.plate))
        encoded = encoded + (luma_deconvolver._iterate(luma, _LUMA_ITERATION_COUNT) - luma)
        return self._iterate(encoded, _COLOUR_ITERATION_COUNT)

    def compute_residual(self, encoded: Tensor) -> Tensor:
        """Return the part of the plate that the blur of the `encoded` image does not explain."""
        return self.plate - self.transform.encode(self.blur.apply(self.transform.decode(encoded)))

    def _compute_encoded_luma(self, encoded: Tensor) -> Tensor:
        return self.transform.encode(compute_luma(self.transform.decode(encoded)[None]))[0]

    def _iterate(self, encoded: Tensor, iteration_count: int) -> Tensor:
        floor = self.plate.min().clamp(max=0)
        for index in range(iteration_count):
            report_progress(index / iteration_count)
            working = self.transform.decode(encoded)
            predicted = self.blur.apply(working)
            step = self.blur.invert((self.plate - self.transform.encode(predicted)).mul_(self.is_known))
            if self.transform.in_light:
                ratio = predicted.abs_().add_(KNEE).div_(working.abs_().add_(KNEE))
                step *= ratio.mul_(_MAX_UNDAMPED_RATIO).clamp_(max=1)
            encoded = _apply_guided_filter(
                step.clamp_(-_MAX_STEP, _MAX_STEP).add_(encoded).clamp_(min=floor), self.filter_radius
            )
        return encoded


def _apply_guided_filter(images: Tensor, radius: int) -> Tensor:
    """Return `images` as a local linear function of their luma (He et al. 2010), within `radius` pixels."""
    guide = compute_luma(images[None])[0]
    guide_mean = compute_local_mean(guide, radius)
    variance = compute_local_mean(guide.square(), radius).addcmul_(guide_mean, guide_mean, value=-1)
    if len(images) == 1:
        mean, covariance = guide_mean, variance
    else:
        mean = compute_local_mean(images, radius)
        covariance = compute_local_mean(guide * images, radius).addcmul_(guide_mean, mean, value=-1)
    slope = covariance / (variance.clamp(min=0) + _SMOOTHED_DEVIATION**2)
    intercept = torch.addcmul(mean, slope, guide_mean, value=-1)
    return compute_local_mean(intercept, radius).addcmul_(compute_local_mean(slope, radius), guide)
