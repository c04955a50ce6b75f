"""Qi and Zhu's claims, each as a check on one small game."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from mcfl_abm.game.moves import Profile
from mcfl_abm.game.protocol import Snapshot
from mcfl_abm.measures.rows import result_rows
from mcfl_abm.mechanisms import MECHANISMS
from mcfl_abm.studies.claims.properties import (
    Check,
    additivity,
    budget_balance,
    full_participation,
    same,
    split_proof,
    symmetry,
    unpaid,
)
from mcfl_abm.studies.claims.trials import EPSILON, Premises, Trial
from mcfl_abm.types import Floats
from mcfl_abm.value.rows import RowValue
from mcfl_abm.value.scores import FunctionScore


def _printed_null_player(trial: Trial) -> bool:
    adds_nothing = same(trial.worth, trial.v[sum(trial.sizes[1:])])
    return not adds_nothing or same(trial.shares()[0], 0)


def _standard_null_player(trial: Trial) -> bool:
    """By size alone only v = 0 has a null player, so here the first owner's rows count for none."""
    counts = np.arange(sum(trial.sizes)) >= trial.sizes[0]
    score = FunctionScore(lambda weights: trial.v[(weights @ counts).astype(int)], len(counts))
    submitted = trial.v.worth_of_sizes(np.array(trial.sizes)).submission
    return same(trial.rule.draws(RowValue(score).worth(submitted)).mean(0)[0], 0)


def _meets_axioms(trial: Trial) -> bool:
    return symmetry(trial) and additivity(trial) and budget_balance(trial)


def _is_no_second_solution(trial: Trial) -> bool:
    return not _meets_axioms(trial) or same(
        trial.shares(), replace(trial, rule=MECHANISMS["shapley"]).shares()
    )


def _crossover_is_as_stated(trial: Trial) -> bool:
    n, owners = sum(trial.sizes), len(trial.sizes)
    left = sum(float(trial.v[n - size]) for size in trial.sizes) - (owners - 1) * trial.worth
    cost = 1.001 * left / (0.1 * 55**0.75 * (n**0.75 - owners**0.75))
    models = (replace(trial, mechanism=n).played(sync_cost=cost) for n in ("shapley", "marginal"))
    shapley, marginal = (result_rows(m.setting, m.platform.snapshot)["summary"][0] for m in models)
    return bool(shapley["system_efficiency"] < marginal["system_efficiency"])


def _planned(trial: Trial) -> tuple[Floats, Floats]:
    """Every vector of amounts, and its social surplus."""
    amounts = np.array(list(product(*(range(size + 1) for size in trial.sizes))))
    return amounts, trial.v[amounts.sum(1)] - trial.charge * (amounts > 0).sum(1) ** 0.75


def _a_threshold_is_optimal(trial: Trial) -> bool:
    sizes = np.array(trial.sizes)
    groups = [sizes[sizes >= least] for least in range(1, sizes.max() + 2)]
    best = max(trial.v[group.sum()] - trial.charge * len(group) ** 0.75 for group in groups)
    return same(best, _planned(trial)[1].max())


def _the_optimum_is_an_equilibrium(trial: Trial) -> bool:
    amounts, surplus = _planned(trial)
    profile = tuple((int(a),) if a else () for a in amounts[surplus.argmax()])
    return Snapshot(trial.game(), Profile.of(profile)).is_equilibrium


@dataclass(frozen=True)
class Claim:
    name: str
    says: str
    mechanism: str
    holds: Check
    premises: Premises = field(default_factory=Premises)


def _splitting_pays(trial: Trial) -> bool:
    return bool(trial.splitting_gains().min() > EPSILON)


def _splitting_is_neutral(trial: Trial) -> bool:
    return same(trial.splitting_gains(), 0)


_LINEAR, _CONVEX, _NET = Premises("linear"), Premises("convex"), Premises(has_charge=True)
_ALONE = Premises(fewest_owners=1, most_owners=1)

