"""The value of a set of rows: the gain in test score of a model trained on exactly those."""

import numpy as np

from mcfl_abm.game.rowwise import Masks
from mcfl_abm.learning.trainer import Trainer
from mcfl_abm.types import Floats, Ints

_ROWS_AT_ONCE = 100_000


class RetrainedWorth:
    """Trains the coalitions that it has not seen, many at a time, and remembers them."""

    def __init__(self, trainer: Trainer, rows: Ints, price: float) -> None:
        self.trainer, self.rows, self.price = trainer, rows, price
        self._known = {np.packbits(np.zeros(len(rows), dtype=bool)).tobytes(): 0.0}

    def __call__(self, masks: Masks) -> Floats:
        keys = [packed.tobytes() for packed in np.packbits(masks, axis=1)]
        new = [
            item
            for item in dict(zip(keys, masks, strict=True)).items()
            if item[0] not in self._known
        ]
        batch = max(1, _ROWS_AT_ONCE // len(self.rows))
        for start in range(0, len(new), batch):
            names, members = zip(*new[start : start + batch], strict=True)
            gains = self.trainer.gains([self.rows[mask] for mask in members])
            self._known.update(zip(names, (self.price * gains).tolist(), strict=True))
        return np.array([self._known[key] for key in keys])
