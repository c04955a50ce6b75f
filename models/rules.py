"""A mechanism and a value function of one's own; own-rules.toml names them."""

import numpy as np


def square_root(sizes, v):
    """Share v(n) in proportion to the square root of each identity's size."""
    weights = np.sqrt(sizes)
    return v[sizes.sum()] * weights / weights.sum()


def s_curve(n, midpoint=50.0):
    """Convex at first, then saturating: a model that needs some data before it is of any use."""
    return n**2 / (midpoint**2 + n**2)
