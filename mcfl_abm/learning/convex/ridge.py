"""Fits for a quantity from sums of products, at a cost that does not grow with the rows."""

from weakref import WeakKeyDictionary

import numpy as np

from mcfl_abm.learning.convex.cholesky import solve_packed, triangle
from mcfl_abm.learning.convex.model import LinearModel
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.pool import Pool
from mcfl_abm.value.scores import in_batches
from mcfl_abm.value.worth import Bag

_MAX_WIDTH = 256
_MAX_CELLS = 2**24  # Of sums that are held at one time.
_CELLS_AT_ONCE = 2**17


class Ridge:
    """A set of rows is summed up by its *moments*: XᵀX, packed, and then Xᵀy."""

    def __init__(self, model: LinearModel) -> None:
        self._prior, self._width = model.prior, model.centre.size
        get, table, validation = model.table.device.get, model.table, model.validation
        self._x, self._y = get(table.x), get(table.targets)[0]
        x, y = get(validation.x), get(validation.targets)[0]
        # The base rate's loss is 1/2, so the share that is removed is 2·θ·b - θ·A·θ with these.
        self._validation = x.T @ x / len(x), y @ x / len(x)
        self._of_bag: WeakKeyDictionary[Bag, Floats] = WeakKeyDictionary()

    def suits(self, identities: int) -> bool:
        return self._width <= _MAX_WIDTH and identities * self._width**2 <= _MAX_CELLS

    def removed(self, pool: Pool, levels: Floats) -> Floats:
        """The share of the validation loss that each coalition's fit removes."""
        found = np.empty(len(levels))
        for some in in_batches(len(levels), _MAX_CELLS // self._width**2):
            found[some] = self._removed(pool, levels[some])
        return found

    def path(self, rows: Ints, weights: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """For the weights times each scale: the optimum, and H⁻¹ times the validation gradient."""
        moments, width = self._moments(rows, weights)[:, None] * scales, self._width
        optima = solve_packed(moments[:-width], self._prior, moments[-width:])
        pull = self._validation[0] @ optima - self._validation[1][:, None]
        return optima.T[:, None], solve_packed(moments[:-width], self._prior, pull).T[:, None]

    def _removed(self, pool: Pool, levels: Floats) -> Floats:
        width, (squares, products) = self._width, self._validation
        wholes = np.array([self._whole(bag) for bag in pool.bags]).T
        is_whole = levels == pool.sizes
        starts = self._starts(pool, np.where(is_whole, 0, levels))
        found = np.empty(len(levels))
        for part in in_batches(len(levels), max(64, _CELLS_AT_ONCE // len(wholes))):
            moments = wholes @ is_whole[part].T.astype(np.float64)
            if starts is not None:
                moments += starts[part].T
            optima = solve_packed(moments[:-width], self._prior, moments[-width:])
            found[part] = 2 * products @ optima - np.einsum("ic,ic->c", optima, squares @ optima)
        return found

    def _whole(self, bag: Bag) -> Floats:
        if bag not in self._of_bag:
            self._of_bag[bag] = self._moments(bag.rows, bag.weights)
        return self._of_bag[bag]

    def _starts(self, pool: Pool, levels: Floats) -> Floats | None:
        """(coalitions, moments) of the first `levels` samples of each bag. None if all are 0."""
        if not levels.any():
            return None
        total = np.zeros((len(levels), self._width * (self._width + 3) // 2))
        for k in np.flatnonzero(levels.any(0)).tolist():
            bag, holders = pool.bags[k], np.flatnonzero(levels[:, k])
            cuts, places = np.unique(levels[holders, k], return_inverse=True)
            after = np.cumsum(np.ones(len(bag.rows)) if bag.weights is None else bag.weights)
            before, pieces = np.append(0, after[:-1]), []
            for low, high in zip(np.append(0, cuts[:-1]), cuts, strict=True):
                own = slice(after.searchsorted(low, "right"), before.searchsorted(high))
                weights = np.minimum(after[own], high) - np.maximum(before[own], low)
                pieces.append(self._moments(bag.rows[own], weights))
            total[holders] += np.cumsum(pieces, axis=0)[places]
        return total

    def _moments(self, rows: Ints, weights: Floats | None) -> Floats:
        squares, products = np.zeros((self._width, self._width)), np.zeros(self._width)
        for part in in_batches(len(rows), _CELLS_AT_ONCE // self._width):
            x = self._x.take(rows[part], axis=0)
            weighted = x if weights is None else x * weights[part, None]
            squares += weighted.T @ x
            products += self._y[rows[part]] @ weighted
        return np.concatenate([squares[triangle(self._width)], products])
