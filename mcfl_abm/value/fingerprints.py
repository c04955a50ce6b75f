"""Short names for coalitions, so that one with the same weights is known in any profile.

Each row has a random 128-bit tag, and a coalition's fingerprint is the sum of weight times tag.
Being a sum, it follows from the bags' own sums without the weights ever being written out.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mcfl_abm.types import Floats, Ints, Numbers
from mcfl_abm.value.pool import Pool
from mcfl_abm.value.worth import Bag

Tags = NDArray[np.uint64]  # (..., 2). Sums wrap round.

# Weights are counted in these parts. Every number up to 22 divides it, so three thirds make one.
_PARTS = 232_792_560 * 16
_SHORT_BAG = 100  # Entries. Shorter bags are quicker to sum all at once than to look up.


class RowTags:
    """The tag of each row of a table, and the sums of the bags that are still in use."""

    def __init__(self, rows: int, seed: int) -> None:
        self.tags: Tags = np.random.default_rng(seed).integers(0, 2**64, (rows, 2), np.uint64)
        self._of_bag: WeakKeyDictionary[Bag, Tags] = WeakKeyDictionary()

    def total(self, rows: Ints, weights: Floats | None) -> Tags:
        tags = self.tags.take(rows, axis=0)
        parts = np.full(len(rows), _PARTS, np.uint64) if weights is None else _in_parts(weights)
        return parts @ tags

    def of_bag(self, bag: Bag) -> Tags:
        if bag not in self._of_bag:
            self._of_bag[bag] = self.total(bag.rows, bag.weights)
        return self._of_bag[bag]


class Fingerprints:
    """Names the coalitions of one pool. The empty one is `NOBODY`."""

    NOBODY = bytes(16)

    def __init__(self, tags: RowTags, pool: Pool) -> None:
        self._tags, self._pool = tags, pool

    def of(self, levels: Floats) -> list[bytes]:
        is_whole = levels == self._pool.sizes
        sums = is_whole.astype(np.uint64) @ self._of_bags
        coalitions, identities = np.nonzero(~is_whole & (levels > 0))
        if len(coalitions):
            np.add.at(sums, coalitions, self._of_starts(identities, levels[coalitions, identities]))
        return sums.view("V16").ravel().tolist()

    @cached_property
    def _of_bags(self) -> Tags:
        pool = self._pool
        if len(pool.bags) * _SHORT_BAG <= pool.lengths.sum():
            return np.array([self._tags.of_bag(bag) for bag in pool.bags], np.uint64).reshape(-1, 2)
        tags = self._tags.tags.take(pool.entry_rows, axis=0)
        return np.add.reduceat(_in_parts(pool.entry_weights)[:, None] * tags, pool.starts)

    def _of_starts(self, identities: Ints, levels: Floats) -> Tags:
        """The sum over the first `levels` samples of each of these identities."""
        weight_before, sum_before, tags = self._running
        first = self._pool.starts[identities]
        stop = weight_before[first] + _in_parts(levels)
        last = np.searchsorted(weight_before, stop, side="right") - 1
        rest = (stop - weight_before[last])[:, None] * tags[last]
        return sum_before[last] - sum_before[first] + rest

    @cached_property
    def _running(self) -> tuple[Numbers, Tags, Tags]:
        """For each entry of the pool: the weight and the sum before it, and its tag."""
        parts = _in_parts(self._pool.entry_weights)
        tags = self._tags.tags.take(self._pool.entry_rows, axis=0)
        terms = parts[:, None] * tags
        return np.cumsum(parts) - parts, np.cumsum(terms, axis=0) - terms, tags


def _in_parts(weights: Floats) -> Numbers:
    return np.rint(weights * _PARTS).astype(np.uint64)
