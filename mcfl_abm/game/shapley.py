"""Exact Shapley values by generating functions; docs/model.md derives the formulas.

Identity k is paid the weighted sum, over the points of some grids, of O_k times the product of
the other identities' G_j. Identities of one size share a factor.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from mcfl_abm.game import running_sums
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.quadrature import (
    Grid,
    Nodes,
    fourier_grids,
    polynomial_nodes,
    smooth_grid,
)
from mcfl_abm.game.splits import Splits
from mcfl_abm.types import Floats, Ints, Numbers
from mcfl_abm.value.counts import CountValue
from mcfl_abm.value.exponentials import decay

Factors = Callable[[int], tuple[Numbers, Numbers]]
"""An identity's size to its G and its O / G, on one grid."""

_FIT_PAYS_ABOVE = 128  # Samples. Smaller games are quicker without a fit.
_BAND_PAYS_ABOVE = 1000  # Samples.
NEVER_ZERO = 1e-100  # G cancels out of O / G * product, but must not be exactly 0.
_KEPT_FACTORS = 128
_CROWD_ABOVE = 64  # Distinct sizes among the rivals.


class Crowd:
    """The product of many rivals' factors, mended as one owner takes the place of another."""

    def __init__(self) -> None:
        self._counts = np.zeros(0, dtype=np.int64)  # Identities by size.
        self._logarithm: Numbers = np.zeros(())

    def product(self, factors: Factors, rivals: Ints) -> Numbers:
        """`factors` must be of the same real grid each time."""
        counts = np.bincount(rivals, minlength=len(self._counts))
        change = counts - np.pad(self._counts, (0, len(counts) - len(self._counts)))
        for size in np.flatnonzero(change).tolist():
            self._logarithm = self._logarithm + change[size] * np.log(factors(size)[0])
        self._counts = counts
        return decay(-self._logarithm)


class ShapleyValue:
    """Sums one kind of factor over its grids. Subclasses say which factors and which grids."""

    sums: running_sums.RunningSums | None = None
    sums_pay_up_to = 0  # Identities. For more, the roots of unity are quicker.

    def factors(self, grid: Grid) -> Factors:
        raise NotImplementedError

    def fourier(self, v: CountValue, known: Ints, samples: int, identities: int) -> Iterable[Grid]:
        """For profiles of at most so many samples and identities, the `known` ones among them."""
        raise NotImplementedError

    def smooth(self, v: CountValue, samples: int, identities: int) -> Grid:
        assert v.fit is not None
        return smooth_grid(v.fit, samples, identities)

    def __call__(self, sizes: Ints, v: CountValue) -> Floats:
        """Return every identity's payout."""
        distinct, position, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        extent = samples, identities = int(sizes.sum()), len(sizes)
        if _is_fitted(v):
            payouts = self._payouts(distinct, counts, [self.smooth(v, *extent)])
            # The payouts must add up to v(n), which checks the quadrature for free.
            missed = abs(payouts @ counts - v[samples])
            if missed <= 5e-10 * (np.abs(payouts) @ counts) + v.rounding:
                return payouts[position]
        if self.sums and identities <= self.sums_pay_up_to and running_sums.fits(*extent):
            return self.sums.payouts(distinct, counts, v.gains)[position]
        return self._payouts(distinct, counts, self.fourier(v, sizes, *extent))[position]

    def lookup(
        self, rivals: Ints, v: CountValue, terms: Terms
    ) -> Callable[[Splits], Floats] | None:
        """Like `against`, but from a table. None if v has a fit, or the table would be large."""
        extent = int(rivals.sum()) + terms.size, len(rivals) + terms.limit
        if self.sums is None or _is_fitted(v) or not running_sums.fits(*extent, terms.limit):
            return None
        rising = tuple(np.sort(rivals).tolist())
        table = partial(self.sums.lookup_table, rising, v, terms.size, terms.limit)
        return lambda splits: running_sums.looked_up(table(), splits)

    def against(
        self, rivals: Ints, v: CountValue, terms: Terms, crowd: Crowd
    ) -> Callable[[Splits], Floats]:
        """Return an owner's total payout as a function of its own action."""
        distinct, counts = np.unique(rivals, return_counts=True)
        extent = int(rivals.sum()) + terms.size, len(rivals) + terms.limit

        def weighted() -> Iterator[tuple[Factors, Numbers]]:
            if len(distinct) > _CROWD_ABOVE and _is_fitted(v):
                grid = self.smooth(v, v.total, v.total)
                factors = lru_cache(_KEPT_FACTORS)(self.factors(grid))
                yield factors, grid.weights * crowd.product(factors, rivals)
                return
            grids = [self.smooth(v, *extent)] if _is_fitted(v) else self.fourier(v, rivals, *extent)
            for grid in grids:
                factors = lru_cache(_KEPT_FACTORS)(self.factors(grid))
                yield factors, _product(grid.weights, factors, distinct, counts)

        def payouts(splits: Splits) -> Floats:
            return np.asarray(sum(_own_payouts(splits, *block) for block in weighted()))

        return payouts

    def _payouts(self, sizes: Ints, counts: Ints, grids: Iterable[Grid]) -> Floats:
        payouts = np.zeros(len(sizes))
        for grid in grids:
            factors = lru_cache(_KEPT_FACTORS)(self.factors(grid))
            everyone = _product(grid.weights, factors, sizes, counts)
            payouts += [_dot(everyone, factors(size)[1]) for size in sizes.tolist()]
        return payouts


