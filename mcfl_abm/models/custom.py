"""Users' mechanisms, values and strategies, with what they return checked."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from mcfl_abm.errors import InputError, shown
from mcfl_abm.game.situation import Situation
from mcfl_abm.plugins import Plugins, users_code
from mcfl_abm.scenario.schema import Custom
from mcfl_abm.types import Action, Floats, Ints
from mcfl_abm.value.counts import CountValue, value_of


@dataclass(frozen=True, eq=False)
class CustomMechanism:
    name: str
    function: Any

    def __call__(self, sizes: Ints, v: CountValue) -> Floats:
        with users_code(self.name):
            payouts = np.asarray(self.function(sizes.copy(), v), dtype=np.float64)
        if payouts.shape != sizes.shape or not np.isfinite(payouts).all():
            raise InputError(
                f"{self.name} returned {shown(payouts.tolist())} for the sizes "
                f"{shown(sizes.tolist())}. It must return one finite payout per identity."
            )
        return payouts


@dataclass(frozen=True, eq=False)
class CustomStrategy:
    name: str
    function: Any

    def __call__(self, situation: Situation, rng: Generator) -> Action:
        with users_code(self.name):
            returned = self.function(situation, rng)
        try:
            action = tuple(sorted(map(int, returned), reverse=True))
            is_whole = action == tuple(sorted(returned, reverse=True))
        except (TypeError, ValueError, OverflowError):
            action, is_whole = (), False
        if not (is_whole and situation.options.terms.allows(action)):
            raise InputError(
                f"{self.name} returned {shown(returned)}. It must return at most {situation.limit} "
                f"positive whole numbers that add up to at most {situation.size}."
            )
        return action


def custom_value(plugins: Plugins, kind: Custom, total: int) -> CountValue:
    function = plugins.function(kind.kind, **kind.parameters)
    if function is plugins.load(kind.kind):
        function = partial(function, **kind.parameters)

    def guarded(n: Floats) -> Any:
        with users_code(kind.kind):
            return function(n)

    return value_of(guarded, total)
