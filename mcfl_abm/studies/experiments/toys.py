"""Qi and Zhu's Figures 5 to 8: the newsvendor and the portfolio, over many draws."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mcfl_abm.analysis.plots import axes
from mcfl_abm.analysis.style import OWNER_COLOURS
from mcfl_abm.game.syncs import every
from mcfl_abm.studies.experiments.request import Estimates, Reproduction, Request

_TOY_TOLERANCES = {"newsvendor": 1e-1, "portfolio": 1e-3}  # Of Figures 5(c) and 7(c).


def reproduce_toy(request: Request) -> Reproduction:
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

    estimates = Estimates()

    def named(arm: tuple[int, int]) -> str:
        return f"{arm[0]} identities, {len(every(arm[1], STEPS))} syncs"

    for arm in arms:
        estimates.add(f"median error, {named(arm)}", "", errors[arm][:, -1], np.median)
    honest, tolerance = arms[0], _TOY_TOLERANCES[request.name]
    estimates.add(
        "share where 4 do worse than 2",
        "its draw does",
        errors[4, 10][:, -1] > errors[honest][:, -1],
    )
    for arm, paper in (((4, 10), "its draw is not"), ((4, 3), "its draw is")):
        is_near = np.abs(final[arm] - final[honest]) <= tolerance
        estimates.add(f"share within {tolerance:g} of honest, {named(arm)}", paper, is_near)
    estimates.add("decision loss, 4 less 2 identities", "above 0", losses[:, 1] - losses[:, 0])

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
    table = estimates.table()
    return Reproduction(f"Figures {numbers}, {request.name}, over {seeds:,} seeds", table, figure)
