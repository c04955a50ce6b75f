"""A user's mechanism as a rule, with what it returns checked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcfl_abm.errors import InputError, shown
from mcfl_abm.mechanisms.rule import Rule
from mcfl_abm.plugins import short_name, users_code
from mcfl_abm.types import Floats, Numbers
from mcfl_abm.value.worth import Worth

LARGEST = 1e100  # Sums and squares of such figures are still finite.


def is_usable(figures: Floats) -> bool:
    return bool((np.abs(figures) <= LARGEST).all())


def guarded_rule(name: str, function: Callable[..., Any]) -> Rule:
    def pay(sizes: Numbers, v: Worth) -> Floats:
        with users_code(name):
            payouts = np.asarray(function(sizes.copy(), v), dtype=np.float64)
        if payouts.shape != sizes.shape or not is_usable(payouts):
            raise InputError(
                f"{short_name(name)} returned {shown(payouts.tolist())} for the sizes "
                f"{shown(sizes.tolist())}. It must return one finite payout per identity, "
                f"of at most {LARGEST:g}."
            )
        return payouts

    return Rule(pay, never_samples=True)
