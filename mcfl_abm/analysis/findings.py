"""A run's comparison table and its findings in plain words, for the terminal and the report."""

import math
from typing import Any

import pandas as pd

from mcfl_abm.analysis.formatting import (
    SCORE_LABELS,
    figure,
    percent,
    score_name,
    show_score,
    words,
)
from mcfl_abm.analysis.statistics import compare, final_owners
from mcfl_abm.errors import counted
from mcfl_abm.store.results import Results

_SHARING_MEASURES = (
    "net_welfare",
    "optimal_welfare",
    "free_riders",
    "reciprocity",
    "data_gain",
    "accuracy_gain",
)


def comparison(results: Results) -> pd.DataFrame:
    """The summary as text, with one row per figure and one column per arm."""
    summary = results.summary.set_index("arm")
    held = final_owners(results).groupby("arm")["size"].sum()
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
    if score and (summary["n_sync"] != honest).any():
        lines[f"{label} at {figure(honest)} sync{'s' * bool(honest != 1)}"] = summary[
            f"test_{score}_at_honest_syncs"
        ].map(lambda s: show_score(score, s))
    lines["System efficiency"] = summary["system_efficiency"].map(figure)
    lines["Social welfare"] = summary["social_welfare"].map(figure)
    if not summary["net_welfare"].equals(summary["social_welfare"]):
        lines["Net welfare"] = summary["net_welfare"].map(figure)
    if summary["aggregation"].notna().any():
        for column in ("worst_loss", "loss_ratio", "core_certificate", "blocking_owners"):
            lines[words(column)] = summary[column].map(figure)
    if results.is_sharing:
        del lines["Value paid out"], lines["System efficiency"], lines["Social welfare"]
        lines["Payments add up to"] = summary["paid"].map(figure)
        for column in _SHARING_MEASURES:
            lines[words(column)] = summary[column].map(figure)
    if summary["equilibria"].notna().any():
        for column in ("equilibria", "cycles", "price_of_anarchy", "price_of_stability"):
            lines[words(column)] = summary[column].map(figure)
    return pd.DataFrame(lines).reindex(summary.index).T


def headline(results: Results) -> str:
    """Which arms do best by net welfare, and which make owners split."""
    summary = results.summary
    welfare = summary.groupby("arm", sort=False)["net_welfare"].mean().dropna()
    if welfare.empty:
        return "There is no finished result to compare."
    worst = summary.groupby("arm", sort=False)["worst_loss"].mean().dropna()
    if len(worst) > 1 and summary["mechanism"].nunique() == 1:
        return (
            f"The worst-off owner's loss is lowest under {worst.idxmin()} ({figure(worst.min())}) "
            f"and highest under {worst.idxmax()} ({figure(worst.max())})."
        )
    best = list(welfare.index[welfare >= welfare.max() - 1e-9 * abs(welfare.max())])
    average = "mean " * results.is_sweep
    if len(best) < len(welfare):
        verdict = (
            f"The highest {average}net welfare is {figure(welfare.max())}, under {_listed(best)}; "
            f"the lowest is {figure(welfare.min())}."
        )
    else:
        verdict = f"The {average}net welfare is {figure(welfare.max())} under {_listed(best)}."
    splitting = final_owners(results).query("identities > 1")["arm"].unique()
    if len(splitting) == 0:
        return f"No owner splits. {verdict}"
    return f"Owners {'can ' * results.is_sweep}split under {_listed(list(splitting))}. {verdict}"


def sweep_findings(results: Results) -> list[tuple[str, str]]:
    most = final_owners(results).groupby(["arm", "run_id"])["identities"].max()
    compared = compare(results).to_dict("records")
    found = []
    for row in compared:
        arm = row["arm"]
        text = f"Somebody splits in {(most[arm] > 1).sum():,} of {counted(len(most[arm]), 'run')}."
        text += f" Mean net welfare is {figure(row['mean'])}"
        if row is not compared[0] and row["seeds"]:
            side = "above" if row["difference"] >= 0 else "below"
            text += f", {figure(abs(row['difference']))} {side} {compared[0]['arm']}"
            if row["seeds"] > 1:
                text += (
                    f" (95% interval of the difference {figure(row['low'])} to "
                    f"{figure(row['high'])}, paired over {row['seeds']:,} seeds)"
                )
        found.append((arm, f"{text}."))
    return found


