"""Names for the shapes that pass between modules."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Numbers = NDArray[Any]  # Whole, real or complex.

Action = tuple[int, ...]
"""Samples per identity, largest first. The empty action stays out."""

Profile = tuple[Action, ...]
"""One action per owner."""

Certificate = Literal["exact", "theorem", "searched"]
Status = Literal["equilibrium", "stalled", "cycle", "max_rounds"]

Row = dict[str, Any]
Rows = dict[str, list[Row]]
"""Each table's rows. A column that a row leaves out is null."""

SHARING_RULES = ("none", "threshold", "shaping", "cost-sharing", "mshap")
