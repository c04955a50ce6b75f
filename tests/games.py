"""Small games built by hand, for tests of the engine."""

import numpy as np

from mcfl_abm.game.moves import Profile
from mcfl_abm.game.situation import Situation
from mcfl_abm.game.splitting import Consortium, SplittingGame
from mcfl_abm.game.terms import Rules
from mcfl_abm.value.rows import RowValue
from mcfl_abm.value.scores import FunctionScore


def game_of(mechanism, value, terms, **rules):
    return SplittingGame(Consortium(terms, value), Rules(mechanism, **rules))


def seen_by(game, owner, actions):
    return Situation(game, owner, Profile.of(actions))


def by_quality(game_terms, quality, sampling=None):
    """Rows worth the root of their summed quality. A made-up row has none, a noisy copy its own."""
    numbered, start = [], 0
    for own in game_terms:
        real = np.asarray(quality[start : start + own.size], dtype=float)
        numbered += [np.tile(real, 5), np.zeros(4 * own.size)]
        start += own.size
    table = np.concatenate(numbered)
    return RowValue(FunctionScore(lambda weights: np.sqrt(weights @ table), len(table)), sampling)
