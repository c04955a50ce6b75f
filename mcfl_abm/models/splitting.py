"""The splitting game as a Mesa model. One step is one round."""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Any

import mesa
import numpy as np
from mesa.discrete_space import Network
from msgspec.structs import replace

from mcfl_abm.agents.owner import Owner
from mcfl_abm.agents.platform import Platform, Trained
from mcfl_abm.agents.strategies import CONTENT_WITHOUT_REGRET
from mcfl_abm.errors import InputError
from mcfl_abm.game.response_graph import Equilibria, all_equilibria
from mcfl_abm.game.types import Action, Ints, Profile, Status
from mcfl_abm.game.value import Value
from mcfl_abm.game.welfare import Optimum, optimum
from mcfl_abm.models.custom import CustomStrategy
from mcfl_abm.models.networks import owner_network
from mcfl_abm.models.setting import Setting
from mcfl_abm.plugins import short_name
from mcfl_abm.scenario.files import ScenarioSource, load_scenario
from mcfl_abm.scenario.keys import key_types, read_value
from mcfl_abm.scenario.overrides import from_keywords
from mcfl_abm.scenario.schema import Platform as PlatformKeys
from mcfl_abm.scenario.schema import Scenario


def _of_owner(report: Callable[[Any], Any]) -> Callable[[mesa.Agent], Any]:
    """Mesa asks every agent; the platform's row stays empty."""
    return lambda agent: report(agent) if isinstance(agent, Owner) else None


MODEL_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "round": lambda model: model.round,
    "announced": lambda model: short_name(model.platform.mechanism),
    "fee": lambda model: model.platform.identity_fee,
    "identities": lambda model: model.platform.settlement.identities,
    "samples": lambda model: model.platform.settlement.samples,
    "value": lambda model: model.platform.settlement.value,
    "paid": lambda model: float(model.platform.settlement.payouts.sum()),
    "max_regret": lambda model: model.max_regret,
    "status": lambda model: model.status,
}
OWNER_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "owner": lambda owner: owner.name,
    "owner_strategy": lambda owner: short_name(owner.model.setting.strategy_names[owner.index]),
    "size": lambda owner: owner.size,
    "provided": lambda owner: sum(owner.action),
    "owner_identities": lambda owner: len(owner.action),  # batch_run merges both kinds of column.
    "split": lambda owner: owner.action,
    "payout": lambda owner: owner.standing.payout,
    "payout_error": lambda owner: owner.standing.payout_error,
    "cost": lambda owner: owner.standing.cost,
    "fees": lambda owner: owner.standing.fees,
    "accuracy": lambda owner: owner.standing.accuracy,
    "utility": lambda owner: owner.standing.utility,
    "standalone_value": lambda owner: owner.model.platform.game.standalone(owner.index),
    "regret": lambda owner: owner.standing.regret,
    "certificate": lambda owner: owner.standing.certificate,
}


