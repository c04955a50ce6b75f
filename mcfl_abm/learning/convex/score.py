"""The value of rows to a linear model: `value.kind = "rows"`."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from mcfl_abm.errors import InputError
from mcfl_abm.learning.convex.device import Device
from mcfl_abm.learning.convex.families import Squared, family_of
from mcfl_abm.learning.convex.model import LinearModel
from mcfl_abm.learning.convex.path import path_prices
from mcfl_abm.learning.convex.ridge import Ridge
from mcfl_abm.learning.convex.rounds import training_rounds
from mcfl_abm.learning.convex.yardstick import Yardstick
from mcfl_abm.types import Floats, Ints, Numbers
from mcfl_abm.value.pool import Pool
from mcfl_abm.value.rows import RowValue
from mcfl_abm.value.scores import Score
from mcfl_abm.value.worth import CoalitionGame, Sampling

ACCURACY = 5e-6  # Of the price: how far the end of a search may leave a worth from the optimum's.
_WEIGHTS_AT_ONCE, _PARAMETERS_AT_ONCE, _MOST_AT_ONCE = 2**23, 2**16, 2048


class ConvexScore(Score):
    """price · max(0, the share of the validation error that a coalition's fit removes)."""

    def __init__(self, model: LinearModel, price: float) -> None:
        self.model, self.price, self.rows = model, price, model.rows
        self._ridge = Ridge(model) if isinstance(model.family, Squared) else None
        self.rounding, self.dtype = price * ACCURACY, model.dtype

    def weighted(self, rows: Ints, weights: Numbers) -> Floats:
        return self.price * self.model.removed(self.model.optima(rows, weights)).clip(0)

    def at_once(self, rows: int) -> int:
        room = min(_PARAMETERS_AT_ONCE // self.model.centre.size, _WEIGHTS_AT_ONCE // rows)
        return min(max(16, room), _MOST_AT_ONCE)

    def of(self, pool: Pool, levels: Floats) -> Floats:
        if self._ridge is not None and self._ridge.suits(len(pool.bags)):
            return self.price * self._ridge.removed(pool, levels).clip(0)
        return super().of(pool, levels)

    def path_prices(self, rows: Ints, weights: Floats) -> Floats:
        if self.model.yardstick.score != "loss":
            raise InputError(
                f"aumann-shapley needs the score 'loss', as {self.model.yardstick.score!r} moves "
                'in jumps. Set the score to "loss", or use another rule.'
            )
        return self.price * path_prices(self.model, self._ridge, rows, weights)

    def training_rounds(self, pool: Pool) -> Iterator[CoalitionGame]:
        return training_rounds(self.model, pool, self.price)


class ConvexValue(RowValue):
    """A `RowValue` whose `model` can also be fitted and judged directly."""

    def __init__(self, model: LinearModel, price: float, sampling: Sampling | None) -> None:
        super().__init__(ConvexScore(model, price), sampling)
        self.model = model


def convex_value(
    x: Numbers,
    y: Numbers,
    x_validation: Numbers,
    y_validation: Numbers,
    classes: int,
    *,
    prior: float | Literal["auto"] = "auto",
    score: str = "loss",
    price: float = 1.0,
    device: str = "cpu",
    honest: Ints | None = None,
    sampling: Sampling | None = None,
) -> ConvexValue:
    """Bags take their row numbers from x (rows, features) and y (rows,).

    `classes` is 0 for a quantity; otherwise targets are class numbers from 0. `honest` lists the
    rows that the owners really hold, where x has others too. They choose an automatic prior.
    """
    model = LinearModel(
        x,
        y,
        x_validation,
        Yardstick(family_of(y_validation, classes), y_validation, score),
        None if prior == "auto" else float(prior),
        np.arange(len(x)) if honest is None else honest,
        Device.named(device),
    )
    return ConvexValue(model, price, sampling)
