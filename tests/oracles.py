"""Literal definitions, as slow and plain as possible. They share no code with the product."""

from itertools import combinations, permutations, product
from math import factorial

import numpy as np


def subsets(items):
    return [chosen for size in range(len(items) + 1) for chosen in combinations(items, size)]


def multi_choice_shapley(sizes, v, alpha=lambda level: level):
    """Hsiao and Raghavan's value, term by term."""
    shares = np.zeros(len(sizes))
    for levels in product(*(range(size + 1) for size in sizes)):
        norm = sum(map(alpha, levels))
        for k in (k for k, level in enumerate(levels) if level):
            unfinished = [r for r in range(len(sizes)) if r != k and levels[r] < sizes[r]]
            weight = sum(
                (-1) ** len(raised)
                * alpha(levels[k])
                / (norm + sum(alpha(levels[r] + 1) - alpha(levels[r]) for r in raised))
                for raised in subsets(unfinished)
            )
            shares[k] += weight * (v[sum(levels)] - v[sum(levels) - 1])
    return shares


def shapley_of(players, worth):
    """The mean marginal contribution over every order of arrival."""
    shares = np.zeros(players)
    for order in permutations(range(players)):
        for place, k in enumerate(order):
            shares[k] += worth(order[: place + 1]) - worth(order[:place])
    return shares / factorial(players)


def classic_shapley(sizes, v):
    return shapley_of(len(sizes), lambda members: v[sum(sizes[k] for k in members)])


def marginal(sizes, v):
    return np.array([v[sum(sizes)] - v[sum(sizes) - size] for size in sizes])


def equal(sizes, v):
    return np.array([v[sum(sizes)] / len(sizes) for _ in sizes])


def proportional(sizes, v):
    return np.array([v[sum(sizes)] * size / sum(sizes) for size in sizes])


def balanced_marginal(sizes, v):
    """Those whose contribution has the sign of the whole share it; failing them, all by size."""
    whole = v[sum(sizes)]
    claims = np.array([max(gain * np.sign(whole), 0) for gain in marginal(sizes, v)])
    return whole * claims / claims.sum() if claims.sum() > 1e-13 else proportional(sizes, v)


def anonymous_shapley(sizes, v):
    """Every sample is a player, and the k-th to arrive adds v(k) - v(k - 1)."""
    n = sum(sizes)
    return np.array(sizes) * np.mean([v[k] - v[k - 1] for k in range(1, n + 1)])


MECHANISMS = {
    "shapley": multi_choice_shapley,
    "classic-shapley": classic_shapley,
    "marginal": marginal,
    "balanced-marginal": balanced_marginal,
    "anonymous-shapley": anonymous_shapley,
    "equal": equal,
    "proportional": proportional,
}


def actions(size, limit):
    """Every multiset of at most `limit` positive sizes that add up to at most `size`."""
    found = frontier = {()}
    for _ in range(limit):
        frontier = {
            tuple(sorted((*action, part), reverse=True))
            for action in frontier
            for part in range(1, size - sum(action) + 1)
        }
        found = found | frontier
    return sorted(found)


def utility(shares, action, rivals, v, data_cost=0.0, identity_cost=0.0, fee=0.0):
    if not action:
        return 0.0
    payout = shares([*action, *rivals], v)[: len(action)].sum()
    return payout - data_cost * sum(action) - identity_cost * (len(action) - 1) - fee * len(action)


def best_response(utilities, current):
    """Ties: the current action, else fewer identities, else more data, else the more even."""
    most = max(utilities.values())
    tied = [action for action, u in utilities.items() if u >= most - 1e-9 * abs(most) - 1e-13]
    if current in tied:
        return current
    return min(tied, key=lambda action: (len(action), -sum(action), action[:1]))
