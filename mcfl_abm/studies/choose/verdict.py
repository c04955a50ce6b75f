"""Which rule to take: the eligible one whose worst gain is least."""

from collections.abc import Callable, Mapping

import numpy as np

from mcfl_abm.studies.choose.intervals import Estimate
from mcfl_abm.studies.choose.search import Assessment
from mcfl_abm.types import Floats

# Of the budget. Few deals leave wide intervals, which must not let a far worse rule tie.
WIDEST_TIE = 0.05
Estimator = Callable[[Floats], Estimate]


def negligible_gain(owners: int) -> float:
    """The share of the budget below which a cheat counts as closed: 2% of an even share."""
    return 0.02 / owners


def swing(shares: Floats) -> float:
    """The share of the budget that a deal typically puts into other hands than the mean does."""
    paid = shares[~np.isnan(shares).any(axis=2)]
    return round(float(abs(paid - paid.mean(0)).sum(1).mean() / 2), 9) if len(paid) else np.nan


def standings(
    rules: Mapping[str, Assessment], estimate: Estimator, has_worth: bool
) -> dict[str, str]:
    """For each rule: "recommended", "close", "not ruled out", "worse" or "not eligible"."""
    found = dict.fromkeys(rules, "not eligible")
    eligible = [name for name, own in rules.items() if has_worth and estimate(own.paid_out).low > 0]
    if not eligible:
        return found
    least = min((rules[name].worst for name in eligible), key=lambda case: case.gain.mean)
    negligible = negligible_gain(rules[eligible[0]].shares.shape[2])
    # Rules are compared deal by deal, which cancels the luck that they share.
    excess = {name: estimate(rules[name].worst.gains - least.gains) for name in eligible}
    for name, own in excess.items():
        if own.low > 0 and own.mean > negligible:
            found[name] = "worse"
        else:
            found[name] = "close" if own.mean <= WIDEST_TIE else "not ruled out"
    tied = [name for name in eligible if found[name] == "close"]
    steadiest = min(tied, key=lambda name: (swing(rules[name].shares), excess[name].mean))
    return found | {steadiest: "recommended"}
