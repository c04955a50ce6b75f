"""A data owner: it holds rows, and chooses what to give and under how many identities."""

from dataclasses import dataclass
from operator import attrgetter

import mesa
import numpy as np
from mesa.discrete_space import CellAgent
from numpy.random import Generator

from mcfl_abm.agents.experience import Hindsight, Kinds
from mcfl_abm.agents.strategies import Strategy
from mcfl_abm.game.holdings import Holding
from mcfl_abm.game.moves import Action, Move
from mcfl_abm.game.protocol import REMEMBERED_OWNERS, Snapshot
from mcfl_abm.game.situation import Neighbour, Situation
from mcfl_abm.types import Certificate, Ints


@dataclass(slots=True)
class Standing:
    """How an owner fared when the last round closed. Its regret is worked out when asked for."""

    snapshot: Snapshot
    owner: int
    move: Move  # As it came about.
    payout: float
    payout_error: float
    cost: float
    fees: float
    accuracy: float | None  # In the sharing game.
    utility: float

    @property
    def regret(self) -> float:
        return self.snapshot.response(self.owner).regret

    @property
    def certificate(self) -> Certificate:
        return self.snapshot.response(self.owner).certificate


class Owner(CellAgent):
    """In a round it chooses (`step`), tells the platform (`advance`), and is paid (`receive`).

    Of a learner, `chances` has the chance that it gave each kind of move when it last chose.
    """

    standing: Standing

    def __init__(
        self, model: mesa.Model, name: str, holding: Holding, strategy: Strategy, rng: Generator
    ) -> None:
        super().__init__(model)
        self.index, self.name, self.size = holding.owner, name, len(holding.rows)
        self.holding, self.strategy = holding, strategy
        self.planned = Move()
        self.faced: Situation | None = None  # When it last chose. The page explains its choice.
        self.chances: dict[str, float] | None = None
        self.hindsight = Hindsight()
        self._generator, self._kinds, self._has_chosen = rng, Kinds(), False
        self._first_utility: float | None = None

    @property
    def rows(self) -> Ints:
        return np.asarray(self.holding.rows)

    @property
    def move(self) -> Move:
        return self.model.platform.profile[self.index]

    @property
    def action(self) -> Action:
        return self.move.sizes

    @property
    def situation(self) -> Situation:
        platform, round_ = self.model.platform, self.model.round
        sights = self._neighbours, self._as_seen, self._best_off
        return Situation(platform.game, self.index, platform.profile, round_, *sights)

    def step(self) -> None:
        """Choose against the rivals' moves; nobody sees the choice until `advance`."""
        seen, strategy = self.situation, self.strategy
        self.planned = seen.terms.capped(strategy.choose(seen, self._generator))
        self._has_chosen = True
        if strategy.chances is not None and (by_move := strategy.chances()) is not None:
            self.chances = self._kinds.chances(seen, by_move)
        self.faced = seen if self.index < REMEMBERED_OWNERS else None

    def advance(self) -> None:
        self.model.platform.register(self.index, self.planned)

    def receive(self, standing: Standing, in_hindsight: bool) -> None:
        """`in_hindsight`: whether to weigh a learner's menu even if it does not do so itself."""
        self.standing = standing
        if self._first_utility is None:
            self._first_utility = standing.utility
        # The start was nobody's choice, so it teaches nothing.
        if self._has_chosen and self.strategy.learn is not None:
            seen = self.situation
            self.strategy.learn(seen, standing.utility)
            if self.strategy.weighs_menu or in_hindsight:
                self.hindsight.add(seen, standing.utility)

    def _as_seen(self) -> Neighbour:
        utility = self.standing.utility
        gain = utility - (self._first_utility or 0)
        return Neighbour(self.name, self.size, self.standing.move, utility, gain)

    def _best_off(self, by: str) -> Neighbour:
        if not self.model.setting.all_see_all:
            return max([self._as_seen(), *self._neighbours()], key=attrgetter(by))
        leaders = self.model.platform.leaders
        if by not in leaders:
            leaders[by] = max((other._as_seen() for other in self.model.owners), key=attrgetter(by))
        return leaders[by]

    def _neighbours(self) -> list[Neighbour]:
        if self.model.setting.all_see_all:  # That graph would grow with the square of a crowd.
            return [other._as_seen() for other in self.model.owners if other is not self]
        around = self.model.network[self.index].neighborhood
        others = sorted(around.agents, key=lambda other: other.index)
        return [other._as_seen() for other in others]
