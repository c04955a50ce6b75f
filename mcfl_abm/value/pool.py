"""The bags of one profile laid end to end, and the weight of each row in a coalition."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mcfl_abm.types import Floats, Ints, Numbers
from mcfl_abm.value.worth import Bag


class Pool:
    """An *entry* is one place in one bag, so a row that is sent twice has two entries.

    Everything is computed on first use, and its cost follows the entries, not the table.
    """

    def __init__(self, bags: Sequence[Bag]) -> None:
        self.bags = bags
        self.sizes: Floats = np.array([bag.size for bag in bags], dtype=np.float64)

    @cached_property
    def lengths(self) -> Ints:
        """(identities,): how many entries each has."""
        return np.array([len(bag.rows) for bag in self.bags], dtype=np.int64)

    @cached_property
    def starts(self) -> Ints:
        """(identities,): the first entry of each."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def entry_rows(self) -> Ints:
        return np.concatenate([np.zeros(0, dtype=np.int64), *(bag.rows for bag in self.bags)])

    @cached_property
    def entry_weights(self) -> Floats:
        weights = np.ones(len(self.entry_rows))
        for bag, start in zip(self.bags, self.starts.tolist(), strict=True):
            if bag.weights is not None:
                weights[start : start + len(bag.rows)] = bag.weights
        return weights

    @cached_property
    def entry_copies(self) -> Ints:
        """(entries,): how many earlier entries hold the same row."""
        order = np.argsort(self.entry_rows, kind="stable")
        ordered = self.entry_rows[order]
        copies = np.empty_like(order)
        copies[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return copies

    @property
    def rows(self) -> Ints:
        """The distinct rows that are submitted."""
        return self._distinct[0]

    @property
    def columns(self) -> Ints:
        """(entries,): each entry's place in `rows`."""
        return self._distinct[1]

    @cached_property
    def whole(self) -> Floats:
        """(rows,): the weights when everybody is in."""
        return np.bincount(self.columns, self.entry_weights, len(self.rows)).astype(np.float64)

    def weights(self, levels: Numbers, dtype: type[np.floating] = np.float64) -> Numbers:
        """Map levels[coalition, identity] to weights[coalition, place in `rows`]."""
        if ((levels == 0) | (levels == self.sizes)).all():
            entries = np.repeat((levels > 0).astype(dtype), self.lengths, axis=1)
            if not self._is_unweighted:
                entries *= self.entry_weights
        else:
            entries = np.repeat(levels, self.lengths, axis=1) - self._before
            entries = entries.clip(0, self.entry_weights, out=entries).astype(dtype, copy=False)
        if len(self.rows) == len(self.entry_rows):
            return entries
        order, firsts = self._by_row
        return np.add.reduceat(entries[:, order], firsts, axis=1)

    def by_identity(self, per_unit: Floats) -> Floats:
        """Given what one unit of weight of each of `rows` earns, return each identity's total."""
        return np.add.reduceat(per_unit[self.columns] * self.entry_weights, self.starts)

    @cached_property
    def _is_unweighted(self) -> bool:
        return all(bag.weights is None for bag in self.bags)

    @cached_property
    def _before(self) -> Floats:
        """(entries,): the weight that stands before each entry in its own bag."""
        before = np.cumsum(self.entry_weights) - self.entry_weights
        return before - np.repeat(before[self.starts], self.lengths)

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        """Without repeats the entries keep their order, which spares `weights` a shuffle."""
        is_used = np.bincount(self.entry_rows) > 0
        if is_used.sum() == len(self.entry_rows):
            return self.entry_rows, np.arange(len(self.entry_rows))
        return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[self.entry_rows]

    @cached_property
    def _by_row(self) -> tuple[Ints, Ints]:
        """The entries sorted by row, and where each row's run of them begins."""
        counts = np.bincount(self.columns)
        return np.argsort(self.columns, kind="stable"), np.cumsum(counts) - counts
