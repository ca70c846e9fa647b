import pytest
import torch
from torch.nn import functional

from acutance.core.blind.temporal.sampling import MAX_OFFSET, sample_phases, splat_samples, splat_vectorised


def draw_offsets(shape, generator):
    return (2 * torch.rand(shape, generator=generator) - 1) * MAX_OFFSET


@pytest.mark.parametrize("splat_function", [splat_samples, splat_vectorised])
def test_splatting_is_adjoint_of_sampling(splat_function):
    generator = torch.Generator().manual_seed(0)
    phases = torch.randn(2, 4, 9, 21, generator=generator)
    values = torch.randn(2, 3, 9, 21, generator=generator)
    offsets = draw_offsets((2, 3, 2, 9, 21), generator)
    expected = (sample_phases(phases, offsets)[0] * values).sum()
    assert torch.isclose(expected, (splat_function(values, offsets) * phases).sum(), rtol=1e-4)


def test_sampling_ramp_gives_its_value_and_gradient():
    y, x = torch.meshgrid(torch.arange(16) / 2, torch.arange(40) / 2, indexing="ij")
    ramp = functional.pixel_unshuffle((3 * x - y)[None, None], 2)
    offsets = draw_offsets((1, 1, 2, 8, 20), torch.Generator().manual_seed(0))
    values, *gradients = (maps[0, 0, ..., 1:-1, 1:-1] for maps in sample_phases(ramp, offsets))
    expected = ramp[0, 0] + 3 * offsets[0, 0, 0] - offsets[0, 0, 1]
    assert torch.allclose(values, expected[1:-1, 1:-1], atol=1e-4)
    assert torch.allclose(torch.stack(gradients), torch.tensor([3.0, -1.0])[:, None, None], atol=1e-4)
