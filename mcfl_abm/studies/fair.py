"""The fair-training half of Mehta's slides: its claims on random cases, and its Table 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import brentq

from mcfl_abm import analysis
from mcfl_abm.analysis.plots import axes
from mcfl_abm.analysis.statistics import interval
from mcfl_abm.game.core import CoreCheck
from mcfl_abm.game.types import Floats
from mcfl_abm.game.veto import consumption_winners, veto_core
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.store.results import Results
from mcfl_abm.studies.request import Reproduction, Request

Case = dict[str, Any]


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


# Each is a name, the rule, what is claimed, how a case is drawn, and the check.
FAIR_CLAIMS: tuple[tuple[str, str, str, Callable[..., Case], Callable[[Case], bool]], ...] = (
    (
        "Slides, Theorem 2",
        "corefed",
        "its certificate is at most n",
        _quadratics,
        lambda c: _at_corefeds_optimum(c).certificate().figure <= len(c["centres"]) + 1e-6,
    ),
    (
        "Slides, the core",
        "corefed",
        "proportional and Pareto-optimal",
        _quadratics,
        _is_proportional_and_optimal,
    ),
    (
        "Slides, veto core",
        "rank-core",
        "it holds the consumption winners",
        _rankings,
        lambda c: set(consumption_winners(c["utility"])) <= set(veto_core(c["utility"])),
    ),
    (
        "Slides, veto core",
        "rank-core",
        "no member is worse for all",
        _rankings,
        _core_is_undominated,
    ),
    (
        "Ours, veto core",
        "rank-core",
        "split-proof with equal weights",
        _rankings,
        lambda c: _doubling_gains_nothing(c, lambda n: None),
    ),
    (
        "Ours, veto core",
        "rank-core",
        "split-proof with size weights",
        _rankings,
        lambda c: _doubling_gains_nothing(c, lambda n: [1, 1] + [2] * (n - 1)),
    ),
)


def reproduce_corefed(request: Request) -> Reproduction:
    seeds = request.seeds or 5
    rows: list[tuple[Any, ...]] = []

    def add(quantity: str, paper: str, values: Any) -> None:
        found = np.asarray(values, dtype=float)
        rows.append((quantity, paper, found.mean(), *interval(found)))

    def swept(name: str, changes: dict[str, Any]) -> Results:
        plan = {"scenario": "fair-training", "seeds": seeds, "set": changes | request.overrides}
        return request.sweep(plan, name)

    pair = {"training.aggregation": ["fedavg", "corefed"], "owners.label_noise": 0.0}
    sets = {
        "digits": (
            "2.66, 2.62 (MNIST, CIFAR-10)",
            {
                "training.model": "corefed-cnn",
                "training.learning_rate": 0.2,
                "training.l2": 0.0,
                "training.precision": "float32",
            },
        )
    }
    if request.data:
        sets["Adult"] = (
            "2.80",
            {
                "data.source": request.data,
                "data.target": "income",
                "owners.sizes": [3000, 1500, 1000],
            },
        )
    for name, (paper, changes) in sets.items():
        ratios = analysis.rival_certificates(swept(name.lower(), pair | changes))
        ours = ratios.query("arm == 'corefed' and rival == 'fedavg'")["certificate"]
        add(f"{name}: Σ U(fedavg) / U(corefed)", paper, ours)
        add(f"{name}: share of seeds below 3", "its run is", ours < 3)

    noisy = swept("noisy", {})
    for (arm, is_noisy), own in noisy.fairness.groupby(
        ["arm", noisy.fairness["owner"] == "owner 3"], sort=False
    ):
        add(
            f"{arm}: {'noisy owner' if is_noisy else 'clean owners'}, loss",
            "",
            own.groupby("seed")["train_loss"].mean(),
        )
    for rule in ("corefed", "rank-core"):
        for weights in ("equal", "size"):
            request.progress(f"Splitting under {rule}, {weights} weights", 0, 1)
            gains = [
                _gain_from_halving(rule, weights, seed, request.overrides) for seed in range(seeds)
            ]
            add(f"{rule}, {weights} weights: utility gained by halving", "", gains)

    figure = Figure(figsize=(7, 4), layout="constrained")
    analysis.plot_fairness(noisy, ax=axes(figure.subplots(), "", "", "")).set_title(
        "Owner 3 has noisy labels"
    )
    table = pd.DataFrame(rows, columns=["quantity", "paper", "ours", "low", "high"])
    title = f"CoreFed, over {seeds} seeds" + "; Adult is left out without --data" * (
        not request.data
    )
    return Reproduction(title, table, figure)


def _gain_from_halving(rule: str, weights: str, seed: int, overrides: dict[str, Any]) -> float:
    """The fall in the second owner's loss when it alone splits its rows in two at random."""
    from mcfl_abm.learning.groups import Groups

    model = SplittingModel(
        "fair-training", None, seed, aggregation=rule, weights=weights, **overrides
    )
    owner, honest, trainer = model.owners[1], model.profile, model.platform.trainer
    assert trainer is not None and owner.rows is not None
    own, losses = Groups(trainer.problem, [owner.rows]), []
    for profile in (
        honest,
        (honest[0], (owner.size - owner.size // 2, owner.size // 2), *honest[2:]),
    ):
        history = model.train(profile).history
        losses.append(
            np.nan if history is None or history.model is None else own.losses(history.model)[0]
        )
    return float(losses[0] - losses[1])
