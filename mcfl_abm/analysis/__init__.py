"""Statistics, plots and reports. They read a run's or a sweep's tables, never a live model."""

from mcfl_abm.analysis.export import to_csv
from mcfl_abm.analysis.plots import (
    plot_chances,
    plot_efficiency,
    plot_fairness,
    plot_identities,
    plot_payout_by_size,
    plot_phase,
    plot_sweep,
    plot_training,
    plot_trajectories,
)
from mcfl_abm.analysis.reports import report
from mcfl_abm.analysis.statistics import (
    compare,
    crossover,
    inequality,
    rival_certificates,
    rounds_to_rest,
    sensitivity,
    splitting_gain,
    welfare_loss,
)
from mcfl_abm.analysis.style import colour

__all__ = [
    "colour",
    "compare",
    "crossover",
    "inequality",
    "plot_chances",
    "plot_efficiency",
    "plot_fairness",
    "plot_identities",
    "plot_payout_by_size",
    "plot_phase",
    "plot_sweep",
    "plot_training",
    "plot_trajectories",
    "report",
    "rival_certificates",
    "rounds_to_rest",
    "sensitivity",
    "splitting_gain",
    "to_csv",
    "welfare_loss",
]
