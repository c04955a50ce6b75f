"""What is logged of an owner who learns, whichever way it learns."""

from dataclasses import dataclass

import numpy as np

from mcfl_abm.game.situation import Situation
from mcfl_abm.game.terms import Terms
from mcfl_abm.types import Floats


@dataclass(slots=True)
class Hindsight:
    """Sums over the rounds in which the owner's whole menu was weighed."""

    rounds: int = 0
    earned: float = 0.0
    by_move: Floats | float = 0.0  # (menu,): what always making that move would have earned.
    regret: float | None = None  # External: the best of those less what was earned, per round.

    def add(self, situation: Situation, utility: float) -> None:
        self.rounds += 1
        self.earned += utility
        self.by_move = sums = situation.menu_utilities + self.by_move
        self.regret = (sums.item(sums.argmax()) - self.earned) / self.rounds


class Kinds:
    """Adds up the chances of a menu's moves by what the tables call them."""

    def __init__(self) -> None:
        self.deceit = 0.0  # The chance of any move that deceives, when last asked.
        self._terms: Terms | None = None

    def chances(self, situation: Situation, by_move: Floats) -> dict[str, float]:
        """A move above the cap counts as the kind that it is played as."""
        if (terms := situation.terms) is not self._terms:
            self._terms = terms
            played = list(map(terms.capped, situation.menu))
            self._played_as = [move.label(terms.size) for move in played]
            self._deceives = np.array([move.deceives for move in played], dtype=float)
            listed = [move.label(terms.size) for move in situation.menu]
            self._none = dict.fromkeys(listed + self._played_as, 0.0)
        found, self.deceit = self._none.copy(), float(by_move.dot(self._deceives))
        for kind, chance in zip(self._played_as, by_move.tolist(), strict=True):
            found[kind] += chance
        return found
