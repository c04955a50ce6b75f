"""Small seeded games to try a claim on, and the verdict on a run of them."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from mcfl_abm.assembly.setting import Setting
from mcfl_abm.game.splitting import Consortium, SplittingGame
from mcfl_abm.game.terms import Rules, Terms
from mcfl_abm.mechanisms.rule import Rule
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.scenario.files import load_scenario
from mcfl_abm.types import Floats
from mcfl_abm.value.counts import CountValue

Shape = Literal["concave", "linear", "convex", "levelling"]
EPSILON = 1e-9

Case = dict[str, Any]
"""A random instance that is no splitting game, in a form that JSON can hold."""


class CaseClaim(NamedTuple):
    name: str
    rule: str
    says: str
    draw: Callable[[np.random.Generator], Case]
    holds: Callable[[Case], bool]


@dataclass(frozen=True)
class Trial:
    """The first owner is the one who splits, merges or withholds. It has two samples or more."""

    mechanism: str
    rule: Rule
    sizes: tuple[int, ...]
    gains: tuple[float, ...]
    charge: float = 0.0

    @cached_property
    def v(self) -> CountValue:
        return CountValue(np.concatenate([[0], np.cumsum(self.gains)]))

    @property
    def worth(self) -> float:
        return float(self.v[sum(self.sizes)])

    def shares(self, sizes: Sequence[int] | None = None) -> Floats:
        return self.rule.on_counts(np.array(sizes or self.sizes), self.v, self.charge)

    def splitting_gains(self) -> Floats:
        """What the first owner gains by each split into two."""
        size, *rivals = self.sizes
        halves = [self.shares([part, size - part, *rivals])[:2].sum() for part in range(1, size)]
        return np.asarray(np.array(halves) - self.shares()[0])

    def game(self) -> SplittingGame:
        terms = [Terms(size, size) for size in self.sizes]
        owners = Consortium(terms, self.v, rule_named=lambda name: self.rule)
        return SplittingGame(owners, Rules(self.mechanism, net_value_cost=self.charge))

    def played(self, **platform: float) -> SplittingModel:
        overrides = {f"platform.{key}": price for key, price in platform.items()}
        model = SplittingModel(Setting(load_scenario(self.scenario(), overrides)))
        model.play()
        return model

    def scenario(self) -> dict[str, Any]:
        points = [[n, round(worth, 6)] for n, worth in enumerate(self.v.table.tolist())]
        return {
            "format": 1,
            "owners": {"sizes": list(self.sizes), "max_identities": "all"},
            "platform": {"mechanisms": [self.mechanism], "net_value_cost": self.charge},
            "value": {"kind": "table", "points": points[1:]},
            "training": {"theory_constant": 0.1},
        }


@dataclass(frozen=True)
class Verdict:
    held: int
    trials: int
    counterexample: Trial | None  # The smallest.


@dataclass(frozen=True)
class Premises:
    shape: Shape = "concave"
    fewest_owners: int = 2
    most_owners: int = 4
    has_charge: bool = False

    def draw(self, mechanism: str, rule: Rule, rng: np.random.Generator) -> Trial:
        sizes = rng.integers(1, 6, rng.integers(self.fewest_owners, self.most_owners + 1))
        sizes[0] = rng.integers(2, 6)
        total = int(sizes.sum())
        # Distinct whole gains keep the strict inequalities well clear of rounding.
        gains = np.sort(rng.choice(np.arange(1, 100), total, replace=False)) / 100
        if self.shape == "linear":
            gains[:] = gains[0]
        elif self.shape != "convex":
            gains = gains[::-1]
        if self.shape == "levelling":
            gains[rng.integers(1, total) :] = 0
        trial = Trial(mechanism, rule, tuple(sizes.tolist()), tuple(gains.tolist()))
        return (
            replace(trial, charge=round(10 ** rng.uniform(-2, 0.5), 3))
            if self.has_charge
            else trial
        )


def judge(
    holds: Callable[[Trial], object],
    draw: Callable[[np.random.Generator], Trial],
    name: str,
    trials: int,
    seed: int,
) -> Verdict:
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    failed = [trial for trial in (draw(rng) for _ in range(trials)) if not holds(trial)]
    smallest = min(failed, key=lambda trial: (sum(trial.sizes), len(trial.sizes)), default=None)
    return Verdict(trials - len(failed), trials, smallest)
