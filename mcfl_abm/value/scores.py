"""What a value of rows is built on: some way to score any weighting of a table's rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from mcfl_abm.errors import InputError
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.pool import Pool
from mcfl_abm.value.worth import CoalitionGame

_CELLS_AT_ONCE = 2_000_000


class Score(ABC):
    """Gives the worth of coalitions of a table's rows, and leaves remembering them to `RowValue`.

    Only `of` is required. The two other abilities are what `aumann-shapley` and `round-shapley`
    need.
    """

    rows: int  # In the table that bags take their row numbers from.
    rounding: float  # Two worths that differ by less than this may be equal.

    @abstractmethod
    def of(self, pool: Pool, levels: Floats) -> Floats:
        """Map levels[coalition, identity] to worths. No coalition is empty."""

    def path_prices(self, rows: Ints, weights: Floats) -> Floats:
        """What a unit of each row's weight adds while all weights grow together from 0."""
        raise InputError(
            "aumann-shapley needs a worth that can be differentiated, and this one cannot. Use "
            'value.kind = "rows" (in Python, row_worth with its own model), or another rule.'
        )

    def training_rounds(self, pool: Pool) -> Iterator[CoalitionGame]:
        """For each round of FedAvg, what averaging only a coalition's updates adds."""
        raise InputError(
            "round-shapley needs a model that is trained in rounds, and this worth has none. Use "
            'value.kind = "rows" or "retrained", or another rule.'
        )


class FunctionScore(Score):
    """Any function from weights[coalition, row] to one worth per coalition."""

    def __init__(
        self, function: Callable[[Floats], Floats], rows: int, rounding: float = 1e-12
    ) -> None:
        self.function, self.rows, self.rounding = function, rows, rounding

    def of(self, pool: Pool, levels: Floats) -> Floats:
        worths = np.empty(len(levels))
        for part in in_batches(len(levels), _CELLS_AT_ONCE // self.rows):
            rows, held = pool.reached(levels[part], np.float64)
            weights = np.zeros((len(held), self.rows))
            weights[:, rows] = held
            worths[part] = self.function(weights)
        return worths


def averaging_game(
    judge: Callable[[Floats], Floats], current: Floats, local: Floats, sizes: Floats
) -> CoalitionGame:
    """One round of FedAvg as a game: what the average of a coalition's `local` models adds.

    `judge` maps a stack of models to their worths. With nobody, the `current` model stays.
    """
    before, moves = judge(current[None])[0], (local - current).reshape(len(local), -1)

    def game(members: Floats) -> Floats:
        added, anybody = np.zeros(len(members)), np.flatnonzero(members.any(1))
        for part in in_batches(len(anybody), _CELLS_AT_ONCE // current.size):
            shares = members[anybody[part]] * sizes
            averages = (shares / shares.sum(1, keepdims=True)) @ moves
            added[anybody[part]] = judge(current + averages.reshape(-1, *current.shape)) - before
        return added

    return game


def in_batches(count: int, at_once: int) -> Iterator[slice]:
    at_once = max(1, at_once)
    return (slice(start, min(start + at_once, count)) for start in range(0, count, at_once))
