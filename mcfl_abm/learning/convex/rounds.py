"""FedAvg on the linear model, for a rule that pays round by round."""

from collections.abc import Iterator

import numpy as np

from mcfl_abm.learning.convex.model import LinearModel
from mcfl_abm.learning.convex.objective import outputs_of
from mcfl_abm.types import Floats
from mcfl_abm.value.pool import Pool
from mcfl_abm.value.scores import averaging_game
from mcfl_abm.value.worth import Bag, CoalitionGame

ROUNDS, LOCAL_STEPS = 10, 10


def training_rounds(model: LinearModel, pool: Pool, price: float) -> Iterator[CoalitionGame]:
    """Every identity descends its mean loss plus its part of the penalty, from the last average."""

    def worths(parameters: Floats) -> Floats:
        return price * model.loss_removed(parameters).clip(0)

    clients = [_Client(model, bag, model.prior / pool.sizes.sum()) for bag in pool.bags]
    current = model.centre
    for _ in range(ROUNDS):
        local = np.array([client.trained(current) for client in clients])
        yield averaging_game(worths, current, local, pool.sizes)
        current = np.average(local, axis=0, weights=pool.sizes)


class _Client:
    def __init__(self, model: LinearModel, bag: Bag, prior: float) -> None:
        self._model, self._prior, table = model, prior, model.table
        shares = (np.ones(len(bag.rows)) if bag.weights is None else bag.weights) / bag.size
        self._rows = table.rows(table.device.put(bag.rows))
        self._shares = table.device.put(shares.astype(table.dtype))
        # All take the longest step that is safe on the honest rows, unless their own forbid it.
        steepest = max(model.moments.max(), self._largest_moment() / 1.5)
        self._rate = 1 / (model.family.steepest * steepest + prior)

    def trained(self, parameters: Floats) -> Floats:
        rows = self._rows
        for _ in range(LOCAL_STEPS):
            slopes = rows.slopes(parameters[None], slice(None)) * self._shares
            gradient = rows.device.get(outputs_of(slopes, rows.x.T))[0]
            penalty = self._prior * (parameters - self._model.centre)
            parameters = parameters - self._rate * (gradient + penalty)
        return parameters

    def _largest_moment(self) -> float:
        """By power iteration, from the longest row."""
        x = self._rows.x
        direction = x[(x * x).sum(1).argmax()]
        for _ in range(10):
            direction = (self._shares * (x @ (direction / (direction @ direction) ** 0.5))) @ x
        return float((direction @ direction) ** 0.5)
