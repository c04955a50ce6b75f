"""Table 1 of Mehta's slides, a noisy owner, and whether splitting buys weight."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcfl_abm import analysis
from mcfl_abm.analysis.plots import axes, literal
from mcfl_abm.errors import counted
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.studies.experiments.corefed_table import (
    RATIO,
    SLIDES,
    beside_the_slides,
    utilities_by_seed,
)
from mcfl_abm.studies.experiments.request import Estimates, Reproduction, Request


def reproduce_corefed(request: Request) -> Reproduction:
    seeds = request.seeds or 5
    estimates = Estimates()

    by_seed = utilities_by_seed(request, seeds)
    for name, own in by_seed.groupby("data", sort=False):
        _compare_rules(str(name), own, estimates)

    plan = {"scenario": "fair-training", "seeds": seeds, "set": request.overrides}
    noisy = request.sweep(plan, "noisy")
    for (arm, is_noisy), own in noisy.fairness.groupby(
        ["arm", noisy.fairness["owner"] == "owner 3"], sort=False
    ):
        estimates.add(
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
            estimates.add(f"{rule}, {weights} weights: utility gained by halving", "", gains)

    figure = Figure(figsize=(12, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    _plot_ratios(by_seed, left)
    analysis.plot_fairness(noisy, ax=right).set_title("The digits, with noisy labels for owner 3")
    remark = "" if request.data else "; Adult, MNIST and CIFAR-10 need --data"
    title = f"CoreFed, over {counted(seeds, 'seed')}{remark}"
    return Reproduction(title, estimates.table(), figure, {"table_1": beside_the_slides(by_seed)})


def _compare_rules(name: str, by_seed: pd.DataFrame, estimates: Estimates) -> None:
    fedavg, corefed = (by_seed[by_seed["rule"] == rule] for rule in ("fedavg", "corefed"))
    slides, stated = SLIDES[SLIDES["data"] == name], ["", "", ""]
    if len(slides):
        before, after = slides["U(Multi)"]
        stated = [f"{slides[RATIO].max():.2f}", "its run is", f"{after / before:.2f}"]
    owners = by_seed.filter(like="agent ").shape[1]
    gains = corefed["U(Multi)"].to_numpy() / fedavg["U(Multi)"].to_numpy()
    estimates.add(f"{name}: {RATIO}", stated[0], corefed[RATIO])
    estimates.add(f"{name}: share of seeds below {owners}", stated[1], corefed[RATIO] < owners)
    estimates.add(f"{name}: U(Multi), corefed over fedavg", stated[2], gains)


def _plot_ratios(by_seed: pd.DataFrame, ax: Axes) -> None:
    axes(ax, "", RATIO, "Table 1: the slides claim a sum below the line")
    ours = by_seed.dropna(subset=RATIO)
    slides = SLIDES[SLIDES["data"].isin(ours["data"])].dropna(subset=RATIO)
    ax.plot(ours["data"].map(literal), ours[RATIO], "o", alpha=0.6, label="ours, one for each seed")
    if len(slides):
        ax.plot(slides["data"], slides[RATIO], "s", color="0.4", label="the slides")
    ax.axhline(ours.filter(like="agent ").shape[1], color="0.7", linewidth=0.8)
    ax.margins(x=0.15)
    ax.legend(frameon=True)  # Unframed, its markers would pass for data.


def _gain_from_halving(rule: str, weights: str, seed: int, overrides: dict[str, Any]) -> float:
    """The fall in the second owner's loss when it alone splits its rows in two at random."""
    from mcfl_abm.learning.owner_losses import Groups

    model = SplittingModel(
        "fair-training", None, seed, aggregation=rule, weights=weights, **overrides
    )
    owner, honest, trainer = model.owners[1], model.profile, model.setting.trainer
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