def _named(owner: str) -> str:
    """A store's number would read as one more figure."""
    return f"owner {owner}" if owner.isdecimal() else owner


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def findings(results: Results) -> list[tuple[str, str]]:
    """Each arm with a few sentences on what its owners did, and what that cost."""
    score = score_name(results.summary)
    last_round, first = final_owners(results), results.rounds.groupby("arm")["mechanism"].first()
    found = []
    for arm in results.summary.to_dict("records"):
        gains = results.gains[results.gains["arm"] == arm["arm"]]
        final = last_round[last_round["arm"] == arm["arm"]]
        sentences = [
            *(
                [f"The rule changed to {arm['mechanism']}."]
                * (arm["mechanism"] != first[arm["arm"]])
            ),
            *_temptation(gains, final),
            *_withholding(final),
            *_bill(arm, score),
            *_left_unpaid(arm),
        ]
        sentences = _sharing(arm, final) if results.is_sharing else sentences
        fairness = _core(arm, results.fairness[results.fairness["arm"] == arm["arm"]])
        is_only_difference = (
            arm["arm"] == arm["aggregation"] and not (final["identities"] > 1).any()
        )
        sentences = fairness if fairness and is_only_difference else sentences + fairness
        found.append((str(arm["arm"]), " ".join(sentences)))
    return found


def standalone_remark(results: Results) -> str | None:
    """Under a concave value an owner's data is worth more alone than any share of the whole."""
    if results.is_sharing or results.summary["aggregation"].nunique() > 1:
        return None
    start = results.owners[results.owners["round"] == 0]
    largest = start[start["owner"] == start["owner"].iloc[int(start["size"].argmax())]]
    alone, most = largest["standalone_value"].iloc[0], largest["payout"].max()
    if alone <= most * (1 + 1e-9):
        return None
    return (
        f"On its own, the data of {_named(largest['owner'].iloc[0])} is worth {figure(alone)}, "
        f"more than any of these rules pays it when all are honest (at most {figure(most)}). "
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
    when = "Once all have split"
    if splitters < len(final):
        when = f"When play ends, with {splitters} of {len(final)} split"
    return [
        f"By splitting alone into {top['alone_identities']:,} identities, {_named(top['owner'])} "
        f"goes from {figure(unsplit)} to {figure(top['alone_utility'])} (+{figure(gain.max())}).",
        f"{when}, it has {figure(top['final_utility'])} "
        + (f"({'+' * bool(kept > 0)}{figure(kept)})." if is_changed else "(no gain)."),
    ]


def _sharing(arm: dict[Any, Any], final: pd.DataFrame) -> list[str]:
    if arm["equilibria"] == 0:
        return [f"There is no equilibrium: all {2 ** len(final):,} profiles were tried."]
    where = "At the equilibrium reached" if arm["status"] == "equilibrium" else "In the last round"
    sentences = [
        f"{where}, owners share {figure(arm['samples'])} samples and {figure(arm['free_riders'])} "
        f"of {len(final)} ride free. Net welfare is {figure(arm['net_welfare'])} against an "
        f"optimum of {figure(arm['optimal_welfare'])}."
    ]
    if splitters := int((final["identities"] > 1).sum()):
        sentences.append(f"{splitters} of them split.")
    if arm["unmet_thresholds"] > 0:
        sentences.append(f"The threshold is missed by {figure(arm['unmet_thresholds'])}.")
    return sentences


def _core(arm: dict[Any, Any], owners: pd.DataFrame) -> list[str]:
    if math.isnan(arm["core_certificate"]):
        return []
    worst = owners.iloc[int(owners["train_loss"].argmax())]
    blockers = [_named(name) for name in owners["owner"][owners["blocks"].astype(bool)]]
    if len(blockers) == len(owners):
        verdict = (
            f"Another model is better for all, by a factor of {figure(arm['blocking_margin'])}"
        )
    elif blockers:
        verdict = f"It is blocked by {_listed(blockers)}, by {figure(arm['blocking_margin'])} times"
    else:
        verdict = (
            "No coalition blocks it"
            if arm["core_search"] == "exact"
            else "No blocking coalition was found, which proves nothing"
        )
    return [
        f"The worst loss is {figure(worst['train_loss'])}, for {_named(worst['owner'])}.",
        f"The core certificate is {figure(arm['core_certificate'])} against n = {len(owners)}.",
        f"{verdict} ({arm['core_search']}).",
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