CLAIMS = (
    Claim(
        "Axiom 1",
        "as printed: who adds nothing last gets nothing",
        "shapley",
        _printed_null_player,
        Premises("levelling"),
    ),
    Claim(
        "Axiom 1",
        "standard: who never adds anything gets nothing",
        "classic-shapley",
        _standard_null_player,
    ),
    Claim("Axiom 2", "symmetry", "shapley", symmetry),
    Claim("Axiom 3", "additivity", "shapley", additivity),
    Claim("Axiom 4", "efficiency", "shapley", budget_balance),
    Claim("Proposition 4.1", "full participation", "shapley", full_participation),
    Claim("Proposition 4.1", "full participation", "marginal", full_participation),
    Claim(
        "Proposition 4.2",
        "is no second rule that meets the axioms",
        "classic-shapley",
        _is_no_second_solution,
    ),
    Claim(
        "Proposition 4.2",
        "is no second rule that meets the axioms",
        "proportional",
        _is_no_second_solution,
    ),
    Claim(
        "Theorem 4.3(i)", "pays less than v if concave", "marginal", lambda t: unpaid(t) > EPSILON
    ),
    Claim(
        "Theorem 4.3(i)",
        "the same with one owner",
        "marginal",
        lambda t: unpaid(t) > EPSILON,
        _ALONE,
    ),
    Claim(
        "Theorem 4.3(ii)",
        "pays more than v if convex",
        "marginal",
        lambda t: unpaid(t) < -EPSILON,
        _CONVEX,
    ),
    Claim("Theorem 4.3(iii)", "pays v if linear", "marginal", budget_balance, _LINEAR),
    Claim("Theorem 4.4(i)", "splitting pays if concave", "shapley", _splitting_pays),
    Claim("Theorem 4.4(i)", "the same with one owner", "shapley", _splitting_pays, _ALONE),
    Claim(
        "Theorem 4.4(ii)",
        "splitting is neutral if linear",
        "shapley",
        _splitting_is_neutral,
        _LINEAR,
    ),
    Claim(
        "Corollary 4.4.1",
        "play ends in single samples",
        "shapley",
        lambda t: t.played().profile == tuple((1,) * size for size in t.sizes),
    ),
    Claim(
        "Corollary 4.4.2",
        "is not both axiomatic and split-proof",
        "proportional",
        lambda t: not (_meets_axioms(t) and split_proof(t)),
    ),
    Claim(
        "Theorem 4.5(i)",
        "splitting loses if concave",
        "marginal",
        lambda t: t.splitting_gains().max() < -EPSILON,
    ),
    Claim(
        "Theorem 4.5(ii)",
        "splitting is neutral if linear",
        "marginal",
        _splitting_is_neutral,
        _LINEAR,
    ),
    Claim(
        "Corollary 4.5.1",
        "play ends honest",
        "marginal",
        lambda t: t.played().profile == tuple((size,) for size in t.sizes),
    ),
    Claim(
        "Corollary 5.4.1",
        "overtakes shapley above the stated cost",
        "marginal",
        _crossover_is_as_stated,
    ),
    Claim(
        "Proposition 7.1(i)",
        "a size threshold is optimal",
        "marginal",
        _a_threshold_is_optimal,
        _NET,
    ),
    Claim(
        "Proposition 7.1(ii)",
        "the optimum is an equilibrium",
        "marginal",
        _the_optimum_is_an_equilibrium,
        _NET,
    ),
    Claim(
        "Proposition 7.1(iii)",
        "somebody splits on the net value",
        "shapley",
        lambda t: max(map(len, t.played().profile)) > 1,
        _NET,
    ),
    Claim("Proposition 19.1", "splitting pays", "equal", _splitting_pays),
    Claim("Proposition 19.1", "the same with one owner", "equal", _splitting_pays, _ALONE),
    Claim("Proposition 19.2", "splitting is neutral", "proportional", _splitting_is_neutral),
)
