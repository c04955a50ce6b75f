"""The page's panels as HTML. Every piece of users' text is escaped here or in svg.py."""

from dataclasses import dataclass
from html import escape

from mcfl_abm.analysis.formatting import SCORE_LABELS, figure, show_score, words
from mcfl_abm.analysis.style import OWNER_COLOURS, colour, short
from mcfl_abm.rounding import without_noise
from mcfl_abm.ui.svg import Line, Point, chart, note
from mcfl_abm.ui.view import View

TRAJECTORIES = ("provided", "identities", "payout", "utility", "regret")
_ENDINGS = {
    None: "owners are still responding",
    "equilibrium": "at rest, and no owner has regret",
    "stalled": "at rest, though some owners have regret",
    "cycle": "play goes round in a cycle",
    "max_rounds": "stopped at max_rounds",
}
_PENDING = "training…"


@dataclass(frozen=True)
class Reasons:
    """An owner's utility around its choice, against the rivals it faced when it chose."""

    owner: int
    by_identities: list[Point]
    by_amount: list[Point]
    identities: int
    amount: int
    utility: float


def status_line(view: View, coming: str | None = None) -> str:
    state = view.rounds[-1]
    rule = f" with {escape(view.aggregation)}" if view.aggregation else ""
    ending = f"{coming} applies from the next round" if coming else _ENDINGS[view.status]
    return (
        f'<div class="mcfl-status"><b style="color: {colour(state["mechanism"])}">'
        f"{escape(state['mechanism'])}</b>{rule}, round {state['round']}: {escape(ending)}</div>"
    )


def tiles(view: View, pending: str = _PENDING) -> str:
    state, summary = view.rounds[-1], view.summary
    shown = {words(key): figure(state[key]) for key in ("identities", "samples", "value")}
    shown["Paid"] = figure(without_noise(state["paid"], abs(state["value"])))
    labels = {"n_sync": "Synchronisations", "sync_cost": "Training bill"}
    for key, label in (labels | {"system_efficiency": "Efficiency"}).items():
        shown[label] = pending if summary is None else figure(summary.get(key))
    for score, label in SCORE_LABELS.items():
        found = (summary or {}).get(f"test_{score}")
        if found is not None and found == found:
            shown[label[0].upper() + label[1:]] = show_score(score, found)
    if summary and (summary.get("equilibria") or 0) > 0:
        for key in ("equilibria", "price_of_anarchy"):
            shown[words(key)] = figure(summary[key])
    if summary and (summary.get("core_certificate") or 0) > 0:
        for key in ("worst_loss", "core_certificate"):
            shown[words(key)] = figure(summary[key])
    if summary and (summary.get("data_gain") or 0) > 0:
        shown |= {words(key): figure(summary[key]) for key in ("net_welfare", "data_gain")}
    cells = (
        f'<div><span>{label}</span><b data-tile="{label}">{text}</b></div>'
        for label, text in shown.items()
    )
    return f'<div class="mcfl-tiles">{"".join(cells)}</div>'


def trajectory_chart(view: View, metric: str, picked: int | None = None) -> str:
    lines = [
        Line(
            row["owner"],
            OWNER_COLOURS[owner % 10],
            [(then["round"], then[metric]) for then in view.owners[owner :: view.owner_count]],
            is_faint=owner != picked,
        )
        for owner, row in enumerate(view.now)
    ]
    own = "" if picked is None else f": {figure(view.now[picked][metric])}"
    return chart(words(metric) + own, "Round", lines)


def trajectory_charts(view: View, picked: int | None = None) -> str:
    charts = (trajectory_chart(view, metric, picked) for metric in TRAJECTORIES)
    return f'<div class="mcfl-row">{"".join(charts)}</div>'


def training_chart(view: View, pending: str = _PENDING) -> str:
    title, rule = "Training loss at each sync", view.aggregation or view.rounds[-1]["mechanism"]
    if view.summary is None:
        return note(title, pending)
    if not view.training:
        return note(title, "Nothing was trained.")
    points = [(row["step"], row["train_loss"]) for row in view.training]
    return chart(title, "Step", [Line(rule, colour(rule), points)])


def bill_chart(view: View) -> str:
    line = Line("Training bill", "#222", sorted(view.bills.items()))
    return chart(line.name, "Round", [line]) if view.bills else note(line.name, _PENDING)


def reason_charts(view: View, why: Reasons) -> str:
    name, ink = short(view.now[why.owner]["owner"], 12), OWNER_COLOURS[why.owner % 10]
    return "".join(
        chart(
            f"Utility that {name} foresaw",
            label,
            [Line(name, ink, points)],
            (x, why.utility),
        )
        for label, points, x in (
            ("Identities (○ its choice)", why.by_identities, why.identities),
            ("Samples given (○ its choice)", why.by_amount, why.amount),
        )
    )
