"""Table 1 of Mehta's slides, a noisy owner, and whether splitting buys weight."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mcfl_abm import analysis
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.store.results import Results
from mcfl_abm.studies.experiments.request import Estimates, Reproduction, Request


def reproduce_corefed(request: Request) -> Reproduction:
    seeds = request.seeds or 5
    estimates = Estimates()

    def swept(name: str, changes: dict[str, Any]) -> Results:
        plan = {"scenario": "fair-training", "seeds": seeds, "set": changes | request.overrides}
        return request.sweep(plan, name)

    pair = {"training.aggregation": ["fedavg", "corefed"], "owners.label_noise": 0.0}
    sets = {
        "digits": (
            "2.66, 2.62 (MNIST, CIFAR-10)",
            {
                "training.model": "corefed-cnn",
                "training.learning_rate": 0.2,
                "training.l2": 0.0,
                "training.precision": "float32",
            },
        )
    }
    if request.data:
        sets["Adult"] = (
            "2.80",
            {
                "data.source": request.data,
                "data.target": "income",
                "owners.sizes": [3000, 1500, 1000],
            },
        )
    for name, (paper, changes) in sets.items():
        ratios = analysis.rival_certificates(swept(name.lower(), pair | changes))
        ours = ratios.query("arm == 'corefed' and rival == 'fedavg'")["certificate"]
        estimates.add(f"{name}: Σ U(fedavg) / U(corefed)", paper, ours)
        estimates.add(f"{name}: share of seeds below 3", "its run is", ours < 3)

    noisy = swept("noisy", {})
    for (arm, is_noisy), own in noisy.fairness.groupby(
        ["arm", noisy.fairness["owner"] == "owner 3"], sort=False
    ):
        estimates.add(
            f"{arm}: {'noisy owner' if is_noisy else 'clean owners'}, loss",
            "",
            own.groupby("seed")["train_loss"].mean(),
        )
    for rule in ("corefed", "rank-core"):
        for weights in ("equal", "size"):
            request.progress(f"Splitting under {rule}, {weights} weights", 0, 1)
            gains = [
                _gain_from_halving(rule, weights, seed, request.overrides) for seed in range(seeds)
            ]
            estimates.add(f"{rule}, {weights} weights: utility gained by halving", "", gains)

    figure = Figure(figsize=(7, 4), layout="constrained")
    analysis.plot_fairness(noisy, ax=figure.subplots()).set_title("Owner 3 has noisy labels")
    remark = "" if request.data else "; Adult is left out without --data"
    return Reproduction(f"CoreFed, over {seeds} seeds{remark}", estimates.table(), figure)


def _gain_from_halving(rule: str, weights: str, seed: int, overrides: dict[str, Any]) -> float:
    """The fall in the second owner's loss when it alone splits its rows in two at random."""
    from mcfl_abm.learning.owner_losses import Groups

    model = SplittingModel(
        "fair-training", None, seed, aggregation=rule, weights=weights, **overrides
    )
    owner, honest, trainer = model.owners[1], model.profile, model.platform.trainer
    assert trainer is not None and owner.rows is not None
    own, losses = Groups(trainer.problem, [owner.rows]), []
    for profile in (
        honest,
        (honest[0], (owner.size - owner.size // 2, owner.size // 2), *honest[2:]),
    ):
        history = model.train(profile).history
        losses.append(
            np.nan if history is None or history.model is None else own.losses(history.model)[0]
        )
    return float(losses[0] - losses[1])