class SplittingModel(mesa.Model):
    """Owners respond in turn to one mechanism, starting from honesty, until play comes to rest.

    `scenario` is a built-in name, a path or a dictionary. Any scenario key can be given as a
    keyword without its section, as in `SplittingModel(sizes=[3, 5, 2], max_identities=4)`.
    In a `mesa.batch_run` grid, vary `run_seed`: Mesa 3.5 discards `seed` and `rng` there.
    """

    game_name = "splitting"

    def __init__(
        self,
        scenario: ScenarioSource | Setting | None = None,
        mechanism: str | None = None,
        run_seed: int | None = None,
        rng: int | None = None,
        **kwargs: Any,  # SolaraViz accepts only this name.
    ) -> None:
        self.setting = setting = _setting(
            scenario, self.game_name, run_seed if rng is None else rng, kwargs
        )
        if (game := setting.scenario.game) != self.game_name:
            raise InputError(f"This scenario is a {game} game. Use {game.capitalize()}Model.")
        super().__init__(rng=setting.scenario.seed)
        mechanism = mechanism or setting.scenario.platform.mechanisms[0]

        rows = setting.dataset.owner_rows if setting.dataset else [None] * len(setting.sizes)
        self.owners = [
            Owner(self, index, *traits)
            for index, traits in enumerate(
                zip(setting.names, setting.sizes, setting.strategies(), rows, strict=True)
            )
        ]
        self.platform = Platform(self, setting.scenario, setting.trainer)
        # Mesa 3.3 keys its id counters by model, which would keep every model alive.
        getattr(mesa.Agent, "_ids", {}).pop(self, None)

        self.datacollector = mesa.DataCollector(
            MODEL_REPORTERS, {name: _of_owner(report) for name, report in OWNER_REPORTERS.items()}
        )
        self.round = 0
        self.status: Status | None = None
        self.honest_profile: Profile = tuple((size,) for size in setting.sizes)
        self._seen: set[Profile] = set()  # Since the last random draw or change of rules.
        self._changes = list(setting.scenario.platform.changes)
        self._first_mechanism, self._has_network = mechanism, False
        self._is_settled = False  # Whether nobody wanted to move in the last round.
        fee = setting.scenario.platform.identity_fee
        self.platform.announce(mechanism, setting.game(mechanism, fee))
        self._close_round()

    @property
    def profile(self) -> Profile:
        return tuple(owner.action for owner in self.owners)

    @property
    def max_regret(self) -> float:
        return max(owner.standing.regret for owner in self.owners)

    @property
    def labels(self) -> dict[str, str]:
        """The arm is named after the first mechanism, whichever is in force by now."""
        arm = self.setting.arm_name(self._first_mechanism)
        return {"arm": arm, "mechanism": short_name(self.platform.mechanism)}

    def opening(self, size: int) -> Action:
        """What an owner of this size does before the first round."""
        return (size,)

    def as_scenario(self) -> Scenario:
        """The scenario that repeats this play, with any changes of rule made along the way."""
        scenario = self.setting.scenario
        platform = replace(
            scenario.platform, mechanisms=(self._first_mechanism,), changes=tuple(self._changes)
        )
        last = max([scenario.max_rounds, *(change.round for change in self._changes)])
        training = replace(scenario.training, aggregation=scenario.training.aggregation[:1])
        return replace(scenario, platform=platform, training=training, max_rounds=last)

    def snapshot(self) -> "SplittingModel":
        """A copy to train on and sum up while this model plays on. It must not be stepped."""
        still = copy(self)
        still.platform, still.owners = copy(self.platform), [copy(owner) for owner in self.owners]
        return still

    def step(self) -> None:
        if self.status is not None:
            # One idle step after rest: batch_run in Mesa 3.3 drops the last step's data.
            self.running = False
            self.datacollector.collect(self)
            return
        self.round += 1
        self._announce_changes()
        self._take_turns()
        self._close_round()

    def change_rules(self, mechanism: str | None = None, identity_fee: float | None = None) -> None:
        """Announce another mechanism or fee from the next round on, even if play had ended."""
        change = {"round": self.round + 1, "mechanism": mechanism, "identity_fee": identity_fee}
        self.setting.check_mechanism(mechanism or self.platform.mechanism)
        self._changes += read_value("change", [change], key_types(PlatformKeys)["changes"])
        self.status, self.running = None, True

    def play(self) -> None:
        """Step until play has ended."""
        while self.status is None:
            self.step()

    def connect_owners(self) -> None:
        """Place the owners in Mesa's network space. That waits until somebody looks around."""
        if not self._has_network:
            scenario = self.setting.scenario
            graph = owner_network(scenario.owners, self.setting.names, scenario.seed)
            self.network, self._has_network = Network(graph, capacity=1, random=self.random), True
            for owner in self.owners:
                owner.cell = self.network[owner.index]

    def clients(self, profile: Profile) -> list[Ints]:
        """The rows that each identity of this profile trains on."""
        assert self.setting.dataset is not None
        return [
            rows[part]
            for owner, rows in enumerate(self.setting.dataset.owner_rows)
            for part in self.setting.slices(owner, profile[owner])
        ]

    def train(self, profile: Profile | None = None) -> Trained:
        """Have the platform train on a profile, by default the current one."""
        profile = self.profile if profile is None else profile
        if self.setting.dataset is None:
            return self.platform.count_syncs(sum(map(len, profile)))
        clients, trainer = self.clients(profile), self.platform.trainer
        if trainer and clients and self.platform.settings.aggregation:
            names = [o.name for o, action in zip(self.owners, profile, strict=True) for _ in action]
            trainer.check_utility_bound(clients, names)
        return self.platform.train(clients)

    def optimum(self) -> Optimum | None:
        """A planner's choice. Where counts are measured, any coalition is given the honest one."""
        owners = len(self.owners)
        honest = self.train(self.honest_profile)
        if honest.n_sync is None or not isinstance(self.setting.value, Value):
            return None
        if honest.scan is None:
            counts = [self.platform.count_syncs(members).n_sync for members in range(owners + 1)]
        else:
            counts = [0, *[honest.n_sync] * owners]
        bills = np.array([self.platform.bill(n or 0, members) for members, n in enumerate(counts)])
        return optimum(self.setting.value, self.setting.terms, bills)

    def equilibria(self) -> Equilibria:
        """List every profile of a small game under the rules now in force; see `Equilibria`."""
        is_free = self.platform.bill(1, 1) == 0

        def welfare(profile: Profile, surplus: float) -> float:
            trained = Trained(0) if is_free else self.train(profile)
            syncs = trained.n_sync or len(trained.schedule)
            return surplus - self.platform.bill(syncs, sum(map(len, profile)))

        return all_equilibria(self.platform.game, welfare)

    def _announce_changes(self) -> None:
        for change in self._changes:
            if change.round == self.round:
                mechanism = change.mechanism or self.platform.mechanism
                fee = (
                    self.platform.identity_fee
                    if change.identity_fee is None
                    else change.identity_fee
                )
                self.platform.announce(mechanism, self.setting.game(mechanism, fee))
                self._seen.clear()

    def _take_turns(self) -> None:
        rules, turns = self.setting.scenario.owners, self.owners
        if rules.order == "random":
            turns = [turns[index] for index in self.rng.permutation(len(turns))]
        is_asleep = self.rng.random(len(turns)) < rules.inertia if rules.inertia else None
        before, self._is_settled = self.rng.bit_generator.state, True
        for owner in turns:
            owner.step()
            self._is_settled &= owner.planned == owner.action
            if is_asleep is not None and is_asleep[owner.index]:
                owner.planned = owner.action
            if rules.order != "simultaneous":
                owner.advance()
        for owner in turns:
            owner.advance()

        # Chance, or a strategy that may have a memory, can still lead anywhere.
        is_open = before != self.rng.bit_generator.state or any(map(_has_memory, turns))
        self._is_settled &= not is_open
        if is_open or rules.order == "random" or rules.inertia:
            self._seen.clear()

    def _close_round(self) -> None:
        self.platform.pay(self.owners)
        self.status = self._ending()
        self._seen.add(self.profile)
        self.datacollector.collect(self)

    def _ending(self) -> Status | None:
        if any(change.round > self.round for change in self._changes):
            return None
        is_last = self.round >= self.setting.scenario.max_rounds
        is_content = set(self.setting.strategy_names).issubset(CONTENT_WITHOUT_REGRET)
        if self.max_regret == 0 and (is_content or self._is_settled or is_last):
            return "equilibrium"
        if self._is_settled:
            return "stalled"
        if self.profile in self._seen:
            return "cycle"
        return "max_rounds" if is_last else None


def _has_memory(owner: Owner) -> bool:
    strategy = owner.strategy
    return isinstance(strategy, CustomStrategy) and not inspect.isfunction(strategy.function)


def _setting(
    scenario: ScenarioSource | Setting | None, game: str, seed: object, keywords: dict[str, Any]
) -> Setting:
    if isinstance(scenario, Setting):
        return scenario
    seed = keywords.get("seed") if seed is None else seed
    if isinstance(seed, str) and seed.strip().isdecimal():  # As SolaraViz's text box gives it.
        seed = int(seed)
    overrides = from_keywords({**keywords, "seed": seed})
    overrides = {key: value for key, value in overrides.items() if value is not None}
    return Setting(load_scenario({"game": game} if scenario is None else scenario, overrides))
