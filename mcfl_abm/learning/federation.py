"""Federated training: local steps from a broadcast model, then an average."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mcfl_abm.learning.batched import Clients, Cohort, cohort_members
from mcfl_abm.learning.problem import Problem


class Federation:
    """Some clients, laid out once for any number of training runs."""

    def __init__(self, problem: Problem, clients: Clients) -> None:
        self.problem = problem
        sizes = np.array([len(rows) for rows in clients])
        if problem.settings.algorithm == "fedavg":
            scales, weights = 1 / sizes, sizes / sizes.sum()
        else:  # Qi and Zhu's eq. 3: a rescaled local loss and a uniform average.
            scales = np.full(len(sizes), len(sizes) / sizes.sum())
            weights = np.full(len(sizes), 1 / len(sizes))
        steps = problem.learning_rate * scales
        self._cohorts = [
            (
                Cohort(problem, [clients[member] for member in members], steps[members]),
                problem.start.new_tensor(weights[members]),
            )
            for members in cohort_members(problem, sizes)
        ]

    def models(self, sync_steps: Sequence[int]) -> Iterator[Tensor]:
        """Yield the output model after each synchronisation, held after the given steps."""
        model, done = self.problem.start, 0
        total = torch.zeros_like(model)
        for count, step in enumerate(sync_steps, start=1):
            with torch.inference_mode():
                moves = [c.moves(model, step - done, weights) for c, weights in self._cohorts]
            model, done = sum(moves, model), step
            total = total + model
            yield total / count if self.problem.settings.output == "mean" else model


def train_alone(problem: Problem, rows: Clients) -> Tensor:
    """Train one model on each set of rows, side by side, for all the steps."""
    sizes = np.array([len(own) for own in rows])
    models = problem.start.repeat(len(rows), 1)
    for members in cohort_members(problem, sizes):
        cohort = Cohort(problem, [rows[m] for m in members], problem.learning_rate / sizes[members])
        models[members] += cohort.moves(problem.start, problem.settings.steps)
    return models
