"""The moiré meter: a small classifier on each patch's log spectrum."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.halftone.spectrum import compute_amplitudes, compute_radial_frequencies
from acutance.core.system.progress import report_progress
from acutance.core.weights import Network

# In pixels: the size of the patches that the meter classifies.
PATCH_SIZE = 128
# The number of frequency rings whose power is measured. The literals in `forward` scale the network's inputs to about
# 1, and trained weights depend on them.
_RING_COUNT = 16


class MoireClassifier(Network):
    name = "moire"

    def __init__(self, width: int = 16) -> None:
        super().__init__(width=width)
        layers: list[nn.Module] = []
        for inputs, outputs in (5, width), (width, width), (width, 2 * width), (2 * width, 2 * width):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.SiLU()]
        self.features = nn.Sequential(*layers)
        self.verdict = nn.Sequential(nn.Linear(4 * width + 2 * _RING_COUNT, 96), nn.SiLU(), nn.Linear(96, 1))

    def forward(self, patches: Tensor) -> Tensor:
        """Return the log odds of strong moiré in (n, 3, PATCH_SIZE, PATCH_SIZE) display-encoded `patches`."""
        spectra = compute_amplitudes(patches)
        radius = compute_radial_frequencies(PATCH_SIZE).to(patches)
        levels = (spectra + 3e-5).log() / 2 + 4
        frequency_maps = torch.stack([radius / 32 - 1, (radius + 1).log() - 3]).expand(len(patches), -1, -1, -1)
        maps = self.features(torch.cat([levels, frequency_maps], 1).contiguous(memory_format=torch.channels_last))
        # Pooling loses a beat's strength, so the power and the peaks in each frequency ring are additional inputs.
        rings = (
            functional.one_hot((_RING_COUNT * (radius / 80).sqrt()).long().clamp(max=_RING_COUNT - 1), _RING_COUNT)
            .flatten(0, 1)
            .to(levels)
        )
        power = spectra.square().amax(1).flatten(1)
        strengths = [((power**order) @ rings + 1e-8**order).log() / (4 * order) + 3 for order in (1, 3)]
        log_odds: Tensor = self.verdict(torch.cat([maps.amax((2, 3)), maps.mean((2, 3)), *strengths], 1))[:, 0]
        return log_odds


@torch.inference_mode()
def compute_moire_map(classifier: MoireClassifier, rgb: Pixels) -> Pixels:
    """Return the probability of strong moiré in each of a grid of half-overlapping patches over (3, h, w) `rgb`."""
    rgb = np.pad(rgb.clip(0, 1), [(0, 0), *((0, max(PATCH_SIZE - size, 0)) for size in rgb.shape[1:])], "symmetric")
    rows, columns = (
        np.linspace(0, size - PATCH_SIZE, max(1, round(2 * size / PATCH_SIZE) - 1)).astype(int)
        for size in rgb.shape[1:]
    )
    probabilities = []
    for index, top in enumerate(rows):
        report_progress(index / len(rows))
        patches = np.stack([rgb[:, top : top + PATCH_SIZE, left : left + PATCH_SIZE] for left in columns])
        probabilities.append(classifier(torch.from_numpy(patches).to(classifier.device)).sigmoid().cpu().numpy())
    return np.stack(probabilities)
