"""A scenario made concrete: its owners, their data and the value function. Arms share one."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mcfl_abm.agents.strategies import STRATEGIES
from mcfl_abm.data.dataset import numbered_owners
from mcfl_abm.errors import SettingError
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.curves import Guarantee, Saturating, Table
from mcfl_abm.game.mechanisms import MECHANISMS
from mcfl_abm.game.splitting import SplittingGame
from mcfl_abm.game.value import Value, tabulate
from mcfl_abm.models.workshop import Workshop
from mcfl_abm.scenario.keys import require_choice
from mcfl_abm.scenario.parse import per_owner
from mcfl_abm.scenario.schema import Measured, Scenario

if TYPE_CHECKING:
    from mcfl_abm.learning.curve import LearningCurve
    from mcfl_abm.learning.trainer import Trainer


class Setting:
    """Making one checks the scenario against its data; training waits until it is needed."""

    def __init__(self, scenario: Scenario, workshop: Workshop | None = None) -> None:
        self.scenario, self.workshop = scenario, workshop or Workshop()
        owners = scenario.owners
        self.records = self.workshop.records(scenario.data) if scenario.data else None
        self.dataset = self.workshop.dataset(scenario) if scenario.data else None
        if self.dataset is None:
            assert owners.sizes is not None
            self.sizes, self.names = owners.sizes, numbered_owners(len(owners.sizes))
        else:
            self.sizes = tuple(len(rows) for rows in self.dataset.owner_rows)
            self.names = self.dataset.owner_names
            _check_model(scenario.training.model, self.dataset.classes)

        count, cap, fee = len(self.sizes), owners.max_identities, scenario.platform.identity_fee
        self.terms = [
            Terms(size, size if cap == "all" else min(size, cap), data_cost, identity_cost, fee)
            for size, data_cost, identity_cost in zip(
                self.sizes,
                per_owner("owners.data_cost", owners.data_cost, count),
                per_owner("owners.identity_cost", owners.identity_cost, count),
                strict=True,
            )
        ]
        names = per_owner("owners.strategy", owners.strategy, count)
        for name in names:
            require_choice("owners.strategy", name, STRATEGIES)
        self.strategies = [STRATEGIES[name] for name in names]

    @cached_property
    def trainer(self) -> "Trainer | None":
        return self.workshop.trainer(self.scenario) if self.dataset else None

    @cached_property
    def curve(self) -> "LearningCurve | None":
        kind = self.scenario.value
        return self.workshop.curve(self.scenario, kind) if isinstance(kind, Measured) else None

    @cached_property
    def value(self) -> Value:
        kind = self.scenario.value
        if isinstance(kind, Measured):
            assert self.curve is not None
            kind = self.priced(self.curve.fit)
        return tabulate(kind, sum(self.sizes))

    def check(self) -> None:
        """Raise now what would be raised later, short of training."""
        if not isinstance(self.scenario.value, Measured):
            _ = self.value

    def inputs(self) -> dict[str, str]:
        """The hash of each file that the results depend on."""
        return {self.records.name: self.records.digest} if self.records else {}

    def priced(self, gain: Saturating) -> Saturating:
        assert isinstance(self.scenario.value, Measured)
        return replace(gain, scale=gain.scale * self.scenario.value.price)

    def game(self, mechanism: str) -> SplittingGame:
        return SplittingGame(MECHANISMS[mechanism], self.value, self.terms)

    def warnings(self) -> list[str]:
        kind, v = self.scenario.value, self.value
        found = list(self.records.warnings) if self.records else []
        found += self.curve.warnings() if self.curve else []
        if isinstance(kind, Guarantee) and not v.concave:
            found.append(
                f"With v(0) = 0 this guarantee is not concave: value.v_star is {kind.v_star:g} "
                f"and would have to be {kind.least_concave_v_star:.4g} or more."
            )
        elif not (v.increasing and v.concave):
            found.append(
                f"The value function is not {'concave' if v.increasing else 'increasing'}, "
                "so Qi and Zhu's results on splitting need not hold."
            )
        if isinstance(kind, Table) and kind.points[-1][0] < v.total:
            found.append(
                f"value.points ends at {kind.points[-1][0]:g} samples; "
                f"the value is flat from there to {v.total:,}."
            )
        return found


def _check_model(model: str, classes: int) -> None:
    if model == "linear" and classes:
        raise SettingError(
            f"training.model is 'linear', but the target has {classes} classes. "
            'Use "logistic" or "mlp", or set data.task = "regression".'
        )
    if model == "logistic" and not classes:
        raise SettingError(
            "training.model is 'logistic', but the target is a quantity. "
            'Use "linear" or "mlp", or set data.task = "classification".'
        )
