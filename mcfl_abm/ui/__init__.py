"""The Solara page. `federation` and `trajectories` are components for a plain SolaraViz."""

from typing import Any

__all__ = ["federation", "trajectories"]


def federation(model: Any) -> Any:
    """The platform, the owners and their identities. A click picks an owner."""
    from mcfl_abm.ui.components import OfModel

    return OfModel(model, shows_owners=True)


def trajectories(model: Any) -> Any:
    """The picked owner's moves, reasons, payout, utility and regret by round, among the others'."""
    from mcfl_abm.ui.components import OfModel

    return OfModel(model, shows_owners=False)
