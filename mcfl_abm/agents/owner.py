"""A data owner: it holds rows, and chooses how many to give and under how many identities."""

from dataclasses import dataclass

import mesa
import numpy as np

from mcfl_abm.agents.strategies import Strategy
from mcfl_abm.game.situation import Situation
from mcfl_abm.game.types import Action, Certificate, Floats, Ints


@dataclass(frozen=True)
class Standing:
    """How an owner fares at the current profile."""

    payout: float
    cost: float
    fees: float
    utility: float
    regret: float
    certificate: Certificate


class Owner(mesa.Agent):
    standing: Standing

    def __init__(
        self,
        model: mesa.Model,
        index: int,
        name: str,
        size: int,
        strategy: Strategy,
        rows: Ints | None,
    ) -> None:
        super().__init__(model)
        self.index, self.name, self.size = index, name, size
        self.strategy, self.rows = strategy, rows
        self.action: Action = (size,)
        self.planned: Action = self.action

    @property
    def situation(self) -> Situation:
        return self.model.platform.game.situation(self.index, self.model.profile)

    def step(self) -> None:
        """Choose against the rivals' actions; nobody sees the choice until `advance`."""
        self.planned = self.strategy(self.situation, self.rng)

    def advance(self) -> None:
        self.action = self.planned

    def receive(self, payout: float, cost: float, fees: float) -> None:
        best = self.situation.best()
        self.standing = Standing(payout, cost, fees, payout - cost, best.regret, best.certificate)

    def clients(self, action: Action, sort_by: Floats | None = None) -> list[Ints]:
        """Consecutive slices of its shuffled rows, one per identity. The rest stay at home."""
        assert self.rows is not None
        given = self.rows[: sum(action)]
        if sort_by is not None:
            given = given[np.argsort(sort_by[given], kind="stable")]
        return np.split(given, np.cumsum(action))[:-1] if action else []
