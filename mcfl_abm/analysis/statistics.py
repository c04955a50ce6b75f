"""Questions asked of a run or a sweep, each answered as a DataFrame."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcfl_abm.errors import InputError, shown, suggestion
from mcfl_abm.store.results import Results
from mcfl_abm.types import Floats

_RESAMPLES = 2000


def run_keys(results: Results) -> list[str]:
    return ["run_id", "seed", *results.swept] if results.is_sweep else []


def require(what: str, name: object, known: Iterable[object]) -> None:
    names = [str(choice) for choice in known]
    if name not in names:
        raise InputError(
            f"There is no {what} {shown(name)} here.{suggestion(str(name), names)} "
            f"The choices are {', '.join(names) or 'none'}."
        )


def require_metric(table: pd.DataFrame, metric: str) -> None:
    require("numeric column", metric, table.select_dtypes("number").columns)


def final_owners(results: Results) -> pd.DataFrame:
    """The `owners` rows of each arm's last round."""
    owners = results.owners
    last = owners.groupby([*run_keys(results)[:1], "arm"])["round"].transform("max")
    return owners[owners["round"] == last]


def interval(
    values: Floats, confidence: float = 0.95, statistic: Callable[..., Any] = np.mean
) -> tuple[float, float]:
    """A percentile bootstrap interval; NaN with fewer than two values."""
    from scipy.stats import bootstrap

    values = values[~np.isnan(values)]
    if len(values) < 2:
        return np.nan, np.nan
    if values.min() == values.max():
        return float(values[0]), float(values[0])
    found = bootstrap(
        (values,),
        statistic,
        n_resamples=_RESAMPLES,
        batch=200,
        confidence_level=confidence,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(found.low), float(found.high)


def compare(
    results: Results,
    metric: str = "net_welfare",
    baseline: str | None = None,
    by: Sequence[str] = (),
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Each arm's mean, and its difference from the baseline arm with a paired bootstrap interval.

    Arms are paired on seed and grid point. Seeds are what is resampled, as one seed's grid points
    share their data. `by` names swept keys to keep apart; the others are averaged over.
    """
    summary = results.summary if results.is_sweep else results.summary.assign(seed=0)
    by = [by] if isinstance(by, str) else list(by)
    pairing = [key for key in results.swept if key != "platform.mechanisms"]
    require_metric(summary, metric)
    for key in by:
        require("swept key", key, pairing)
    arms = list(summary["arm"].unique())
    baseline = baseline or next(iter(arms), None)
    require("arm", baseline, arms)

    wide = summary.groupby(["seed", *pairing, "arm"], sort=False)[metric].mean().unstack("arm")
    rows = []
    for point, block in wide.groupby(by, sort=False) if by else [((), wide)]:
        for arm in arms:
            per_seed = (block[arm] - block[baseline]).groupby("seed").mean().dropna()
            ends = interval(per_seed.to_numpy(float), confidence)
            rows.append((*point, arm, block[arm].mean(), per_seed.mean(), *ends, len(per_seed)))
    return pd.DataFrame(rows, columns=[*by, "arm", "mean", "difference", "low", "high", "seeds"])


def rounds_to_rest(results: Results) -> pd.DataFrame:
    """For each arm: the share of runs that came to rest, and the rounds those took."""
    summary = results.summary
    rested = summary["status"].isin(["equilibrium", "stalled"])
    table = summary.assign(rested=rested, rounds=summary["rounds"].where(rested))
    return (
        table.groupby("arm", sort=False)
        .agg(
            runs=("rested", "size"),
            share_at_rest=("rested", "mean"),
            mean_rounds=("rounds", "mean"),
            most_rounds=("rounds", "max"),
        )
        .reset_index()
    )


def splitting_gain(results: Results) -> pd.DataFrame:
    """For each owner: its gain from splitting alone, and what is left of it when play has ended."""
    gains = results.gains
    return gains.assign(
        gain_alone=gains["alone_utility"] - gains["unsplit_utility"],
        gain_at_rest=gains["final_utility"] - gains["unsplit_utility"],
    )


def inequality(results: Results) -> pd.DataFrame:
    """For each arm of each run: the Gini coefficient of final payouts and the largest share.

    Both are NaN where nothing is paid or some payout is negative.
    """
    keys = [*run_keys(results), "arm"]
    final = final_owners(results)
    rank = final.groupby(keys, sort=False)["payout"].rank(method="first")
    sums = (
        final.assign(ranked=rank * final["payout"])
        .groupby(keys, sort=False)
        .agg(
            n=("payout", "size"),
            total=("payout", "sum"),
            ranked=("ranked", "sum"),
            least=("payout", "min"),
            most=("payout", "max"),
        )
    )
    total = sums["total"].where((sums["total"] > 0) & (sums["least"] >= 0))
    gini = (2 * sums["ranked"] / total - sums["n"] - 1) / sums["n"]
    return pd.DataFrame({"gini": gini, "largest_share": sums["most"] / total}).reset_index()


def welfare_loss(results: Results) -> pd.DataFrame:
    """For each arm of each run: net welfare lost against a planner's choice."""
    table = results.summary[[*run_keys(results), "arm", "net_welfare", "optimal_welfare"]]
    loss, best = table["optimal_welfare"] - table["net_welfare"], table["optimal_welfare"]
    return table.assign(loss=loss, share_lost=loss / best.where(best > 0))


def crossover(results: Results, first: str = "shapley", second: str = "marginal") -> pd.DataFrame:
    """For each run: the cost of a synchronisation at which two arms' system efficiency is equal.

    It is NaN where one arm is ahead at every positive cost.
    """
    summary, keys = results.summary, run_keys(results)
    summary = summary.assign(paid=summary["paid"] - summary["traffic_cost"])
    for arm in (first, second):
        require("arm", arm, summary["arm"].unique())
    a, b = (summary[summary["arm"] == arm][[*keys, "paid", "n_sync"]] for arm in (first, second))
    both = a.merge(b, on=keys) if keys else a.merge(b, how="cross")
    cost = (both["paid_x"] - both["paid_y"]) / (both["n_sync_x"] - both["n_sync_y"])
    return both[keys].assign(sync_cost=cost.where((cost > 0) & np.isfinite(cost)))


def sensitivity(results: Results, metric: str = "net_welfare") -> pd.DataFrame:
    """For each arm and swept key: how far the metric's mean moves across that key's values.

    `variance_share` is the part of the metric's variance that the key explains on its own.
    """
    require_metric(results.summary, metric)
    rows = []
    for arm, table in results.summary.dropna(subset=metric).groupby("arm", sort=False):
        variance = float(table[metric].to_numpy(float).var())
        varies = variance > (1e-9 * table[metric].abs().max()) ** 2
        for key in results.swept:
            means = table.groupby(key, sort=False)[metric].mean()
            explained = float(table[key].map(means).to_numpy(float).var())
            effect, share = means.max() - means.min(), explained / variance if varies else np.nan
            rows.append((arm, key, means.idxmin(), means.idxmax(), effect * varies, share))
    columns = ["arm", "parameter", "lowest_at", "highest_at", "effect", "variance_share"]
    return pd.DataFrame(rows, columns=columns)


def rival_certificates(results: Results) -> pd.DataFrame:
    """Each arm's model against each other aggregation rule's, under the same mechanism.

    `certificate` is n * sum of w U(rival) / U(arm). `margin` is that of the best coalition against
    this one rival; above 1, it blocks.
    """
    keys = [*run_keys(results), "mechanism"]
    utilities = results.fairness[[*keys, "arm", "owner", "weight", "model_utility"]]
    rivals = utilities.drop(columns="weight").rename(
        columns={"arm": "rival", "model_utility": "theirs"}
    )
    pairs = utilities.merge(rivals, on=[*keys, "owner"]).query("arm != rival")
    rows = []
    for key, pair in pairs.groupby([*keys, "arm", "rival"], sort=False):
        is_admissible = pair["model_utility"].min() > 0 and pair["theirs"].min() >= 0
        ratios = (
            pair["theirs"] / pair["model_utility"] * (1 if is_admissible else np.nan)
        ).to_numpy()
        order, weights = np.argsort(-ratios), pair["weight"].to_numpy()
        rows.append(
            (*key, len(pair) * weights @ ratios, (weights[order].cumsum() * ratios[order]).max())
        )
    return pd.DataFrame(rows, columns=[*keys, "arm", "rival", "certificate", "margin"])
