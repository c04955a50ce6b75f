"""The identity-splitting game of Qi and Zhu, with costs, fees and a cap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol

import numpy as np

from mcfl_abm.game.costs import Terms
from mcfl_abm.game.mechanisms import Mechanism
from mcfl_abm.game.responses import own_payouts
from mcfl_abm.game.search import Tried, search
from mcfl_abm.game.shapley import Crowd
from mcfl_abm.game.situation import Options, Situation, Situations
from mcfl_abm.game.splits import Splits, can_enumerate, even, every_action, lopsided
from mcfl_abm.game.theorems import gives_everything, settled_candidates
from mcfl_abm.types import Certificate, Floats, Ints, Profile
from mcfl_abm.value.counts import CountValue


@dataclass(frozen=True, eq=False)
class Settlement:
    """Who gets and pays what at one profile. The arrays have one entry per owner."""

    samples: float  # Whole, but for the sharing game.
    identities: int
    value: float
    payouts: Floats
    costs: Floats  # Fees included.
    fees: Floats
    errors: Floats  # Standard errors of sampled payouts; 0 where they are exact.
    accuracy: Floats | None = None  # What each owner enjoys in the sharing game.

    @property
    def paid(self) -> float:
        """Payments that cancel add up to 0, and not to their rounding error."""
        total = float(self.payouts.sum())
        return total if abs(total) > 1e-12 * np.abs(self.payouts).sum() else 0.0

    @classmethod
    def of(
        cls, terms: Sequence[Terms], profile: Profile, value: float, draws: Floats
    ) -> "Settlement":
        """`draws` has a column per identity, and a row per sampled estimate or one exact row."""
        counts = [len(action) for action in profile]
        owner_of = np.repeat(np.arange(len(profile)), counts)
        totals = np.array(
            [np.bincount(owner_of, draw, len(profile)) for draw in draws], dtype=float
        )
        owners = list(zip(terms, profile, strict=True))
        is_exact = len(totals) == 1
        return cls(
            samples=sum(map(sum, profile)),
            identities=sum(counts),
            value=value,
            payouts=totals[0] if is_exact else totals.mean(0),
            costs=np.array([own.cost(sum(action), len(action)) for own, action in owners]),
            fees=np.array([own.identity_fee * len(action) for own, action in owners]),
            errors=np.zeros(len(profile))
            if is_exact
            else totals.std(0, ddof=1) / len(totals) ** 0.5,
        )


class Game(Protocol):
    @property
    def terms(self) -> tuple[Terms, ...]: ...

    def settle(self, profile: Profile) -> Settlement: ...

    def situation(self, owner: int, profile: Profile) -> Situation: ...

    def standalone(self, owner: int) -> float:
        """What the owner's data is worth on its own."""


def identity_sizes(profile: Profile) -> Ints:
    """All that the platform sees of a profile."""
    return np.fromiter(chain.from_iterable(profile), dtype=np.int64)


class SplittingGame:
    """The game in which value depends on the number of samples alone."""

    def __init__(self, mechanism: Mechanism, v: CountValue, terms: Sequence[Terms]) -> None:
        self.mechanism, self.v, self.terms = mechanism, v, tuple(terms)
        self._situations = Situations()
        self._crowd = Crowd()

    def settle(self, profile: Profile) -> Settlement:
        sizes = identity_sizes(profile)
        payouts = self.mechanism(sizes, self.v) if len(sizes) else np.zeros(0)
        return Settlement.of(self.terms, profile, float(self.v[sizes.sum()]), payouts[None])

    def standalone(self, owner: int) -> float:
        return float(self.v[self.terms[owner].size])

    def situation(self, owner: int, profile: Profile) -> Situation:
        return self._situations.of(owner, profile, self._options)

    def _options(self, owner: int, profile: Profile) -> Options:
        terms, rivals = self.terms[owner], identity_sizes(profile[:owner] + profile[owner + 1 :])
        own = own_payouts(self.mechanism, rivals, self.v, terms, self._crowd)
        explore = partial(_explore, self.mechanism, self.v, own.affordable)
        is_small = can_enumerate(terms.size, terms.limit)
        everything = every_action(terms.size, terms.limit) if is_small else None
        return Options(terms, own.of, explore, self.v.rounding, everything)


def _explore(
    mechanism: Mechanism, v: CountValue, affordable: int, options: Options
) -> tuple[Tried, Certificate]:
    terms = options.terms
    if (settled := settled_candidates(mechanism, v, terms)) is not None:
        return [(settled, options.utilities(settled))], "theorem"

    tried: Tried = [(Splits.of([()]), np.zeros(1))]
    for shape in (even,) if v.strictly_concave else (even, lopsided):
        tried += search(
            options.utilities,
            shape,
            terms.size if gives_everything(mechanism, v, terms) else 1,
            terms.size,
            terms.limit,
            affordable=affordable,
            grid_points=6 if v.strictly_concave else 17,
        )
    return tried, "searched"
