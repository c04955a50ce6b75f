"""The table of all coalitions, and the weights that turn their worths into a Shapley value."""

from functools import lru_cache
from math import comb

import numpy as np
from numpy.typing import NDArray

from mcfl_abm.types import Floats

Members = NDArray[np.bool_]  # (coalitions, players)


@lru_cache(maxsize=16)
def every_coalition(players: int) -> Members:
    """Row c holds the players whose bits are set in c: nobody comes first, and everybody last."""
    members = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
    members.setflags(write=False)
    return members


@lru_cache(maxsize=16)
def shapley_weights(players: int) -> Floats:
    """(coalitions, players): what the worth of each of `every_coalition` adds to each share."""
    members = every_coalition(players)
    by_size = np.array([1 / (players * comb(players - 1, k)) for k in range(players)] + [0])
    size = members.sum(1, keepdims=True)
    weights = np.where(members, by_size[size - 1], -by_size[size])
    weights.setflags(write=False)
    return weights
