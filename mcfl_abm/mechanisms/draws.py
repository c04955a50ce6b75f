"""Random draws for rules that cannot try every coalition, and when to stop making them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from mcfl_abm.errors import InputError
from mcfl_abm.progress import Pace
from mcfl_abm.types import Floats
from mcfl_abm.value.worth import Worth

MAX_IDENTITIES = 2000  # One order of arrival then takes that many fits.
_BATCH = 32


@dataclass(frozen=True)
class Batch:
    """Some draws. An identity's numbers depend on the seed and its own key, not on its rivals."""

    v: Worth
    number: int
    draws: int

    def exponentials(self, identity: int, rows: int) -> Floats:
        """(rows, draws). Asking for fewer rows gives the start of the same numbers."""
        key = self.v.submission.bags[identity].key
        rng = np.random.default_rng([self.v.sampling.seed, key % 2**64, self.number])
        return rng.standard_exponential((rows, _BATCH))[:, : self.draws]

    def uniforms(self, rows: int = 1) -> Floats:
        """(rows, draws, identities), between 0 and 1."""
        identities = range(len(self.v.submission.sizes))
        return np.exp(-np.stack([self.exponentials(k, rows) for k in identities], axis=2))


def batches(v: Worth) -> Iterator[Batch]:
    for number in count():
        left = v.sampling.draws - number * _BATCH
        if left <= 0:
            return
        yield Batch(v, number, min(left, _BATCH))


def sampled(v: Worth, draw: Callable[[Batch], Floats]) -> Floats:
    """Stack batches of (draws, identities) until they are as precise as `v.sampling` asks."""
    sizes, precision = v.submission.sizes, v.sampling.precision
    allowed = precision * abs(float(v[sizes.sum()])) + v.rounding if precision else -1.0
    found: list[Floats] = []
    pace = Pace("Sampling", v.sampling.draws)
    for batch in batches(v):
        found.append(draw(batch))
        if precision and standard_errors(np.concatenate(found)).max() <= allowed:
            break
        pace.advance(batch.draws)
    return np.concatenate(found)


def standard_errors(draws: Floats) -> Floats:
    """Those of the means over the first axis. A lone row stands for exact figures, and gives 0."""
    return np.asarray(draws.std(0) / max(len(draws) - 1, 1) ** 0.5)


def check_identities(rule: str, identities: int) -> None:
    if identities > MAX_IDENTITIES:
        raise InputError(
            f"{rule} would value coalitions of {identities:,} identities, and its limit is "
            f"{MAX_IDENTITIES:,}. Group them, or use aumann-shapley, which has no limit."
        )
