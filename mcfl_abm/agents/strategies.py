"""How an owner chooses: each strategy maps its situation and a generator to an action."""

from collections.abc import Callable

from numpy.random import Generator

from mcfl_abm.game.situation import Situation
from mcfl_abm.game.types import Action

Strategy = Callable[[Situation, Generator], Action]


def best(situation: Situation, rng: Generator) -> Action:
    return situation.best().action


def honest(situation: Situation, rng: Generator) -> Action:
    """All its data under one identity, whatever that pays."""
    return situation.honest


STRATEGIES: dict[str, Strategy] = {"best": best, "honest": honest}
