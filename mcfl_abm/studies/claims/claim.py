"""A claim, the random cases that it is tried on, and the verdict on them."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np


class Case(Protocol):
    """One instance to try a claim on."""

    @property
    def size(self) -> tuple[int, ...]:
        """Of several cases that fail, the smallest is reported."""

    def scenario(self) -> dict[str, Any] | None:
        """A scenario that replays it, if it is a game."""


@dataclass(frozen=True)
class Facts:
    """A case that a few named numbers describe in full."""

    numbers: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.numbers[name]

    def __str__(self) -> str:
        return json.dumps(self.numbers)

    @property
    def size(self) -> tuple[int, ...]:
        return (len(str(self)),)

    def scenario(self) -> dict[str, Any] | None:
        return None


C = TypeVar("C", bound=Case)


@dataclass(frozen=True)
class Premises(Generic[C]):
    """What a claim assumes, in words, and a way to draw cases that meet it."""

    words: str
    draw: Callable[[np.random.Generator], C]

    def cases(self, seed: int, name: str) -> Iterator[C]:
        """An endless stream. Each name has its own, so that adding a claim moves no other."""
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        return (self.draw(rng) for _ in count())


class Failure(NamedTuple):
    """What it means if a claim fails.

    A counterexample meets all the premises and contradicts the conclusion. A slip of wording is a
    borderline case that the statement forgets to exclude, and that leaves its substance intact.
    """

    kind: Literal["counterexample", "wording"] = "counterexample"
    meaning: str = "See its saved case."


UNEXPLAINED = Failure()


@dataclass(frozen=True)
class Verdict(Generic[C]):
    """How a claim fared, with the smallest case in which it failed."""

    word: Literal["holds", "counterexample", "wording"]
    held: int
    trials: int
    failed_case: C | None


@dataclass(frozen=True)
class Claim(Generic[C]):
    """A statement about one mechanism.

    `holds` gives None for a case that turns out, once played, not to meet the premises. Such a
    case counts neither way, and the next takes its place.
    """

    name: str
    mechanism: str
    says: str
    premises: Premises[C]
    holds: Callable[[C], bool | None]
    failure: Failure = UNEXPLAINED

    def judge(self, trials: int, seed: int) -> Verdict[C]:
        return self.judge_on(self.premises.cases(seed, self.name), trials)

    def judge_on(self, cases: Iterable[C], trials: int) -> Verdict[C]:
        counted = ((case, held) for case in cases if (held := self.holds(case)) is not None)
        failed = [case for case, held in islice(counted, trials) if not held]
        if not failed:
            return Verdict("holds", trials, trials, None)
        smallest = min(failed, key=lambda case: case.size)
        return Verdict(self.failure.kind, trials - len(failed), trials, smallest)
