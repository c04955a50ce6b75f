"""The identity-splitting game of Qi and Zhu, with costs, fees and a cap."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mcfl_abm.game.costs import Terms
from mcfl_abm.game.mechanisms import Mechanism
from mcfl_abm.game.situation import Options, Situation
from mcfl_abm.game.types import Floats, Ints, Profile
from mcfl_abm.game.value import Value


@dataclass(frozen=True, eq=False)
class Settlement:
    """Who gets and pays what at one profile. The arrays have one entry per owner."""

    samples: int
    identities: int
    value: float
    payouts: Floats
    costs: Floats  # Fees included.
    fees: Floats


def identity_sizes(profile: Profile) -> Ints:
    """All that the platform sees of a profile."""
    return np.fromiter(chain.from_iterable(profile), dtype=np.int64)


class SplittingGame:
    def __init__(self, mechanism: Mechanism, v: Value, terms: Sequence[Terms]) -> None:
        self.mechanism, self.v, self.terms = mechanism, v, tuple(terms)
        self._latest: dict[int, tuple[Profile, Options]] = {}

    def settle(self, profile: Profile) -> Settlement:
        sizes = identity_sizes(profile)
        counts = [len(action) for action in profile]
        payouts = np.zeros(len(profile))
        if len(sizes):
            owner_of = np.repeat(np.arange(len(profile)), counts)
            payouts += np.bincount(owner_of, self.mechanism(sizes, self.v), len(profile))
        owners = list(zip(self.terms, profile, strict=True))
        return Settlement(
            samples=int(sizes.sum()),
            identities=len(sizes),
            value=float(self.v[sizes.sum()]),
            payouts=payouts,
            costs=np.array([terms.cost(sum(action), len(action)) for terms, action in owners]),
            fees=np.array([terms.identity_fee * len(action) for terms, action in owners]),
        )

    def situation(self, owner: int, profile: Profile) -> Situation:
        """Fix the owner's rivals. While they stand still, its search is not done again."""
        rivals = profile[:owner] + profile[owner + 1 :]
        if owner not in self._latest or self._latest[owner][0] != rivals:
            options = Options(self.mechanism, self.v, self.terms[owner], identity_sizes(rivals))
            self._latest[owner] = rivals, options
        return Situation(profile[owner], self._latest[owner][1])
