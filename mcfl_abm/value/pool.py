"""The bags of one profile laid end to end, and the weight of each row in a coalition."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mcfl_abm.types import Floats, Ints, Numbers
from mcfl_abm.value.worth import Bag

_FEW_BAGS = 24  # Up to here, a table of bags by rows is the quick way to whole bags' weights.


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

    def reached(self, levels: Floats, dtype: type[np.floating]) -> tuple[Ints, Numbers]:
        """The rows that any of these coalitions holds, and weights[coalition, place among them]."""
        is_whole = levels == self.sizes
        if len(self.bags) <= _FEW_BAGS and (is_whole | (levels == 0)).all():
            is_present = is_whole.any(0)
            places = np.flatnonzero(self._by_bag[is_present].any(0))
            by_bag = self._by_bag[is_present][:, places].astype(dtype)
            return self.rows[places], is_whole[:, is_present].astype(dtype) @ by_bag
        identities = np.repeat(np.arange(len(self.bags)), self.lengths)
        entries = np.flatnonzero(self._before < levels.max(0)[identities])
        counts = np.bincount(identities[entries], minlength=len(self.bags))
        weights = np.repeat(levels, counts, axis=1)
        weights -= self._before[entries]
        weights = weights.astype(dtype, copy=False)
        weights.clip(0, self.entry_weights[entries].astype(dtype), out=weights)
        if len(self.rows) == len(self.entry_rows):
            return self.entry_rows[entries], weights
        order = np.argsort(self.columns[entries], kind="stable")
        places, firsts = np.unique(self.columns[entries[order]], return_index=True)
        return self.rows[places], np.add.reduceat(weights.take(order, axis=1), firsts, axis=1)

    def by_identity(self, per_unit: Floats) -> Floats:
        """Given what one unit of weight of each of `rows` earns, return each identity's total."""
        return np.add.reduceat(per_unit[self.columns] * self.entry_weights, self.starts)

    @cached_property
    def _by_bag(self) -> Floats:
        """(identities, rows): the weight that each bag gives each row."""
        shape = len(self.bags), len(self.rows)
        cells = np.repeat(np.arange(shape[0]) * shape[1], self.lengths) + self.columns
        sums = np.bincount(cells, self.entry_weights, shape[0] * shape[1])
        return sums.astype(np.float64, copy=False).reshape(shape)

    @cached_property
    def _before(self) -> Floats:
        """(entries,): the weight that stands before each entry in its own bag."""
        before = np.cumsum(self.entry_weights) - self.entry_weights
        return before - np.repeat(before[self.starts], self.lengths)

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        """Rows keep the order of their first entries, so that a bag's rows stay together."""
        entries = np.arange(len(self.entry_rows))
        first = np.full(self.entry_rows.max(initial=0) + 1, len(entries))
        np.minimum.at(first, self.entry_rows, entries)
        firsts = first[self.entry_rows]
        return self.entry_rows[firsts == entries], (np.cumsum(firsts == entries) - 1)[firsts]
