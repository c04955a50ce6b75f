"""A setting in which some owners have been replaced by others from the same distributions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from mcfl_abm.assembly.setting import Setting
from mcfl_abm.game.holdings import most_declared
from mcfl_abm.scenario.population import PER_OWNER_KEYS, numbers_of, sizes_of, strategies_of
from mcfl_abm.scenario.schema import Distribution, Owners
from mcfl_abm.value.counts import CountValue

_OF_THE_ROWS = ("sizes", "label_noise", "feature_noise")


class Newcomers:
    """A newcomer takes an owner's place and name. What the scenario draws is drawn again for it.

    With data it also takes over that owner's rows, as there are no others.
    """

    def __init__(self, first: Setting) -> None:
        self._first = self._valued = first
        owners = first.scenario.owners
        keys = [k for k in ("sizes", *PER_OWNER_KEYS) if not (first.dataset and k in _OF_THE_ROWS)]
        drawn = [key for key in keys if isinstance(getattr(owners, key), Distribution | Mapping)]
        self._traits = {key: list(self._draw(owners, key, first.scenario.seed)) for key in drawn}

    def arrive(self, places: Collection[int], seed: int) -> Setting:
        scenario = self._first.scenario
        for key, traits in self._traits.items():
            drawn = self._draw(scenario.owners, key, seed)
            for place in places:
                traits[place] = drawn[place]
        listed = {key: tuple(traits) for key, traits in self._traits.items()}
        scenario = replace(scenario, owners=replace(scenario.owners, **listed))
        setting = Setting(scenario, self._first.workshop, self._valued)
        if "sizes" in listed and scenario.game == "splitting":
            needed = sum(own.size * most_declared(own.cheats) for own in setting.terms)
            if isinstance(known := self._valued.value, CountValue) and known.total < needed:
                setting = self._valued = Setting(scenario, self._first.workshop)
        return setting

    def _draw(self, owners: Owners, key: str, seed: int) -> Sequence[Any]:
        names = self._first.names
        if key == "sizes":
            return sizes_of(owners, seed) or ()
        if key == "strategy":
            return strategies_of(owners, names, seed)
        return numbers_of(owners, key, len(names), seed)
