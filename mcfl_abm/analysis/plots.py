"""Plots that take and return matplotlib axes. Those of owners average over a sweep's runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcfl_abm.analysis.formatting import figure, words
from mcfl_abm.analysis.statistics import final_owners, interval, require, require_metric
from mcfl_abm.analysis.style import OWNER_COLOURS, colour, look, short
from mcfl_abm.errors import InputError
from mcfl_abm.store.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_OWNERS = 12


def plot_trajectories(
    results: Results, metric: str = "identities", arm: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """One column of `owners` against the round, with a line for each owner of one arm."""
    require_metric(results.owners, metric)
    arm = _arm(results, arm)
    owners = results.owners[results.owners["arm"] == arm]
    runs = owners["run_id"] if results.is_sweep else pd.Series(0, index=owners.index)
    # A run that has come to rest stays where it is.
    wide = owners.set_index(["round", "owner", runs])[metric].unstack(["owner", -1]).ffill()
    means = wide.T.groupby("owner", sort=False).mean().T
    ax = axes(ax, "Round", words(metric), f"Owners under {arm}", whole_x=True)
    lines = [
        ax.plot(means.index, means[owner], marker="o", color=OWNER_COLOURS[k % 10])[0]
        for k, owner in enumerate(means.columns)
    ]
    if len(lines) <= _NAMED_OWNERS:
        labels = [literal(owner) for owner in means.columns]
        ax.legend(lines, labels, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def plot_identities(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Each owner's identities when play has ended, arm beside arm."""
    ax = axes(ax, "Owner", "Identities", "Identities when play has ended")
    return _bars(ax, final_owners(results), "identities")