class MultiChoice(ShapleyValue):
    """Qi and Zhu's Definition 4.4: an identity's samples join one by one, with linear weights."""

    sums, sums_pay_up_to = running_sums.MultiChoiceSums(), 32

    def factors(self, grid: Grid) -> Factors:
        rates = grid.x.rates[:, None]
        x, stops = np.exp(-rates), -np.expm1(-rates)
        gap = grid.z.gap(1)
        step = stops + x * gap  # 1 - xz
        inverse = 1 / step
        stopped, running, inverse_squared = stops * inverse, x * gap * inverse, inverse**2

        def of_size(size: int) -> tuple[Numbers, Numbers]:
            full = decay(size * rates)
            lost = full * grid.z.gap(size)
            power = full - lost  # (xz)**size
            level = stopped + power * running + NEVER_ZERO
            own = (lost - np.expm1(-size * rates) - size * power * step) * inverse_squared
            return level, own / level

        return of_size

    def fourier(self, v: CountValue, known: Ints, samples: int, identities: int) -> Iterable[Grid]:
        nodes = polynomial_nodes(samples, identities)
        # A sum of geometric levels passes this bound with a chance below 1e-16.
        mean = (identities + 1) * np.exp(-nodes.rates)
        reach = (mean + 9 * np.sqrt(mean) + 42) / -np.expm1(-nodes.rates)
        return fourier_grids(v.gains[:samples], nodes, reach, _band(nodes, known))


class Classic(ShapleyValue):
    """Shapley's own value, Definition 4.2: an identity joins with all its samples at once."""

    sums, sums_pay_up_to = running_sums.ClassicSums(), 128

    def factors(self, grid: Grid) -> Factors:
        x = np.exp(-grid.x.rates[:, None])
        step = grid.z.gap(1)

        def of_size(size: int) -> tuple[Numbers, Numbers]:
            gap = grid.z.gap(size)
            own = np.divide(gap, step, out=np.full_like(gap, size), where=step != 0)
            level = 1 - x * gap + NEVER_ZERO
            return level, own / level

        return of_size

    def fourier(self, v: CountValue, known: Ints, samples: int, identities: int) -> Iterable[Grid]:
        nodes = polynomial_nodes(identities, identities)
        return fourier_grids(v.gains[:samples], nodes, samples)


def _band(nodes: Nodes, sizes: Ints) -> Floats | float:
    """At each node, an angle beyond which all these multi-choice G but one multiply to < e**-36."""
    if sizes.sum() <= _BAND_PAYS_ABOVE:
        return np.pi
    angles = np.pi * 0.8 ** np.arange(np.log(sizes.sum()) / -np.log(0.8))
    chord, rates = 2 * np.sin(angles / 2), nodes.rates[:, None]
    stops = -np.expm1(-rates)
    step = np.sqrt(stops**2 + np.exp(-rates) * chord**2)  # |1 - xz|
    total = least = np.zeros(step.shape)
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        by_terms = (stops + np.exp(-(size + 1) * rates) * chord) / step
        # The last two levels are a step apart, so they cancel in part.
        by_last_levels = 1 - stops * np.exp(-(2 * size - 1) * rates) * chord**2 / 2
        bound = np.log(np.minimum(by_terms, by_last_levels))
        total, least = total + count * bound, np.minimum(least, bound)
    return np.where(total - least < -36, angles, np.pi).min(axis=1)


def _is_fitted(v: CountValue) -> bool:
    return v.total > _FIT_PAYS_ABOVE and v.fit is not None


def _own_payouts(splits: Splits, factors: Factors, rivals: Numbers) -> Floats:
    @lru_cache(_KEPT_FACTORS)
    def group(size: int, count: int) -> tuple[Numbers, Numbers]:
        level, ratio = factors(size)
        return _power(level, count), count * ratio

    payouts = np.zeros(len(splits))
    for row, tally in enumerate(np.stack([splits.sizes, splits.counts], 2).tolist()):
        groups = [group(size, count) for size, count in tally if count]
        everyone = rivals
        for levels, _ in groups:
            everyone = everyone * levels
        payouts[row] = sum(_dot(everyone, ratios) for _, ratios in groups)
    return payouts


def _product(start: Numbers, factors: Factors, sizes: Ints, counts: Ints) -> Numbers:
    for size, count in zip(sizes.tolist(), counts.tolist(), strict=True):
        start = start * _power(factors(size)[0], count)
    return start


def _power(base: Numbers, exponent: int) -> Numbers:
    """Raise by repeated squaring, which is several times as fast as NumPy's general power."""
    if exponent == 1:
        return base
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _dot(first: Numbers, second: Numbers) -> float:
    return float(first.ravel().dot(second.ravel()).real)
