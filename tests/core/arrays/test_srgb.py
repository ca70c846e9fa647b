import numpy as np
import pytest
import torch

from acutance.core.arrays.srgb import decode_srgb, encode_srgb

# Pairs from the formula of IEC 61966-2-1, which is extended above 1 and mirrored below 0.
ENCODED = np.array([-0.5, 0, 0.01292, 0.5, 1, 2], np.float32)
LINEAR = np.array([-0.21404114, 0, 0.001, 0.21404114, 1, 4.95384575], np.float32)


@pytest.mark.parametrize("to_array", [np.array, torch.tensor], ids=["numpy", "torch"])
def test_transfer_function_matches_standard(to_array):
    encoded = encode_srgb(to_array(LINEAR))
    linear = decode_srgb(to_array(ENCODED))
    assert encoded.dtype == linear.dtype == to_array(LINEAR).dtype
    assert encoded.tolist() == pytest.approx(ENCODED, rel=1e-6)
    assert linear.tolist() == pytest.approx(LINEAR, rel=1e-6)
