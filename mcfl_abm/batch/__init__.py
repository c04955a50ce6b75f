"""Sweeps: grids of runs, their workers, and resuming."""
