"""The public model and its plots in Mesa's stock page; docs/visualizer.md says how to serve it."""

import solara
from mesa.visualization import SolaraViz

from mcfl_abm import SplittingModel
from mcfl_abm.ui import federation, trajectories


@solara.component
def Page():
    model = solara.use_memo(lambda: SplittingModel("isic-sizes"), [])  # A new one for each tab.
    SolaraViz(
        model,
        components=[federation, trajectories],
        model_params={
            "scenario": "isic-sizes",
            "mechanism": {"type": "Select", "value": "shapley", "values": ["shapley", "marginal"]},
            "max_identities": {"type": "SliderInt", "value": 10, "min": 1, "max": 20},
        },
    )
