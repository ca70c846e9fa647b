"""The kernel discriminator of Cornillère et al. 2019."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.blind.networks.generator import Generator, KernelAwareNetwork, Stage, build_kernel_coder
from acutance.core.blind.physics.operators import PeriodicBlur, crop_like
from acutance.core.compiled.neighbourhood import compute_local_mean

# Detail is a small number. This gain normalises it.
_DETAIL_GAIN = 8


class Discriminator(KernelAwareNetwork):
    """Predicts the image `G(true kernel) - G(assumed kernel)` without access to the true kernel."""

    name = "discriminator"

    def __init__(self, width: int = 32, pairs: int = 3, generator_width: int = 32) -> None:
        super().__init__(width=width, pairs=pairs, generator_width=generator_width)
        self.coder = build_kernel_coder()
        self.adapter = nn.Conv2d(generator_width, width, 1, bias=False)
        self.stage = Stage(width, pairs)

    def forward(
        self, generator: Generator, plate: Tensor, blur: PeriodicBlur, *, in_light: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the predicted difference and the output of `generator` for the assumed `blur`, as (n, 4, h, w)."""
        with torch.no_grad():
            phases, features = generator(plate, blur, in_light=in_light)
        detail = crop_like(plate - compute_local_mean(plate, 2), phases)
        inputs = _DETAIL_GAIN * torch.cat([phases - crop_like(plate, phases), detail.expand_as(phases)], 1)
        # Features are truncated or padded to `generator_width`. Expanding a generator preserves its first channels.
        features = functional.pad(features, (0, 0, 0, 0, 0, self.adapter.in_channels - features.shape[1]))
        difference, _ = self.stage(inputs, self.adapter(features), self.coder(blur.operators.descriptor), blur)
        return difference, phases
