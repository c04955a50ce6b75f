"""The platform: it announces a mechanism, pays, and trains on the identities that come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import mesa
import numpy as np

from mcfl_abm.agents.owner import Owner
from mcfl_abm.game import syncs
from mcfl_abm.game.splitting import Game, Settlement
from mcfl_abm.scenario.schema import Scenario
from mcfl_abm.types import Ints

if TYPE_CHECKING:
    from mcfl_abm.learning.sync_search import Scan
    from mcfl_abm.learning.trainer import History, Trainer


@dataclass(frozen=True)
class Trained:
    """What training one coalition took. Without data there is only the count."""

    n_sync: float | None  # None if no count reached the target.
    flag: str | None = None
    schedule: tuple[int, ...] = ()
    scan: "Scan | None" = None
    history: "History | None" = None


class Platform(mesa.Agent):
    mechanism: str
    game: Game
    settlement: Settlement

    def __init__(
        self, model: mesa.Model, scenario: Scenario, trainer: "Trainer | None", first: str
    ) -> None:
        super().__init__(model)
        self.first_mechanism, self.changes = first, list(scenario.platform.changes)
        self.settings, self.prices, self.trainer = scenario.training, scenario.platform, trainer

    def announce(self, mechanism: str, game: Game) -> None:
        self.mechanism, self.game = mechanism, game

    @property
    def identity_fee(self) -> float:
        return self.game.terms[0].identity_fee

    def pay(self, owners: Sequence[Owner]) -> None:
        self.settlement = paid = self.game.settle(self.model.profile)
        accuracy = np.zeros(len(owners)) if paid.accuracy is None else paid.accuracy
        amounts = np.column_stack(
            [paid.payouts, paid.errors, paid.costs, paid.fees, accuracy]
        ).tolist()
        for owner, own in zip(owners, amounts, strict=True):
            owner.receive(*own)

    def traffic(self, identities: int) -> tuple[int, int]:
        """The messages and bytes of one synchronisation: a model to and from each client."""
        messages = 2 * syncs.sampled_clients(self.settings.participation, identities)
        return messages, messages * (self.trainer.model_bytes if self.trainer else 0)

    def bill(self, n_sync: float, identities: int) -> float:
        messages, size = self.traffic(identities)
        prices = self.prices
        return n_sync * (
            prices.sync_cost + prices.message_cost * messages + prices.byte_cost * size
        )

    @property
    def _local_steps(self) -> int | None:
        settings = self.settings
        # The fair objectives are reached only with a synchronisation after every step.
        is_fair = settings.aggregation and settings.syncs is None and settings.local_steps is None
        return 1 if is_fair or settings.algorithm == "fedsgd" else settings.local_steps

    def count_syncs(self, identities: int) -> Trained:
        """The synchronisations that the settings fix for so many identities, without training."""
        settings, steps = self.settings, self.settings.steps
        if identities == 0:
            return Trained(0.0, "no_participants")
        if self._local_steps is not None:
            schedule = syncs.every(self._local_steps, steps)
            return Trained(len(schedule), schedule=schedule)
        if isinstance(settings.syncs, int):
            return Trained(settings.syncs, schedule=syncs.evenly_spaced(steps, settings.syncs))
        count = syncs.theory_syncs(settings.theory_constant, steps, identities)
        schedule = syncs.evenly_spaced(steps, min(steps, max(1, round(count))))
        return Trained(count, "above_steps" if count > steps else None, schedule)

    def train(self, clients: Sequence[Ints]) -> Trained:
        assert self.trainer is not None
        settings, scan = self.settings, None
        if clients and settings.syncs in (None, "measured") and self._local_steps is None:
            scan = self.trainer.scan(clients)
            flags = {None: "not_reached", 1: "one_sync", settings.steps: "every_step"}
            schedule = syncs.evenly_spaced(settings.steps, scan.least or settings.steps)
            plan = Trained(scan.least, flags.get(scan.least), schedule)
        else:
            plan = self.count_syncs(len(clients))
        if not clients:
            return plan
        history = self.trainer.train(clients, plan.schedule)
        flag = "diverged" if history.diverged else plan.flag
        return Trained(plan.n_sync, flag, plan.schedule, scan, history)
