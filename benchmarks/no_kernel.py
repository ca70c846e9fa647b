"""The paper's baseline: a generator that is never given the kernel. `no_kernel.py MINUTES DIRECTORY...` retrains it."""

import sys
from pathlib import Path

import torch

from acutance import Kernel
from acutance.training.generator import GeneratorRecipe
from acutance.training.loop import TrainingConfig, train

WEIGHTS_PATH = Path(__file__).with_suffix(".safetensors")
# About the median of the training kernels.
FIXED_KERNEL = Kernel("bicubic", (1.0, 1.0))


class NoKernelRecipe(GeneratorRecipe):
    """The generator's recipe, conditioned on one fixed kernel whatever blurred the crop."""

    def replace_taps(self, taps):
        return torch.from_numpy(FIXED_KERNEL.taps()).to(taps).expand_as(taps)


if __name__ == "__main__":
    config = TrainingConfig(
        model="generator",
        data_directories=list(map(Path, sys.argv[2:])),
        output_path=WEIGHTS_PATH,
        minutes=float(sys.argv[1]),
        learning_rate=0.002,
    )
    train([config], recipe_class=NoKernelRecipe)
    config.checkpoint_path.unlink()
