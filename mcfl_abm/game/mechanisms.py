"""The sharing rules: each maps identity sizes and a value function to payouts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mcfl_abm.game.shapley import Classic, MultiChoice, ShapleyValue
from mcfl_abm.game.splits import Splits
from mcfl_abm.game.types import Floats, Ints
from mcfl_abm.game.value import Value

Mechanism = Callable[[Ints, Value], Floats]
"""Called with at least one identity, each of at least one sample."""


def marginal(sizes: Ints, v: Value) -> Floats:
    """Pay each identity what would be lost without it (Qi and Zhu, Definition 4.1)."""
    n = sizes.sum()
    return v[n] - v[n - sizes]


def equal(sizes: Ints, v: Value) -> Floats:
    """Pay every identity the same (Definition 19.1)."""
    return np.full(len(sizes), v[sizes.sum()] / len(sizes))


def proportional(sizes: Ints, v: Value) -> Floats:
    """Pay by sample count (Definition 19.2)."""
    n = sizes.sum()
    return np.asarray(v[n] * sizes / n)


def balanced_marginal(sizes: Ints, v: Value) -> Floats:
    """Scale the marginal contributions so that they add up to v(n). Not in the paper."""
    contributions = marginal(sizes, v)
    if abs(contributions.sum()) <= v.rounding:
        return proportional(sizes, v)
    return np.asarray(v[sizes.sum()] * contributions / contributions.sum())


shapley = MultiChoice()
classic_shapley = Classic()

MECHANISMS: dict[str, Mechanism] = {
    "shapley": shapley,
    "marginal": marginal,
    "equal": equal,
    "proportional": proportional,
    "classic-shapley": classic_shapley,
    "balanced-marginal": balanced_marginal,
}


@dataclass(frozen=True)
class OwnPayouts:
    """One owner's total payout for each of many actions, with its rivals held fixed."""

    of: Callable[[Splits], Floats]
    affordable: int  # How many actions a search may try without thinking.


def own_payouts(mechanism: Mechanism, rivals: Ints, v: Value, size: int, limit: int) -> OwnPayouts:
    """Pick the fastest way to value the actions of an owner with this size and identity limit."""
    if mechanism in _CLOSED_FORMS:
        return OwnPayouts(partial(_CLOSED_FORMS[mechanism], rivals, v), affordable=100_000)
    if isinstance(mechanism, ShapleyValue):
        return OwnPayouts(mechanism.against(rivals, v, size, limit), affordable=300)
    return OwnPayouts(partial(_one_by_one, mechanism, rivals, v), affordable=1000)


def _one_by_one(mechanism: Mechanism, rivals: Ints, v: Value, splits: Splits) -> Floats:
    payouts = np.zeros(len(splits))
    for row in np.flatnonzero(splits.identities):
        own = np.repeat(splits.sizes[row], splits.counts[row])
        payouts[row] = mechanism(np.concatenate([own, rivals]), v)[: len(own)].sum()
    return payouts


def _own_marginal(rivals: Ints, v: Value, splits: Splits) -> Floats:
    n = (rivals.sum() + splits.amounts)[:, None]
    without = n - np.where(splits.counts > 0, splits.sizes, 0)
    return np.asarray(np.einsum("ij,ij->i", v[n] - v[without], splits.counts))


def _own_equal(rivals: Ints, v: Value, splits: Splits) -> Floats:
    own = splits.identities
    return np.asarray(v[rivals.sum() + splits.amounts] * own / np.maximum(own + len(rivals), 1))


def _own_proportional(rivals: Ints, v: Value, splits: Splits) -> Floats:
    own = splits.amounts
    n = rivals.sum() + own
    return np.asarray(v[n] * own / np.maximum(n, 1))


_CLOSED_FORMS: dict[Mechanism, Callable[[Ints, Value, Splits], Floats]] = {
    marginal: _own_marginal,
    equal: _own_equal,
    proportional: _own_proportional,
}
