"""Qi and Zhu's experiments, each as a figure and a table with the paper's numbers beside ours."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mcfl_abm import analysis
from mcfl_abm.analysis.plots import axes
from mcfl_abm.analysis.statistics import interval
from mcfl_abm.analysis.style import OWNER_COLOURS
from mcfl_abm.api import run
from mcfl_abm.errors import InputError
from mcfl_abm.game.syncs import every
from mcfl_abm.scenario.population import HOSPITALS, largest_remainders
from mcfl_abm.store.folder import durable, writing_to
from mcfl_abm.studies.fair import reproduce_corefed
from mcfl_abm.studies.payments import reproduce_sharing
from mcfl_abm.studies.request import Reproduction, Request

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# Identities and synchronisations, to accuracy and system efficiency.
_TABLE_1 = {
    (6, 6): (0.7259, 74.35),
    (12, 6): (0.6275, 37.82),
    (12, 12): (0.6336, 30.58),
    (12, 48): (0.5929, -41.55),
    (60, 6): (0.5428, 6.38),
    (60, 12): (0.5501, -0.41),
    (60, 48): (0.5584, -54.35),
}
_PRICE, _BASE_ACCURACY, _SYNC_COST = 371.2, 0.5, 1.584
_STAND_IN_IMAGES, _STAND_IN_SIDE = 1200, 14
_TOY_TOLERANCES = {"newsvendor": 1e-1, "portfolio": 1e-3}  # Of Figures 5(c) and 7(c).


def reproduce(request: Request) -> Reproduction:
    """Run one experiment, and save table.csv and figure.png in the request's folder."""
    is_fixed = request.overrides and request.name != "sharing"
    if request.name not in ("isic", "corefed") and (request.data or is_fixed):
        raise InputError(f"{request.name} takes no --data or --set: its design is the paper's.")
    with writing_to(request.out):
        request.out.mkdir(parents=True, exist_ok=True)
    found = EXPERIMENTS[request.name](request)
    analysis.to_csv(found.table, request.out / "table.csv")
    with writing_to(request.out), durable(request.out / "figure.png") as file:
        found.figure.savefig(file, format="png", dpi=130)
    return found


def _efficiency(request: Request) -> Reproduction:
    changes = {
        "owners.max_identities": "all",
        "platform.mechanisms": ["shapley", "marginal"],
        "platform.sync_cost": 0,
    }
    results = run(
        "isic-sizes", changes, request.out / "run", overwrite=True, progress=request.progress
    )
    training, sizes = results.manifest["scenario"]["training"], np.array(HOSPITALS)
    n, owners = sizes.sum(), len(sizes)
    unpaid = np.sqrt(n - sizes).sum() - (owners - 1) * np.sqrt(n)
    extra = training["theory_constant"] * training["steps"] ** 0.75 * (n**0.75 - owners**0.75)
    identities = results.summary["identities"]
    rows = [
        ("identities under shapley (Corollary 4.4.1)", n, identities[0]),
        ("identities under marginal (Corollary 4.5.1)", owners, identities[1]),
        (
            "crossover cost (Corollary 5.4.1)",
            unpaid / extra,
            analysis.crossover(results)["sync_cost"][0],
        ),
    ]
    figure = Figure(figsize=(7, 4), layout="constrained")
    analysis.plot_efficiency(results, ax=figure.subplots())
    title = "Figure 4, at the hospitals' sizes with v = √n and no cap; nothing is random"
    return Reproduction(title, pd.DataFrame(rows, columns=["quantity", "paper", "ours"]), figure)


def _toy(request: Request) -> Reproduction:
    from mcfl_abm.learning.toys import STEPS, Toy

    seeds = request.seeds or 200
    arms = [(2, 10), (4, 10), (8, 10), (16, 10), (4, 3)]  # Identities, local steps.
    paths: dict[tuple[int, int], list[Any]] = {arm: [] for arm in arms}
    optima, losses = np.empty(seeds), np.empty((seeds, len(arms)))
    for seed in range(seeds):
        request.progress("Training", seed, seeds)
        toy = Toy(request.name, seed)
        optima[seed] = toy.in_sample_optimum()
        for column, arm in enumerate(arms):
            paths[arm].append(toy.estimates(*arm))
            losses[seed, column] = toy.decision_loss(paths[arm][-1][-1])
    errors = {arm: np.abs(np.array(paths[arm]) - optima[:, None]) for arm in arms}
    final = {arm: np.array(paths[arm])[:, -1] for arm in arms}

    rows: list[tuple[Any, ...]] = []

    def add(
        quantity: str, paper: str, values: Any, statistic: Callable[..., Any] = np.mean
    ) -> None:
        rows.append((quantity, paper, statistic(values), *interval(values * 1.0, 0.95, statistic)))

    def named(arm: tuple[int, int]) -> str:
        return f"{arm[0]} identities, {len(every(arm[1], STEPS))} syncs"

    for arm in arms:
        add(f"median error, {named(arm)}", "", errors[arm][:, -1], np.median)
    honest, tolerance = arms[0], _TOY_TOLERANCES[request.name]
    add(
        "share where 4 do worse than 2",
        "its draw does",
        errors[4, 10][:, -1] > errors[honest][:, -1],
    )
    for arm, paper in (((4, 10), "its draw is not"), ((4, 3), "its draw is")):
        is_near = np.abs(final[arm] - final[honest]) <= tolerance
        add(f"share within {tolerance:g} of honest, {named(arm)}", paper, is_near)
    add("decision loss, 4 less 2 identities", "above 0", losses[:, 1] - losses[:, 0])

    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    axes(left, "Step", "Distance from the in-sample optimum", "Median and quartiles")
    for arm, ink in zip(arms, OWNER_COLOURS, strict=False):
        low, middle, high = np.quantile(errors[arm], [0.25, 0.5, 0.75], axis=0)
        left.semilogy(every(arm[1], STEPS), middle, marker=".", color=ink, label=named(arm))
        left.fill_between(every(arm[1], STEPS), low, high, color=ink, alpha=0.12, lw=0)
    left.legend(frameon=False, fontsize=8)
    axes(right, "", "Decision loss less that of 2 identities", "On fresh samples, without outliers")
    labels = [named(arm).replace(", ", "\n") for arm in arms[1:]]
    right.boxplot(losses[:, 1:] - losses[:, :1], tick_labels=labels, showfliers=False)
    right.axhline(0, color="0.7", linewidth=0.8)
    numbers = {"newsvendor": "5 and 6", "portfolio": "7 and 8"}[request.name]
    table = pd.DataFrame(rows, columns=["quantity", "paper", "ours", "low", "high"])
    return Reproduction(f"Figures {numbers}, {request.name}, over {seeds:,} seeds", table, figure)


