"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariance. torch has none of this family.

Parameters of one shape are updated as one stack. A step never waits for the device, so a CUDA graph can replay it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

# Adam's two betas. The second also applies to the covariances.
_MOMENTUM = 0.9
_VARIANCE_DECAY = 0.99
# A longer axis is left unrotated: its decomposition would cost more than it gains.
_MAX_ROTATED_SIZE = 1100
# In standard deviations: the largest step along any axis, so that a rare large gradient cannot cause divergence.
_MAX_STEP = 3
# A gradient is clipped to this multiple of the norm's moving average, which has the decay below.
_MAX_RELATIVE_NORM = 3
_NORM_DECAY = 0.98
# The eigenbases are costly to compute, and change more slowly over time: (first step, steps between refreshes).
_REFRESH_INTERVALS = ((0, 20), (1000, 50), (4000, 150))


class Soap:
    """SOAP. `learning_rate` is a tensor on the parameters' device, which the caller sets each step."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self.parameters = list(parameters)
        self._weight_decay = weight_decay
        indices_by_shape = defaultdict[torch.Size, list[int]](list)
        for index, parameter in enumerate(self.parameters):
            indices_by_shape[parameter.shape].append(index)
        self._stacks = [_ParameterStack(self.parameters, indices) for indices in indices_by_shape.values()]
        self.learning_rate = self.parameters[0].new_zeros(())
        self._step_count = self.parameters[0].new_zeros(())
        self._mean_norm = self.parameters[0].new_zeros(())

    @torch.no_grad()
    def apply_gradients(self, gradients: Sequence[Tensor]) -> None:
        """Take one step. A gradient that is not finite counts as zero."""
        stacked = [
            torch.stack([gradients[index] for index in stack.indices]).reshape(stack.mean.shape)
            for stack in self._stacks
        ]
        norm = torch.stack(torch._foreach_norm(stacked)).norm()
        has_mean = self._mean_norm > 0
        clipped_norm = torch.where(has_mean, torch.minimum(norm, _MAX_RELATIVE_NORM * self._mean_norm), norm)
        mean_norm = torch.where(has_mean, clipped_norm.lerp(self._mean_norm, _NORM_DECAY), norm)
        self._mean_norm.copy_(torch.where(norm.isfinite(), mean_norm, self._mean_norm))
        self._step_count += 1
        scale = clipped_norm / norm
        corrections = [1 - (self._step_count * math.log(beta)).exp() for beta in (_MOMENTUM, _VARIANCE_DECAY)]
        for stack, gradient in zip(self._stacks, stacked, strict=True):
            clipped = (gradient * scale).nan_to_num_(0, 0, 0)
            stack.apply_gradient(clipped, self.learning_rate, self._weight_decay, corrections)

    @torch.no_grad()
    def refresh_bases_if_due(self, step_count: int) -> None:
        interval = max(steps for first_step, steps in _REFRESH_INTERVALS if step_count >= first_step)
        if step_count % interval == 0:
            for stack in self._stacks:
                stack.refresh_bases()

    def get_state(self) -> dict[str, Any]:
        """Return the state in the layout of a `torch.optim.Optimizer`. Its tensors are views of the stacks."""
        state = {
            index: {
                "steps": int(self._step_count),
                "mean": stack.mean[row],
                "variance": stack.variance[row],
                "bases": {axis: basis[row] for axis, basis in stack.bases.items()},
                "covariances": {axis: covariance[row] for axis, covariance in stack.covariances.items()},
            }
            for stack in self._stacks
            for row, index in enumerate(stack.indices)
        }
        return {"state": state, "mean_norm": float(self._mean_norm)}

    def load_state(self, stored: dict[str, Any]) -> None:
        """Copy in a result of `get_state`. Whatever `stored` lacks keeps its initial value."""
        targets = self.get_state()["state"]
        self._mean_norm.fill_(stored.get("mean_norm", 0))
        for index, source in stored["state"].items():
            self._step_count.clamp_(min=source["steps"])
            for name in "mean", "variance":
                targets[index][name].copy_(source[name])
            for name in "bases", "covariances":
                for axis, matrix in source[name].items():
                    targets[index][name][axis].copy_(matrix)


class _ParameterStack:
    """The state of parameters of one shape, as (count, rows, columns). Axis 0 is a matrix's rows, and 1 its columns."""

    def __init__(self, all_parameters: list[Tensor], indices: list[int]) -> None:
        self.indices = indices
        self.parameters = [all_parameters[index] for index in indices]
        first = self.parameters[0]
        self.is_matrix = first.dim() > 1
        shape = len(first), first[0].numel()
        self.mean = first.new_zeros(len(indices), *shape)
        self.variance = torch.zeros_like(self.mean)
        sizes = {axis: size for axis, size in enumerate(shape) if self.is_matrix and 1 < size <= _MAX_ROTATED_SIZE}
        self.covariances = {axis: first.new_zeros(len(indices), size, size) for axis, size in sizes.items()}
        self.bases = {
            axis: torch.eye(size, device=first.device).repeat(len(indices), 1, 1) for axis, size in sizes.items()
        }

    def apply_gradient(
        self, gradient: Tensor, learning_rate: Tensor, weight_decay: float, corrections: Sequence[Tensor]
    ) -> None:
        """Update the parameters. `corrections` are Adam's bias corrections, for the mean and then the variance."""
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.variance.lerp_(_rotate(gradient, self.bases).square(), 1 - _VARIANCE_DECAY)
        deviation = (self.variance / corrections[1]).sqrt_().add_(1e-12).mul_(corrections[0])
        scaled = (_rotate(self.mean, self.bases) / deviation).clamp_(-_MAX_STEP, _MAX_STEP)
        update = _rotate(scaled, {axis: basis.mT for axis, basis in self.bases.items()})
        update = update.reshape(len(self.parameters), *self.parameters[0].shape)
        if self.is_matrix:
            update.add_(torch.stack(self.parameters), alpha=weight_decay)
        torch._foreach_sub_(self.parameters, list(update.mul_(learning_rate)))
        for axis, covariance in self.covariances.items():
            rows = gradient.mT if axis else gradient
            covariance.baddbmm_(rows, rows.mT, beta=_VARIANCE_DECAY, alpha=1 - _VARIANCE_DECAY)

    def refresh_bases(self) -> None:
        """Take one orthogonal iteration, by Cholesky QR in float64, which a GPU does far faster than Householder's."""
        for axis, covariance in self.covariances.items():
            previous = self.bases[axis].double()
            matrix = covariance.double()
            trace = matrix.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
            # The small multiple of the identity keeps the product at full rank.
            product = matrix / (trace + 1e-60) @ previous + 1e-6 * previous
            order = (previous * product).sum(1).argsort(1, descending=True)
            basis = product.gather(2, order[:, None].expand_as(product))
            identity = torch.eye(basis.shape[1], dtype=basis.dtype, device=basis.device)
            for _ in range(2):
                basis = basis / basis.norm(dim=1, keepdim=True)
                factor, _ = torch.linalg.cholesky_ex(basis.mT @ basis + 1e-13 * identity, upper=True)
                basis = torch.linalg.solve_triangular(factor, basis, upper=True, left=False)
            is_orthonormal = (basis.mT @ basis - identity).abs().amax((1, 2), keepdim=True) < 1e-3
            basis = torch.where(is_orthonormal, basis, previous)
            # Project the variances onto the new axes.
            self.variance.copy_(_rotate(self.variance, {axis: (previous.mT @ basis).square().float()}))
            self.bases[axis].copy_(basis)


def _rotate(matrices: Tensor, bases: dict[int, Tensor]) -> Tensor:
    """Express (count, rows, columns) `matrices` in the `bases` of each axis. A missing basis is the identity."""
    if 0 in bases:
        matrices = bases[0].mT @ matrices
    return matrices @ bases[1] if 1 in bases else matrices
