"""A data owner: it holds rows, and chooses how many to give and under how many identities."""

from dataclasses import dataclass

import mesa
from mesa.discrete_space import CellAgent

from mcfl_abm.agents.strategies import Strategy
from mcfl_abm.game.situation import REMEMBERED_OWNERS, Neighbour, Situation
from mcfl_abm.types import Action, Certificate, Ints


@dataclass(frozen=True)
class Standing:
    """How an owner fared when the last round closed."""

    action: Action
    payout: float
    payout_error: float
    cost: float
    fees: float
    accuracy: float
    utility: float
    regret: float
    certificate: Certificate


class Owner(CellAgent):
    standing: Standing

    def __init__(
        self,
        model: mesa.Model,
        index: int,
        name: str,
        size: int,
        strategy: Strategy,
        rows: Ints | None,
        starts_out: bool,
    ) -> None:
        super().__init__(model)
        self.index, self.name, self.size = index, name, size
        self.strategy, self.rows = strategy, rows
        self.action: Action = () if starts_out else (size,)
        self.planned: Action = self.action
        self.faced: Situation | None = None  # When it last chose.
        self._honest_utility: float | None = None

    @property
    def situation(self) -> Situation:
        return self.model.platform.game.situation(self.index, self.model.profile)

    def step(self) -> None:
        """Choose against the rivals' actions; nobody sees the choice until `advance`."""
        options = self.situation.options
        seen = Situation(self.action, options, self._neighbours, self._as_seen())
        self.planned = self.strategy(seen, self.rng)
        self.faced = seen if self.index < REMEMBERED_OWNERS else None

    def advance(self) -> None:
        self.action = self.planned

    def receive(
        self, payout: float, error: float, cost: float, fees: float, accuracy: float
    ) -> None:
        best, utility = self.situation.best(), accuracy + payout - cost
        self.standing = Standing(
            self.action, payout, error, cost, fees, accuracy, utility, best.regret, best.certificate
        )
        if self._honest_utility is None:
            self._honest_utility = utility

    def _as_seen(self) -> Neighbour:
        utility = self.standing.utility
        gain = utility - (self._honest_utility or 0)
        return Neighbour(self.size, self.standing.action, utility, gain)

    def _neighbours(self) -> list[Neighbour]:
        around = self.model.network[self.index].neighborhood
        others = sorted(around.agents, key=lambda other: other.index)
        return [other._as_seen() for other in others]
