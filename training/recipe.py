"""The interface between the training loop and a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from acutance.core.errors import AcutanceError
from acutance.core.weights import Network, load_network
from acutance.training import MODELS
from acutance.training.bank import Bank
from acutance.training.examples import Examples


class Recipe[N: Network](ABC):
    """A model's training examples and loss. The first line of a subclass's docstring is stored with the weights.

    `weights` is the source of any other model that the recipe needs, as for `load_network`. `learning_rate` is the peak
    when training from scratch. `steps_per_round` sets a model's fraction of the time when several train together.
    """

    network_class: type[N]
    learning_rate: ClassVar[float] = 0.003
    weight_decay: ClassVar[float] = 0.02
    steps_per_round: ClassVar[int] = 20

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        self.directories = directories
        self.device = device
        self.weights = weights

    def prepare_network(self, network: N, rng: np.random.Generator) -> None:  # noqa: B027 (most need nothing)
        """Set the state of `network` that is fitted to the whole data set, before its first step."""

    @abstractmethod
    def compute_loss(self, network: N, rng: np.random.Generator) -> torch.Tensor:
        """Return the loss on a new batch. All randomness comes from `rng`, so a run can be repeated and resumed."""

    def load_dependency[M: Network](self, network_class: type[M]) -> M:
        """Return the trained `network_class` from `weights`, on the recipe's device."""
        return load_network(network_class, self.weights, "cuda" if self.device.type == "cuda" else "cpu")


@dataclass(frozen=True)
class TrainingContext:
    """The state that recipes share when they train together: a bank, the seed, and their `networks` by name."""

    bank: Bank
    seed: int
    networks: dict[str, Network] = field(default_factory=dict)


class BankedRecipe[N: Network](Recipe[N]):
    """A recipe that draws its examples separately from scoring them, so that a bank can supply them to a GPU.

    A step there takes `draws_per_step` draws. It is replayed as a CUDA graph if `is_capturable`, which guarantees that
    `score_batch` neither waits for the device nor copies from the host.
    """

    draws_per_step: ClassVar[int] = 16
    is_capturable: ClassVar[bool] = True
    uses_bank_on_cpu: ClassVar[bool] = False

    def load_sources(self) -> None:
        """Load whatever `draw_examples` needs, so that forked workers share it."""

    @abstractmethod
    def draw_examples(self, rng: np.random.Generator) -> Examples:
        """Return new examples. This may run in another process, so it must use only the CPU."""

    def start_round(self, context: TrainingContext, round_index: int) -> None:
        """Prepare the data for the next `steps_per_round` steps. No step is running on the device."""
        context.bank.advance(round_index)

    def sample_batch(self, context: TrainingContext, rng: np.random.Generator) -> Examples:
        """Return one step's batch, on the device."""
        return context.bank.sample(rng, self.draws_per_step)

    @abstractmethod
    def score_batch(self, network: N, examples: Examples) -> torch.Tensor:
        """Return the loss on `examples`, which are on the device of `network`."""

    def compute_loss(self, network: N, rng: np.random.Generator) -> torch.Tensor:
        return self.score_batch(network, self.draw_examples(rng).to(self.device))

    def use_bfloat16(self) -> torch.autocast:
        """Return a context in which a GPU convolves in bfloat16. A CUDA graph cannot use autocast's cache."""
        return torch.autocast("cuda", torch.bfloat16, enabled=self.device.type == "cuda", cache_enabled=False)


def find_recipe(model: str) -> type[Recipe[Network]]:
    """Import and return the recipe class of `model`. Raise `AcutanceError` if it is not in MODELS."""
    if model not in MODELS:
        raise AcutanceError(f"unknown model {model!r}; expected one of {', '.join(MODELS)}")
    module_name, _, class_name = MODELS[model].partition(":")
    recipe_class: type[Recipe[Network]] = getattr(import_module(f"acutance.training.{module_name}"), class_name)
    return recipe_class
