"""Closed forms of the simple rules on a value by count."""

import numpy as np

from mcfl_abm.types import Floats, Ints
from mcfl_abm.value.counts import CountValue


def marginal(sizes: Ints, v: CountValue) -> Floats:
    n = sizes.sum()
    return v[n] - v[n - sizes]


def proportional(sizes: Ints, v: CountValue) -> Floats:
    n = sizes.sum()
    return np.asarray(v[n] * sizes / n)


# The rest have the signature of `rule.OwnTotal`.


def own_marginal(sizes: Ints, counts: Ints, n: Ints, identities: Ints, v: CountValue) -> Floats:
    without = n[:, None] - np.where(counts > 0, sizes, 0)
    return np.asarray(np.einsum("ij,ij->i", v[n[:, None]] - v[without], counts))


def own_equal(sizes: Ints, counts: Ints, n: Ints, identities: Ints, v: CountValue) -> Floats:
    return np.asarray(v[n] * np.einsum("ij->i", counts) / np.maximum(identities, 1))


def own_proportional(sizes: Ints, counts: Ints, n: Ints, identities: Ints, v: CountValue) -> Floats:
    return np.asarray(v[n] * np.einsum("ij,ij->i", sizes, counts) / np.maximum(n, 1))
