"""Where Qi and Zhu's results narrow a best response, once their premises are checked on v."""

import numpy as np

from mcfl_abm.game.costs import Terms
from mcfl_abm.game.mechanisms import Mechanism, equal, marginal, proportional, shapley
from mcfl_abm.game.splits import Splits, even, whole
from mcfl_abm.value.counts import CountValue


def gives_everything(mechanism: Mechanism, v: CountValue, terms: Terms) -> bool:
    """Whether an owner who takes part can do no better than to give all its data."""
    if terms.data_cost > 0 or not v.increasing:
        return False
    return mechanism in (equal, proportional) or (mechanism in (shapley, marginal) and v.concave)


def settled_candidates(mechanism: Mechanism, v: CountValue, terms: Terms) -> Splits | None:
    """Return actions among which a best one is proved to lie, or None if no result applies."""
    everything = gives_everything(mechanism, v, terms)

    # Proposition 19.2 and Theorem 4.5: a second identity gains nothing.
    if mechanism is proportional or (mechanism is marginal and v.increasing and v.concave):
        return whole(np.array([0, terms.size]) if everything else np.arange(terms.size + 1))

    # Proposition 19.1 and Corollary 4.4.1: every further identity gains, unless nobody else plays.
    splits_fully = mechanism is equal or (
        mechanism is shapley and v.strictly_concave and terms.limit == terms.size
    )
    if splits_fully and everything and terms.identity_cost == terms.identity_fee == 0:
        return even(np.array([terms.size, terms.size]), np.array([1, terms.limit]))
    return None
