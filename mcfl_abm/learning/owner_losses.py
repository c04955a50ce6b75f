"""The loss of each of several groups of rows, the penalty included: what utilities are made of."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mcfl_abm.learning.dense import Dense
from mcfl_abm.learning.modules import NUMBERS_AT_ONCE
from mcfl_abm.learning.problem import Problem
from mcfl_abm.types import Floats, Ints


class Groups:
    def __init__(self, problem: Problem, rows: Sequence[Ints]) -> None:
        self.problem, self.sizes = problem, np.array([len(own) for own in rows])
        self._sample = problem.sample(np.concatenate(rows))
        self._group_of = np.repeat(np.arange(len(rows)), self.sizes)

    def losses(self, model: Tensor) -> Floats:
        return self._means(self._sample.row_losses(model), model)

    def utility_bound(self) -> float:
        """Cross-entropy has no bound, so the default is twice the largest starting loss."""
        given = self.problem.settings.utility_bound
        return given or 2 * float(self.losses(self.problem.start).max()) or 1.0

    def with_gradient(self, vector: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Each group's loss and the gradient of their weighted sum, for SciPy."""
        problem, network = self.problem, self.problem.network
        row_weights = problem.start.new_tensor((weights / self.sizes)[self._group_of])
        at_once = max(1, NUMBERS_AT_ONCE // problem.features.shape[1])
        model = problem.start.new_tensor(vector, requires_grad=True)
        found, gradient = [], 2 * problem.settings.l2 * weights.sum() * model.detach()
        if not isinstance(network, Dense):
            network.load(model)
        for rows, shares in zip(
            self._sample.rows.split(at_once), row_weights.split(at_once), strict=True
        ):
            inputs = problem.inputs(rows)
            outputs = (
                network.outputs(model, inputs)
                if isinstance(network, Dense)
                else network.forward(inputs, False)
            )
            found.append(problem.loss.per_row(outputs, problem.targets[rows]))
            total = found[-1] @ shares
            gradient += (
                torch.autograd.grad(total, model)[0]
                if isinstance(network, Dense)
                else network.gradient(total)
            )
        return self._means(torch.cat(found).detach(), model.detach()), as_array(gradient)

    def _means(self, row_losses: Tensor, model: Tensor) -> Floats:
        l2 = self.problem.settings.l2
        penalty = l2 * float(model @ model) if l2 else 0.0
        return np.bincount(self._group_of, as_array(row_losses)) / self.sizes + penalty


def as_array(tensor: Tensor) -> Floats:
    return np.asarray(tensor.cpu().numpy(), dtype=np.float64)
