"""A scenario made concrete: its owners, their data and the value function. Arms share one."""

from copy import copy
from dataclasses import replace as changed
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from mcfl_abm.agents.strategies import Strategy, built_in
from mcfl_abm.data.dataset import numbered_owners
from mcfl_abm.data.partition import apportion
from mcfl_abm.errors import SettingError, shown
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.mechanisms import MECHANISMS, Mechanism
from mcfl_abm.game.net import OnNetValue
from mcfl_abm.game.response_graph import check_enumerable
from mcfl_abm.game.rowwise import MAX_VALUED_SAMPLES, ROW_MECHANISMS, RowGame, RowValue
from mcfl_abm.game.splitting import Game, SplittingGame
from mcfl_abm.game.weighted import Weighted
from mcfl_abm.models.custom import CustomMechanism, CustomStrategy, custom_value
from mcfl_abm.models.networks import owner_network
from mcfl_abm.models.sharing_rules import sharing_game
from mcfl_abm.models.workshop import Workshop
from mcfl_abm.plugins import is_plugin, short_name
from mcfl_abm.scenario import population
from mcfl_abm.scenario.keys import require_choice
from mcfl_abm.scenario.parse import mechanisms_of, plugins_of, rules_of
from mcfl_abm.scenario.schema import Custom, Measured, Retrained, Scenario
from mcfl_abm.scenario.streams import Stream
from mcfl_abm.types import Action, Ints, Profile
from mcfl_abm.value.counts import CountValue, tabulate
from mcfl_abm.value.curves import Curve, Guarantee, Saturating, Table

if TYPE_CHECKING:
    from mcfl_abm.learning.learning_curve import LearningCurve
    from mcfl_abm.learning.trainer import Trainer


