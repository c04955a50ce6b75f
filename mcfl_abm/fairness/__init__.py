"""Who could object to a model: the core and the veto core. NumPy, SciPy and networkx only."""
