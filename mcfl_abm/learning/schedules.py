"""Synchronisation counts and schedules that need no training."""

from functools import lru_cache


def theory_syncs(constant: float, steps: int, identities: int) -> float:
    """Qi and Zhu's Theorem 5.4. It can exceed the number of steps, which no real run can."""
    return float(constant * (steps * identities) ** 0.75)


@lru_cache(maxsize=256)
def evenly_spaced(steps: int, syncs: int) -> tuple[int, ...]:
    """The steps after which to synchronise; the last is the final step."""
    return tuple(-(-sync * steps // syncs) for sync in range(1, syncs + 1))


def every(local_steps: int, steps: int) -> tuple[int, ...]:
    """The paper's schedule: after every H steps, and at the end."""
    return (*range(local_steps, steps, local_steps), steps)


def sampled_clients(participation: float, identities: int) -> int:
    """How many identities train in each round."""
    return min(identities, max(1, round(participation * identities)))
