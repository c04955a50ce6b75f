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
            weights = np.zeros((len(worths[part]), self.rows))
            weights[:, pool.rows] = pool.weights(levels[part])
            worths[part] = self.function(weights)
        return worths


def in_batches(count: int, at_once: int) -> Iterator[slice]:
    at_once = max(1, at_once)
    return (slice(start, min(start + at_once, count)) for start in range(0, count, at_once))
