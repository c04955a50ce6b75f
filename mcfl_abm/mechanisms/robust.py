"""A Shapley value that docks identities for the rows that they have in common."""

import numpy as np

from mcfl_abm.mechanisms.rule import Mechanism
from mcfl_abm.mechanisms.shapley import classic_shapley
from mcfl_abm.types import Floats, Numbers
from mcfl_abm.value.worth import Submission, Worth


def robust_shapley(sizes: Numbers, v: Worth, shapley: Mechanism = classic_shapley) -> Floats:
    """Halve a payout for each full copy of an identity (Agarwal, Dahleh and Sarkar 2019)."""
    return shapley(sizes, v) * kept_shares(v.submission)


def kept_shares(submission: Submission) -> Floats:
    """(identities,): 2 ** -(the sum of an identity's similarity to each of the others).

    Two identities' similarity is the rows that they have in common over the rows in either.
    """
    from scipy.sparse import csr_array

    distinct = [np.unique(bag.rows) for bag in submission.bags]
    lengths = np.array([len(rows) for rows in distinct])
    holds = csr_array((np.ones(lengths.sum()), np.concatenate(distinct), [0, *np.cumsum(lengths)]))
    common = (holds @ holds.T).tocoo()
    similarity = common.data / (lengths[common.row] + lengths[common.col] - common.data)
    return np.exp2(1 - np.bincount(common.row, similarity))  # The 1 is its likeness to itself.
