"""The Solara page. `federation` and `trajectories` are components for a plain SolaraViz."""

from typing import Any

__all__ = ["federation", "trajectories"]


def federation(model: Any) -> Any:
    """The platform, the owners and their identities."""
    from mcfl_abm.ui.components import OfModel
    from mcfl_abm.ui.graph import federation_svg

    return OfModel(model, federation_svg)


def trajectories(model: Any) -> Any:
    """Each owner's samples, identities, payout, utility and regret by round."""
    from mcfl_abm.ui.components import OfModel
    from mcfl_abm.ui.panels import trajectory_charts

    return OfModel(model, trajectory_charts)
