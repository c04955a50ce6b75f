"""The data-sharing half of Mehta's slides: its claims on random games, and its rules compared."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mcfl_abm.analysis.plots import axes, literal
from mcfl_abm.analysis.statistics import interval
from mcfl_abm.analysis.style import colour
from mcfl_abm.game.sharing import spread
from mcfl_abm.models.sharing import SharingModel
from mcfl_abm.studies.request import Reproduction, Request

Case = dict[str, Any]


def _game(rng: np.random.Generator) -> Case:
    """Keywords of `SharingModel`, beside the built-in scenario."""
    count = rng.integers(2, 5)
    return {
        "sizes": rng.integers(100, 500, count).tolist(),
        "data_cost": rng.uniform(0.001, 0.005, count).round(4).tolist(),
    }


def _unlike_sizes(rng: np.random.Generator) -> Case:
    sizes = rng.lognormal(3.5, 1.5, rng.integers(2, 7)).clip(1).round()
    return {"sizes": sizes.astype(int).tolist(), "data_cost": 0.0}


def _played(case: Case, rule: str, **more: Any) -> SharingModel:
    model = SharingModel("sharing", rule, **case, **more)
    model.play()
    return model


def _is_optimal(case: Case, beta: str) -> bool:
    model = _played(case, "cost-sharing", beta=beta)
    reached = sum(owner.standing.utility for owner in model.owners)
    return bool(reached >= model.measures(0)["optimal_welfare"] - 1e-7)


def _is_balanced_and_reciprocal(case: Case) -> bool:
    model = _played(case, "mshap")
    is_balanced = abs(model.platform.settlement.payouts.sum()) < 1e-9
    return bool(is_balanced and abs(model.measures(0)["reciprocity"] - 1) < 1e-9)


def _halving_gain(case: Case, accounting: str) -> float:
    """What the first owner gains by halving, when all share everything."""
    model = SharingModel("sharing", "mshap", accounting=accounting, **case)
    size = model.owners[0].size
    whole, halves = model.platform.game.situation(0, model.honest_profile).utility(
        [spread(size), spread(size, 2)]
    )
    return float(halves - whole)


SHARING_CLAIMS: tuple[tuple[str, str, str, Callable[..., Case], Callable[[Case], bool]], ...] = (
    (
        "Slides, sharing",
        "none",
        "best responses come to rest",
        _game,
        lambda c: _played(c, "none").status == "equilibrium",
    ),
    (
        "Slides, sharing",
        "mshap",
        "best responses come to rest",
        _game,
        lambda c: _played(c, "mshap").status == "equilibrium",
    ),
    (
        "Slides, sharing",
        "mshap",
        "budget-balanced, reciprocity 1",
        _game,
        _is_balanced_and_reciprocal,
    ),
    (
        "Slides, sharing",
        "cost-sharing",
        "best welfare with beta star",
        _game,
        lambda c: _is_optimal(c, "star"),
    ),
    (
        "Ours, sharing",
        "cost-sharing",
        "best welfare with beta 1 - 1/n",
        _game,
        lambda c: _is_optimal(c, "even"),
    ),
    (
        "Ours, sharing",
        "mshap",
        "split-proof, counting owners",
        _unlike_sizes,
        lambda c: _halving_gain(c, "owners") <= 1e-12,
    ),
    (
        "Ours, sharing",
        "mshap",
        "split-proof, counting identities",
        _unlike_sizes,
        lambda c: _halving_gain(c, "identities") <= 1e-12,
    ),
)


def reproduce_sharing(request: Request) -> Reproduction:
    seeds = request.seeds or 30
    drawn = {
        "owners.count": 4,
        "owners.data_cost": {"distribution": "uniform", "low": 0.001, "high": 0.005},
    }
    plan = {"scenario": "sharing", "seeds": seeds, "set": drawn | request.overrides}
    summary = request.sweep(plan, "sweep", jobs=1).summary
    summary["welfare / optimum"] = summary["net_welfare"] / summary["optimal_welfare"]
    metrics = ["welfare / optimum", "data_gain", "reciprocity", "free_riders"]
    stated = {("mshap", "reciprocity"): "1", ("cost-sharing", "welfare / optimum"): "1"}

    rows: list[tuple[Any, ...]] = []
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for metric, ax in zip(metrics, figure.subplots(1, len(metrics)), strict=True):
        axes(ax, "", "", metric.replace("_", " ")).tick_params("x", rotation=40)
        for arm, own in summary.groupby("arm", sort=False):
            mean, ends = own[metric].mean(), interval(own[metric].to_numpy(float))
            rows.append((f"{arm}: {metric}", stated.get((str(arm), metric), ""), mean, *ends))
            ax.bar(
                literal(arm),
                mean,
                yerr=np.abs(np.subtract(ends, mean))[:, None],
                color=colour(str(arm)),
            )

    rng = np.random.default_rng(0)
    games = [_unlike_sizes(rng) for _ in range(20 * seeds)]
    for accounting in ("owners", "identities"):
        pays = np.array([_halving_gain(game, accounting) > 1e-12 for game in games], dtype=float)
        rows.append(
            (
                f"mshap, counting {accounting}: share where halving pays",
                "",
                pays.mean(),
                *interval(pays),
            )
        )
    table = pd.DataFrame(rows, columns=["quantity", "paper", "ours", "low", "high"])
    return Reproduction(
        f"Payment rules for four owners with drawn costs, over {seeds} seeds", table, figure
    )
