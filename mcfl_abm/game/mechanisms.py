"""The sharing rules: each maps identity sizes and a value function to payouts."""

from collections.abc import Callable

import numpy as np

from mcfl_abm.game.shapley import Classic, MultiChoice
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.counts import CountValue

Mechanism = Callable[[Ints, CountValue], Floats]
"""Called with at least one identity, each of at least one sample."""


def marginal(sizes: Ints, v: CountValue) -> Floats:
    """Pay each identity what would be lost without it (Qi and Zhu, Definition 4.1)."""
    n = sizes.sum()
    return v[n] - v[n - sizes]


def equal(sizes: Ints, v: CountValue) -> Floats:
    """Pay every identity the same (Definition 19.1)."""
    return np.full(len(sizes), v[sizes.sum()] / len(sizes))


def proportional(sizes: Ints, v: CountValue) -> Floats:
    """Pay by sample count (Definition 19.2)."""
    n = sizes.sum()
    return np.asarray(v[n] * sizes / n)


def balanced_marginal(sizes: Ints, v: CountValue) -> Floats:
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
    # Valued one by one, samples that are all alike are all worth the same (§7.2).
    "anonymous-shapley": proportional,
    "balanced-marginal": balanced_marginal,
}
