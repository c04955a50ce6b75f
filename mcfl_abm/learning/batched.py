"""Local gradient steps for many clients at once, with the gradients written out."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mcfl_abm.game.types import Floats, Ints
from mcfl_abm.learning.dense import Dense
from mcfl_abm.learning.problem import Problem

Clients = Sequence[Ints]
"""One array of row numbers per identity: all that the trainer learns of a game."""

MEMORY_CAP = 2**24  # Numbers of working state in one cohort.
_FREE_PADDING = 200  # Rows. Fewer cost less than a further cohort's calls.


def cohort_members(network: Dense, sizes: Ints) -> Iterator[Ints]:
    """Group clients of like size, so that padding stays small and each group fits the cap."""
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        longest = int(sizes[order[0]])
        each = network.parameters + 2 * longest * sum(network.widths[1:])
        candidates = sizes[order[: max(1, MEMORY_CAP // each)]]
        fits = np.cumsum(longest - candidates) <= np.cumsum(candidates) / 4 + _FREE_PADDING
        count = len(fits) if fits.all() else int(np.argmin(fits))
        yield order[:count]
        order = order[count:]


class Cohort:
    """Clients padded to one length. `steps` scales each client's summed gradient."""

    def __init__(self, problem: Problem, network: Dense, clients: Clients, steps: Floats) -> None:
        self.problem, self.network = problem, network
        sizes = np.array([len(rows) for rows in clients])
        real = np.arange(sizes.max()) < sizes[:, None]
        padded = np.full(real.shape, clients[0][0])  # Padding takes steps of length 0.
        padded[real] = np.concatenate(clients)
        rows = torch.as_tensor(padded)

        self.inputs = torch.nn.functional.pad(
            problem.inputs(rows), (0, 1), value=float(network.has_bias)
        )
        self.encoded = problem.loss.encode(problem.targets[rows])
        self.row_steps = self.inputs.new_tensor(real * steps[:, None]).unsqueeze(1)
        # With fewer rows than features, the first layer is cheaper to follow by its outputs.
        is_short = self.inputs.shape[1] < self.inputs.shape[2]
        self.gram = self.inputs @ self.inputs.mT if is_short else None

    def moves(self, model: Tensor, steps: range, weights: Tensor | None = None) -> Tensor:
        """Take local steps from `model`. Return each client's change, or their weighted sum."""
        count = len(self.inputs)
        first, *later = self.network.layers(model)
        upper = [
            (layer[:, :-1].repeat(count, 1, 1), layer[:, -1:].repeat(count, 1, 1))
            for layer in later
        ]
        signal = (self.inputs @ first.T).mT.contiguous()
        total = self._errors(signal, upper)
        error = total
        for _ in steps[1:]:
            if self.gram is None:
                signal.baddbmm_(error @ self.inputs, self.inputs.mT, alpha=-1)
            else:
                signal.baddbmm_(error, self.gram, alpha=-1)
            error = self._errors(signal, upper)
            total += error

        changes = [torch.cat(pair, 2) - layer for pair, layer in zip(upper, later, strict=True)]
        if weights is None:
            return torch.cat([c.flatten(1) for c in (-total @ self.inputs, *changes)], 1)
        weighted = (total * -weights[:, None, None]).transpose(0, 1).flatten(1)
        summed = [weights @ change.flatten(1) for change in changes]
        return torch.cat([(weighted @ self.inputs.flatten(0, 1)).flatten(), *summed])

    def _errors(self, signal: Tensor, upper: list[tuple[Tensor, Tensor]]) -> Tensor:
        """Step the upper layers, and return the scaled gradient at the first layer's outputs."""
        activations = []
        for matrix, bias in upper:
            activations.append(signal.relu())
            signal = torch.baddbmm(bias, matrix, activations[-1])
        error = self.problem.loss.gradient(signal, self.encoded).mul_(self.row_steps)
        for (matrix, bias), active in zip(upper[::-1], activations[::-1], strict=True):
            below = (matrix.mT @ error).mul_(active.sign())
            matrix.baddbmm_(error, active.mT, alpha=-1)
            bias.sub_(error.sum(2, keepdim=True))
            error = below
        return error
