"""Optimiser steps. A GPU replays them as CUDA graphs, since launching their small kernels dominates the time."""

import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from acutance.training.examples import Examples
from acutance.training.optimiser import Soap

# Any other thread that uses CUDA holds this, since its calls would invalidate a capture.
CAPTURE_LOCK = threading.Lock()


class Stepper:
    """One network's optimiser steps. On a GPU it has its own stream, so that several networks' steps overlap."""

    def __init__(self, optimiser: Soap) -> None:
        self.optimiser = optimiser
        device = optimiser.learning_rate.device
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Examples]] = {}
        self._memory_pool = torch.cuda.graph_pool_handle() if self.stream else None

    def use_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self.stream) if self.stream else nullcontext()

    def minimise_loss(self, loss: Tensor) -> None:
        """Take one step down the gradient of `loss`."""
        self.optimiser.apply_gradients(torch.autograd.grad(loss, self.optimiser.parameters, materialize_grads=True))

    def replay_step(self, score: Callable[[Examples], Tensor], examples: Examples) -> None:
        """Run `minimise_loss(score(examples))` as a CUDA graph. Examples with one key must have constant shapes."""
        if examples.key in self._graphs:
            graph, inputs = self._graphs[examples.key]
            for target, source in zip(inputs.tensors, examples.tensors, strict=True):
                target.copy_(source)
            graph.replay()
            return
        inputs = Examples(examples.key, tuple(tensor.contiguous().clone() for tensor in examples.tensors))
        # Capturing runs nothing. This step also lets cuDNN and cuFFT make their plans, which they cannot in a capture.
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
            self.minimise_loss(score(inputs))
            graph = torch.cuda.CUDAGraph()
            with CAPTURE_LOCK, torch.cuda.graph(graph, self._memory_pool, self.stream):
                self.minimise_loss(score(inputs))
        self._graphs[examples.key] = graph, inputs