def plot_fairness(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Each owner's training loss under the final model, arm beside arm."""
    if results.fairness.empty:
        raise InputError("No aggregation rules were compared here. Set training.aggregation.")
    return _bars(
        axes(ax, "Owner", "Training loss", "Each owner's loss"), results.fairness, "train_loss"
    )


def _bars(ax: "Axes", table: pd.DataFrame, metric: str) -> "Axes":
    means = table.groupby(["arm", "owner"], sort=False)[metric].mean()
    owners, arms = means.index.unique("owner"), means.index.unique("arm")
    width = 0.8 / max(len(arms), 1)
    for k, arm in enumerate(arms):
        places = np.arange(len(owners)) + (k + 0.5) * width - 0.4
        ax.bar(places, means[arm].reindex(owners), width, color=colour(arm), label=literal(arm))
    shown = range(0, len(owners), -(-len(owners) // _NAMED_OWNERS) or 1)
    labels = [literal(owners[k], 16) for k in shown]
    ax.set_xticks(shown, labels, rotation=30, ha="right", rotation_mode="anchor")
    return _with_legend(ax)


def plot_payout_by_size(results: Results, ax: "Axes | None" = None) -> "Axes":
    """Final payouts against the samples that owners hold."""
    ax = axes(ax, "Samples held", "Payout", "Payout by size")
    for arm, rows in final_owners(results).groupby("arm", sort=False):
        means = rows.groupby("size")["payout"].mean()
        ax.plot(means.index, means, **line_style(str(arm)))
    return _with_legend(ax)


def plot_training(results: Results, metric: str = "train_loss", ax: "Axes | None" = None) -> "Axes":
    """A column of `training` against the step, with a marker at each synchronisation."""
    training = results.training
    if training.empty:
        raise InputError("Nothing was trained here. Add [data] to the scenario.")
    require_metric(training, metric)
    ax = axes(ax, "Step", words(metric), "Training: each marker is a synchronisation")
    for arm, rows in training.groupby("arm", sort=False):
        style = line_style(str(arm), markersize=4)
        if results.is_sweep and rows["run_id"].nunique() > 1:
            # Runs synchronise at different steps, so their curves cannot be averaged.
            ax.plot([], [], **style)
            faint = line_style(str(arm), markersize=4, label=None, alpha=0.25)
            for _, run in rows.groupby("run_id", sort=False):
                ax.plot(run["step"], run[metric], **faint)
        else:
            ax.plot(rows["step"], rows[metric], **style)
    return _with_legend(ax)


def plot_efficiency(
    results: Results, between: Sequence[str] = ("shapley", "marginal"), ax: "Axes | None" = None
) -> "Axes":
    """System efficiency against the cost of a synchronisation, with two arms' crossover marked."""
    summary = results.summary.assign(paid=results.summary["paid"] - results.summary["traffic_cost"])
    means = summary.groupby("arm", sort=False)[["paid", "n_sync"]].mean()
    ax = axes(ax, "Cost of a synchronisation", "System efficiency", "Payouts less training cost")
    crossing = 0.0
    if set(between) <= set(means.index):
        paid, syncs = np.subtract(*means.loc[list(between)].to_numpy(float))
        crossing = paid / syncs if paid * syncs > 0 else 0.0
    price = results.manifest["scenario"]["platform"]["sync_cost"]
    costs = np.linspace(0, 1.6 * max(crossing, price) or 1, 5)
    for arm, (paid, syncs) in means.iterrows():
        ax.plot(costs, paid - costs * syncs, **line_style(str(arm)))
    if crossing:
        ax.axvline(crossing, color="0.3", linestyle=":", label=f"crossover, {figure(crossing)}")
    return _with_legend(ax)


def plot_sweep(
    results: Results, x: str, metric: str = "net_welfare", ax: "Axes | None" = None
) -> "Axes":
    """A column of `summary` against one swept key, with 95% intervals over seeds."""
    require("swept key", x, results.swept)
    require_metric(results.summary, metric)
    levels = list(results.summary[x].unique())
    ax = axes(ax, literal(x, 40), words(metric), "")
    for arm, rows in results.summary.groupby("arm", sort=False):
        per_seed = rows.groupby(["seed", x])[metric].mean().unstack(x).reindex(columns=levels)
        low, high = np.array([interval(per_seed[level].to_numpy(float)) for level in levels]).T
        ax.plot(range(len(levels)), per_seed.mean(), **line_style(str(arm)))
        ax.fill_between(range(len(levels)), low, high, color=colour(str(arm)), alpha=0.15, lw=0)
    ax.set_xticks(*_ticks(levels))
    ax.set_yscale("log" if _spans_decades(results.summary[metric]) else "linear")
    return _with_legend(ax)


def plot_phase(
    results: Results,
    x: str,
    y: str,
    metric: str = "identities",
    arm: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean of a column of `summary` over two swept keys, for one arm."""
    for key in (x, y):
        require("swept key", key, results.swept)
    require_metric(results.summary, metric)
    arm = _arm(results, arm)
    rows = results.summary[results.summary["arm"] == arm]
    grid = rows.groupby([y, x])[metric].mean().unstack(x)
    grid = grid.reindex(index=rows[y].unique(), columns=rows[x].unique())
    ax = axes(ax, literal(x, 40), literal(y, 40), f"{words(metric)} under {arm}")
    means = grid.to_numpy(float)
    norm = "log" if _spans_decades(rows[metric]) else "linear"
    image = ax.imshow(means, origin="lower", aspect="auto", cmap="cividis", norm=norm)
    ax.figure.colorbar(image, ax=ax, label=words(metric))
    ax.set_xticks(*_ticks(list(grid.columns)))
    ax.set_yticks(*_ticks(list(grid.index)))
    if max(grid.shape) <= 10:
        for (row, column), mean in np.ndenumerate(means):
            ink = "black" if np.isnan(mean) or image.to_rgba(mean)[1] > 0.5 else "white"
            ax.text(column, row, figure(mean), ha="center", va="center", color=ink, fontsize=8)
    return ax


def axes(ax: "Axes | None", x: str, y: str, title: str, whole_x: bool = False) -> "Axes":
    from matplotlib.ticker import MaxNLocator

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=x, ylabel=y, title=literal(title, 70))
    ax.spines[["top", "right"]].set_visible(False)
    if whole_x:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def line_style(arm: str, **changes: Any) -> dict[str, Any]:
    ink, marker, dashes = look(arm)
    return {
        "color": ink,
        "marker": marker,
        "markerfacecolor": "none",
        "linestyle": (0, dashes) if dashes else "-",
        "label": literal(arm),
        **changes,
    }


def literal(text: object, width: int = 24) -> str:
    """Users' text as a label that matplotlib will not read as mathematics."""
    return short(text, width).replace("$", r"\$")


def _with_legend(ax: "Axes") -> "Axes":
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def _spans_decades(values: "pd.Series[float]") -> bool:
    return bool(0 < 100 * values.min() < values.max())


def _arm(results: Results, arm: str | None) -> str:
    arms = list(results.summary["arm"].unique())
    chosen = arm or next(iter(arms), "")
    require("arm", chosen, arms)
    return chosen


def _ticks(levels: Sequence[Any]) -> tuple[range, list[str]]:
    places = range(0, len(levels), -(-len(levels) // 8) or 1)
    return places, [
        figure(levels[k]) if isinstance(levels[k], float) else literal(levels[k], 14)
        for k in places
    ]
