"""Who bears the charge C * identities**(3/4) that Qi and Zhu's §7.1 takes off the value.

Each function gives what `own` of the identities, holding `amount` of the n samples, bear together
when C is 1. A rule that is additive in the value divides the charge as it divides the value.
"""

from collections.abc import Callable

import numpy as np

from mcfl_abm.types import Floats, Numbers

Count = Numbers | float
Charge = Callable[[Count, Count, Count, Count], Floats]


def whole_charge(identities: Count) -> Floats:
    return np.asarray(np.maximum(identities, 0) ** 0.75)


def equally(own: Count, amount: Count, identities: Count, n: Count) -> Floats:
    return np.asarray(whole_charge(identities) * own / np.maximum(identities, 1))


def marginally(own: Count, amount: Count, identities: Count, n: Count) -> Floats:
    return np.asarray(own * (whole_charge(identities) - whole_charge(identities - 1)))


def by_size(own: Count, amount: Count, identities: Count, n: Count) -> Floats:
    return np.asarray(whole_charge(identities) * amount / np.maximum(n, 1))
