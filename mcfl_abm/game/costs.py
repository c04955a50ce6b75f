"""What an owner may do, and what each action costs it."""

from dataclasses import dataclass

import numpy as np

from mcfl_abm.types import Action, Floats, Ints


@dataclass(frozen=True)
class Terms:
    size: int
    limit: int  # The most identities it can open: never more than its samples.
    data_cost: float = 0.0
    identity_cost: float = 0.0
    identity_fee: float = 0.0

    def holds(self, action: Action) -> bool:
        """Whether it has the samples. Real amounts may add up to a rounding error more."""
        return sum(action) <= self.size * (1 + 1e-12)

    def allows(self, action: Action) -> bool:
        return self.holds(action) and len(action) <= self.limit and min(action, default=1) > 0

    def cost(self, samples: Ints | int, identities: Ints | int) -> Floats:
        """Everything the owner pays, fees included."""
        return np.asarray(
            self.data_cost * samples
            + self.identity_cost * np.maximum(identities - 1, 0)
            + self.identity_fee * identities
        )
