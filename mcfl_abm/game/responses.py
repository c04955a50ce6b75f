"""An owner's total payout for many actions at once, by the fastest way its mechanism allows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mcfl_abm.game.costs import Terms
from mcfl_abm.game.mechanisms import Mechanism, balanced_marginal, equal, marginal, proportional
from mcfl_abm.game.net import OnNetValue
from mcfl_abm.game.shapley import Crowd, ShapleyValue
from mcfl_abm.game.splits import Splits
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.counts import CountValue


@dataclass(frozen=True)
class OwnPayouts:
    of: Callable[[Splits], Floats]
    affordable: int  # How many actions a search may try without thinking.


def own_payouts(
    mechanism: Mechanism, rivals: Ints, v: CountValue, terms: Terms, crowd: Crowd
) -> OwnPayouts:
    if isinstance(mechanism, OnNetValue) and mechanism.rule is not balanced_marginal:
        gross = own_payouts(mechanism.rule, rivals, v, terms, crowd)

        def net(splits: Splits) -> Floats:
            own, amounts = splits.identities, splits.amounts
            charges = mechanism.charge(own, amounts, own + len(rivals), amounts + rivals.sum())
            return gross.of(splits) - charges

        return OwnPayouts(net, gross.affordable)
    if isinstance(mechanism, ShapleyValue):
        if lookup := mechanism.lookup(rivals, v, terms):
            return OwnPayouts(lookup, affordable=200_000)
        return OwnPayouts(mechanism.against(rivals, v, terms, crowd), affordable=300)
    if mechanism in _CLOSED_FORMS:
        return OwnPayouts(partial(_CLOSED_FORMS[mechanism], rivals, v), affordable=100_000)
    return OwnPayouts(partial(_one_by_one, mechanism, rivals, v), affordable=1000)


def _one_by_one(mechanism: Mechanism, rivals: Ints, v: CountValue, splits: Splits) -> Floats:
    payouts = np.zeros(len(splits))
    for row in np.flatnonzero(splits.identities):
        own = np.repeat(splits.sizes[row], splits.counts[row])
        payouts[row] = mechanism(np.concatenate([own, rivals]), v)[: len(own)].sum()
    return payouts


def _own_marginal(rivals: Ints, v: CountValue, splits: Splits) -> Floats:
    n = (rivals.sum() + splits.amounts)[:, None]
    without = n - np.where(splits.counts > 0, splits.sizes, 0)
    return np.asarray(np.einsum("ij,ij->i", v[n] - v[without], splits.counts))


def _own_equal(rivals: Ints, v: CountValue, splits: Splits) -> Floats:
    own = splits.identities
    return np.asarray(v[rivals.sum() + splits.amounts] * own / np.maximum(own + len(rivals), 1))


def _own_proportional(rivals: Ints, v: CountValue, splits: Splits) -> Floats:
    own = splits.amounts
    n = rivals.sum() + own
    return np.asarray(v[n] * own / np.maximum(n, 1))


_CLOSED_FORMS: dict[Mechanism, Callable[[Ints, CountValue, Splits], Floats]] = {
    marginal: _own_marginal,
    equal: _own_equal,
    proportional: _own_proportional,
}
