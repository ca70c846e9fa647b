"""The detail network, which predicts what a Lanczos upsampling from 2x to 4x lacks."""

from torch import Tensor, nn

from acutance.core.blind.physics.wiener import WIENER_RADIUS
from acutance.core.compiled.layers import Convolution, apply_stage
from acutance.core.compiled.neighbourhood import compute_local_mean
from acutance.core.weights import Network

# Image detail and corrections are small numbers. These gains normalise the input, and scale the output back.
_INPUT_GAIN = 8.0
_OUTPUT_GAIN = 0.05
_MEAN_RADIUS = 2


class DetailNetwork(Network):
    """Predicts what a Lanczos upsampling of a 2x luma lacks. It works at the plate's resolution, with no bias."""

    name = "detail"

    def __init__(self, width: int = 32, pairs: int = 3) -> None:
        super().__init__(width=width, pairs=pairs)
        self.head = Convolution(4, width, bias=False)
        self.firsts = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pairs))
        self.seconds = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pairs))
        self.tail = Convolution(width, 16, bias=False)
        nn.init.zeros_(self.tail.weight)
        # In plate pixels: the margin that a tile needs on every edge.
        self.margin = max(_MEAN_RADIUS + 2 * pairs + 2, WIENER_RADIUS)

    def forward(self, phases: Tensor) -> Tensor:
        """Map (n, 4, h, w) phases of encoded 2x luma to (n, 16, h, w) phases of 4x detail, as `pixel_unshuffle`'s."""
        inputs = (phases - compute_local_mean(phases.mean(1, keepdim=True), _MEAN_RADIUS)) * _INPUT_GAIN
        pairs = [(first, second, None) for first, second in zip(self.firsts, self.seconds, strict=True)]
        return apply_stage(inputs, self.head, pairs, self.tail)[0] * _OUTPUT_GAIN
