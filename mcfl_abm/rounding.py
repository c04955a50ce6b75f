"""Tell a true figure from what floating-point rounding leaves of 0, such as 4.441e-16."""

import math
from typing import Any

_NOISE = 1e-12  # As a share of the terms that a sum was made from.


def without_noise(numbers: Any, scale: Any) -> Any:
    """A number, array or column with 0 for each such remainder; `scale` is its terms' size.

    No fixed threshold would do, since a currency may be of any size.
    """
    return numbers * ((abs(numbers) > _NOISE * scale) | (scale == math.inf)) + 0.0


def difference(first: Any, second: Any) -> Any:
    """`first - second`, which is 0 where the two differ by rounding alone."""
    return without_noise(first - second, abs(first) + abs(second))