def _isic(request: Request) -> Reproduction:
    training = {"model": "cnn", "optimizer": "adam", "batch_size": 32, "step": "epoch", "steps": 48}
    scenario: dict[str, Any] = {"training": training, "platform": {"mechanisms": ["equal"]}}
    is_real = request.data is not None and not any(Path(request.data).glob("*idx3-ubyte*"))
    if is_real:
        scenario["data"] = {"source": request.data, "image_size": 224}
    else:
        source = Path(request.data or FASHION_MNIST)
        if not source.exists():
            raise InputError(
                "Give Fed-ISIC2019's folder as --data. For the stand-in, install Debian's "
                "dataset-fashion-mnist, or give a folder with Fashion-MNIST's IDX files as --data."
            )
        scenario["data"] = {
            "source": str(source),
            "image_size": _STAND_IN_SIDE,
            "test_fraction": 0.02,
        }
        scenario["owners"] = {"sizes": largest_remainders(_STAND_IN_IMAGES, HOSPITALS).tolist()}
    steps = request.overrides.get("training.steps", 48)
    counts = (
        {syncs: max(1, syncs * steps // 48) for _, syncs in _TABLE_1}
        if isinstance(steps, int)
        else {}
    )
    # Equal shares make every owner split up to the cap, which is the paper's design.
    grid = {
        "owners.max_identities": [1, 2, 10],
        "training.syncs": sorted(set(counts.values())) or [1],
    }
    seeds = request.seeds or (20 if is_real else 4)
    plan = {"scenario": scenario, "seeds": seeds, "set": request.overrides, "grid": grid}
    results = request.sweep(plan, "sweep", jobs=1 if is_real else None)

    rows = []
    for (identities, syncs), (accuracy, efficiency) in _TABLE_1.items():
        summary = results.summary
        is_here = (summary["owners.max_identities"] == identities // 6) & (
            summary["n_sync"] == counts[syncs]
        )
        ours = summary["test_accuracy"][is_here].to_numpy(float)
        worth = _PRICE * (ours.mean() - _BASE_ACCURACY) - _SYNC_COST * counts[syncs]
        rows.append(
            (identities, counts[syncs], accuracy, ours.mean(), *interval(ours), efficiency, worth)
        )
    columns = ["identities", "n_sync", "paper_accuracy", "accuracy", "low", "high"]
    table = pd.DataFrame(rows, columns=[*columns, "paper_efficiency", "efficiency"])
    data = "Fed-ISIC2019" if is_real else "a STAND-IN (Fashion-MNIST)"
    table.insert(0, "data", "Fed-ISIC2019" if is_real else "stand-in")

    figure = Figure(figsize=(8, 4), layout="constrained")
    ax = axes(figure.subplots(), "Identities / synchronisations", "Test accuracy", "")
    places = [f"{k} / {n}" for k, n in zip(table["identities"], table["n_sync"], strict=True)]
    spread = [table["accuracy"] - table["low"], table["high"] - table["accuracy"]]
    ax.errorbar(places, table["accuracy"], np.abs(spread), fmt="o", label=f"ours, on {data}")
    ax.plot(places, table["paper_accuracy"], "s", color="0.4", label="the paper, on Fed-ISIC2019")
    ax.legend(frameon=False)
    return Reproduction(f"Table 1 on {data}, over {seeds} seeds", table, figure)


EXPERIMENTS = {
    "efficiency": _efficiency,
    "newsvendor": _toy,
    "portfolio": _toy,
    "isic": _isic,
    "corefed": reproduce_corefed,
    "sharing": reproduce_sharing,
}
