"""Scale claims so that they add up to a total. Claims are (draws, identities); one row if exact."""

import numpy as np

from mcfl_abm.types import Floats


def fractions(claims: Floats) -> Floats:
    """Each identity's part of the sum of the mean claims.

    The rows returned have that part as their mean. Their spread is its error to first order, so
    that a standard error follows from them as it does from any other draws.
    """
    totals = claims.sum(1, keepdims=True)
    ratio = claims.mean(0) / totals.mean()
    return np.asarray(ratio + (claims - ratio * totals) / totals.mean())


def among_positive(total: float, claims: Floats, rounding: float) -> Floats | None:
    """Divide the total among the positive claims, in proportion. None if there are none."""
    kept = np.where(claims.mean(0) > 0, claims, 0.0)
    return total * fractions(kept) if kept.mean(0).sum() > rounding else None
