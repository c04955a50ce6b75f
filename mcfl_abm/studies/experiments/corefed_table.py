"""Table 1 of Mehta's slides: each owner's utility under FedAvg and under CoreFed."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcfl_abm.assembly.setting import Setting
from mcfl_abm.assembly.workshop import Workshop
from mcfl_abm.errors import InputError
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.scenario.files import load_scenario
from mcfl_abm.studies.experiments.request import Request
from mcfl_abm.types import Floats

RATIO = "Σ U(fedavg) / U(corefed)"
SLIDES = pd.DataFrame(
    [
        ("Adult", "fedavg", 2.59, 0.77, 1.46, 1.61, 2.91, np.nan),
        ("Adult", "corefed", 2.62, 0.90, 1.53, 1.68, 3.61, 2.80),
        ("MNIST", "fedavg", 0.34, 0.29, 0.92, 0.52, 0.091, np.nan),
        ("MNIST", "corefed", 0.36, 0.41, 0.91, 0.56, 0.13, 2.66),
        ("CIFAR-10", "fedavg", 0.63, 1.40, 0.51, 0.84, 0.45, np.nan),
        ("CIFAR-10", "corefed", 0.73, 1.35, 0.71, 0.93, 0.70, 2.62),
    ],
    columns=["data", "rule", "agent 0", "agent 1", "agent 2", "U(Average)", "U(Multi)", RATIO],
)

_CNN = {"training.model": "corefed-cnn", "training.l2": 0.0, "training.precision": "float32"}
_DIGITS = _CNN | {"training.learning_rate": 0.2}
_ADULT = {"data.target": "income", "owners.sizes": [3000, 1500, 1000]}
_IMAGES = _CNN | {
    "owners.sizes": [600, 300, 200],
    "training.steps": 400,
    "training.local_steps": 10,
    "training.batch_size": 32,
}


def utilities_by_seed(request: Request, seeds: int) -> pd.DataFrame:
    """A row for each data set, seed and rule, with the slides' columns and the test accuracy."""
    designs, workshop, rows = _designs(request.data), Workshop(), []

    def setting(name: str, seed: int, rule: str) -> Setting:
        changes = {"owners.label_noise": 0.0} | designs[name] | request.overrides
        chosen = {"seed": seed, "training.aggregation": rule}
        return Setting(load_scenario("fair-training", changes | chosen), workshop)

    for name in designs:  # A bad path should not wait for the others' training.
        setting(name, 0, "fedavg")
    for name in designs:
        for seed in range(seeds):
            request.progress(f"Table 1 on {name}", seed, seeds)
            found = {rule: _trained(setting(name, seed, rule)) for rule in ("fedavg", "corefed")}
            for rule, (utility, accuracy) in found.items():
                row = {"data": name, "seed": seed, "rule": rule}
                row |= {f"agent {owner}": own for owner, own in enumerate(utility)}
                row |= {"U(Average)": utility.mean(), "U(Multi)": utility.prod()}
                ratio = (found["fedavg"][0] / utility).sum() if rule == "corefed" else np.nan
                rows.append(row | {RATIO: ratio, "accuracy": accuracy})
    return pd.DataFrame(rows)


def beside_the_slides(by_seed: pd.DataFrame) -> pd.DataFrame:
    """The means over seeds, each data set's followed by the slides' own rows."""
    ours = by_seed.drop(columns="seed").groupby(["data", "rule"], sort=False).mean().reset_index()
    slides = SLIDES.assign(rule=SLIDES["rule"] + ", slides")
    blocks = [t[t["data"] == name] for name in ours["data"].unique() for t in (ours, slides)]
    table = pd.concat([block for block in blocks if len(block)], ignore_index=True)
    return table.rename(columns={RATIO: "Σ ratio"})


def _designs(paths: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """Each data set's changes to the scenario. A table is Adult; images go by their path."""
    designs: dict[str, dict[str, Any]] = {"digits": _DIGITS}
    for path in map(Path, paths):
        is_images = path.is_dir() or path.suffix == ".npz" or "idx3-ubyte" in path.name
        name = _name_of_images(path) if is_images else "Adult"
        if name in designs:
            raise InputError(f"--data gives {name} twice, the second time as {path}. Drop one.")
        designs[name] = {"data.source": str(path)} | (_IMAGES if is_images else _ADULT)
    return designs


def _name_of_images(path: Path) -> str:
    words = "/".join(path.resolve().parts[-2:]).lower()
    if "mnist" in words and "fashion" not in words:
        return "MNIST"
    return "CIFAR-10" if "cifar" in words and "100" not in words else path.resolve().name


def _trained(setting: Setting) -> tuple[Floats, float]:
    """Each owner's utility on its training rows, and the test accuracy."""
    from mcfl_abm.learning.owner_losses import Groups

    model = SplittingModel(setting)
    history, trainer = model.train().history, setting.trainer
    assert history is not None and trainer is not None and setting.dataset is not None
    if history.model is None or history.final is None:
        raise InputError("Training diverged. Lower training.learning_rate with --set.")
    owners = Groups(trainer.problem, setting.dataset.owner_rows)
    with trainer.problem.running():
        utility = owners.utility_bound() - owners.losses(history.model)
    return utility, history.final.test.get("accuracy", np.nan)
