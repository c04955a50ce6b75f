"""The Banzhaf value of a value by count, exact for any number of identities."""

import numpy as np

from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.counts import CountValue

_ONE_BY_ONE_UP_TO = 48  # Identities of one size. More are added at once, by a convolution.


def banzhaf_by_count(sizes: Ints, v: CountValue) -> Floats:
    """Each identity's payout is the mean of v(S + size) - v(S), S being the others' samples.

    Halving the distinct sizes lets those in one half share the averaging over the other half.
    """
    distinct, places, counts = np.unique(sizes, return_inverse=True, return_counts=True)

    def payouts(table: Floats, own: list[tuple[int, int]]) -> list[float]:
        if len(own) == 1:
            size, count = own[0]
            table = _averaged(table, [(size, count - 1)])
            return [table[size] - table[0]]
        left, right = own[: len(own) // 2], own[len(own) // 2 :]
        return payouts(_averaged(table, right), left) + payouts(_averaged(table, left), right)

    groups = list(zip(distinct.tolist(), counts.tolist(), strict=True))
    return np.array(payouts(v.table[: sizes.sum() + 1], groups))[places]


def _averaged(table: Floats, groups: list[tuple[int, int]]) -> Floats:
    """The mean of table[n + S], where a coin toss puts each identity of (size, count) in S."""
    for size, count in groups:
        if count <= _ONE_BY_ONE_UP_TO:
            for _ in range(count):
                table = (table[:-size] + table[size:]) / 2
        else:
            from scipy.fft import next_fast_len

            length = next_fast_len(len(table), real=True)
            turns = np.arange(length // 2 + 1) * size % length / length
            tosses = ((1 + np.exp(2j * np.pi * turns)) / 2) ** count
            averaged = np.fft.irfft(np.fft.rfft(table, length) * tosses, length)
            table = averaged[: len(table) - size * count]
    return table
