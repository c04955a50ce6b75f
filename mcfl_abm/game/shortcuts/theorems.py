"""Where Qi and Zhu's results narrow a best response, once their premises are checked on v."""

import numpy as np

from mcfl_abm.game.splits import Splits, even, whole
from mcfl_abm.game.terms import Terms
from mcfl_abm.mechanisms.rule import Proved
from mcfl_abm.value.counts import CountValue


def gives_everything(proved: Proved, v: CountValue, terms: Terms) -> bool:
    """Whether an owner who takes part can do no better than to give all its data."""
    return terms.data_cost == 0 and proved.more_data_pays(v)


def settled_candidates(proved: Proved, v: CountValue, terms: Terms) -> Splits | None:
    """Return actions among which a best one is proved to lie, or None if no result applies."""
    everything = gives_everything(proved, v, terms)
    if proved.splitting_never_pays(v):
        return whole(np.array([0, terms.size]) if everything else np.arange(terms.size + 1))

    is_free = terms.identity_cost == terms.identity_fee == terms.expected_fine == 0
    if everything and is_free and proved.every_split_pays(v, terms.most_parts == terms.size):
        # With no rival, splitting gains nothing, and the tie goes to one identity.
        return even(np.array([terms.size, terms.size]), np.array([1, terms.most_parts]))
    return None
