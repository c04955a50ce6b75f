"""Owners' accuracies in the sharing game."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcfl_abm.types import Floats


@dataclass(frozen=True, eq=False)
class Accuracy:
    """a_i(s) = scale_i * curve(sum_j W_ij s_j). Amounts have one column per owner."""

    curve: Callable[[Floats], Floats]
    scales: Floats
    usefulness: Floats | None = None  # W. None: all ones.

    @property
    def is_common(self) -> bool:
        return self.usefulness is None and bool(np.ptp(self.scales) == 0)

    def __call__(self, amounts: Floats) -> Floats:
        if self.usefulness is None:
            return self.scales * self.curve(amounts.sum(-1, keepdims=True))
        return self.scales * self.curve(amounts @ self.usefulness.T)

    def alone(self, amounts: Floats) -> Floats:
        """What each owner would reach with so much data and nobody else's."""
        return self.scales * self.curve(amounts)
