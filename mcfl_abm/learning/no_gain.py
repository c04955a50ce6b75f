"""The warning for data from which a model learns nothing."""

import math

from mcfl_abm.errors import counted

_FLAT = 0.02  # Of the gain of a perfect model.


def gain_warnings(gain: float, baseline: float, scored_rows: int) -> list[str]:
    """Say so if training on all the rows gains nothing, or no more than luck could."""
    luck = 2 * math.sqrt(baseline * (1 - baseline) / scored_rows)  # Two standard errors.
    if gain > max(luck, _FLAT * (1 - baseline)):
        return []
    guess = "the best constant guess"
    if baseline:  # Only accuracy has a baseline above 0.
        guess = f"always guessing the commonest class, which is right {baseline:.1%} of the time"
    found = f"scores only {gain:.2g} above" if gain else "does no better than"
    return [
        "Little or nothing is gained from the features: on the "
        f"{counted(scored_rows, 'scored row')}, a model trained on all the data {found} {guess}. "
        "So the value and the payouts are 0 or mere noise. Check the target and the features."
    ]
