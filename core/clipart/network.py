"""The clip-art network: one small model for every image size and every palette."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.tiles import split_into_bands
from acutance.core.arrays.window import Window
from acutance.core.clipart import mixing
from acutance.core.clipart.mixing import (
    DIRECTION_COUNT,
    EXTRA_DIRECTION_COUNT,
    INPUT_COUNT,
    NEIGHBOUR_COUNT,
    OUTPUT_PIXEL_COUNT,
    RADIUS,
)
from acutance.core.compiled.layers import Convolution
from acutance.core.weights import Network

# The classes that the network predicts for each input pixel, in the order of its logits.
CLASS_NAMES = ("shaded", "photograph", "compressed")
# In RGBA: the error at which the log uncertainty is zero.
REFERENCE_ERROR = 0.03
_HIDDEN_WIDTH = 96
# The number of pixels whose inputs or outputs are computed at a time, so that they stay in the processor's cache.
_BAND_PIXELS = 3072


class Outputs(NamedTuple):
    """The network's outputs. `crisp` has no blur and `smooth` is anti-aliased: both are (n, 2h, 2w, 4).

    `log_uncertainty` is (n, 2h, 2w, 1): the log of the crisp image's expected error over `REFERENCE_ERROR`.
    `class_logits` is (n, h, w, 3).
    """

    crisp: Tensor
    smooth: Tensor
    log_uncertainty: Tensor
    class_logits: Tensor


class ClipArtNetwork(Network):
    """Predicts each output pixel as a weighted sum of 25 neighbouring colours, and of a few extra directions.

    The weights depend mostly on the differences between those colours, which are independent of the palette. So the
    network spends no capacity on colours, flat areas stay exact, and alpha is one more channel.
    """

    name = "clipart"

    def __init__(self, width: int = 48, pairs: int = 7) -> None:
        super().__init__(width=width, pairs=pairs)
        # The radius of the receptive field, beyond the RADIUS that `forward` crops.
        self.margin = 2 * pairs
        self.head = nn.Conv2d(INPUT_COUNT, width, 1)
        self.pairs = nn.ModuleList(
            nn.Sequential(Convolution(width, width), nn.SiLU(), Convolution(width, width)) for _ in range(pairs)
        )
        self.tail = nn.Sequential(
            nn.Conv2d(width, _HIDDEN_WIDTH, 1),
            nn.SiLU(),
            nn.Conv2d(_HIDDEN_WIDTH, OUTPUT_PIXEL_COUNT * NEIGHBOUR_COUNT, 1),
        )
        self.further = nn.Conv2d(_HIDDEN_WIDTH, OUTPUT_PIXEL_COUNT * EXTRA_DIRECTION_COUNT, 1)
        self.judge = nn.Conv2d(_HIDDEN_WIDTH, 4 + len(CLASS_NAMES), 1)
        for layer in self.tail[-1], self.further, self.judge:
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def from_version_1(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Upgrade version 1 `tensors`. The added inputs and outputs get zero weights, so results are unchanged."""
        head = tensors["head.weight"]
        new_tensors = {
            name: value for name, value in self.state_dict().items() if name.startswith(("further.", "judge."))
        }
        return (
            tensors | new_tensors | {"head.weight": functional.pad(head, (0, 0, 0, 0, 0, INPUT_COUNT - head.shape[1]))}
        )

    @property
    def can_classify(self) -> bool:
        """Whether the uncertainty and the class logits are trained, which in a version 1 file they are not."""
        return bool(self.judge.weight.any())

    def forward(self, images: Tensor, region: Window) -> Outputs:
        """Return the outputs for `images`, (n, h + 2 * RADIUS, w + 2 * RADIUS, 4) premultiplied RGBA on the CPU.

        They cover the window `region` of the inner h x w.
        """
        height, width = (size - 2 * RADIUS for size in images.shape[1:3])
        band_height = max(1, _BAND_PIXELS // (len(images) * width)) if self.device.type == "cpu" else height
        head_outputs = []
        masks = []
        for rows in split_into_bands(height, band_height):
            inputs, has_contrast = mixing.compute_network_inputs(images[:, _pad_span(rows)].contiguous().numpy())
            head_outputs.append(_apply_pointwise(self.head, torch.from_numpy(inputs).to(self.device)))
            masks.append(torch.from_numpy(has_contrast))
        rows, columns = region.to_slices()
        return self._compute_outputs(
            images[:, _pad_span(rows), _pad_span(columns)],
            self._extract_features(_concatenate_bands(head_outputs))[:, rows, columns],
            _concatenate_bands(masks)[:, rows, columns],
            band_height,
        )

    def run_with_gradients(self, inputs: Tensor, jacobians: Tensor, colours: Tensor) -> Outputs:
        """Return the outputs of `forward` with gradients, for training.

        `inputs` is from `compute_network_inputs`, `jacobians` from `compute_jacobians`, and `colours` the inner pixels.
        """
        hidden = self._compute_hidden(self._extract_features(_apply_pointwise(self.head, inputs)))
        weights = functional.linear(hidden, *self._merge_output_layers()).unflatten(
            -1, (OUTPUT_PIXEL_COUNT, DIRECTION_COUNT)
        )
        mixed = colours[..., None, :] + weights @ jacobians.mT
        crisp, smooth = map(_interleave_phases, mixed.chunk(2, -2))
        return Outputs(crisp, smooth, *_split_classifier_outputs(_apply_pointwise(self.judge, hidden)))

    def _extract_features(self, head_outputs: Tensor) -> Tensor:
        """Return the features, from `head_outputs`. Both are (n, h, w, width)."""
        features = head_outputs.permute(0, 3, 1, 2)
        is_training = torch.is_grad_enabled()
        # One buffer serves every pair, since allocating this much memory costs half as much as a convolution.
        buffer = torch.empty_like(features)
        for pair in self.pairs:
            first, _, second = pair.children()
            assert isinstance(first, Convolution) and isinstance(second, Convolution)
            hidden = first(features) if is_training else first.add_to(buffer.zero_(), features)
            features = second.add_to(features, functional.silu(hidden, inplace=not is_training))
        return features.permute(0, 2, 3, 1)

    def _compute_hidden(self, features: Tensor) -> Tensor:
        return functional.silu(_apply_pointwise(self.tail[0], features.contiguous()))

    def _merge_output_layers(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of `tail`'s last layer and `further` as one layer, in `mix_colours`' order."""
        weight, bias = (
            torch.cat([part.unflatten(0, (OUTPUT_PIXEL_COUNT, -1)) for part in parts], 1).flatten(0, 1)
            for parts in zip(self.tail[-1].parameters(), self.further.parameters(), strict=True)
        )
        return weight.flatten(1), bias

    def _compute_outputs(self, images: Tensor, features: Tensor, has_contrast: Tensor, band_height: int) -> Outputs:
        """Return the outputs, from (n, h, w, width) `features`. Only pixels with contrast get mixing weights."""
        output_layer = self._merge_output_layers()
        mixed_bands = []
        classifier_bands = []
        for rows in split_into_bands(features.shape[1], band_height):
            mask = has_contrast[:, rows]
            hidden = self._compute_hidden(features[:, rows])
            selected = hidden.flatten(0, 2).index_select(0, mask.flatten().nonzero()[:, 0].to(self.device))
            weights = functional.linear(selected, *output_layer).unflatten(1, (OUTPUT_PIXEL_COUNT, DIRECTION_COUNT))
            arrays = (tensor.contiguous().numpy() for tensor in (images[:, _pad_span(rows)], mask, weights.cpu()))
            mixed_bands.append(torch.from_numpy(mixing.mix_colours(*arrays)))
            classifier_bands.append(_apply_pointwise(self.judge, hidden).cpu())
        crisp, smooth = _concatenate_bands(mixed_bands, 2).unbind(1)
        return Outputs(crisp, smooth, *_split_classifier_outputs(_concatenate_bands(classifier_bands)))


def _pad_span(span: slice) -> slice:
    """Return the rows or columns of a padded image that the inner ones in `span` are mixed from."""
    return slice(span.start, span.stop + 2 * RADIUS)


def _split_classifier_outputs(classifier_outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log uncertainty and the class logits in `classifier_outputs`, which the `judge` layer gives."""
    log_uncertainty, class_logits = classifier_outputs.tensor_split([4], -1)
    return _interleave_phases(log_uncertainty[..., None]), class_logits


def _interleave_phases(phases: Tensor) -> Tensor:
    """Return (n, h, w, 4, channels) `phases`, the four output pixels of each input, as (n, 2h, 2w, channels)."""
    return torch.unflatten(phases, 3, (2, 2)).transpose(2, 3).flatten(3, 4).flatten(1, 2)


def _apply_pointwise(layer: nn.Module, maps: Tensor) -> Tensor:
    """Apply the 1x1 convolution `layer` to (n, h, w, channels) `maps`."""
    assert isinstance(layer, nn.Conv2d)
    return functional.linear(maps, layer.weight.flatten(1), layer.bias)


def _concatenate_bands(bands: list[Tensor], axis: int = 1) -> Tensor:
    return bands[0] if len(bands) == 1 else torch.cat(bands, axis)
