"""What learners are likely to do, round by round."""

from typing import TYPE_CHECKING

from mcfl_abm.analysis.grid import seed_count
from mcfl_abm.analysis.plots.canvas import (
    SPREAD,
    axes,
    band,
    chosen_arm,
    literal,
    spread,
    titled,
    with_legend,
    with_seed,
)
from mcfl_abm.analysis.plots.owners import mark_changes
from mcfl_abm.analysis.readable import readable
from mcfl_abm.analysis.statistics import require
from mcfl_abm.analysis.style import MOVE_COLOURS
from mcfl_abm.errors import InputError
from mcfl_abm.store.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_chances(
    results: Results, arm: str | None = None, owner: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The chance of each kind of move against the round: one owner's, or the learners' mean."""
    if results.chances.empty:
        raise InputError('No owner has chances here. Set owners.strategy to a learner, as "hedge".')
    results = readable(results)
    arm = chosen_arm(results, arm)
    rows = with_seed(results.chances[results.chances["arm"] == arm])
    if owner is not None:
        require("learner", str(owner), rows["owner"].unique())
        rows = rows[rows["owner"] == str(owner)]
    sums = rows.groupby(["seed", "round", "move"], sort=False)["chance"].sum().unstack(fill_value=0)
    shares = sums.div(sums.sum(axis=1), axis=0)  # A kind that is off a menu has no rows there.
    who = "Learners" if owner is None else literal(owner)
    title = titled(f"{who} under {arm}", results, SPREAD)
    ax = axes(ax, "Round", "Chance of the move", title, whole_x=True)
    lines = []
    for move in rows["move"].unique():
        own, ink = spread(shares[move]).sort_index(), MOVE_COLOURS.get(move, "0.3")
        lines += ax.plot(own.index, own["mean"], color=ink, label=literal(move))
        if seed_count(results) > 1:
            band(ax, own.index, (own["low"], own["high"]), ink)
    ax.set_ylim(-0.03, 1.03)
    changes = mark_changes(ax, with_seed(results.rounds[results.rounds["arm"] == arm]))
    return with_legend(ax, [*lines, *changes])
