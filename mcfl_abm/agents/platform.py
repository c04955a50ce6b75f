"""The platform: it holds the rules, keeps the register of moves, and pays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mesa

from mcfl_abm.agents.owner import Owner, Standing
from mcfl_abm.game.moves import Move, Profile
from mcfl_abm.game.protocol import Game, Settlement, Snapshot
from mcfl_abm.game.situation import Neighbour
from mcfl_abm.game.terms import Rules

Change = tuple[int, Mapping[str, Any]]
"""A round, and the fields of `Rules` that change when it starts."""


class Platform(mesa.Agent):
    """In a round it chooses rules (`step`), announces them (`advance`), and settles (`pay`)."""

    snapshot: Snapshot  # At the close of the last round.
    leaders: dict[str, Neighbour]  # Who did best in it, by each measure asked for.

    def __init__(self, model: mesa.Model, game: Game, changes: Sequence[Change]) -> None:
        super().__init__(model)
        self.game, self.profile = game, game.start()
        self.first_rules = self.planned = game.rules
        self.changes = list(changes)

    @property
    def rules(self) -> Rules:
        return self.game.rules

    @property
    def settlement(self) -> Settlement:
        return self.snapshot.settlement

    @property
    def has_plans(self) -> bool:
        """Whether it is yet to change the rules."""
        return any(round_ > self.model.round for round_, _ in self.changes)

    def step(self) -> None:
        for round_, fields in self.changes:
            if round_ == self.model.round:
                self.planned = replace(self.planned, **fields)

    def advance(self) -> None:
        if self.planned != self.rules:
            self.game = self.game.under(self.planned)
            moves = zip(self.game.terms, self.profile, strict=True)
            self.profile = Profile(terms.capped(move) for terms, move in moves)

    def register(self, owner: int, move: Move) -> None:
        self.profile = self.profile.with_move(owner, move)

    def pay(self, owners: Sequence[Owner]) -> None:
        self.snapshot = now = Snapshot(self.game, self.profile, self.model.round)
        paid, self.leaders = now.settlement, {}
        accuracy = [None] * len(owners) if paid.accuracy is None else paid.accuracy.tolist()
        amounts = (own.tolist() for own in (paid.payouts, paid.errors, paid.costs, paid.fees))
        figures = zip(paid.moves, *amounts, accuracy, paid.utilities.tolist(), strict=True)
        for owner, own in zip(owners, figures, strict=True):
            owner.receive(Standing(now, owner.index, *own))
