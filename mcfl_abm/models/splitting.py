"""The splitting game as a Mesa model. One step is one round."""

from collections.abc import Callable
from typing import Any

import mesa
import numpy as np

from mcfl_abm.agents.owner import Owner
from mcfl_abm.agents.platform import Platform, Trained
from mcfl_abm.game.mechanisms import MECHANISMS
from mcfl_abm.game.types import Ints, Profile, Status
from mcfl_abm.game.welfare import Optimum, optimum
from mcfl_abm.models.setting import Setting
from mcfl_abm.scenario.files import ScenarioSource, load_scenario
from mcfl_abm.scenario.keys import require_choice
from mcfl_abm.scenario.overrides import from_keywords


def _of_owner(report: Callable[[Any], Any]) -> Callable[[mesa.Agent], Any]:
    """Mesa asks every agent; the platform's row stays empty."""
    return lambda agent: report(agent) if isinstance(agent, Owner) else None


MODEL_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "round": lambda model: model.round,
    "identities": lambda model: model.platform.settlement.identities,
    "samples": lambda model: model.platform.settlement.samples,
    "value": lambda model: model.platform.settlement.value,
    "paid": lambda model: float(model.platform.settlement.payouts.sum()),
    "max_regret": lambda model: model.max_regret,
    "status": lambda model: model.status,
}
OWNER_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "owner": lambda owner: owner.name,
    "size": lambda owner: owner.size,
    "provided": lambda owner: sum(owner.action),
    "owner_identities": lambda owner: len(owner.action),  # batch_run merges both kinds of column.
    "split": lambda owner: owner.action,
    "payout": lambda owner: owner.standing.payout,
    "cost": lambda owner: owner.standing.cost,
    "fees": lambda owner: owner.standing.fees,
    "utility": lambda owner: owner.standing.utility,
    "standalone_value": lambda owner: float(owner.model.setting.value[owner.size]),
    "regret": lambda owner: owner.standing.regret,
    "certificate": lambda owner: owner.standing.certificate,
}


class SplittingModel(mesa.Model):
    """Owners respond in turn to one mechanism, starting from honesty, until play comes to rest.

    `scenario` is a built-in name, a path or a dictionary. Any scenario key can be given as a
    keyword without its section, as in `SplittingModel(sizes=[3, 5, 2], max_identities=4)`.
    In a `mesa.batch_run` grid, vary `run_seed`: Mesa 3.5 discards `seed` and `rng` there.
    """

    def __init__(
        self,
        scenario: ScenarioSource | Setting | None = None,
        mechanism: str | None = None,
        run_seed: int | None = None,
        rng: int | None = None,
        **kwargs: Any,  # SolaraViz accepts only this name.
    ) -> None:
        self.setting = setting = _setting(scenario, run_seed if rng is None else rng, kwargs)
        super().__init__(rng=setting.scenario.seed)
        mechanism = mechanism or setting.scenario.platform.mechanisms[0]
        require_choice("mechanism", mechanism, MECHANISMS)

        rows = setting.dataset.owner_rows if setting.dataset else [None] * len(setting.sizes)
        self.owners = [
            Owner(self, index, *traits)
            for index, traits in enumerate(
                zip(setting.names, setting.sizes, setting.strategies, rows, strict=True)
            )
        ]
        self.platform = Platform(self, setting.scenario.training, setting.trainer)
        # Mesa 3.3 keys its id counters by model, which would keep every model alive.
        getattr(mesa.Agent, "_ids", {}).pop(self, None)

        self.datacollector = mesa.DataCollector(
            MODEL_REPORTERS, {name: _of_owner(report) for name, report in OWNER_REPORTERS.items()}
        )
        self.round = 0
        self.status: Status | None = None
        self.honest_profile = self.profile
        self._seen: dict[Profile, int] = {}
        self.platform.announce(mechanism, setting.game(mechanism))
        self._close_round()

    @property
    def profile(self) -> Profile:
        return tuple(owner.action for owner in self.owners)

    @property
    def max_regret(self) -> float:
        return max(owner.standing.regret for owner in self.owners)

    def step(self) -> None:
        if self.status is not None:
            # One idle step after rest: batch_run in Mesa 3.3 drops the last step's data.
            self.running = False
            self.datacollector.collect(self)
            return
        self.round += 1
        for owner in self.owners:
            owner.step()
            owner.advance()
        self._close_round()

    def play(self) -> None:
        """Step until play has ended."""
        while self.status is None:
            self.step()

    def clients(self, profile: Profile) -> list[Ints]:
        """The rows that each identity of this profile trains on."""
        dataset, options = self.setting.dataset, self.setting.scenario.data
        assert dataset is not None and options is not None
        sort_by = dataset.targets if options.split_by == "label" else None
        pairs = zip(self.owners, profile, strict=True)
        return [rows for owner, action in pairs for rows in owner.clients(action, sort_by)]

    def train(self, profile: Profile | None = None) -> Trained:
        """Have the platform train on a profile, by default the current one."""
        profile = self.profile if profile is None else profile
        if self.setting.dataset is None:
            return self.platform.count_syncs(sum(map(len, profile)))
        return self.platform.train(self.clients(profile))

    def optimum(self) -> Optimum | None:
        """A planner's choice. Where counts are measured, any coalition is given the honest one."""
        scenario, owners = self.setting.scenario, len(self.owners)
        honest = self.train(self.honest_profile)
        if honest.n_sync is None:
            return None
        if honest.scan is None:
            counts = [self.platform.count_syncs(members).n_sync for members in range(owners + 1)]
        else:
            counts = [0, *[honest.n_sync] * owners]
        bills = scenario.platform.sync_cost * np.array(counts, dtype=float)
        return optimum(self.setting.value, self.setting.terms, bills)

    def _close_round(self) -> None:
        self.platform.pay(self.owners)
        self.status = self._ending()
        self.datacollector.collect(self)

    def _ending(self) -> Status | None:
        first_seen = self._seen.setdefault(self.profile, self.round)
        if self.max_regret == 0:
            return "equilibrium"
        if first_seen < self.round:
            return "stalled" if first_seen == self.round - 1 else "cycle"
        return "max_rounds" if self.round >= self.setting.scenario.max_rounds else None


def _setting(
    scenario: ScenarioSource | Setting | None, seed: object, keywords: dict[str, Any]
) -> Setting:
    if isinstance(scenario, Setting):
        return scenario
    seed = keywords.get("seed") if seed is None else seed
    if isinstance(seed, str) and seed.strip().isdecimal():  # As SolaraViz's text box gives it.
        seed = int(seed)
    overrides = from_keywords({**keywords, "seed": seed})
    overrides = {key: value for key, value in overrides.items() if value is not None}
    return Setting(load_scenario({} if scenario is None else scenario, overrides))
