"""The fair-training half of Mehta's slides: its claims on random cases."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from mcfl_abm.fairness.core import CoreCheck
from mcfl_abm.fairness.veto import consumption_winners, veto_core
from mcfl_abm.studies.claims.trials import Case, CaseClaim
from mcfl_abm.types import Floats


def _quadratics(rng: np.random.Generator) -> Case:
    count = rng.integers(2, 5)
    return {
        "centres": rng.uniform(0, 2, count).round(2).tolist(),
        "bound": round(rng.uniform(4.1, 6), 2),
    }


def _rankings(rng: np.random.Generator) -> Case:
    owners, models = rng.integers(2, 5), rng.integers(2, 9)
    return {"utility": [rng.permutation(models).tolist() for _ in range(owners)]}


def _at_corefeds_optimum(case: Case) -> CoreCheck:
    centres, bound = np.array(case["centres"]), case["bound"]
    best = brentq(lambda t: ((t - centres) / (bound - (t - centres) ** 2)).sum(), -1e-9, 2 + 1e-9)

    def losses(model: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return (model - centres) ** 2, np.array([2 * weights @ (model - centres)])

    return CoreCheck(losses, np.array([best]), bound, np.ones(len(centres)))


def _is_proportional_and_optimal(case: Case) -> bool:
    check = _at_corefeds_optimum(case)
    alone = [check.margin([k], 1).figure for k in range(len(check.weights))]
    return max(alone) <= 1 + 1e-6 and check.pareto_gain() <= 1e-4


def _core_is_undominated(case: Case) -> bool:
    utility = np.array(case["utility"])
    return not any((utility > utility[:, [c]]).all(0).any() for c in veto_core(utility))


def _doubling_gains_nothing(case: Case, weights: Callable[[int], Any]) -> bool:
    utility = case["utility"]
    before, after = (
        consumption_winners(utility),
        consumption_winners([utility[0], *utility], weights(len(utility))),
    )
    return bool(utility[0][after[0]] <= utility[0][before[0]])


FAIR_CLAIMS = (
    CaseClaim(
        "Slides, Theorem 2",
        "corefed",
        "its certificate is at most n",
        _quadratics,
        lambda c: _at_corefeds_optimum(c).certificate().figure <= len(c["centres"]) + 1e-6,
    ),
    CaseClaim(
        "Slides, the core",
        "corefed",
        "proportional and Pareto-optimal",
        _quadratics,
        _is_proportional_and_optimal,
    ),
    CaseClaim(
        "Slides, veto core",
        "rank-core",
        "it holds the consumption winners",
        _rankings,
        lambda c: set(consumption_winners(c["utility"])) <= set(veto_core(c["utility"])),
    ),
    CaseClaim(
        "Slides, veto core",
        "rank-core",
        "no member is worse for all",
        _rankings,
        _core_is_undominated,
    ),
    CaseClaim(
        "Ours, veto core",
        "rank-core",
        "split-proof with equal weights",
        _rankings,
        lambda c: _doubling_gains_nothing(c, lambda n: None),
    ),
    CaseClaim(
        "Ours, veto core",
        "rank-core",
        "split-proof with size weights",
        _rankings,
        lambda c: _doubling_gains_nothing(c, lambda n: [1, 1] + [2] * (n - 1)),
    ),
)
