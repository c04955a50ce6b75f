"""Labelled samples as a source holds them, before any seed divides them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mcfl_abm.data.columns import Column
from mcfl_abm.types import Floats, Ints

MAX_CELLS = 500_000_000
Task = Literal["binary", "multiclass", "regression"]


@dataclass(frozen=True, eq=False)
class Records:
    name: str
    digest: str  # SHA-256 of what was read.
    columns: tuple[Column, ...]
    targets: Floats  # Numbers, or positions in `classes`.
    classes: tuple[str, ...]  # Empty for regression.
    owner_names: tuple[str, ...] = ()
    owner_of: Ints | None = None  # None where the rows are still to be partitioned.
    rows_without_target: int = 0
    warnings: tuple[str, ...] = ()
    array: NDArray[Any] | None = None  # (rows, features), in the place of columns.
    shape: tuple[int, ...] = ()  # Of one sample, where that is known.
    is_test: NDArray[np.bool_] | None = None  # Where the source fixes the test rows.

    @property
    def task(self) -> Task:
        if not self.classes:
            return "regression"
        return "binary" if len(self.classes) == 2 else "multiclass"
