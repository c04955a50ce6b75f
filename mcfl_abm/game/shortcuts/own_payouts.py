"""An owner's total payout for many actions at once, by the fastest way that its rule allows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcfl_abm.game.moves import Move, Profile, Totals
from mcfl_abm.game.shortcuts.shapley import Crowd, from_grids, from_table
from mcfl_abm.game.splits import Splits
from mcfl_abm.mechanisms.exact.generating import ShapleyValue
from mcfl_abm.mechanisms.rule import Rule
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.counts import CountValue


@dataclass(frozen=True, eq=False)
class Rivals:
    """The identities of all owners but one. Their totals take no time, however many they are."""

    profile: Profile
    owner: int

    @cached_property
    def totals(self) -> Totals:
        return self.profile.totals.changed(self.profile[self.owner], Move())

    @cached_property
    def sizes(self) -> Ints:
        start, stop = self.profile.first_identities[self.owner : self.owner + 2]
        return np.concatenate([self.profile.declared[:start], self.profile.declared[stop:]])


@dataclass(frozen=True)
class OwnPayouts:
    """`of` gives the owner's total payout under each action."""

    of: Callable[[Splits], Floats]
    affordable: int  # Up to so many actions, trying them all is quicker than a search.


def own_payouts(
    rule: Rule,
    net_value_cost: float,
    rivals: Rivals,
    v: CountValue,
    size: int,
    limit: int,
    crowd: Crowd,
) -> OwnPayouts:
    """For an owner who declares at most `size` samples in at most `limit` identities."""
    samples, identities = int(rivals.totals.samples), rivals.totals.identities

    def one_by_one(splits: Splits) -> Floats:
        payouts = np.zeros(len(splits))
        for row in np.flatnonzero(splits.identities):
            own = np.repeat(splits.sizes[row], splits.counts[row])
            paid = rule.on_counts(np.concatenate([own, rivals.sizes]), v, net_value_cost)
            payouts[row] = paid[: len(own)].sum()
        return payouts

    if isinstance(solver := rule.by_count, ShapleyValue):
        if table := from_table(solver, rivals.sizes, v, size, limit):
            gross = OwnPayouts(table, affordable=200_000)
        else:
            grids = from_grids(solver, rivals.sizes, v, size, limit, crowd)
            gross = OwnPayouts(grids, affordable=300)
    elif total := rule.own_total:
        gross = OwnPayouts(
            lambda s: total(s.sizes, s.counts, s.amounts + samples, s.identities + identities, v),
            affordable=100_000,
        )
    else:
        return OwnPayouts(one_by_one, affordable=1000)

    def net(splits: Splits) -> Floats:
        own, amounts = splits.identities, splits.amounts
        charges = rule.charge(own, amounts, own + identities, amounts + samples)
        return gross.of(splits) - net_value_cost * charges

    return OwnPayouts(net, gross.affordable) if net_value_cost else gross
