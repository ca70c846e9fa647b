import logging

import pytest
import torch
from hypothesis import settings
from support import downsample_through_kernel, load_photograph

from acutance import Kernel
from acutance.core.blind.networks.estimator import Estimator
from acutance.core.weights import locate_weights, read_network, save_weights
from acutance.plugins.cli import run

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OCIO", raising=False)
    return tmp_path


@pytest.fixture
def misled(here):
    """Return an original and its plate, whose blur the estimator in the directory `misled` overestimates."""
    lens = Kernel("disk", (1, 1))
    estimator = read_network(Estimator, locate_weights("estimator"))
    estimator.mean_taps += torch.from_numpy(Kernel("disk", (1.3, 1.3)).taps() - lens.taps()).flatten().float()
    save_weights(estimator, here / "misled" / "estimator.safetensors", [])
    ground_truth = load_photograph(384, "gravel")
    return ground_truth, downsample_through_kernel(ground_truth, lens)


class Command:
    """Runs the command line in this process, which saves importing torch for every call."""

    def __init__(self, capsys, caplog):
        self.capsys = capsys
        self.caplog = caplog

    def get_exit_code(self, *arguments):
        self.capsys.readouterr()
        self.caplog.clear()
        with self.caplog.at_level(logging.INFO, "acutance"):
            exit_code = run([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        self.log = self.caplog.text
        return exit_code

    def __call__(self, *arguments):
        assert self.get_exit_code(*arguments) == 0, self.err
        return self.out

    def get_error(self, *arguments):
        """Run a command that must fail, and return its one-line error."""
        assert self.get_exit_code(*arguments) != 0
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def acutance(here, capsys, caplog):
    return Command(capsys, caplog)