class Setting:
    """Making one checks the scenario against its data; training waits until it is needed."""

    def __init__(self, scenario: Scenario, workshop: Workshop | None = None) -> None:
        self.scenario, self.workshop = scenario, workshop or Workshop()
        owners, seed = scenario.owners, scenario.seed
        self.records = self.workshop.records(scenario.data) if scenario.data else None
        self.dataset = self.workshop.dataset(scenario) if scenario.data else None
        if self.dataset is None:
            self.sizes = population.sizes_of(owners, seed) or ()
            self.names = numbered_owners(len(self.sizes))
        else:
            self.sizes = tuple(len(rows) for rows in self.dataset.owner_rows)
            self.names = self.dataset.owner_names
            _check_model(scenario.training.model, self.dataset.classes)

        count, cap, fee = len(self.sizes), owners.max_identities, scenario.platform.identity_fee
        self.terms = [
            Terms(size, size if cap == "all" else min(size, cap), data_cost, identity_cost, fee)
            for size, data_cost, identity_cost in zip(
                self.sizes,
                population.numbers_of(owners, "data_cost", count, seed),
                population.numbers_of(owners, "identity_cost", count, seed),
                strict=True,
            )
        ]
        self.strategy_names = population.strategies_of(owners, count, seed)
        self._check_choices()

    def arms(self) -> list[tuple["Setting", str]]:
        """Each mechanism with each aggregation rule. A setting trains by the first it lists."""
        scenario, rules = self.scenario, self.scenario.training.aggregation
        variants = [self]
        for first in range(1, len(rules)):
            training = replace(scenario.training, aggregation=rules[first:] + rules[:first])
            variants.append(Setting(replace(scenario, training=training), self.workshop))
            variants[-1].curve, variants[-1].value = self.curve, self.value
        return [(variant, name) for name in scenario.platform.mechanisms for variant in variants]

    def arm_name(self, mechanism: str) -> str:
        rules = self.scenario.training.aggregation
        if len(rules) < 2:
            return short_name(mechanism)
        is_alone = len(self.scenario.platform.mechanisms) == 1
        return rules[0] if is_alone else f"{short_name(mechanism)}/{rules[0]}"

    def check(self) -> None:
        """Raise now what would be raised later, short of training."""
        for name in plugins_of(self.scenario):
            self.workshop.plugins.load(name)
        if isinstance(self.scenario.value, Curve | Custom):
            _ = self.value

    def inputs(self) -> dict[str, str]:
        """The hash of each file that the results depend on."""
        data = {self.records.name: self.records.digest} if self.records else {}
        return data | dict(map(self.workshop.plugins.digest, plugins_of(self.scenario)))

    @cached_property
    def trainer(self) -> "Trainer | None":
        return self.workshop.trainer(self.scenario) if self.dataset else None

    @cached_property
    def curve(self) -> "LearningCurve | None":
        kind = self.scenario.value
        return self.workshop.curve(self.scenario, kind) if isinstance(kind, Measured) else None

    @cached_property
    def value(self) -> CountValue | RowValue:
        kind, total = self.scenario.value, sum(self.sizes)
        if isinstance(kind, Custom):
            return custom_value(self.workshop.plugins, kind, total)
        if isinstance(kind, Retrained):
            from mcfl_abm.learning.retrained import RetrainedWorth
            from mcfl_abm.learning.trainer import Trainer

            assert self.trainer is not None and self.dataset is not None
            judge = Trainer(self.trainer.problem, self.dataset.validation_rows)
            worth = RetrainedWorth(judge, self.dataset.train_rows, kind.price)
            return RowValue(
                worth, total, kind.orders, partial(Stream.ORDERS.rng, self.scenario.seed)
            )
        return tabulate(self._closed_form, total)

    @property
    def _closed_form(self) -> Curve:
        kind = self.priced(self.curve.fit) if self.curve else self.scenario.value
        assert isinstance(kind, Curve)
        return kind

    def unchanging(self) -> "Setting":
        """The same owners responding best, in turn, under rules that do not change."""
        scenario, rational = self.scenario, copy(self)
        rational.scenario = replace(
            scenario,
            all_equilibria=False,
            owners=replace(scenario.owners, order="sequential", inertia=0.0),
            platform=replace(scenario.platform, changes=()),
        )
        rational.strategy_names = ["best"] * len(self.sizes)
        return rational

    def priced(self, gain: Saturating) -> Saturating:
        assert isinstance(self.scenario.value, Measured)
        return replace(gain, scale=gain.scale * self.scenario.value.price)

    def game(self, mechanism: str, fee: float) -> Game:
        self.check_mechanism(mechanism)
        terms = [
            own if own.identity_fee == fee else changed(own, identity_fee=fee) for own in self.terms
        ]
        if self.scenario.game == "sharing":
            return sharing_game(self.scenario, mechanism, self._closed_form.at, terms)
        charge = self.scenario.platform.net_value_cost
        if isinstance(self.value, RowValue):
            return RowGame(mechanism, self.value, terms, self.slices, charge)
        rule = self.rule(mechanism)
        return SplittingGame(OnNetValue(rule, charge) if charge else rule, self.value, terms)

    def rule(self, name: str) -> Mechanism:
        if is_plugin(name):
            return CustomMechanism(name, self.workshop.plugins.function(name))
        power = self.scenario.platform.weight_exponent
        return (
            Weighted(lambda t: t**power) if name == "shapley" and power != 1 else MECHANISMS[name]
        )

    def strategies(self) -> list[Strategy]:
        """One for each owner. A user's class gets an instance per owner, free to keep state."""
        known, plugins = built_in(self.scenario.owners, self.scenario.game), self.workshop.plugins
        return [
            known.get(name) or CustomStrategy(name, plugins.function(name))
            for name in self.strategy_names
        ]

    def slices(self, owner: int, action: Action) -> list[Ints]:
        """Consecutive slices of the owner's shuffled rows, one per identity, as positions."""
        assert self.dataset is not None and self.scenario.data is not None
        given = np.arange(sum(action))
        if self.scenario.data.split_by == "label":
            labels = self.dataset.targets[self.dataset.owner_rows[owner][given]]
            given = np.argsort(labels, kind="stable")
        return np.split(given, np.cumsum(action))[:-1] if action else []

    def clients(self, profile: Profile) -> list[Ints]:
        """The rows that each identity of this profile trains on."""
        assert self.dataset is not None
        actions = self.in_whole_rows(profile)
        return [
            rows[part]
            for owner, rows in enumerate(self.dataset.owner_rows)
            for part in self.slices(owner, actions[owner])
        ]

    def in_whole_rows(self, profile: Profile) -> Profile:
        """The sharing game's amounts are real numbers, and are rounded for training."""
        if self.scenario.game != "sharing":
            return profile
        rows = [round(sum(action)) for action in profile]
        return tuple(
            tuple(apportion(total, [1] * min(len(action), total)).tolist()) if total else ()
            for total, action in zip(rows, profile, strict=True)
        )

    def check_mechanism(self, name: str) -> None:
        if self.scenario.game == "sharing" or not is_plugin(name):
            require_choice("mechanism", name, rules_of(self.scenario.game))
        if not isinstance(self.scenario.value, Retrained):
            return
        if name not in ROW_MECHANISMS:
            raise SettingError(
                f"platform.mechanisms has {shown(short_name(name))}, which needs a value that "
                f"depends on size alone. With value.kind = 'retrained', choose among "
                f"{', '.join(ROW_MECHANISMS)}."
            )
        if name == "anonymous-shapley" and sum(self.sizes) > MAX_VALUED_SAMPLES:
            raise SettingError(
                f"platform.mechanisms has {shown(name)}, which would value {sum(self.sizes):,} "
                f"samples one by one; the limit is {MAX_VALUED_SAMPLES:,}. Lower owners.sizes."
            )

    def warnings(self) -> list[str]:
        kind, v = self.scenario.value, self.value
        found = list(self.records.warnings) if self.records else []
        found += self.curve.warnings() if self.curve else []
        found += self.dataset.warnings if self.dataset else ()
        if isinstance(v, RowValue):
            assert self.trainer is not None and self.dataset is not None
            found.append(self.dataset.validation_note)
            return found + self.trainer.warn_of_no_gain(self.dataset.train_rows)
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

    def _check_choices(self) -> None:
        owners, is_sharing = self.scenario.owners, self.scenario.game == "sharing"
        for name in set(self.strategy_names):
            if is_sharing or not is_plugin(name):
                require_choice("owners.strategy", name, built_in(owners, self.scenario.game))
        for name in mechanisms_of(self.scenario):
            self.check_mechanism(name)
            if is_sharing:  # Its premises do not depend on the curve, which may need training.
                sharing_game(self.scenario, name, np.sqrt, self.terms)
        if isinstance(owners.network, tuple):
            owner_network(owners, self.names, self.scenario.seed)
        if self.scenario.all_equilibria and not is_sharing:
            check_enumerable(tuple((own.size, own.limit) for own in self.terms))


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
