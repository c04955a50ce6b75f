"""The peak of a function of one real number, for functions that take many points at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]


def argmax_on(function: Callable[[Points], Points], top: float) -> float:
    """The best point of [0, top]: a grid, narrowed again and again around its best point."""
    low, high, points = 0.0, top, 65
    while True:
        grid = np.linspace(low, high, points)
        best = int(function(grid).argmax())
        if high - low < 1e-11 * top:
            return float(grid[best])
        low, high, points = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)], 21
