"""The training loop, for one model or for several that share their examples."""

import inspect
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import write_atomically
from acutance.core.system.device import DeviceName, select_device
from acutance.core.system.path_status import exists
from acutance.core.weights import locate_weights, read_network, read_record, save_weights
from acutance.training import BLIND_STAGES
from acutance.training.bank import open_bank
from acutance.training.network_expansion import build_network, expand_network
from acutance.training.optimiser import Soap
from acutance.training.recipe import BankedRecipe, Recipe, TrainingContext, find_recipe
from acutance.training.stepping import Stepper

CHECKPOINT_VERSION = 1
_CHECKPOINT_INTERVAL_SECONDS = 60
# The learning rate rises over this many steps, while the optimiser's statistics converge.
_WARM_UP_STEPS = {"cpu": 60, "cuda": 300}
# It decays linearly to zero over this final fraction of the run.
_DECAY_FRACTION = 0.7
# Fine-tuning scales a recipe's learning rate by this, to limit forgetting.
_FINE_TUNING_FACTOR = 0.3


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """A training run, which ends after `minutes` or `steps`, whichever comes first.

    It starts from the shipped weights, or from those in `weights`, expanded to any `settings`. With `from_scratch` it
    starts from a new network of their size. The learning rate is scheduled by `steps` if given, and a CPU's run is then
    deterministic. Other models that the recipe needs come from `dependency_weights`, or else from `weights`.
    """

    model: str
    data_directories: Sequence[Path]
    output_path: Path
    minutes: float = 30.0
    steps: int | None = None
    seed: int = 0
    from_scratch: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    weights: Path | None = None
    learning_rate: float | None = None
    device: DeviceName = "auto"
    dependency_weights: Path | None = None

    @property
    def checkpoint_path(self) -> Path:
        return self.output_path.with_name(self.output_path.name + ".checkpoint")


