"""What each member gets under one rule of `choose`, with its interval."""

from typing import TYPE_CHECKING

import numpy as np

from mcfl_abm.analysis.plots.canvas import axes, literal, with_legend
from mcfl_abm.analysis.style import colour, short_names
from mcfl_abm.store.results import Choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MEMBERS = 40


def plot_payments(choice: Choice, rule: str, ax: "Axes | None" = None) -> "Axes":
    """Bars for the best-paid members, beside what paying by the row would give them."""
    members = choice.members.set_index("owner")
    paid = choice.payouts[choice.payouts["rule"] == rule].nlargest(MOST_MEMBERS, "payout")
    by_rows = choice.budget * members.loc[paid["owner"], "rows"] / members["rows"].sum()
    scope = f": the {len(paid)} best paid of {len(members)}" * (len(paid) < len(members))
    ax = axes(ax, "Payment", "", f"Payments under {rule}{scope}")
    places = np.arange(len(paid))
    drawn = [
        ax.barh(places, paid["payout"], 0.6, color=colour(rule), alpha=0.45, label="Payment"),
        ax.hlines(places, paid["low"], paid["high"], color="black", linewidth=1, label="Range"),
        *ax.plot(by_rows, places, "D", color="black", fillstyle="none", label="If paid by rows"),
    ]
    ax.set_yticks(places, [*map(literal, short_names(paid["owner"]).values())])
    ax.set(ylim=(len(paid) - 0.4, -0.6), xlim=(0, None))
    ax.xaxis.set_major_formatter("{x:,.10g}")
    return with_legend(ax, drawn)
