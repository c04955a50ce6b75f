"""Properties that any mechanism may have, each as a check on one small game."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mcfl_abm.studies.claims.trials import TOLERANCE, Trial

Check = Callable[[Trial], bool | None]


def same(first: ArrayLike, second: ArrayLike) -> bool:
    return bool(np.abs(np.subtract(first, second)).max() <= TOLERANCE)


def unpaid(trial: Trial) -> float:
    return trial.worth - float(trial.shares().sum())


def budget_balance(trial: Trial) -> bool:
    return same(unpaid(trial), 0)


def full_participation(trial: Trial) -> bool:
    """No smaller amount, staying out included, pays more."""
    size, *rivals = trial.sizes
    less = [0, *(trial.shares([amount, *rivals])[0] for amount in range(1, size))]
    return bool(trial.shares()[0] >= max(less) - TOLERANCE)


def split_proof(trial: Trial) -> bool:
    return bool(trial.splitting_gains().max() <= TOLERANCE)


def merge_proof(trial: Trial) -> bool:
    return bool(trial.splitting_gains().min() >= -TOLERANCE)


def symmetry(trial: Trial) -> bool:
    """Payouts follow sizes and not places, so equal sizes are paid alike."""
    shares, sizes = trial.shares(), np.array(trial.sizes)
    alike = all(same(shares[sizes == size], shares[sizes == size][0]) for size in sizes)
    return alike and same(trial.shares(trial.sizes[::-1])[::-1], shares)


def additivity(trial: Trial) -> bool:
    other = np.square(trial.gains)  # Another value function of the same shape.
    second, both = (replace(trial, gains=tuple(gains)) for gains in (other, other + trial.gains))
    return same(trial.shares() + second.shares(), both.shares())


PROPERTIES: dict[str, Check] = {
    "budget balance": budget_balance,
    "full participation": full_participation,
    "split-proof": split_proof,
    "merge-proof": merge_proof,
    "symmetry": symmetry,
    "additivity": additivity,
}
