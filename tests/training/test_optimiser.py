"""The SOAP optimiser."""

import torch

from acutance.training.optimiser import Soap


def test_soap_keeps_converging_after_nan_gradient():
    torch.manual_seed(0)
    inputs = torch.randn(256, 16)
    expected = torch.randn(2, 16, 4)
    weights = [torch.zeros(16, 4, requires_grad=True) for _ in range(2)]
    optimiser = Soap(weights, weight_decay=0)
    for step in range(1, 201):
        optimiser.learning_rate.fill_(0.2 * (1 - step / 200))
        loss = (inputs @ (torch.stack(weights) - expected)).square().mean() * (torch.nan if step == 5 else 1)
        optimiser.apply_gradients(torch.autograd.grad(loss, weights))
        optimiser.refresh_bases_if_due(step)
    assert torch.allclose(torch.stack(weights), expected, atol=0.02)
