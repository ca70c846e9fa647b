"""The estimator, which predicts a plate's kernel, noise and blur domain in one forward pass.

It has two parts. `compute_evidence` returns weighted features for each small cell of the plate. `estimate_kernel`
maps a sum of that evidence to an estimate. A patch, a matte, a frame and a shot differ only in which cells are summed.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.srgb import encode_srgb
from acutance.core.blind.physics.encoding import NOISE_FLOOR
from acutance.core.compiled.layers import Convolution
from acutance.core.compiled.neighbourhood import compute_local_mean
from acutance.core.weights import Network
from acutance.kernels.space import SIZE

# In plate pixels: the stride of the cells, and the size of each one's window. Cell (i, j) is centred on the pixel
# corner at (i + 1, j + 1) times the stride.
CELL_SIZE = 8
CELL_WINDOW_SIZE = 2 * CELL_SIZE
# The frequencies in a cell's half spectrum.
_BIN_COUNT = CELL_WINDOW_SIZE * (CELL_WINDOW_SIZE // 2 + 1)
# The learned features of a cell.
_FEATURE_COUNT = 64
# Evidence for the kernel has four pools, each with a separate weight: learned features, normalised spectra, log
# spectra, and the features and spectra of the cells where noise is most measurable.
_POOL_SIZES = (_FEATURE_COUNT, _BIN_COUNT, _BIN_COUNT, _FEATURE_COUNT // 2 + _BIN_COUNT)
# A fifth pool is for the blur domain: learned features, and the ratio of the linear spectrum to the display-encoded.
_DOMAIN_POOL_SIZE = _FEATURE_COUNT // 2 + _BIN_COUNT
EVIDENCE_SIZE = _DOMAIN_POOL_SIZE + 1 + sum(_POOL_SIZES) + len(_POOL_SIZES)
# In code values: the standard deviations below which detail, and the finest detail, are not amplified.
_MIN_DETAIL = 0.002
_MIN_FINE_DETAIL = 0.0005
# The channels of `_compute_stem_inputs`. The literals in this file normalise inputs and outputs, and trained weights
# depend on every one of them.
_INPUT_CHANNEL_COUNT = 6


class Estimate(NamedTuple):
    """The estimator's outputs for n sums of evidence: (n, SIZE, SIZE) `taps`, and (n,) for the other fields.

    `noise` is a standard deviation in code values. `confidence` predicts the fraction of the true kernel's gain over a
    Lanczos resize that `taps` achieve. `light_logit` is the log odds that the blur was in light and not in a curve.
    """

    taps: Tensor
    noise: Tensor
    confidence: Tensor
    light_logit: Tensor


def compute_lumas(linear_rgb: Tensor) -> Tensor:
    """Return the estimator's input for (n, channels, h, w) `linear_rgb`: (n, 2, h, w) sRGB luma and linear luma."""
    return torch.cat([compute_luma(encode_srgb(linear_rgb)), compute_luma(linear_rgb)], 1)


