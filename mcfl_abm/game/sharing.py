"""The data-sharing game of Mehta's slides: utility is accuracy, less cost, plus a payment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import cast

import numpy as np
import scipy  # Its optimisers load on first use, so the splitting game does not wait for them.

from mcfl_abm.game.accuracy import Accuracy
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.situation import Response, Situation, Situations
from mcfl_abm.game.splits import Splits
from mcfl_abm.game.splitting import Settlement
from mcfl_abm.types import Action, Floats, Ints, Profile

_TIE = 1e-13  # Utility is flat at its peak, so a wider tie would leave amounts far from it.


def spread(amount: float, identities: int = 1) -> Action:
    """Amounts are real numbers here, though they fill the same tables as whole ones."""
    return cast(Action, (amount / identities,) * identities if amount > 0 else ())


def argmax_on(function: Callable[[Floats], Floats], top: float) -> float:
    """The best point of [0, top]: a grid, narrowed again and again around its best point."""
    low, high, points = 0.0, top, 65
    while True:
        grid = np.linspace(low, high, points)
        best = int(function(grid).argmax())
        if high - low < 1e-11 * top:
            return float(grid[best])
        low, high, points = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)], 21


def beta_star(costs: Floats) -> float:
    """The root of the quadratic that implementations of FedBR-BG use, for linear costs."""
    n, total, harmonic = len(costs), costs.sum(), 1 / (1 / costs).sum()
    middle = harmonic * n * (n - 2) + total
    return float(
        (middle - max(middle**2 - 4 * total * harmonic * (n - 1) ** 2, 0) ** 0.5) / (2 * total)
    )


@dataclass(frozen=True, eq=False)
class SharingGame:
    rule: str
    accuracy: Accuracy
    terms: tuple[Terms, ...]
    cost_exponent: float
    thresholds: Floats
    beta: float
    shaping_margin: float
    counts_identities: bool  # Whether mshap counts, and charges, each identity's accuracy.
    is_all_or_nothing: bool
    _situations: Situations = field(default_factory=Situations, init=False)

    @cached_property
    def sizes(self) -> Floats:
        return np.array([own.size for own in self.terms], dtype=float)

    @cached_property
    def prices(self) -> Floats:
        return np.array([own.data_cost for own in self.terms])

    def costs(self, amounts: Floats) -> Floats:
        return self.prices * amounts**self.cost_exponent

    def rewards(self, amounts: Floats, identities: Ints) -> tuple[Floats, Floats]:
        """The accuracy that each owner receives, and its payment."""
        accuracy = self.accuracy(amounts)
        if self.rule == "shaping":
            extra = (self.prices + self.shaping_margin) * (amounts - self._alone_amounts)
            promised = np.minimum(self._alone(self._alone_amounts) + extra, accuracy)
            accuracy = np.where(amounts <= self._alone_amounts, self._alone(amounts), promised)
        if self.rule == "cost-sharing":
            costs = self.costs(amounts)
            others = (costs.sum(-1, keepdims=True) - costs) / (len(self.terms) - 1)
            return accuracy, self.beta * (costs - others)
        if self.rule == "mshap":
            counted = identities if self.counts_identities else np.ones_like(identities)
            gifts = self.accuracy.shapley(amounts, identities, counted)
            return accuracy, gifts - counted * accuracy
        return accuracy, np.zeros_like(accuracy)

    def utilities(self, amounts: Floats, identities: Ints) -> Floats:
        """Before identity costs and fees."""
        return np.add(*self.rewards(amounts, identities)) - self.costs(amounts)

    def settle(self, profile: Profile) -> Settlement:
        amounts, identities = as_arrays(profile)
        accuracy, payments = self.rewards(amounts, identities)
        owners = list(zip(self.terms, profile, strict=True))
        return Settlement(
            samples=float(amounts.sum()),
            identities=sum(map(len, profile)),
            value=float(accuracy.sum()),
            payouts=payments,
            costs=self.costs(amounts) + [own.cost(0, len(action)) for own, action in owners],
            fees=np.array([own.identity_fee * len(action) for own, action in owners]),
            errors=np.zeros(len(profile)),
            accuracy=accuracy,
        )

    def standalone(self, owner: int) -> float:
        return float(self.accuracy(self.sizes * (np.arange(len(self.terms)) == owner))[owner])

    def situation(self, owner: int, profile: Profile) -> Situation:
        return self._situations.of(owner, profile, self._options)

    def best_welfare(self, welfare: Callable[[Floats], float], reached: Floats) -> float:
        """The most that `welfare` gives any amounts, by local search from three starts."""
        found = [
            scipy.optimize.minimize(
                lambda fractions: -welfare(fractions * self.sizes),
                start,
                method="L-BFGS-B",
                bounds=[(0, 1)] * len(start),
                options={"ftol": 1e-14, "gtol": 1e-10},
            ).fun
            for start in (reached / self.sizes, np.full(len(reached), 0.1), np.ones(len(reached)))
        ]
        return -float(min(found))

    def all_or_nothing_equilibria(self) -> list[Profile]:
        profiles = product(*(((), spread(size)) for size in self.sizes.tolist()))
        owners = range(len(self.terms))
        return [p for p in profiles if all(self.situation(k, p).best().regret == 0 for k in owners)]

    def _options(self, owner: int, profile: Profile) -> "_Shares":
        own = self.terms[owner]
        terms = own if self.rule == "mshap" else replace(own, limit=1)
        return _Shares(self, owner, terms, *as_arrays(profile))

    def _alone(self, amounts: Floats) -> Floats:
        return self.accuracy.scales * self.accuracy.curve(amounts)

    @cached_property
    def _alone_amounts(self) -> Floats:
        def best(size: float, price: float) -> float:
            return argmax_on(
                lambda x: self.accuracy.scales[0] * self.accuracy.curve(x) - price * x, size
            )

        return np.array([best(own.size, own.data_cost) for own in self.terms])


def as_arrays(profile: Sequence[Action]) -> tuple[Floats, Ints]:
    """Amounts and identities. An owner who shares nothing is still a member."""
    amounts = np.array([sum(action) for action in profile], dtype=float)
    return amounts, np.array([max(len(action), 1) for action in profile])


@dataclass(frozen=True, eq=False)
class _Shares:
    """An owner's `Choices` in real amounts."""

    game: SharingGame
    owner: int
    terms: Terms
    amounts: Floats  # Of all owners; its own entries are never read.
    identities: Ints

    def utilities(self, splits: Splits) -> Floats:
        pairs = zip(splits.amounts.tolist(), splits.identities.tolist(), strict=True)
        return np.array([self._at(np.array([amount]), int(count))[0] for amount, count in pairs])

    def utility(self, action: Action) -> float:
        """Under thresholds an owner only wants the least that suffices; this is its distance."""
        if self.game.rule == "threshold":
            return -abs(sum(action) - self._least_sufficient) / self.terms.size
        return float(self._at(np.array([sum(action)], dtype=float), len(action))[0])

    def tolerance(self, utility: float) -> float:
        return 1e-9 if self.game.rule == "threshold" else _TIE * max(abs(utility), self._scale)

    @cached_property
    def best(self) -> Response:
        size, is_binary = float(self.terms.size), self.game.is_all_or_nothing
        if self.game.rule == "threshold":
            return Response(
                spread(self._least_sufficient), 0.0, "exact" if is_binary else "searched"
            )
        actions: list[Action] = [()]
        for count in range(1, self.terms.limit + 1):
            along = partial(self._at, count=count)
            actions.append(spread(size if is_binary else argmax_on(along, size), count))
        found = [self.utility(action) for action in actions]
        enough = max(found) - self.tolerance(max(found))
        action = next(a for a, utility in zip(actions, found, strict=True) if utility >= enough)
        return Response(
            action, max(found), "exact" if is_binary and len(actions) == 2 else "searched"
        )

    def best_unsplit(self) -> Response:
        return replace(self, terms=replace(self.terms, limit=1)).best

    def _with_own(self, own: Floats) -> Floats:
        amounts = self.amounts[None].repeat(len(own), axis=0)
        amounts[:, self.owner] = own
        return amounts

    def _at(self, own: Floats, count: int) -> Floats:
        identities = self.identities.copy()
        identities[self.owner] = max(count, 1)
        utilities = self.game.utilities(self._with_own(own), identities)[:, self.owner]
        return np.asarray(utilities - self.terms.cost(0, count))

    @cached_property
    def _scale(self) -> float:
        return float(np.abs(self.game.accuracy(self.game.sizes)).sum())

    @cached_property
    def _least_sufficient(self) -> float:
        def surplus(own: float) -> float:
            reached = self.game.accuracy(self._with_own(np.array([own])))[0, self.owner]
            return float(reached - self.game.thresholds[self.owner])

        size = float(self.terms.size)
        if surplus(0) >= -1e-12:
            return 0.0
        if self.game.is_all_or_nothing or surplus(size) <= 0:
            return size
        return float(scipy.optimize.brentq(surplus, 0, size, xtol=1e-14))
