"""The requirements that a CUDA graph places on a training step, checked without a GPU."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.temporal.sampling import splat_samples, splat_vectorised
from acutance.core.weights import locate_weights, read_network
from acutance.training.bank import SeededBank
from acutance.training.optimiser import Soap
from acutance.training.recipe import TrainingContext, find_recipe
from acutance.training.stepping import Stepper


class RejectHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, function, _types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        assert not any(tensor.is_cpu for tensor in tensors), function
        return function(*arguments, **options or {})


@pytest.mark.slow
@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("model", ["estimator", "generator", "detail", "discriminator", "neighbours"])
def test_capturable_step_neither_reads_device_nor_copies_from_host(data_directory, model):
    # A tensor on the meta device has no values, so reading one raises.
    recipe = find_recipe(model)([data_directory], torch.device("cpu"), None)
    context = TrainingContext(SeededBank(recipe.draw_examples, 0), 0)
    recipe.draws_per_step = 1
    recipe.start_round(context, 0)
    examples = recipe.sample_batch(context, np.random.default_rng(0)).to("meta")
    network = read_network(recipe.network_class, locate_weights(model)).to("meta")
    recipe._generator = Generator().to("meta")
    stepper = Stepper(Soap(network.parameters(), 0.01))
    # As before a capture, one step fills the caches of constants.
    stepper.minimise_loss(recipe.score_batch(network, examples))
    with RejectHostTensors():
        stepper.minimise_loss(recipe.score_batch(network, examples))


def test_gpu_splat_matches_cpu_result_and_gradient():
    torch.manual_seed(0)
    values = torch.randn(2, 3, 9, 20, requires_grad=True)
    offsets = torch.rand(2, 3, 2, 9, 20) * 1.5 - 0.75
    results = [implementation(values, offsets) for implementation in (splat_samples, splat_vectorised)]
    assert torch.allclose(*results, atol=1e-5)
    assert torch.allclose(*(torch.autograd.grad(result.square().sum(), values)[0] for result in results), atol=1e-5)
