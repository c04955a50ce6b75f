"""The inspector, which is the same for a live model, a replay and a stock SolaraViz."""

from typing import Any

from markupsafe import Markup

from mcfl_abm.ui.graph import federation_card
from mcfl_abm.ui.markup import joined, tag
from mcfl_abm.ui.moves import logged_move
from mcfl_abm.ui.panels import owner_table
from mcfl_abm.ui.timeline import METRICS, Timeline

Board = dict[str, Any]
"""The content of each region of board.vue."""


def owners_board(timeline: Timeline, order: str) -> Board:
    """The two places in which an owner is picked."""
    view, picked = timeline.view, timeline.picked
    return {"graph": federation_card(view, picked), "table": owner_table(view, picked, order)}


def inspector(timeline: Timeline, reasons: Markup) -> Markup:
    row = timeline.view.row(timeline.picked)
    facts = [f"strategy {row['strategy']}", logged_move(row)]
    if generation := row["generation"]:
        came = list(timeline.view.owners["generation"][:, timeline.picked]).index(generation)
        facts.append(f"a newcomer, here since round {came}")
    doing = tag("span", " · ".join(facts))
    heading = tag("header", tag("h2", timeline.name), doing)
    charts = (timeline.chart(metric) for metric in METRICS)
    key = tag("footer", timeline.key)
    return joined(heading, timeline.moves(), reasons, *charts, key)
