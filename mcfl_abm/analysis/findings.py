"""A run's comparison table and its findings in plain words, for the terminal and the report."""

import math
from typing import Any

import pandas as pd

from mcfl_abm.errors import counted
from mcfl_abm.store.results import Results

MISSING = "-"


def figure(number: float | None) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    if number is None or math.isnan(number):
        return MISSING
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number + 0.0:.4g}"


def percent(share: float) -> str:
    if math.isnan(share):
        return MISSING
    return f"{100 * share:.2g}%" if abs(share) < 0.01 else f"{share:.1%}".replace("100.0%", "100%")


def score_name(summary: pd.DataFrame) -> str | None:
    """Which test score a run has, if it trained."""
    return next((s for s in ("accuracy", "r2") if summary[f"test_{s}"].notna().any()), None)


def show_score(name: str, score: float) -> str:
    return percent(score) if name == "accuracy" else figure(round(score, 3))


SCORE_LABELS = {"accuracy": "accuracy", "r2": "R²"}


def comparison(results: Results) -> pd.DataFrame:
    """The summary as text, with one row per figure and one column per arm."""
    summary = results.summary.set_index("arm")
    held = results.gains.groupby("arm")["size"].sum()
    honest = summary["honest_n_sync"].iloc[0]
    lines = {
        "Play ended in": summary["status"],
        "Identities": summary["identities"].map(figure),
        "Data given": (summary["samples"] / held).map(percent),
        "Value": summary["value"].map(figure),
        "Value paid out": summary["paid_share"].map(percent),
        "Synchronisations": summary["n_sync"].map(figure),
    }
    if score := score_name(summary):
        label = SCORE_LABELS[score]
        label = label[0].upper() + label[1:]
        lines[label] = summary[f"test_{score}"].map(lambda s: show_score(score, s))
        lines[f"{label} at {figure(honest)} sync{'s' * bool(honest != 1)}"] = summary[
            f"test_{score}_at_honest_syncs"
        ].map(lambda s: show_score(score, s))
    lines["System efficiency"] = summary["system_efficiency"].map(figure)
    lines["Social welfare"] = summary["social_welfare"].map(figure)
    if not summary["net_welfare"].equals(summary["social_welfare"]):
        lines["Net welfare"] = summary["net_welfare"].map(figure)
    return pd.DataFrame(lines).reindex(summary.index).T


def findings(results: Results) -> list[tuple[str, str]]:
    """Each arm with a few sentences on what its owners did, and what that cost."""
    score = score_name(results.summary)
    found = []
    for arm in results.summary.to_dict("records"):
        gains = results.gains[results.gains["arm"] == arm["arm"]]
        owners = results.owners[results.owners["arm"] == arm["arm"]]
        final = owners[owners["round"] == arm["rounds"]]
        sentences = [
            *_temptation(gains, final),
            *_withholding(final),
            *_bill(arm, score),
            *_left_unpaid(arm),
        ]
        found.append((str(arm["arm"]), " ".join(sentences)))
    return found


def standalone_remark(results: Results) -> str | None:
    """Under a concave value an owner's data is worth more alone than any share of the whole."""
    start = results.owners[results.owners["round"] == 0]
    largest = start[start["owner"] == start["owner"].iloc[int(start["size"].argmax())]]
    alone, most = largest["standalone_value"].iloc[0], largest["payout"].max()
    if alone <= most * (1 + 1e-9):
        return None
    return (
        f"On its own, the data of {largest['owner'].iloc[0]} is worth {figure(alone)}, more than "
        f"any of these rules pays it when all are honest (at most {figure(most)}). "
        "In this game an owner that stays out earns nothing."
    )


def _temptation(gains: pd.DataFrame, final: pd.DataFrame) -> list[str]:
    splitters = int((final["identities"] > 1).sum())
    gain = gains["alone_utility"] - gains["unsplit_utility"]
    if not (gain > 0).any():
        later = f" As play goes on, {splitters} of them split." if splitters else ""
        return [f"No owner gains by splitting alone.{later}"]
    top = gains.iloc[int(gain.argmax())]
    unsplit, kept = top["unsplit_utility"], top["final_utility"] - top["unsplit_utility"]
    is_changed = abs(kept) > 1e-9 * abs(unsplit)
    who = "all have" if splitters == len(final) else f"{splitters} of {len(final)} have"
    return [
        f"By splitting alone into {top['alone_identities']:,} identities, {top['owner']} goes "
        f"from {figure(unsplit)} to {figure(top['alone_utility'])} (+{figure(gain.max())}).",
        f"Once {who} split, it has {figure(top['final_utility'])} "
        + (f"({'+' * bool(kept > 0)}{figure(kept)})." if is_changed else "(no gain)."),
    ]


def _withholding(final: pd.DataFrame) -> list[str]:
    given, held = int(final["provided"].sum()), int(final["size"].sum())
    if given == held:
        return []
    out = int((final["provided"] == 0).sum())
    absent = f"; {out} of {len(final)} stay{'s' * (out == 1)} out" if out else ""
    return [f"Owners give {given:,} of their {counted(held, 'sample')}{absent}."]


def _bill(arm: dict[Any, Any], score: str | None) -> list[str]:
    extra = arm["n_sync"] - arm["honest_n_sync"]
    if extra < 0 and arm["identities"]:
        return [
            f"Training takes fewer synchronisations than with honest owners: "
            f"{figure(arm['n_sync'])} instead of {figure(arm['honest_n_sync'])}."
        ]
    if not extra > 0:
        return []
    sentence = (
        f"The platform needs {figure(arm['n_sync'])} synchronisations instead of "
        f"{figure(arm['honest_n_sync'])}, which costs it "
        f"{figure(arm['sync_cost'] - arm['honest_sync_cost'])} more"
    )
    if score is None or math.isnan(thrifty := arm[f"test_{score}_at_honest_syncs"]):
        return [f"{sentence}."]
    return [
        f"{sentence}; if it will not pay that, {SCORE_LABELS[score]} is "
        f"{show_score(score, thrifty)} instead of {show_score(score, arm[f'test_{score}'])}."
    ]


def _left_unpaid(arm: dict[Any, Any]) -> list[str]:
    if not abs(arm["paid_share"] - 1) > 1e-6:
        return []
    sentence = f"It pays out {percent(arm['paid_share'])} of the value"
    if math.isnan(arm["paid_low"]):
        return [f"{sentence}."]
    low, high = (percent(arm[end] / arm["value"]) for end in ("paid_low", "paid_high"))
    return [f"{sentence} ({low} to {high} over refits of the value curve)."]
