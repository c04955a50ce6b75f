"""The splitting game as a Mesa model. One step is one round."""

import inspect
from functools import cached_property
from typing import Annotated, Any

import mesa
from mesa.discrete_space import Network
from msgspec import Meta

from mcfl_abm.agents.owner import Owner
from mcfl_abm.agents.platform import Platform, Trained
from mcfl_abm.agents.strategies import CONTENT_WITHOUT_REGRET
from mcfl_abm.errors import InputError, shown
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.response_graph import Equilibria, all_equilibria
from mcfl_abm.models.custom import CustomStrategy
from mcfl_abm.models.networks import owner_network
from mcfl_abm.models.reporters import new_collector
from mcfl_abm.models.setting import Setting
from mcfl_abm.scenario.files import ScenarioSource, load_scenario
from mcfl_abm.scenario.keys import key_types, read_value
from mcfl_abm.scenario.overrides import from_keywords
from mcfl_abm.scenario.schema import Count
from mcfl_abm.scenario.schema import Platform as PlatformKeys
from mcfl_abm.types import Profile, Status
from mcfl_abm.value.curves import Positive

_SIZES = Annotated[tuple[tuple[Count, ...], ...], Meta(title="lists of whole numbers above 0")]
_AMOUNTS = Annotated[tuple[tuple[Positive, ...], ...], Meta(title="lists of numbers above 0")]


class SplittingModel(mesa.Model):
    """Owners respond in turn to one mechanism, starting from honesty, until play comes to rest.

    `scenario` is a built-in name, a path or a dictionary. Any scenario key can be given as a
    keyword without its section, as in `SplittingModel(sizes=[3, 5, 2], max_identities=4)`.
    In a `mesa.batch_run` grid, vary `run_seed`: Mesa 3.5 discards `seed` and `rng` there.
    """

    _game = "splitting"

    def __init__(
        self,
        scenario: ScenarioSource | Setting | None = None,
        mechanism: str | None = None,
        run_seed: int | None = None,
        rng: int | None = None,
        **kwargs: Any,  # SolaraViz accepts only this name.
    ) -> None:
        self.setting = setting = _setting(
            scenario, self._game, run_seed if rng is None else rng, kwargs
        )
        if (game := setting.scenario.game) != self._game:
            raise InputError(f"This scenario is a {game} game. Use {game.capitalize()}Model.")
        super().__init__(rng=setting.scenario.seed)
        mechanism = mechanism or setting.scenario.platform.mechanisms[0]

        rows = setting.dataset.owner_rows if setting.dataset else [None] * len(setting.sizes)
        self.owners = [
            Owner(self, index, *traits, starts_out=game == "sharing")
            for index, traits in enumerate(
                zip(setting.names, setting.sizes, setting.strategies(), rows, strict=True)
            )
        ]
        self.platform = Platform(self, setting.scenario, setting.trainer, mechanism)
        # Mesa 3.3 keys its id counters by model, which would keep every model alive.
        getattr(mesa.Agent, "_ids", {}).pop(self, None)

        self.datacollector = new_collector()
        self.round = 0
        self.status: Status | None = None
        self.honest_profile: Profile = tuple((size,) for size in setting.sizes)
        self._seen: set[Profile] = set()  # Since the last random draw or change of rules.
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

    @cached_property
    def network(self) -> Network:
        """Mesa's space of who sees whom. The owners are placed in it when it is first asked for."""
        scenario = self.setting.scenario
        graph = owner_network(scenario.owners, self.setting.names, scenario.seed)
        network = Network(graph, capacity=1, random=self.random)
        for owner in self.owners:
            owner.cell = network[owner.index]
        return network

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
        self.platform.changes += read_value("change", [change], key_types(PlatformKeys)["changes"])
        self.status, self.running = None, True

    def play(self) -> None:
        """Step until play has ended."""
        while self.status is None:
            self.step()

    def train(self, profile: Profile | None = None) -> Trained:
        """Have the platform train on a profile, by default the current one."""
        given = self.profile if profile is None else _checked_profile(profile, self.setting)
        return self._train(given)

    def equilibria(self) -> Equilibria:
        """List every profile of a small game under the rules now in force; see `Equilibria`."""
        is_free = self.platform.bill(1, 1) == 0

        def welfare(profile: Profile, surplus: float) -> float:
            trained = Trained(0) if is_free else self._train(profile)
            syncs = trained.n_sync or len(trained.schedule)
            return surplus - self.platform.bill(syncs, sum(map(len, profile)))

        return all_equilibria(self.platform.game, welfare)

    def _train(self, profile: Profile) -> Trained:
        profile = self.setting.in_whole_rows(profile)
        if self.setting.dataset is None:
            return self.platform.count_syncs(sum(map(len, profile)))
        clients, trainer = self.setting.clients(profile), self.platform.trainer
        if trainer and clients and self.platform.settings.aggregation:
            names = [o.name for o, action in zip(self.owners, profile, strict=True) for _ in action]
            trainer.check_utility_bound(clients, names)
        return self.platform.train(clients)

    def _announce_changes(self) -> None:
        for change in self.platform.changes:
            if change.round == self.round:
                mechanism = change.mechanism or self.platform.mechanism
                fee = change.identity_fee
                fee = self.platform.identity_fee if fee is None else fee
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
        if any(change.round > self.round for change in self.platform.changes):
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


def _checked_profile(profile: Any, setting: Setting) -> Profile:
    """The cap on identities does not apply: one may ask what more of them would take."""
    kind = _AMOUNTS if setting.scenario.game == "sharing" else _SIZES
    actions: Profile = read_value("profile", profile, kind)
    if len(actions) != len(setting.terms) or not all(map(Terms.holds, setting.terms, actions)):
        raise InputError(
            f"profile is {shown(profile)}. Give one list of sizes per owner, "
            f"within the samples that each holds: {shown(setting.sizes)}."
        )
    return actions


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
