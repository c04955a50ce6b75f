"""A saved run's advice in plain words and tables, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mcfl_abm.analysis.formatting import figure
from mcfl_abm.analysis.statistics import splitting_gain
from mcfl_abm.errors import counted
from mcfl_abm.store.results import Results


def sentences(results: Results) -> list[tuple[str, str]]:
    advice = results.manifest["advice"]
    found = [(row["mechanism"], _fee(row, advice["caps"])) for row in advice["fees"]]
    return [*found, ("Crossover", _crossover(advice["crossover"])), *_members(advice["members"])]


def tables(results: Results) -> list[tuple[str, pd.DataFrame]]:
    def wide(long: pd.DataFrame, row: str, arm: str, value: str) -> pd.DataFrame:
        table = long.pivot(index=row, columns=arm, values=value)
        return table.loc[long[row].unique(), long[arm].unique()].reset_index()

    caps = pd.DataFrame(results.manifest["advice"]["caps"])
    return [
        ("Gain from splitting alone", wide(splitting_gain(results), "owner", "arm", "gain_alone")),
        ("Net welfare by identity cap", wide(caps, "cap", "mechanism", "net_welfare")),
    ]


def _spread(row: Mapping[str, Any]) -> str:
    if row["low"] is None:
        return ""
    return f" ({figure(row['low'])} to {figure(row['high'])} over refits of the value curve)"


def _fee(row: Mapping[str, Any], caps: list[Mapping[str, Any]]) -> str:
    if row["least_fee"] == 0:
        return "Nobody splits, so no fee or cap is needed."
    out = ", ".join(row["driven_out"]) or "nobody"
    text = (
        f"A fee above {figure(row['least_fee'])} per identity stops splitting{_spread(row)}. "
        f"Played 1% above that, {row['splitters_just_above']} owners split; 1% below, "
        f"{row['splitters_just_below']}. It drives out {out}, and takes net welfare from "
        f"{figure(row['net_welfare_without_fee'])} to {figure(row['net_welfare_with_fee'])}."
    )
    if row["splitting_returns_at"] is not None:
        text += f" Splitting returns at a fee of {figure(row['splitting_returns_at'])}."
    if row["status"] != "equilibrium":
        text += f" Play under that fee did not come to rest ({row['status']})."
    honest = [c["cap"] for c in caps if c["mechanism"] == row["mechanism"] and not c["splitters"]]
    return f"{text} The largest cap tried that keeps owners whole is {max(honest)}."


def _crossover(row: Mapping[str, Any] | None) -> str:
    if row is None:
        return "No cost of synchronising was found at which marginal shares overtake shapley."
    return (
        f"Marginal shares overtake shapley in system efficiency once a synchronisation costs "
        f"{figure(row['sync_cost'])}{_spread(row)}. Played 1% below that, "
        f"{row['ahead_just_below']} is ahead; 1% above, {row['ahead_just_above']}."
    )


def _members(row: Mapping[str, Any] | None) -> list[tuple[str, str]]:
    if row is None:
        return []
    names = list(row["samples"])
    listed = ", ".join(names[:12]) + ", ..." * (len(names) > 12) or "nobody"
    text = (
        f"Net welfare is highest{'' if row['is_exact'] else ', of the sets tried,'} with "
        f"{counted(len(names), 'member')}{_spread(row)}: {listed}. It is then "
        f"{figure(row['net_welfare'])}; played with only them, under marginal shares, "
        f"{figure(row['played_net_welfare'])}."
    )
    return [("Members", text)]
