"""The value of a set of rows: the gain in score of a model trained on exactly those."""

import numpy as np

from mcfl_abm.learning.trainer import Trainer
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.scores import FunctionScore, Score, in_batches

_ROWS_AT_ONCE = 100_000


def retrained_score(trainer: Trainer, rows: int, validation_rows: Ints, price: float) -> Score:
    judged_on = trainer.problem.sample(validation_rows)

    def worths(weights: Floats) -> Floats:
        subsets = [np.repeat(np.arange(rows), np.ceil(own).astype(np.int64)) for own in weights]
        batches = in_batches(len(subsets), _ROWS_AT_ONCE // max(map(len, subsets)))
        return price * np.concatenate([trainer.gains(subsets[b], judged_on) for b in batches])

    return FunctionScore(worths, rows, 1e-13 * price)
