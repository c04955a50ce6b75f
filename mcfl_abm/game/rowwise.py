"""The splitting game when value depends on whose rows are given, and not only on how many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import comb

import numpy as np
from numpy.typing import NDArray

from mcfl_abm.game.costs import Terms
from mcfl_abm.game.net import training_charge
from mcfl_abm.game.search import Tried
from mcfl_abm.game.situation import Options, Situation, Situations
from mcfl_abm.game.splits import Splits, even
from mcfl_abm.game.splitting import Settlement
from mcfl_abm.types import Action, Certificate, Floats, Ints, Profile

Masks = NDArray[np.bool_]
Worth = Callable[[Masks], Floats]
"""One coalition per row of the masks, to its value."""

EXACT_UP_TO = 12  # Players.
MAX_VALUED_SAMPLES = 2000  # Valued one by one, each order of arrival trains this many models.
ROW_MECHANISMS = (
    *("marginal", "equal", "proportional"),
    *("classic-shapley", "anonymous-shapley", "balanced-marginal"),
)


def every_coalition(players: int) -> tuple[Masks, Floats]:
    """All coalitions, and what the worth of each adds to each player's Shapley value."""
    members = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
    by_size = np.array([1 / (players * comb(players - 1, k)) for k in range(players)] + [0])
    size = members.sum(1, keepdims=True)
    return members, np.where(members, by_size[size - 1], -by_size[size])


def shapley_draws(players: int, worth: Worth, orders: int, rng: np.random.Generator) -> Floats:
    """One exact row for few players. Otherwise a row of contributions for each random order."""
    if players <= EXACT_UP_TO:
        members, weights = every_coalition(players)
        return np.asarray(worth(members) @ weights)[None]
    places = [rng.permutation(players) for _ in range(orders)]
    arrivals = np.arange(players + 1)[:, None]
    return np.array([np.diff(worth(place < arrivals))[place] for place in places])


@dataclass(frozen=True)
class RowValue:
    """`worth` takes masks over all owners' rows, owner after owner."""

    worth: Worth
    rows: int
    orders: int
    rng: Callable[[], np.random.Generator]  # Gives the same orders every time.

    @cached_property
    def sample_draws(self) -> Floats:
        """Each sample's Shapley value among all the samples."""
        return shapley_draws(self.rows, self.worth, self.orders, self.rng())


class RowGame:
    def __init__(
        self,
        mechanism: str,
        value: RowValue,
        terms: Sequence[Terms],
        slices: Callable[[int, Action], list[Ints]],
        net_value_cost: float = 0.0,
    ) -> None:
        """`slices` gives the rows of each identity, as positions among its owner's rows."""
        self.mechanism, self.value, self.terms = mechanism, value, tuple(terms)
        self._slices, self._net_value_cost = slices, net_value_cost
        self._first_rows = np.cumsum([0, *(own.size for own in terms)])
        self._situations = Situations()

    def settle(self, profile: Profile) -> Settlement:
        identities = self._masks(profile)
        value = float(self.value.worth(np.atleast_2d(identities.any(0)))[0])
        draws = self._draws(identities) if len(identities) else np.zeros((1, 0))
        return Settlement.of(self.terms, profile, value, draws)

    def standalone(self, owner: int) -> float:
        alone = tuple((t.size,) if k == owner else () for k, t in enumerate(self.terms))
        return float(self.value.worth(self._masks(alone))[0])

    def situation(self, owner: int, profile: Profile) -> Situation:
        return self._situations.of(owner, profile, self._options)

    def _options(self, owner: int, profile: Profile) -> Options:
        payouts = partial(self._own_payouts, owner, profile)
        return Options(self.terms[owner], payouts, _explore, 1e-13)

    def _own_payouts(self, owner: int, profile: Profile, splits: Splits) -> Floats:
        actions = map(splits.action, range(len(splits)))
        changed = ((*profile[:owner], action, *profile[owner + 1 :]) for action in actions)
        return np.array([self.settle(p).payouts[owner] if p[owner] else 0.0 for p in changed])

    def _masks(self, profile: Profile) -> Masks:
        held = [
            self._first_rows[owner] + rows
            for owner, action in enumerate(profile)
            for rows in self._slices(owner, action)
        ]
        masks = np.zeros((len(held), self.value.rows), dtype=bool)
        for mask, rows in zip(masks, held, strict=True):
            mask[rows] = True
        return masks

    def _draws(self, identities: Masks) -> Floats:
        count, weights = len(identities), identities.astype(np.float32)

        def worth(members: Masks) -> Floats:
            charges = training_charge(self._net_value_cost, members.sum(1))
            return self.value.worth(members @ weights > 0) - charges

        if self.mechanism == "classic-shapley":
            return shapley_draws(count, worth, self.value.orders, self.value.rng())
        whole, sizes = worth(np.ones((1, count), dtype=bool))[0], identities.sum(1)[None]
        if self.mechanism in ("marginal", "balanced-marginal"):
            claims = whole - worth(~np.eye(count, dtype=bool))[None]
            if self.mechanism == "marginal":
                return np.asarray(claims)
        elif self.mechanism == "anonymous-shapley":
            claims = self.value.sample_draws @ identities.T
        else:
            claims = np.ones((1, count)) if self.mechanism == "equal" else sizes
        return whole * _fractions(claims if abs(claims.mean(0).sum()) > 1e-12 else sizes)


def _fractions(claims: Floats) -> Floats:
    """Rows whose mean is the ratio of the mean claims, and whose spread is its linearised error."""
    totals = claims.sum(1, keepdims=True)
    ratio = claims.mean(0) / totals.mean()
    return np.asarray(ratio + (claims - ratio * totals) / totals.mean())


def _explore(options: Options) -> tuple[Tried, Certificate]:
    """Every action costs training runs, so the family is small: even splits of a few amounts."""
    terms = options.terms
    quarters = (1, 2, 3, 4) if terms.data_cost else (4,)
    counts = {*range(1, min(terms.limit, 3) + 1), terms.limit}
    amounts = {-(-terms.size * quarter // 4) for quarter in quarters}
    pairs = sorted((amount, count) for amount in amounts for count in counts if amount >= count)
    splits = even(*np.array(pairs).T)
    return [(Splits.of([()]), np.zeros(1)), (splits, options.utilities(splits))], "searched"