class Estimator(Network):
    """The network that estimates a kernel, as `mean_taps` plus a weighted sum of `components`.

    Those are the principal components of the training kernels.
    """

    name = "estimator"
    mean_taps: Tensor
    components: Tensor

    def __init__(  # noqa: PLR0917
        self, width: int = 48, hidden: int = 256, stem: int = 32, pairs: int = 2, cell: int = 96, components: int = 48
    ) -> None:
        """Build the layers. The defaults apply to a weights file that does not state its sizes.

        `stem`, `width`, `cell` and `hidden` are the channel counts at half, quarter and cell resolution, and pooled.
        """
        super().__init__(width=width, hidden=hidden, stem=stem, pairs=pairs, cell=cell, components=components)
        self.stem = nn.Sequential(
            nn.Conv2d(_INPUT_CHANNEL_COUNT, stem, 6, stride=2, padding=2),
            nn.ReLU(),
            Convolution(stem, stem),
            nn.ReLU(),
            nn.Conv2d(stem, width, 4, stride=2, padding=1),
        )
        self.pairs = nn.ModuleList(
            nn.Sequential(nn.ReLU(), Convolution(width, width), nn.ReLU(), Convolution(width, width))
            for _ in range(pairs)
        )
        self.describe = nn.Sequential(
            nn.Conv2d(width, cell, 2, stride=2), nn.SiLU(), nn.Conv2d(cell, cell, 2), nn.SiLU()
        )
        self.mix_spectrum = nn.Linear(2 * _BIN_COUNT + 1, cell)
        self.features = nn.Linear(cell, _FEATURE_COUNT + _FEATURE_COUNT // 2 + len(_POOL_SIZES))
        self.entry = nn.Linear(sum(_POOL_SIZES) + len(_POOL_SIZES), hidden)
        self.deepen = nn.Sequential(nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, hidden // 2))
        # Outputs: the coefficients of the principal components, then the noise, then the confidence.
        self.answer = nn.Linear(hidden // 2, components + 2)
        self.domain_features = nn.Sequential(nn.Linear(cell, 64), nn.SiLU(), nn.Linear(64, _FEATURE_COUNT // 2 + 1))
        self.domain_entry = nn.Linear(_DOMAIN_POOL_SIZE + 1 + hidden // 2, 64)
        self.domain_answer = nn.Linear(64, 1)
        for parameter in *self.answer.parameters(), *self.domain_answer.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("mean_taps", torch.zeros(SIZE * SIZE))
        self.register_buffer("components", torch.zeros(components, SIZE * SIZE))

    @property
    def can_estimate_domain(self) -> bool:
        """Whether it has been trained to estimate the blur domain, and with it sharpening."""
        return bool(self.domain_answer.weight.any())

    def from_version_1(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Upgrade version 1 weights, which ignore the newer inputs and give a logit of 0 for the blur domain."""
        extra_count = len(self.components) - len(tensors["components"])
        padded = {
            "stem.0.weight": functional.pad(tensors["stem.0.weight"], (0, 0, 0, 0, 0, _INPUT_CHANNEL_COUNT - 2)),
            "mix_spectrum.weight": functional.pad(tensors["mix_spectrum.weight"][:, :_BIN_COUNT], (0, _BIN_COUNT + 1)),
            "components": functional.pad(tensors["components"], (0, 0, 0, extra_count)),
        }
        for name in "answer.weight", "answer.bias":
            rows = tensors[name]
            padded[name] = torch.cat([rows[:-2], rows.new_zeros(extra_count, *rows.shape[1:]), rows[-2:]])
        domain_layers = {name: tensor for name, tensor in self.state_dict().items() if name.startswith("domain_")}
        return domain_layers | tensors | padded

    def compute_evidence(self, lumas: Tensor) -> Tensor:
        """Return the evidence of each cell of (n, 2, h, w) `lumas`, whose h and w are multiples of CELL_SIZE.

        The result is (n, h / CELL_SIZE - 1, w / CELL_SIZE - 1, EVIDENCE_SIZE): each pool times its weight, and then
        the weights, so that a sum over cells determines each pool's weighted mean.
        """
        maps = self.stem(_compute_stem_inputs(lumas))
        for pair in self.pairs:
            maps = maps + pair(maps)

        power, linear_power = _compute_cell_spectra(lumas).unbind(1)
        floor = (NOISE_FLOOR / 3) ** 2
        mean_power = power.mean(-1, keepdim=True)
        log_spectra = (power + floor).log() / 4 + 2.5
        normalised_spectra = (power / (mean_power + _MIN_DETAIL**2) + 1e-5).pow(0.25) * 2 - 1
        # Blur attenuates high frequencies in the domain that it acted on. In any other domain they have harmonics.
        linear_power = linear_power * (mean_power / (linear_power.mean(-1, keepdim=True) + 1e-20))
        harmonics = ((linear_power + floor) / (power + floor)).log()
        brightness = (
            functional.avg_pool2d(lumas[:, :1], CELL_WINDOW_SIZE, CELL_SIZE).permute(0, 2, 3, 1).asinh() * 2 - 1
        )
        spectral_features = self.mix_spectrum(torch.cat([log_spectra, harmonics, brightness], -1))
        hidden = functional.silu(self.describe(maps).permute(0, 2, 3, 1) + spectral_features)
        feature_sizes = [_FEATURE_COUNT, _FEATURE_COUNT // 2, len(_POOL_SIZES)]
        kernel_features, noise_features, logits = self.features(hidden).split(feature_sizes, -1)
        domain_features, domain_logit = self.domain_features(hidden).split([_FEATURE_COUNT // 2, 1], -1)

        weights = (6 * torch.tanh(torch.cat([domain_logit, logits], -1) / 3)).exp()
        pools = (
            torch.cat([domain_features, harmonics], -1),
            kernel_features,
            normalised_spectra,
            log_spectra,
            torch.cat([noise_features, log_spectra], -1),
        )
        return torch.cat([*(pool * weights[..., index, None] for index, pool in enumerate(pools)), weights], -1)

    def estimate_kernel(self, evidence: Tensor) -> Estimate:
        """Estimate the kernel, noise, confidence and blur domain from (n, EVIDENCE_SIZE) summed `evidence`."""
        *sums, weights = evidence.split([_DOMAIN_POOL_SIZE, *_POOL_SIZES, len(_POOL_SIZES) + 1], -1)
        domain_mean, *means = [total / weights[:, index, None] for index, total in enumerate(sums)]
        # More evidence allows an estimate further from the mean, saturating at the amounts that occur in training.
        amounts = torch.tanh(weights.log() / 6)
        hidden = functional.silu(self.deepen(self.entry(torch.cat([*means, amounts[:, 1:]], -1))))
        outputs = self.answer(hidden)
        domain_hidden = functional.silu(self.domain_entry(torch.cat([domain_mean, amounts[:, :1], hidden], -1)))
        taps = (self.mean_taps + outputs[:, :-2] @ self.components).view(-1, SIZE, SIZE)
        noise = 0.002 * outputs[:, -2].exp()
        confidence = (-0.2 * outputs[:, -1].exp()).exp()
        return Estimate(taps, noise, confidence, self.domain_answer(domain_hidden)[:, 0])


def _compute_stem_inputs(lumas: Tensor) -> Tensor:
    """Return (n, _INPUT_CHANNEL_COUNT, h, w): detail divided by its local contrast, and the log of that contrast."""
    mean = compute_local_mean(lumas, 2)
    detail = lumas[:, :1] - mean[:, :1]
    contrast = (compute_local_mean(detail.square(), 4) + _MIN_DETAIL**2).sqrt()
    fine_detail = lumas - compute_local_mean(lumas, 1)
    fine_detail = fine_detail - compute_local_mean(fine_detail, 1)
    # This approximates the transfer function's local slope, which scales linear detail to match display-encoded detail.
    encoded_mean, linear_mean = mean.abs().split(1, 1)
    fine_detail[:, 1:] *= (encoded_mean + 0.09) / (2.4 * linear_mean + 0.007)
    fine_contrast = (compute_local_mean(fine_detail.square().mean(1, keepdim=True), 3) + _MIN_FINE_DETAIL**2).sqrt()
    modulation_depth = (4 * contrast / (encoded_mean + 0.05)).clamp(max=3)
    inputs = [
        detail / contrast,
        (contrast / 0.02).log() / 2,
        fine_detail / fine_contrast,
        (fine_contrast / contrast).log() + 1,
        modulation_depth,
    ]
    return torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last)


def _compute_cell_spectra(planes: Tensor) -> Tensor:
    """Return (n, channels, rows, columns, _BIN_COUNT) power spectra, scaled so that white noise gives its variance."""
    cells = planes.unfold(2, CELL_WINDOW_SIZE, CELL_SIZE).unfold(3, CELL_WINDOW_SIZE, CELL_SIZE)
    hann = torch.hann_window(CELL_WINDOW_SIZE + 2, periodic=False, device=planes.device)[1:-1]
    window = torch.outer(hann, hann)
    cells = (cells - (cells * window).sum((-2, -1), keepdim=True) / window.sum()) * (window / window.norm())
    spectrum = torch.fft.rfft2(cells)
    power: Tensor = spectrum.real.square() + spectrum.imag.square()
    return power.flatten(-2)
