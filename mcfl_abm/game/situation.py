"""One owner's choice, with its rivals' identities held fixed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcfl_abm.game.costs import Terms
from mcfl_abm.game.mechanisms import Mechanism, own_payouts
from mcfl_abm.game.search import Tried, search
from mcfl_abm.game.splits import Splits, can_enumerate, even, every_action, lopsided
from mcfl_abm.game.theorems import gives_everything, settled_candidates
from mcfl_abm.game.types import Action, Certificate, Floats, Ints
from mcfl_abm.game.value import Value

TIE = 1e-9
"""Utilities this close, relatively, are tied."""


@dataclass(frozen=True)
class Response:
    action: Action
    utility: float
    certificate: Certificate
    regret: float = 0.0  # What the owner forgoes by holding its current action.


class Options:
    """Everything an owner could do against fixed rivals. It outlives the owner's own moves."""

    def __init__(self, mechanism: Mechanism, v: Value, terms: Terms, rivals: Ints) -> None:
        self.mechanism, self.v, self.terms, self.rivals = mechanism, v, terms, rivals
        self._payouts = own_payouts(mechanism, rivals, v, terms.size, terms.limit)
        self._known: dict[Action, float] = {}

    def utilities(self, splits: Splits) -> Floats:
        return self._payouts.of(splits) - self.terms.cost(splits.amounts, splits.identities)

    def utility(self, action: Action) -> float:
        if action not in self._known:
            self._known[action] = float(self.utilities(Splits.of([action]))[0])
        return self._known[action]

    def tolerance(self, utility: float) -> float:
        # A payout that is a difference of two values carries their rounding, however small it is.
        return TIE * abs(utility) + 16 * self.v.rounding

    @cached_property
    def best(self) -> Response:
        """The best action found. Ties go to fewer identities, then more data, then evenness."""
        tried, certificate = self._candidates()
        splits = Splits.joined([batch for batch, _ in tried]) if tried[1:] else tried[0][0]
        utilities = np.concatenate([found for _, found in tried])
        most = float(utilities.max())
        tied = np.flatnonzero(utilities >= most - self.tolerance(most))
        largest = (splits.sizes[tied] * (splits.counts[tied] > 0)).max(axis=1)
        row = int(tied[np.lexsort((largest, -splits.amounts[tied], splits.identities[tied]))[0]])
        action = splits.action(row)
        self._known.setdefault(action, float(utilities[row]))
        return Response(action, most, certificate)

    def _candidates(self) -> tuple[Tried, Certificate]:
        terms, v = self.terms, self.v
        if can_enumerate(terms.size, terms.limit):
            splits = every_action(terms.size, terms.limit)
            return [(splits, self.utilities(splits))], "exact"
        if (settled := settled_candidates(self.mechanism, v, terms)) is not None:
            return [(settled, self.utilities(settled))], "theorem"

        tried: Tried = [(Splits.of([()]), np.zeros(1))]
        for shape in (even,) if v.strictly_concave else (even, lopsided):
            tried += search(
                self.utilities,
                shape,
                terms.size if gives_everything(self.mechanism, v, terms) else 1,
                terms.size,
                terms.limit,
                affordable=self._payouts.affordable,
                grid_points=6 if v.strictly_concave else 17,
            )
        return tried, "searched"


@dataclass(frozen=True)
class Situation:
    """What a strategy sees: the owner's current action and its options."""

    current: Action
    options: Options

    @property
    def honest(self) -> Action:
        return (self.options.terms.size,)

    def utility(self, actions: Iterable[Action]) -> Floats:
        return self.options.utilities(Splits.of(actions))

    def best(self) -> Response:
        """The best response, which is the current action unless another is strictly better."""
        best, held = self.options.best, self.options.utility(self.current)
        if best.utility - held <= self.options.tolerance(best.utility):
            return Response(self.current, held, best.certificate)
        return replace(best, regret=best.utility - held)

    def best_unsplit(self) -> Response:
        """The best that the owner can do with at most one identity."""
        own = self.options
        return Options(own.mechanism, own.v, replace(own.terms, limit=1), own.rivals).best
