"""A mechanism announced on the net value v(n) - C * identities**(3/4) of Qi and Zhu's §7.1."""

from dataclasses import dataclass

import numpy as np

from mcfl_abm.game.mechanisms import Mechanism, balanced_marginal, marginal, proportional
from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.counts import CountValue


def training_charge(constant: float, identities: Ints | int) -> Floats:
    return np.asarray(constant * np.maximum(identities, 0) ** 0.75)


@dataclass(frozen=True)
class OnNetValue:
    """Most rules are additive, so they share v as before and the charge in their own manner.

    Shapley and equal shares divide the charge equally, and so does a user's rule.
    """

    rule: Mechanism
    constant: float

    def __call__(self, sizes: Ints, v: CountValue) -> Floats:
        if self.rule is not balanced_marginal:
            return self.rule(sizes, v) - self.charge(1, sizes, len(sizes), int(sizes.sum()))
        contributions = OnNetValue(marginal, self.constant)(sizes, v)
        weights = contributions if abs(contributions.sum()) > v.rounding else sizes
        net = v[sizes.sum()] - training_charge(self.constant, len(sizes))
        return np.asarray(net * weights / weights.sum())

    def charge(
        self, own: Ints | int, amount: Ints, identities: Ints | int, n: Ints | int
    ) -> Floats:
        """What `own` of the identities, holding `amount` of the n samples, are charged together."""
        whole = training_charge(self.constant, identities)
        if self.rule is marginal:
            return own * (whole - training_charge(self.constant, identities - 1))
        if self.rule is proportional:
            return np.asarray(whole * amount / np.maximum(n, 1))
        return np.asarray(whole * own / np.maximum(identities, 1))
