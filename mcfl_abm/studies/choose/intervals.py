"""Means over deals, with 95% intervals for what other rows from the same members would give."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mcfl_abm.types import Floats

LEVEL = 0.95
ROUNDING = 1e-9  # Of a share. Regrouping rows changes the order of a sum, and nothing else.


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    @classmethod
    def around(cls, mean: float, variance: float, freedom: float) -> "Estimate":
        reach = float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance))
        return cls(mean, mean - reach, mean + reach)

    def within(self, least: float, most: float) -> "Estimate":
        return Estimate(self.mean, *np.clip([self.low, self.high], least, most).tolist())


def estimate(figures: Floats, validation_fraction: float) -> Estimate:
    """`figures` is (deals, 2): each deal's figure, and that of the same deal with rows resampled.

    One deal's figure varies through the luck of the table and the luck of the deal. Resampling
    shows both, and dealing again shows the second alone. Averaging shrinks only the second. The
    first is what remains, but no less than Nadeau and Bengio's (2003) allowance for it.

    A figure that a deal does not define is NaN. With fewer than two deals, nothing is known.
    """
    dealt, changes = (own[~np.isnan(own)] for own in (figures[:, 0], np.diff(figures).ravel()))
    if len(dealt) < 2:
        return Estimate(float(dealt.sum()), -np.inf, np.inf)
    if max(np.ptp(dealt), abs(changes).max(initial=0)) <= ROUNDING:
        return Estimate(*[float(dealt[0])] * 3)
    of_deal, of_both = dealt.var(ddof=1), np.mean(changes**2) if len(changes) else 0.0
    allowance = of_deal * validation_fraction / (1 - validation_fraction)
    variance = of_deal / len(dealt) + max(of_both - of_deal, allowance)
    return Estimate.around(float(dealt.mean()), variance, len(dealt) - 1)
