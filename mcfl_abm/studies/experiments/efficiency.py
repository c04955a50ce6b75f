"""Qi and Zhu's Figure 4: system efficiency against the cost of a synchronisation."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mcfl_abm import analysis
from mcfl_abm.api import run
from mcfl_abm.scenario.population import HOSPITALS
from mcfl_abm.studies.experiments.request import Reproduction, Request


def reproduce_efficiency(request: Request) -> Reproduction:
    changes = {
        "owners.max_identities": "all",
        "platform.mechanisms": ["shapley", "marginal"],
        "platform.sync_cost": 0,
    }
    results = run(
        "isic-sizes", changes, request.out / "run", overwrite=True, progress=request.progress
    )
    training, sizes = results.manifest["scenario"]["training"], np.array(HOSPITALS)
    n, owners = sizes.sum(), len(sizes)
    unpaid = np.sqrt(n - sizes).sum() - (owners - 1) * np.sqrt(n)
    extra = training["theory_constant"] * training["steps"] ** 0.75 * (n**0.75 - owners**0.75)
    identities = results.summary["identities"]
    rows = [
        ("identities under shapley (Corollary 4.4.1)", n, identities[0]),
        ("identities under marginal (Corollary 4.5.1)", owners, identities[1]),
        (
            "crossover cost (Corollary 5.4.1)",
            unpaid / extra,
            analysis.crossover(results)["sync_cost"][0],
        ),
    ]
    figure = Figure(figsize=(7, 4), layout="constrained")
    analysis.plot_efficiency(results, ax=figure.subplots())
    title = "Figure 4, at the hospitals' sizes with v = √n and no cap; nothing is random"
    return Reproduction(title, pd.DataFrame(rows, columns=["quantity", "paper", "ours"]), figure)
