"""`acutance train`."""

import json
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from acutance.core.errors import AcutanceError
from acutance.core.system.device import DeviceName
from acutance.core.system.path_status import exists
from acutance.core.system.threads import set_thread_count
from acutance.nodes.jobs.output_guard import OutputGuard
from acutance.plugins.cli.batch_options import Flag, ProgressStyle, ThreadsOption, show_progress
from acutance.plugins.cli.options import RepeatedOption, parse_assignments
from acutance.plugins.cli.streams import print_status
from acutance.training import MODELS

Positive = Parameter(validator=validators.Number(gt=0))


def train(
    model: Literal[(*MODELS, "blind")],  # type: ignore[valid-type]
    /,
    *,
    data: Annotated[list[Path], Parameter(consume_multiple=True, negative=())],
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    minutes: Annotated[float, Positive] = 30.0,
    steps: Annotated[int | None, Positive] = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    resume: Flag = False,
    scratch: Flag = False,
    setting: RepeatedOption = None,
    weights: Path | None = None,
    rate: Annotated[float | None, Positive] = None,
    device: DeviceName = "auto",
    threads: ThreadsOption = None,
    progress: ProgressStyle = "auto",
) -> None:
    """Trains or fine-tunes a model on directories of images.

    Parameters
    ----------
    model
        The model to train, or `blind` for the estimator, the generator and the models that depend on them.
    data
        Directories of sharp images, searched recursively.
    output
        The weights to write; by default `MODEL.safetensors`. A checkpoint is kept beside them. For `blind` it is
        a directory, by default `blind`.
    minutes
        Stop after this long, counting the time before any resume.
    steps
        Stop after this many steps, which makes a run on a CPU exactly repeatable.
    seed
        Seeds the examples and the starting weights.
    resume
        Continue from the checkpoint.
    scratch
        Start from a new network, not from trained weights.
    setting
        NAME=VALUE, repeatable: a setting of the network, such as `width=48`. A trained network can only grow.
    weights
        Weights to start from in place of the shipped ones: a file, or a directory of them.
    rate
        The peak learning rate.
    device
        Where to train.
    threads
        Threads for every library.
    progress
        How to show progress.
    """
    set_thread_count(threads)
    output = output or Path(model if model == "blind" else f"{model}.safetensors")
    # Until its directory exists, a file such as `new/../model.safetensors` would appear not to exist.
    output = output.resolve() if ".." in output.parts else output
    try:
        settings = {name: json.loads(value) for name, value in parse_assignments(setting, "--setting").items()}
    except ValueError as error:
        raise AcutanceError(f"--setting takes JSON values, such as width=48 or pairs=[3,3], not {setting}") from error
    from acutance.training import loop

    base_config = loop.TrainingConfig(
        model=model,
        data_directories=data,
        output_path=output,
        minutes=minutes,
        steps=steps,
        seed=seed,
        from_scratch=scratch,
        settings=settings,
        weights=weights,
        learning_rate=rate,
        device=device,
    )
    if model == "blind" and settings:
        raise AcutanceError("--setting applies to one model, and blind trains several; grow each by its own name first")
    stages = loop.plan_blind_stages(base_config) if model == "blind" else [[base_config]]
    for config in chain.from_iterable(stages):
        OutputGuard(()).reserve_paths([config.output_path, config.checkpoint_path])
        if exists(config.checkpoint_path):
            if not resume:
                raise AcutanceError(
                    f"{config.output_path}: already trained; continue with --resume, or name another output"
                )
        elif exists(config.output_path):
            raise AcutanceError(
                f"{config.output_path}: exists, with no checkpoint to --resume from; name another output"
            )
    for configs in stages:
        with show_progress(progress) as report_progress:
            entries = loop.train(
                configs,
                resume=resume,
                on_round=lambda trainers: report_progress(min(1, *(trainer.progress_fraction for trainer in trainers))),
            )
        for config, entry in zip(configs, entries, strict=True):
            print_status(f"{config.output_path}: {entry['steps']} steps in {entry['minutes']} minutes")
