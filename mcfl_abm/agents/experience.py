"""What is logged of an owner who learns, whichever way it learns."""

from dataclasses import dataclass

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
        self._terms: Terms | None = None

    def chances(self, situation: Situation, by_move: Floats) -> dict[str, float]:
        """A move above the cap counts as the kind that it is played as."""
        if (terms := situation.terms) is not self._terms:
            self._terms = terms
            self._played_as = [terms.capped(move).label(terms.size) for move in situation.menu]
            listed = [move.label(terms.size) for move in situation.menu]
            self._none = dict.fromkeys(listed + self._played_as, 0.0)
        found = self._none.copy()
        for kind, chance in zip(self._played_as, by_move.tolist(), strict=True):
            found[kind] += chance
        return found
