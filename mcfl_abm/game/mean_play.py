"""How far play, taken over many rounds, is from an equilibrium among the moves of the menus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from numpy.random import Generator

from mcfl_abm.game.moves import Move, Profile
from mcfl_abm.game.protocol import Game
from mcfl_abm.progress import Pace
from mcfl_abm.types import Floats

Played = Sequence[tuple[Move, ...]]
"""The owners' moves in each of some rounds."""

NEAR = 0.05
"""A gain is small if it is at most this share of the gap between the best move and the worst."""


@dataclass(frozen=True)
class Gains:
    """What each owner would gain by always making one move of its menu, the best such."""

    gains: Floats  # (owners,), never below 0.
    stakes: Floats  # (owners,): that move's mean utility less the worst one's.
    error: float  # The standard error of their sum; 0 where every profile was weighed.
    rounding: float

    @property
    def are_small(self) -> bool:
        return bool((self.gains <= NEAR * self.stakes + self.rounding).all())


def as_played(game: Game, played: Played, most: int, rng: Generator) -> Gains:
    """Against the moves as they came together. No gains: a coarse correlated equilibrium."""
    if len(counts := Counter(played)) <= most:
        return _gains(game, counts)
    return _gains(game, Counter(played[at] for at in _spread(len(played), most, rng)), most)


def mixed_apart(game: Game, played: Played, most: int, rng: Generator) -> Gains:
    """If each drew on its own, as often as it made each move. The gains add up to NashConv.

    Beyond `most` profiles, so many are drawn.
    """
    tallies = [Counter(own) for own in zip(*played, strict=True)]
    if prod(map(len, tallies)) <= most:
        shares = [[count / len(played) for count in own.values()] for own in tallies]
        return _gains(game, dict(zip(product(*tallies), map(prod, product(*shares)), strict=True)))
    listed = (list(own.elements()) for own in tallies)
    drawn = [[own[at] for at in _spread(len(played), most, rng)] for own in listed]
    return _gains(game, Counter(zip(*drawn, strict=True)), most)


def _spread(count: int, draws: int, rng: Generator) -> list[int]:
    """Places below `count`, one from each of so many equal stretches, shuffled."""
    places = (rng.permutation(draws) + rng.random(draws)) * count / draws
    return list(map(int, places))


def _gains(game: Game, weighted: Mapping[tuple[Move, ...], float], draws: int = 0) -> Gains:
    """`draws`: how many profiles were drawn, if these are a sample."""
    weights = np.array(list(weighted.values())) / sum(weighted.values())
    pace = Pace("weighing the mean play", len(weights))
    rows: list[list[Floats]] = [[] for _ in game.terms]  # For each owner: (profiles, menu).
    for profile in map(Profile, weighted):
        for owner, earned in enumerate(game.settle(profile).utilities):
            rows[owner].append(game.menu_utilities(owner, profile) - earned)
        pace.advance()
    means = [weights @ np.array(own) for own in rows]
    gains, stakes = np.array([(max(own.max(), 0), np.ptp(own)) for own in means]).T
    rounding = 16 * game.rounding
    totals = sum(np.array(own)[:, mean.argmax()] for own, mean in zip(rows, means, strict=True))
    variance = weights @ (totals - weights @ totals) ** 2
    error = float(np.sqrt(variance / (draws - 1))) if draws else 0.0
    return Gains(gains * (gains > rounding), stakes, error, rounding)
