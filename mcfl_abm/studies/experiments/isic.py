"""Qi and Zhu's Table 1, on Fed-ISIC2019 or on a stand-in."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mcfl_abm.analysis.plots import axes
from mcfl_abm.analysis.statistics import interval
from mcfl_abm.errors import InputError, counted
from mcfl_abm.studies.experiments.isic_stand_in import stand_in
from mcfl_abm.studies.experiments.request import Reproduction, Request

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# Identities and synchronisations, to accuracy and system efficiency.
_TABLE_1 = {
    (6, 6): (0.7259, 74.35),
    (12, 6): (0.6275, 37.82),
    (12, 12): (0.6336, 30.58),
    (12, 48): (0.5929, -41.55),
    (60, 6): (0.5428, 6.38),
    (60, 12): (0.5501, -0.41),
    (60, 48): (0.5584, -54.35),
}
_PRICE, _BASE_ACCURACY, _SYNC_COST = 371.2, 0.5, 1.584


def reproduce_isic(request: Request) -> Reproduction:
    if len(request.data) > 1:
        raise InputError("isic takes --data once. Give Fed-ISIC2019's folder alone.")
    source = Path(next(iter(request.data), FASHION_MNIST))
    is_real = bool(request.data) and not any(source.glob("*idx3-ubyte*"))
    training = {"model": "cnn", "optimizer": "adam", "batch_size": 32, "step": "epoch", "steps": 48}
    scenario: dict[str, Any] = {"training": training, "platform": {"mechanisms": ["equal"]}}
    if is_real:
        scenario["data"] = {"source": str(source), "image_size": 224, "isic_split": "paper"}
    else:
        scenario |= stand_in(source, request.out / "stand-in.npz")
    steps = request.overrides.get("training.steps", 48)
    counts = (
        {syncs: max(1, syncs * steps // 48) for _, syncs in _TABLE_1}
        if isinstance(steps, int)
        else {}
    )
    # Equal shares make every owner split up to the cap, which is the paper's design.
    grid = {
        "owners.max_identities": [1, 2, 10],
        "training.syncs": sorted(set(counts.values())) or [1],
    }
    seeds = request.seeds or (20 if is_real else 4)
    plan = {"scenario": scenario, "seeds": seeds, "set": request.overrides, "grid": grid}
    results = request.sweep(plan, "sweep", jobs=1 if is_real else None)

    table = _beside_table_1(results.summary, counts)
    table.insert(0, "data", "Fed-ISIC2019" if is_real else "stand-in")
    data = "Fed-ISIC2019" if is_real else "a STAND-IN (Fashion-MNIST)"
    has_folds = is_real and request.overrides.get("data.isic_split") == "flamby"
    split = "FLamby's folds" if has_folds else "the paper's split"
    title = f"Table 1 on {data}, with {split}, over {counted(seeds, 'seed')}"
    return Reproduction(title, table, _figure(table, data))


def _beside_table_1(summary: pd.DataFrame, counts: dict[int, int]) -> pd.DataFrame:
    """`counts` maps the paper's synchronisations to those that were run."""
    rows = []
    for (identities, syncs), (accuracy, efficiency) in _TABLE_1.items():
        is_here = (summary["owners.max_identities"] == identities // 6) & (
            summary["n_sync"] == counts[syncs]
        )
        ours = summary["test_accuracy"][is_here].to_numpy(float)
        worth = _PRICE * (ours.mean() - _BASE_ACCURACY) - _SYNC_COST * counts[syncs]
        rows.append(
            (identities, counts[syncs], accuracy, ours.mean(), *interval(ours), efficiency, worth)
        )
    columns = ["identities", "n_sync", "paper_accuracy", "accuracy", "low", "high"]
    return pd.DataFrame(rows, columns=[*columns, "paper_efficiency", "efficiency"])


def _figure(table: pd.DataFrame, data: str) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    ax = axes(figure.subplots(), "Identities / synchronisations", "Test accuracy", "")
    places = [f"{k} / {n}" for k, n in zip(table["identities"], table["n_sync"], strict=True)]
    spread = [table["accuracy"] - table["low"], table["high"] - table["accuracy"]]
    ax.errorbar(places, table["accuracy"], np.abs(spread), fmt="o", label=f"ours, on {data}")
    ax.plot(places, table["paper_accuracy"], "s", color="0.4", label="the paper, on Fed-ISIC2019")
    ax.legend(frameon=False)
    return figure
