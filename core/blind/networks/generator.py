"""The kernel-aware generator: closed-form deblurring, and small networks that learn only its residual error."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.blind.physics.encoding import SPAN, decode_asinh, encode_asinh
from acutance.core.blind.physics.operators import (
    DESCRIPTOR_SIZE,
    NO_INSETS,
    Blur,
    Insets,
    crop_insets,
    crop_like,
    downsample_phases,
    get_margin,
)
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS, WIENER_RADIUS
from acutance.core.compiled.fused import fuse, stack_results
from acutance.core.compiled.layers import Convolution, apply_stage, use_half_precision
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean, compute_local_min
from acutance.core.weights import Network

# The length of a kernel's code, which is its learned embedding.
CODE_SIZE = 32
# Image detail and corrections are small numbers. These gains normalise the inputs, and scale the output back.
_DETAIL_GAIN = 8.0
_CORRECTION_GAIN = 32.0
_OUTPUT_GAIN = 0.05
# In encoded units: how far a 2x pixel may lie outside the range of the nearby plate pixels, a factor of 55 in light.
_HEADROOM = 4 / SPAN


def build_kernel_coder() -> nn.Module:
    """Build a small network that maps (n, DESCRIPTOR_SIZE) kernel descriptors to (n, CODE_SIZE) codes."""
    return nn.Sequential(nn.Linear(DESCRIPTOR_SIZE, 64), nn.SiLU(), nn.Linear(64, CODE_SIZE))


class KernelAwareNetwork(Network):
    """A network with a `coder` from `build_kernel_coder`."""

    def from_version_1(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Upgrade version 1 weights, which ignore the uncertainty at the end of the descriptor."""
        return tensors | {"coder.0.weight": functional.pad(tensors["coder.0.weight"], (0, 1))}


class Stage(nn.Module):
    """Residual pairs of convolutions whose channels the kernel code scales.

    No convolution has a bias and every input is a difference, so a stage ignores offset and scales with contrast.
    """

    def __init__(self, width: int, pairs: int, inputs: int = 8, outputs: int = 4) -> None:
        super().__init__()
        self.radius = 2 * pairs + 2
        self.head = Convolution(inputs, width, bias=False)
        self.firsts = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pairs))
        self.seconds = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pairs))
        self.gains = nn.Linear(CODE_SIZE, pairs * width)
        self.tail = Convolution(width, outputs, bias=False)
        for parameter in self.tail.weight, self.gains.weight, self.gains.bias:
            nn.init.zeros_(parameter)

    def forward(
        self, inputs: Tensor, previous_features: Tensor | None, code: Tensor, blur: Blur, insets: Insets = NO_INSETS
    ) -> tuple[Tensor, Tensor]:
        """Return an (n, outputs, h, w) correction and its (n, width, h, w) features for (n, inputs, h, w) `inputs`.

        `code` is (kernels, CODE_SIZE). `inputs` cover the area of `blur`, cropped by `insets`.
        """
        gains = [blur.to_gain(gain, insets) for gain in (1 + self.gains(code)).chunk(len(self.firsts), 1)]
        pairs = list(zip(self.firsts, self.seconds, gains, strict=True))
        output, features = apply_stage(inputs, self.head, pairs, self.tail, previous_features)
        return output * _OUTPUT_GAIN, features


class Generator(KernelAwareNetwork):
    """Upsamples one channel by 2, in encoded units. `pairs` is the depth of each stage.

    In the notation of `Operators`, it starts from `x = start(y)`. Each stage adds a learned correction to x, and all
    but the first also take the data step `x += step(y - H x)`.
    """

    name = "generator"

    def __init__(self, width: int = 32, pairs: Sequence[int] = (3, 3, 3)) -> None:
        super().__init__(width=width, pairs=list(pairs))
        self.coder = build_kernel_coder()
        stages = [Stage(width, pair_count) for pair_count in pairs]
        self.stages = nn.ModuleList(stages)
        data_step_margin = (len(pairs) - 1) * (DOWNSAMPLING_RADIUS + WIENER_RADIUS)
        # In plate pixels: the margin that a tile needs on every edge.
        self.margin = WIENER_RADIUS + data_step_margin + sum(stage.radius for stage in stages)

    def forward(
        self, plate: Tensor, blur: Blur, *, in_light: bool, uncorrected_insets: Insets = NO_INSETS
    ) -> tuple[Tensor, Tensor]:
        """Return the (n, 4, h, w) 2x phases of an (n, 1, h, w) `plate`, and the last stage's features.

        `in_light` is whether `blur` acted on scene-linear values. Pixels within `uncorrected_insets` of the plate's
        edges are filtered, but get no learned correction.
        """
        code = self.coder(blur.operators.descriptor)
        mean = compute_local_mean(plate, 2)
        limits = _compute_limits(plate) if in_light else ()

        phases, aggressive_phases = blur.filter(plate, blur.operators.start).chunk(2, 1)
        linear_update = aggressive_phases - phases
        features = None
        insets = np.array(NO_INSETS)
        for index, stage in enumerate(self.stages):
            assert isinstance(stage, Stage)
            if index:
                # Blur in light is applied in light, but its error is measured in encoded values, which are perceptual.
                predicted = (
                    encode_asinh(downsample_phases(blur, decode_asinh(phases)))
                    if in_light
                    else downsample_phases(blur, phases)
                )
                linear_update = blur.filter(crop_like(plate, predicted) - predicted, blur.operators.step)
                phases = crop_like(phases, linear_update)
            # `insets` are relative to the plate, and `input_insets` to `phases`, which filtering has cropped.
            cropped_margin = get_margin(plate, phases)
            previous_insets = insets
            insets = np.maximum(uncorrected_insets, cropped_margin)
            input_insets = (insets - cropped_margin).tolist()
            if features is not None:
                features = crop_insets(features, (insets - previous_insets).tolist())
            parts = (crop_insets(part, input_insets) for part in (phases, crop_like(mean, phases), linear_update))
            inputs = _normalise_inputs(*parts).flatten(1, 2)
            # No data step follows the last stage, so its rounding errors would stay in the result.
            with use_half_precision(is_enabled=False) if stage is self.stages[-1] else nullcontext():
                correction, features = stage(inputs, features, code, blur, insets.tolist())
            correction = blur.trim(functional.pad(correction, input_insets), stage.radius)
            terms = [crop_like(term, correction) for term in ([phases, linear_update] if index else [phases])]
            # In light, an overshoot grows exponentially when it is decoded.
            phases = _sum_within_limits([*terms, correction], [crop_like(limit, correction) for limit in limits])
        assert features is not None
        return phases, features


@fuse
def _compute_limits(plate: Tensor) -> tuple[Tensor, Tensor]:
    return compute_local_min(plate, 2) - _HEADROOM, compute_local_max(plate, 2) + _HEADROOM


@fuse
def _normalise_inputs(phases: Tensor, mean: Tensor, linear_update: Tensor) -> Tensor:
    return stack_results([(phases - mean) * _DETAIL_GAIN, linear_update * _CORRECTION_GAIN], -4)


@fuse
def _sum_within_limits(terms: Sequence[Tensor], limits: Sequence[Tensor]) -> Tensor:
    """Return the sum of `terms`, clamped between two `limits` if there are any."""
    total = sum(terms[1:], terms[0])
    return total.clamp(limits[0], limits[1]) if limits else total
