"""Solve many small positive definite systems at once."""

from functools import lru_cache

import numpy as np

from mcfl_abm.types import Floats, Ints, Numbers

_SIDE_BY_SIDE_FROM = 64  # Systems. Below it LAPACK, which takes them one by one, is quicker.


@lru_cache(maxsize=8)
def triangle(width: int) -> tuple[Ints, Ints]:
    """The two indices of each number that a symmetric matrix is *packed* into."""
    first, second = np.triu_indices(width)
    return first, second


def solve_packed(packed: Numbers, ridge: float, right: Numbers) -> Floats:
    """Solve (A + ridge I) x = b, for A as packed[number, system] and b as right[width, system]."""
    width, systems = right.shape
    if systems >= _SIDE_BY_SIDE_FROM and width <= 64:
        return _side_by_side(packed, ridge, right)
    first, second = triangle(width)
    places = np.empty((width, width), dtype=np.int64)
    places[first, second] = places[second, first] = np.arange(len(first))
    matrices = packed.T[:, places].astype(np.float64)
    diagonal = np.einsum("sii->si", matrices)
    # Where the ridge is lost in the rounding of huge numbers, a little more keeps A invertible.
    diagonal += np.maximum(ridge, 4 * np.finfo(packed.dtype).eps * diagonal)
    return np.asarray(np.linalg.solve(matrices, right.T[:, :, None]))[:, :, 0].T


def _side_by_side(packed: Numbers, ridge: float, right: Numbers) -> Floats:
    """Cholesky's method with the systems on the last axis, so that each operation serves them all.

    The right-hand side rides along as a last row, which does the forward substitution.
    """
    width, systems = right.shape
    columns = np.empty((width, width + 1, systems), dtype=packed.dtype)
    floor, start = 4 * np.finfo(packed.dtype).eps, 0
    for j in range(width):
        column = columns[j, j:]
        np.einsum("kis,ks->is", columns[:j, j:], columns[:j, j], out=column)
        np.subtract(packed[start : start + width - j], column[:-1], out=column[:-1])
        np.subtract(right[j], column[-1], out=column[-1])
        column[0] = np.maximum(column[0], floor * packed[start]) + ridge
        column *= 1 / np.sqrt(column[0])
        start += width - j
    found = columns[:, width].copy()
    for j in reversed(range(width)):
        found[j] -= np.einsum("is,is->s", columns[j, j + 1 : width], found[j + 1 :])
        found[j] /= columns[j, j]
    return found.astype(np.float64, copy=False)
