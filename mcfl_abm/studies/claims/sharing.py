"""The data-sharing half of Mehta's slides: its claims on random games."""

from typing import Any

import numpy as np

from mcfl_abm.game.moves import Move
from mcfl_abm.measures.rows import result_rows
from mcfl_abm.models.sharing import SharingModel
from mcfl_abm.studies.claims.trials import Case, CaseClaim
from mcfl_abm.types import Row


def _game(rng: np.random.Generator) -> Case:
    """Keywords of `SharingModel`, beside the built-in scenario."""
    count = rng.integers(2, 5)
    return {
        "sizes": rng.integers(100, 500, count).tolist(),
        "data_cost": rng.uniform(0.001, 0.005, count).round(4).tolist(),
    }


def unlike_sizes(rng: np.random.Generator) -> Case:
    sizes = rng.lognormal(3.5, 1.5, rng.integers(2, 7)).clip(1).round()
    return {"sizes": sizes.astype(int).tolist(), "data_cost": 0.0}


def _played(case: Case, rule: str, **more: Any) -> SharingModel:
    model = SharingModel("sharing", rule, **case, **more)
    model.play()
    return model


def _summary(model: SharingModel) -> Row:
    return result_rows(model.setting, model.platform.snapshot)["summary"][0]


def _is_optimal(case: Case, beta: str) -> bool:
    model = _played(case, "cost-sharing", beta=beta)
    reached = sum(owner.standing.utility for owner in model.owners)
    return bool(reached >= _summary(model)["optimal_welfare"] - 1e-7)


def _is_balanced_and_reciprocal(case: Case) -> bool:
    model = _played(case, "mshap")
    is_balanced = abs(model.platform.settlement.payouts.sum()) < 1e-9
    return bool(is_balanced and abs(_summary(model)["reciprocity"] - 1) < 1e-9)


def halving_gain(case: Case, accounting: str) -> float:
    """What the first owner gains by halving, when all share everything."""
    model = SharingModel("sharing", "mshap", accounting=accounting, **case)
    game, size = model.platform.game, model.owners[0].size
    halved = game.honest().with_move(0, Move((size / 2, size / 2)))
    return float(game.settle(halved).utilities[0] - game.settle(game.honest()).utilities[0])


SHARING_CLAIMS = (
    CaseClaim(
        "Slides, sharing",
        "none",
        "best responses come to rest",
        _game,
        lambda c: _played(c, "none").status == "equilibrium",
    ),
    CaseClaim(
        "Slides, sharing",
        "mshap",
        "best responses come to rest",
        _game,
        lambda c: _played(c, "mshap").status == "equilibrium",
    ),
    CaseClaim(
        "Slides, sharing",
        "mshap",
        "budget-balanced, reciprocity 1",
        _game,
        _is_balanced_and_reciprocal,
    ),
    CaseClaim(
        "Slides, sharing",
        "cost-sharing",
        "best welfare with beta star",
        _game,
        lambda c: _is_optimal(c, "star"),
    ),
    CaseClaim(
        "Ours, sharing",
        "cost-sharing",
        "best welfare with beta 1 - 1/n",
        _game,
        lambda c: _is_optimal(c, "even"),
    ),
    CaseClaim(
        "Ours, sharing",
        "mshap",
        "split-proof, counting owners",
        unlike_sizes,
        lambda c: halving_gain(c, "owners") <= 1e-12,
    ),
    CaseClaim(
        "Ours, sharing",
        "mshap",
        "split-proof, counting identities",
        unlike_sizes,
        lambda c: halving_gain(c, "identities") <= 1e-12,
    ),
)
