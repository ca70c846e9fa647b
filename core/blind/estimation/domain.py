"""Estimating the blur domain: light, as in a lens or a render, or a display curve, as in a video resize."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.networks.estimator import Estimator
from acutance.core.blind.physics.encoding import MIDDLE_GREY
from acutance.core.blind.shot import BlurDomain

# A display curve has a limited dynamic range. Its peak is seldom more than this many stops above the log-average, and
# in eight or ten bits never more than this many above the median of the positive values.
_MAX_STOPS_OVER_AVERAGE = 6.5
_MAX_STOPS_OVER_MEDIAN = 14.0
# Each stop beyond those limits adds this to the log odds of light.
_LOGIT_PER_STOP = 2.0
# An element's soft edge was filtered in the premultiplied values that its file stores. The log odds move towards that
# domain by this times the fraction of the element that is soft edge.
_SOFT_EDGE_LOGIT = 100.0
# A frame with fewer distinct luma values than this is a chart or a diagram.
_MIN_LEVEL_COUNT = 12


@torch.no_grad()
def estimate_domain(
    estimator: Estimator, samples: Sequence[FrameSample], frame_evidence: Sequence[Tensor], *, linear: bool
) -> BlurDomain:
    """Estimate a shot's blur domain from the estimator's evidence, and from the range and alpha of `samples`.

    `frame_evidence` has each frame's (regions, EVIDENCE_SIZE) sums, and `linear` is whether the file is scene-linear.
    Without evidence the result is `curve`, which does less harm if it is wrong.
    """
    if not estimator.can_estimate_domain:
        return "file"
    if all(map(_is_chart, samples)):
        # Any blur would have produced intermediate values, so this was drawn directly in the file's values.
        return "light" if linear else "curve"
    logit = _LOGIT_PER_STOP * max(map(_count_excess_stops, samples))
    soft_edge_fraction = float(np.mean([sample.soft_edge_fraction for sample in samples]))
    logit += _SOFT_EDGE_LOGIT * soft_edge_fraction * (1 if linear else -1)
    if frame_evidence and (evidence := torch.cat(list(frame_evidence)).sum(0))[-1] > 1e-6:
        logit += float(estimator.estimate_kernel(evidence[None]).light_logit)
    return "light" if logit > 0 else "curve"


def _is_chart(sample: FrameSample) -> bool:
    return len(sample.lumas[0, ::3, ::3].unique()) < _MIN_LEVEL_COUNT


def _count_excess_stops(sample: FrameSample) -> float:
    """Return the stops by which the peak of `sample` exceeds a display curve's usual range, or 0."""
    positive_values = sample.thumbnail[sample.thumbnail > 0]
    if sample.exposure is None or not positive_values.size:
        return 0.0
    stops_over_average = math.log2(sample.peak / MIDDLE_GREY) - sample.exposure
    stops_over_median = math.log2(sample.peak / float(np.median(positive_values)))
    return max(stops_over_average - _MAX_STOPS_OVER_AVERAGE, stops_over_median - _MAX_STOPS_OVER_MEDIAN, 0)
