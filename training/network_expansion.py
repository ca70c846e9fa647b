"""Widening or deepening a trained network without changing its output."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from acutance.core.blind.networks.estimator import Estimator
from acutance.core.blind.networks.generator import Stage
from acutance.core.errors import AcutanceError
from acutance.core.halftone.moire import MoireClassifier
from acutance.core.halftone.networks import ToneRecoverer
from acutance.core.weights import Network

# A new layer's random weights are scaled by this. Its effect is negligible, but zero weights would get no gradient.
_NEW_LAYER_GAIN = 0.01


def build_network(network_class: type[Network], settings: dict[str, Any]) -> Network:
    """Return an untrained network. Raise `AcutanceError` if `network_class` rejects `settings`."""
    try:
        return network_class(**settings)
    except (TypeError, ValueError, KeyError, RuntimeError) as error:
        raise AcutanceError(f"the {network_class.name} cannot be built with settings {settings}: {error}") from error


@torch.no_grad()
def expand_network(source: Network, settings: dict[str, Any]) -> Network:
    """Return a network with `settings` overridden that initially has the same output as `source`.

    New channels get random weights. Existing channels' weights on them start at zero.
    """
    target = build_network(type(source), source.settings | settings)
    if isinstance(source, Estimator) and target.settings["components"] != source.settings["components"]:
        raise AcutanceError(
            f"cannot change components from {source.settings['components']} to {target.settings['components']}: "
            "they are fitted before an estimator's first step; change them with --scratch"
        )
    target_tensors = target.state_dict()
    target_blocks = _split_into_blocks(target)
    source_blocks = {
        _map_tensor_name(name, source, target): blocks for name, blocks in _split_into_blocks(source).items()
    }
    for name in target_tensors.keys() - source_blocks.keys():
        target_tensors[name] *= _NEW_LAYER_GAIN
    for name, blocks in source_blocks.items():
        if len(target_blocks.get(name, ())) < len(blocks):
            raise _make_shrink_error(source, settings)
        for source_block, target_block in zip(blocks, target_blocks[name], strict=False):
            if np.greater(source_block.shape, target_block.shape).any():
                raise _make_shrink_error(source, settings)
            # The first axis of a weight is its outputs.
            target_block[: len(source_block)] = 0
            target_block[tuple(map(slice, source_block.shape))] = source_block
    return target


def _make_shrink_error(network: Network, settings: dict[str, Any]) -> AcutanceError:
    return AcutanceError(
        f"a trained {network.name} can only grow, and settings {settings} would shrink it from {network.settings}; "
        "train a smaller one with --scratch"
    )


def _split_into_blocks(network: Network) -> dict[str, tuple[Tensor, ...]]:
    """Return views of each tensor of `network` by name, split into the groups of channels that grow independently."""
    blocks: dict[str, tuple[Tensor, ...]] = {name: (tensor,) for name, tensor in network.state_dict().items()}
    for path, module in network.named_modules():
        if isinstance(module, Stage):
            # A row for each channel of the first pair, then for each of the second, and so on.
            for name in f"{path}.gains.weight", f"{path}.gains.bias":
                blocks[name] = blocks[name][0].chunk(len(module.firsts))
    if isinstance(network, MoireClassifier):
        # Columns for the features' maxima, for their means, and for the rings of the spectrum.
        feature_count = 2 * network.settings["width"]
        blocks["verdict.0.weight"] = blocks["verdict.0.weight"][0].tensor_split([feature_count, 2 * feature_count], 1)
    return blocks


def _map_tensor_name(name: str, source: Network, target: Network) -> str:
    """Return the name in `target` of tensor `name` of `source`. The tone network's distinct last stage stays last."""
    if isinstance(source, ToneRecoverer) and 1 < source.settings["stages"] < target.settings["stages"]:
        return name.replace(f".{source.settings['stages'] - 1}.", f".{target.settings['stages'] - 1}.")
    return name
