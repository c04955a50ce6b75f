"""A dataset as tensors, with the network, loss, step size and start that every arm shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mcfl_abm.data.dataset import Dataset
from mcfl_abm.game.types import Ints
from mcfl_abm.learning.dense import Dense
from mcfl_abm.learning.losses import CrossEntropy, Loss, SquaredError
from mcfl_abm.scenario.schema import Training
from mcfl_abm.scenario.streams import Stream

_CURVATURE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Problem:
    settings: Training
    features: Tensor
    targets: Tensor
    network: Dense
    loss: Loss
    learning_rate: float
    start: Tensor

    @classmethod
    def of(cls, dataset: Dataset, settings: Training, seed: int) -> "Problem":
        dtype = getattr(torch, settings.precision)
        loss: Loss = CrossEntropy(dataset.classes) if dataset.classes else SquaredError()
        hidden = settings.hidden if settings.model == "mlp" else ()
        network = Dense((dataset.features.shape[1], *hidden, loss.outputs))
        rate = settings.learning_rate
        return cls(
            settings=settings,
            features=torch.as_tensor(dataset.features, dtype=dtype),
            targets=torch.tensor(dataset.targets, dtype=dtype),
            network=network,
            loss=loss,
            learning_rate=_stable_rate(dataset, bool(hidden)) if rate == "auto" else rate,
            start=torch.tensor(network.initial(Stream.WEIGHTS.rng(seed)), dtype=dtype),
        )

    def sample(self, rows: Ints) -> "Sample":
        index = torch.as_tensor(rows)
        return Sample(self, self.features[index], self.targets[index])

    @contextmanager
    def running(self) -> Iterator[None]:
        """Fix the thread count, on which the order of sums and so the last digits depend."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.settings.threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows to judge models on."""

    problem: Problem
    features: Tensor
    targets: Tensor

    def loss(self, model: Tensor) -> float:
        outputs = self.problem.network.outputs(model, self.features)
        return float(self.problem.loss.per_row(outputs, self.targets).mean())

    def score(self, model: Tensor) -> float:
        outputs = self.problem.network.outputs(model, self.features)
        return self.problem.loss.score(outputs, self.targets)


def _stable_rate(dataset: Dataset, has_hidden_layers: bool) -> float:
    """0.5, or less where the features' largest second moment would make descent unstable."""
    rows = dataset.train_rows
    rows = rows[:: -(-len(rows) // _CURVATURE_ROWS)]
    x = np.column_stack([dataset.features[rows], np.ones(len(rows))])
    direction = np.linspace(1, 2, x.shape[1])
    for _ in range(30):
        direction = x.T @ (x @ (direction / np.linalg.norm(direction))) / len(x)
    curvature = float(np.linalg.norm(direction))
    if dataset.classes:
        return float(f"{min(0.5, 4 / curvature):.2g}")
    # Squared error has no bounded gradient to save a small identity, so it gets more margin.
    return float(f"{min(0.05 if has_hidden_layers else 0.5, 0.5 / curvature):.2g}")
