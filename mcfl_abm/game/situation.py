"""One owner's choice, with its rivals' identities held fixed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from cachetools import LRUCache

from mcfl_abm.errors import shown
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.search import Tried
from mcfl_abm.game.splits import Splits
from mcfl_abm.types import Action, Certificate, Floats, Profile

TIE = 1e-9
"""Utilities this close, relatively, are tied."""

REMEMBERED_OWNERS = 1000
"""A situation holds all its rivals, so memory would grow with the square of a larger crowd."""


@dataclass(frozen=True)
class Response:
    action: Action
    utility: float
    certificate: Certificate
    regret: float = 0.0  # What the owner forgoes by holding its current action.


@dataclass(frozen=True)
class Neighbour:
    """Another owner as it stood after the last round."""

    size: int
    action: Action
    utility: float
    gain: float  # Since the honest start.


class Choices(Protocol):
    """Everything an owner could do against fixed rivals. It outlives the owner's own moves."""

    @property
    def terms(self) -> Terms: ...

    @property
    def best(self) -> Response: ...

    def best_unsplit(self) -> Response: ...

    def utilities(self, splits: Splits) -> Floats: ...

    def utility(self, action: Action) -> float: ...

    def tolerance(self, utility: float) -> float:
        """How far below this utility another still ties with it."""


@dataclass(frozen=True, eq=False)
class Options:
    """An owner's `Choices` in whole samples."""

    terms: Terms
    payouts: Callable[[Splits], Floats]
    explore: Callable[["Options"], tuple[Tried, Certificate]]
    rounding: float  # Of the values that payouts are differences of.
    everything: Splits | None = None  # Every action, where they are few enough to try.

    def utilities(self, splits: Splits) -> Floats:
        return self.payouts(splits) - self.terms.cost(splits.amounts, splits.identities)

    def utility(self, action: Action) -> float:
        if self._enumerated is not None:
            splits, utilities = self._enumerated
            return float(utilities[splits.row_of[action]])
        if action not in self._known:
            self._known[action] = float(self.utilities(Splits.of([action]))[0])
        return self._known[action]

    def tolerance(self, utility: float) -> float:
        return TIE * abs(utility) + 16 * self.rounding

    @cached_property
    def best(self) -> Response:
        """The best action found. Ties go to fewer identities, then more data, then evenness."""
        if self._enumerated is not None:
            return self._chosen(*self._enumerated, "exact")
        tried, certificate = self.explore(self)
        splits = Splits.joined([batch for batch, _ in tried]) if tried[1:] else tried[0][0]
        return self._chosen(splits, np.concatenate([found for _, found in tried]), certificate)

    def best_unsplit(self) -> Response:
        if self._enumerated is None:
            return replace(self, terms=replace(self.terms, limit=1)).best
        splits, utilities = self._enumerated
        return self._chosen(splits, np.where(splits.identities > 1, -np.inf, utilities), "exact")

    def _chosen(self, splits: Splits, utilities: Floats, certificate: Certificate) -> Response:
        most = float(utilities.max())
        tied = np.flatnonzero(utilities >= most - self.tolerance(most))
        if len(tied) > 1:
            largest = (splits.sizes[tied] * (splits.counts[tied] > 0)).max(axis=1)
            tied = tied[np.lexsort((largest, -splits.amounts[tied], splits.identities[tied]))]
        action = splits.action(tied[0])
        self._known.setdefault(action, float(utilities[tied[0]]))
        return Response(action, most, certificate)

    @cached_property
    def _enumerated(self) -> tuple[Splits, Floats] | None:
        return (
            None if self.everything is None else (self.everything, self.utilities(self.everything))
        )

    @cached_property
    def _known(self) -> dict[Action, float]:
        return {}


@dataclass(frozen=True)
class Situation:
    """What a strategy sees. `neighbours()` lists the owners next to it in the network."""

    current: Action
    options: Choices
    neighbours: Callable[[], Sequence[Neighbour]] = tuple
    me: Neighbour | None = None

    @property
    def size(self) -> int:
        """The samples that the owner holds."""
        return self.options.terms.size

    @property
    def limit(self) -> int:
        """The most identities that it may open."""
        return self.options.terms.limit

    def even(self, amount: int, identities: int) -> Action:
        """The allowed action nearest to this amount spread evenly over so many identities."""
        amount = min(int(amount), self.size)
        identities = min(int(identities), self.limit, amount)
        if identities < 1:
            return ()
        size, larger = divmod(amount, identities)
        return (size + 1,) * larger + (size,) * (identities - larger)

    def utility(self, actions: Iterable[Action]) -> Floats:
        """The owner's utility under each of these actions."""
        actions = list(actions)
        for action in actions:
            if not self.options.terms.allows(action):
                raise ValueError(
                    f"{shown(action)} is not at most {self.limit} positive sizes "
                    f"that add up to at most {self.size}"
                )
        return self.options.utilities(Splits.of(actions))

    def best(self) -> Response:
        """The best response, which is the current action unless another is strictly better."""
        best, held = self.options.best, self.options.utility(self.current)
        if best.utility - held <= self.options.tolerance(best.utility):
            return Response(self.current, held, best.certificate)
        return replace(best, regret=best.utility - held)

    def best_unsplit(self) -> Response:
        """The best that the owner can do with at most one identity."""
        return self.options.best_unsplit()


class Situations:
    """While an owner's rivals stand still, it keeps its choices and does not search again."""

    def __init__(self) -> None:
        self._latest: LRUCache[int, tuple[Profile, Choices]] = LRUCache(REMEMBERED_OWNERS)

    def of(
        self, owner: int, profile: Profile, choices: Callable[[int, Profile], Choices]
    ) -> Situation:
        rivals = profile[:owner] + profile[owner + 1 :]
        if owner not in self._latest or self._latest[owner][0] != rivals:
            self._latest[owner] = rivals, choices(owner, profile)
        return Situation(profile[owner], self._latest[owner][1])
