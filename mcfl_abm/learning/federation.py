"""Federated training: local steps from a broadcast model, then an average."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mcfl_abm.game.syncs import sampled_clients
from mcfl_abm.game.types import Floats, Ints
from mcfl_abm.learning.batched import Clients, Cohort, cohort_members
from mcfl_abm.learning.dense import Dense
from mcfl_abm.learning.problem import Problem
from mcfl_abm.learning.stepped import SteppedCohort, equal_members
from mcfl_abm.scenario.streams import Stream


class Federation:
    """Some clients, laid out once for any number of training runs."""

    def __init__(self, problem: Problem, clients: Clients) -> None:
        self.problem = problem
        sizes = np.array([len(rows) for rows in clients])
        if problem.settings.algorithm == "local-descent":
            # Qi and Zhu's eq. 3: a rescaled local loss and a uniform average.
            scales, self._weights = (
                np.full(len(sizes), len(sizes) / sizes.sum()),
                np.ones(len(sizes)),
            )
        else:
            scales, self._weights = 1 / sizes, sizes.astype(float)
        self._cohorts = list(_cohorts(problem, clients, problem.learning_rate * scales))

    def models(self, sync_steps: Sequence[int]) -> Iterator[Tensor]:
        """Yield the output model after each synchronisation, held after the given steps."""
        model, done = self.problem.start, 0
        total = torch.zeros_like(model)
        rounds = zip(sync_steps, self._weights_by_round(), strict=False)
        for count, (step, weights) in enumerate(rounds, start=1):
            with torch.inference_mode():
                moves = [
                    cohort.moves(model, range(done, step), own)
                    for (_, cohort), own in zip(self._cohorts, weights, strict=True)
                ]
            model, done = sum(moves, model), step
            total = total + model
            yield total / count if self.problem.settings.output == "mean" else model

    def _weights_by_round(self) -> Iterator[list[Tensor]]:
        def by_cohort(weights: Floats) -> list[Tensor]:
            shares = weights / weights.sum()
            return [self.problem.start.new_tensor(shares[members]) for members, _ in self._cohorts]

        count, everyone = len(self._weights), by_cohort(self._weights)
        drawn = sampled_clients(self.problem.settings.participation, count)
        rng = Stream.CLIENTS.rng(self.problem.seed)
        while True:
            is_sampled = drawn < count
            yield (
                by_cohort(self._weights * (rng.permutation(count) < drawn))
                if is_sampled
                else everyone
            )


def train_alone(problem: Problem, rows: Clients) -> Tensor:
    """Train one model on each set of rows, side by side, for all the steps."""
    sizes = np.array([len(own) for own in rows])
    models = problem.start.repeat(len(rows), 1)
    for members, cohort in _cohorts(problem, rows, problem.learning_rate / sizes):
        models[members] += cohort.moves(problem.start, range(problem.settings.steps))
    return models


def _cohorts(
    problem: Problem, clients: Clients, steps: Floats
) -> Iterator[tuple[Ints, Cohort | SteppedCohort]]:
    """Plain full-batch descent on a dense network has written-out gradients, which are faster."""
    settings, network = problem.settings, problem.network
    sizes = np.array([len(rows) for rows in clients])
    is_plain = settings.optimizer == "sgd" and settings.batch_size is None and not settings.l2
    if is_plain and isinstance(network, Dense):
        for members in cohort_members(network, sizes):
            yield members, Cohort(problem, network, [clients[m] for m in members], steps[members])
    else:
        for members in equal_members(problem, sizes):
            yield members, SteppedCohort(problem, [clients[m] for m in members], steps[members])
