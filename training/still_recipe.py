"""The base of the recipes that train on simulated stills."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from acutance.core.weights import Network
from acutance.training.bank import open_bank
from acutance.training.examples import Examples, Sampler, concatenate_rows
from acutance.training.recipe import BankedRecipe, TrainingContext
from acutance.training.scenes import SceneSource
from acutance.training.stills import StillBatch, draw_still

# In plate pixels, by device type. A CPU learns more in a given time from many small plates.
_PLATE_SIZES = {"cpu": 128, "cuda": 192}
_STILLS_PER_DRAW = 4
_BATCH_SIZE = 4
# A step samples one of the chunks of this many latest rounds.
_CHUNK_WINDOW_SIZE = 8
# Chunks and batches are this many times as large on a GPU as on a CPU.
_GPU_SIZE_FACTOR = 8


class StillRecipe[N: Network](BankedRecipe[N]):
    """A recipe that simulates a chunk of plates in each round, and crops each step's batch from a recent chunk."""

    uses_bank_on_cpu = True

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self._chunks: dict[int, list[Examples]] = {}

    @abstractmethod
    def simulate_chunk(self, context: TrainingContext, rng: np.random.Generator) -> list[Examples]:
        """Return uncropped plates of the bank's scenes and their ground truth, grouped by key."""

    @abstractmethod
    def build_batch(self, rows: Examples, indices: Tensor, sampler: Sampler) -> Examples:
        """Return one step's batch from the `indices` of `rows`, which are one group of a chunk."""

    @cached_property
    def scenes(self) -> SceneSource:
        return SceneSource(self.directories)

    @property
    def size_factor(self) -> int:
        return 1 if self.device.type == "cpu" else _GPU_SIZE_FACTOR

    @property
    def plate_size(self) -> int:
        return _PLATE_SIZES[self.device.type]

    def get_batch_size(self, key: Hashable) -> int:
        """Return a CPU's number of crops in a batch with `key`."""
        return _BATCH_SIZE

    def load_sources(self) -> None:
        _ = self.scenes

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        stills = [draw_still(self.scenes, rng, self.plate_size) for _ in range(_STILLS_PER_DRAW)]
        return Examples(None, concatenate_rows(stills))

    @torch.no_grad()
    def start_round(self, context: TrainingContext, round_index: int) -> None:
        indices = range(max(round_index + 1 - _CHUNK_WINDOW_SIZE, 0), round_index + 1)
        self._chunks = {index: self._chunks[index] for index in indices if index in self._chunks}
        for index in indices:
            if index not in self._chunks:
                context.bank.advance(index)
                rng = np.random.default_rng([context.seed, index, *self.network_class.name.encode()])
                self._chunks[index] = self.simulate_chunk(context, rng)

    def sample_batch(self, context: TrainingContext, rng: np.random.Generator) -> Examples:
        groups = list(self._chunks.values())[rng.integers(len(self._chunks))]
        weights = np.array([len(group.tensors[0]) / self.get_batch_size(group.key) for group in groups])
        rows = groups[rng.choice(len(groups), p=weights / weights.sum())]
        sampler = Sampler(rng, self.device)
        indices = sampler.draw_integers(len(rows.tensors[0]), self.get_batch_size(rows.key) * self.size_factor)
        return self.build_batch(rows, indices, sampler)

    def compute_loss(self, network: N, rng: np.random.Generator) -> Tensor:
        seed = int(rng.integers(2**62))
        self.load_sources()
        with closing(open_bank(self.draw_examples, seed, 0, self.device)) as bank:
            context = TrainingContext(bank, seed)
            self.start_round(context, 0)
            return self.score_batch(network, self.sample_batch(context, rng))

    def get_network[M: Network](self, context: TrainingContext, network_class: type[M]) -> M:
        """Return the `network_class` that is training in `context`, or else the one in `weights`."""
        if network_class.name in context.networks:
            return cast(M, context.networks[network_class.name])
        return self.load_dependency(network_class)

    def sample_stills(self, context: TrainingContext, rng: np.random.Generator, count: int) -> StillBatch:
        """Return `count` of the bank's stills, rounded up to a multiple of _STILLS_PER_DRAW."""
        return StillBatch(*context.bank.sample(rng, -(-count // _STILLS_PER_DRAW)).tensors)