class Trainer:
    """One run's network, optimiser and progress."""

    def __init__(self, config: TrainingConfig, recipe_class: type[Recipe[Any]], *, resume: bool) -> None:
        self.config = config
        device = select_device(config.device)
        torch.manual_seed(config.seed)
        initial_weights = locate_weights(config.model, config.weights)
        record = read_record(initial_weights)
        if config.from_scratch:
            self.network = build_network(recipe_class.network_class, record["settings"] | config.settings)
        else:
            self.network = expand_network(read_network(recipe_class.network_class, initial_weights), config.settings)
        self._history = [] if config.from_scratch else record["history"]
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        default_learning_rate = recipe_class.learning_rate * (1 if config.from_scratch else _FINE_TUNING_FACTOR)
        self._peak_learning_rate = config.learning_rate or default_learning_rate
        self.stepper = Stepper(Soap(self.network.parameters(), recipe_class.weight_decay))
        self.step_count = 0
        self.elapsed_seconds = 0.0
        if resume and exists(config.checkpoint_path):
            self._restore_checkpoint()
        self.recipe = recipe_class(config.data_directories, device, config.dependency_weights or config.weights)
        self.recipe.prepare_network(self.network, np.random.default_rng(config.seed))

    @property
    def progress_fraction(self) -> float:
        if self.config.steps:
            return self.step_count / self.config.steps
        return self.elapsed_seconds / (60 * self.config.minutes)

    @property
    def is_finished(self) -> bool:
        return self.elapsed_seconds >= 60 * self.config.minutes or self.progress_fraction >= 1

    def take_step(self, context: TrainingContext | None) -> None:
        """Take one optimiser step, on a batch from the bank of `context`, or on new examples if that is None."""
        recipe = self.recipe
        stepper = self.stepper
        rng = np.random.default_rng([self.config.seed, self.step_count])
        warm_up_steps = _WARM_UP_STEPS[recipe.device.type]
        schedule_factor = min((self.step_count + 1) / warm_up_steps, 1, (1 - self.progress_fraction) / _DECAY_FRACTION)
        with stepper.use_stream():
            stepper.optimiser.learning_rate.fill_(self._peak_learning_rate * schedule_factor)
            if not (context and isinstance(recipe, BankedRecipe)):
                stepper.minimise_loss(recipe.compute_loss(self.network, rng))
            elif stepper.stream and recipe.is_capturable:
                stepper.replay_step(partial(recipe.score_batch, self.network), recipe.sample_batch(context, rng))
            else:
                stepper.minimise_loss(recipe.score_batch(self.network, recipe.sample_batch(context, rng)))
            self.step_count += 1
            stepper.optimiser.refresh_bases_if_due(self.step_count)

    def save_state(self, other_models: Sequence[str]) -> dict[str, Any]:
        """Write the checkpoint and the weights, and return the history entry, which names the run's `other_models`."""
        config = self.config
        device = self.recipe.device
        is_gpu = device.type == "cuda"
        entry = {
            "recipe": (inspect.getdoc(type(self.recipe)) or config.model).partition("\n")[0],
            "data": [directory.resolve().name for directory in config.data_directories],
            "minutes": round(self.elapsed_seconds / 60, 2),
            "steps": self.step_count,
            "settings": self.network.settings,
            "seed": config.seed,
            "rate": self._peak_learning_rate,
            "device": torch.cuda.get_device_name(device) if is_gpu else f"cpu, {torch.get_num_threads()} thread(s)",
        } | ({"trained_with": list(other_models)} if other_models else {})
        state = {
            "version": CHECKPOINT_VERSION,
            "model": config.model,
            "step": self.step_count,
            "seconds": self.elapsed_seconds,
            "history": self._history,
            "network": self.network.state_dict(),
            "optimiser": self.stepper.optimiser.get_state(),
        }
        with write_atomically(config.checkpoint_path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(state, file)
        save_weights(self.network, config.output_path, [*self._history, entry])
        return entry

    def _restore_checkpoint(self) -> None:
        path = self.config.checkpoint_path
        try:
            state = torch.load(path, map_location=self.network.device, weights_only=True)
            if (state["version"], state["model"]) != (CHECKPOINT_VERSION, self.config.model):
                raise AcutanceError(
                    f"{path}: belongs to another model or release ({state['model']}, checkpoint version "
                    f"{state['version']}; expected {self.config.model}, version {CHECKPOINT_VERSION}); "
                    "train without --resume"
                )
            self.network.load_state_dict(state["network"])
            self.stepper.optimiser.load_state(state["optimiser"])
        except (OSError, RuntimeError, KeyError, EOFError, pickle.UnpicklingError) as error:
            raise AcutanceError(f"{path}: corrupt, or made with settings other than {self.network.settings}") from error
        self.step_count = state["step"]
        self.elapsed_seconds = state["seconds"]
        self._history = state["history"]


def train(
    configs: Sequence[TrainingConfig],
    *,
    resume: bool = False,
    on_round: Callable[[Sequence[Trainer]], None] | None = None,
    recipe_class: type[Recipe[Any]] | None = None,
) -> list[dict[str, Any]]:
    """Train the models of `configs` together, saving every minute, and return each one's history entry.

    Their recipes must draw the same examples. `on_round` is called after each round. `recipe_class` overrides the
    models' registered recipes.
    """
    trainers = [Trainer(config, recipe_class or find_recipe(config.model), resume=resume) for config in configs]

    def save_all_states() -> list[dict[str, Any]]:
        return [
            trainer.save_state([config.model for config in configs if config is not trainer.config])
            for trainer in trainers
        ]

    if not all(trainer.is_finished for trainer in trainers):
        with _open_context(trainers) as context:
            last_save_time = time.monotonic()
            while active_trainers := [trainer for trainer in trainers if not trainer.is_finished]:
                _run_round(active_trainers, context)
                if on_round:
                    on_round(trainers)
                if time.monotonic() - last_save_time > _CHECKPOINT_INTERVAL_SECONDS:
                    save_all_states()
                    last_save_time = time.monotonic()
    return save_all_states()


def plan_blind_stages(config: TrainingConfig) -> list[list[TrainingConfig]]:
    """Divide `config` into BLIND_STAGES. Its `output_path` is a directory, from which later stages load the earlier."""
    return [
        [
            replace(
                config,
                model=model,
                output_path=config.output_path / f"{model}.safetensors",
                minutes=config.minutes * fraction,
                dependency_weights=config.output_path if index > 0 else None,
            )
            for model in models
        ]
        for index, (models, fraction) in enumerate(BLIND_STAGES)
    ]


def _run_round(trainers: Sequence[Trainer], context: TrainingContext | None) -> None:
    """Advance each trainer to the end of its round. Their steps are interleaved, so that a GPU's streams stay full."""
    start_time = time.monotonic()
    previous_seconds = [trainer.elapsed_seconds for trainer in trainers]
    schedule = []
    for index, trainer in enumerate(trainers):
        round_size = trainer.recipe.steps_per_round
        round_index, steps_taken = divmod(trainer.step_count, round_size)
        if context and isinstance(trainer.recipe, BankedRecipe):
            trainer.recipe.start_round(context, round_index)
        schedule += [(step / round_size, index) for step in range(steps_taken, round_size)]
    _synchronise_device(trainers)
    for _, index in sorted(schedule):
        if not (trainer := trainers[index]).is_finished:
            trainer.take_step(context)
            trainer.elapsed_seconds = previous_seconds[index] + time.monotonic() - start_time
    _synchronise_device(trainers)
    for trainer, seconds in zip(trainers, previous_seconds, strict=True):
        trainer.elapsed_seconds = seconds + time.monotonic() - start_time


def _synchronise_device(trainers: Sequence[Trainer]) -> None:
    if trainers[0].stepper.stream:
        torch.cuda.synchronize()


@contextmanager
def _open_context(trainers: Sequence[Trainer]) -> Iterator[TrainingContext | None]:
    """Yield the context that `trainers` share, or None if each step draws new examples."""
    first = trainers[0]
    recipe = first.recipe
    if not isinstance(recipe, BankedRecipe) or not (first.stepper.stream or recipe.uses_bank_on_cpu):
        yield None
        return
    recipe.load_sources()
    networks = {trainer.network.name: trainer.network for trainer in trainers}
    with (
        closing(open_bank(recipe.draw_examples, first.config.seed, first.step_count, recipe.device)) as bank,
        torch.backends.cudnn.flags(enabled=True, allow_tf32=True),
    ):
        yield TrainingContext(bank, first.config.seed, networks)
