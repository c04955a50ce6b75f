"""Owners' accuracies in the sharing game, and the Shapley value of their sum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mcfl_abm.game.rowwise import EXACT_UP_TO, every_coalition
from mcfl_abm.types import Floats, Ints

_ORDERS = 30


@dataclass(frozen=True, eq=False)
class Accuracy:
    """a_i(s) = scale_i * curve(sum_j W_ij s_j). Amounts have one column per owner."""

    curve: Callable[[Floats], Floats]
    scales: Floats
    usefulness: Floats | None = None  # W. None: all ones.

    @property
    def is_common(self) -> bool:
        return self.usefulness is None and bool(np.ptp(self.scales) == 0)

    def __call__(self, amounts: Floats) -> Floats:
        if self.usefulness is None:
            return self.scales * self.curve(amounts.sum(-1, keepdims=True))
        return self.scales * self.curve(amounts @ self.usefulness.T)

    def shapley(self, amounts: Floats, identities: Ints, counted: Ints) -> Floats:
        """Each owner's Shapley value, when it enters as so many like identities.

        The worth of a coalition is the owners' accuracies on its data, each `counted` times.
        """
        owner_of = np.repeat(np.arange(len(identities)), identities)
        members, weights = _coalitions(len(owner_of))
        held = (amounts / identities)[..., owner_of]
        if self.usefulness is None:
            worth = (self.scales @ counted) * self.curve(held @ members.T)
        else:
            reach = (held[..., None, :] * members) @ self.usefulness[:, owner_of].T
            worth = self.curve(reach) @ (self.scales * counted)
        return np.add.reduceat(worth @ weights, np.cumsum(identities) - identities, axis=-1)


@lru_cache(maxsize=16)
def _coalitions(players: int) -> tuple[Floats, Floats]:
    """Coalitions, and what the worth of each adds to each player's value.

    Many players get a fixed sample of arrival orders, whose values still add up to the whole.
    """
    if players <= EXACT_UP_TO:
        members, exact = every_coalition(players)
        return members.astype(float), exact
    rng, arrived = np.random.default_rng(0), np.arange(players + 1)[:, None]
    places = [rng.permutation(players) for _ in range(_ORDERS)]
    weights = [1.0 * (place == arrived - 1) - (place == arrived) for place in places]
    prefixes = np.vstack([place < arrived for place in places], dtype=float)
    return prefixes, np.vstack(weights) / _ORDERS
