"""`shares`: the payouts of one profile, with the caller's input checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcfl_abm.errors import InputError, shown
from mcfl_abm.game.curves import Curve
from mcfl_abm.game.mechanisms import MECHANISMS
from mcfl_abm.game.types import Floats, Ints
from mcfl_abm.game.value import MAX_SAMPLES, Value, sample_counts, tabulate
from mcfl_abm.scenario.keys import require_choice
from mcfl_abm.scenario.overrides import parse_value_words
from mcfl_abm.scenario.parse import parse_value

ValueLike = str | Callable[[Any], Any] | ArrayLike


def shares(sizes: ArrayLike, value: ValueLike = "power", mechanism: str = "shapley") -> Floats:
    """Return each identity's payout.

    `value` is a vectorised function of the sample count, an array v[0..N], or a kind such as
    "power:exponent=0.3". It must give v(0) = 0.
    """
    return payouts_and_value(sizes, value, mechanism)[0]


def payouts_and_value(sizes: ArrayLike, value: ValueLike, mechanism: str) -> tuple[Floats, float]:
    require_choice("mechanism", mechanism, MECHANISMS)
    whole = _checked_sizes(sizes)
    v = _tabulated(value, max(1, int(whole.sum())))
    if len(whole) == 0:
        return np.zeros(0), 0.0
    return MECHANISMS[mechanism](whole, v), float(v[whole.sum()])


def _checked_sizes(sizes: ArrayLike) -> Ints:
    try:
        numbers = np.asarray(sizes)
        is_list = numbers.ndim == 1 and numbers.dtype.kind in "iuf"
    except ValueError:
        is_list = False
    if not is_list or not ((numbers >= 1) & (numbers <= MAX_SAMPLES) & (numbers % 1 == 0)).all():
        raise InputError(
            f"sizes is {shown(sizes)}, but it must be a list of whole numbers "
            f"from 1 to {MAX_SAMPLES:,}, one per identity."
        )
    return numbers.astype(np.int64)


def _tabulated(value: ValueLike, total: int) -> Value:
    if isinstance(value, str):
        kind = parse_value(parse_value_words(value))
        if not isinstance(kind, Curve):
            raise InputError(f"The value {shown(value)} needs data. Use it in a scenario instead.")
        return tabulate(kind, total)
    counts = sample_counts(total)
    try:
        with np.errstate(all="ignore"):
            table = np.array(value(counts) if callable(value) else value, dtype=np.float64)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"value gave no numbers ({error}). Give an array v[0..N], or a function that takes "
            "an array of sample counts, such as numpy.sqrt."
        ) from error
    if table.ndim != 1 or len(table) <= total:
        raise InputError(
            f"value has shape {table.shape}, but these sizes need v[0..{total}]. "
            f"Give at least {total + 1:,} numbers."
        )
    return Value(table[: total + 1])
