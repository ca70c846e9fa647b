"""An expanded network starts with the trained one's output, and its new parameters get gradients."""

from functools import partial

import numpy as np
import pytest
import torch

from acutance import AcutanceError, estimate
from acutance.core.blind.networks.estimator import Estimator
from acutance.core.blind.networks.generator import Generator
from acutance.core.weights import locate_weights, read_network, save_weights
from acutance.training.network_expansion import expand_network
from acutance.training.recipe import find_recipe


def increase_setting(value):
    return [count + 1 for count in value] if isinstance(value, list) else value + (value // 2 if value > 8 else 1)


def count_parameters(network):
    return sum(map(torch.numel, network.parameters()))


@pytest.mark.slow
@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    ("model", "setting_names"),
    [
        ("generator", ["width"]),
        ("generator", ["width", "pairs"]),
        ("estimator", ["width", "hidden", "stem", "pairs", "cell"]),
        ("detail", ["width", "pairs"]),
        ("discriminator", ["width", "pairs"]),
        ("clipart", ["width", "pairs"]),
        ("preprint", ["width", "stages"]),
        ("scanner", ["width", "hidden"]),
        ("scan", ["width"]),
        ("descreen", ["width"]),
        ("moire", ["width"]),
    ],
)
def test_expanded_network_has_original_loss(data_directory, model, setting_names):
    recipe = find_recipe(model)([data_directory], torch.device("cpu"), None)
    original = read_network(recipe.network_class, locate_weights(model))
    expanded = expand_network(original, {name: increase_setting(original.settings[name]) for name in setting_names})
    assert count_parameters(expanded) > count_parameters(original)

    with torch.no_grad():
        expected = recipe.compute_loss(original, np.random.default_rng(0))
    actual = recipe.compute_loss(expanded, np.random.default_rng(0))
    assert actual.item() == pytest.approx(expected.item(), rel=1e-3)

    # Some of the weights that were set to zero have a gradient, so the new channels can learn.
    actual.backward()
    parameters = [parameter for parameter in expanded.parameters() if parameter.grad is not None]
    assert any(parameter.grad[parameter == 0].any() for parameter in parameters)


def test_expand_network_rejects_more_kernel_components():
    with pytest.raises(AcutanceError, match="--scratch"):
        expand_network(Estimator(), {"components": 64})


@pytest.mark.slow
def test_wider_generator_gives_same_refined_kernel(here, misled):
    estimate_shot = partial(estimate, misled[1], colorspace="display", weights="misled")
    unrefined_taps = estimate_shot(refine=0).kernel.taps()
    expected_taps = estimate_shot(refine=1).kernel.taps()
    assert expected_taps != pytest.approx(unrefined_taps, abs=1e-3)

    original = read_network(Generator, locate_weights("generator"))
    expanded = expand_network(original, {"width": original.settings["width"] + 16})
    save_weights(expanded, here / "misled" / "wide.safetensors", [])
    assert estimate_shot(refine=1).kernel.taps() == pytest.approx(expected_taps, abs=1e-3)
