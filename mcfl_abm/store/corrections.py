"""Results that a release has corrected. A sweep never mixes them with corrected ones.

To add a correction, give it a line in CORRECTIONS and one in docs/upgrading.md.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from mcfl_abm.scenario.parse import mechanisms_of
from mcfl_abm.scenario.schema import Measured, Retrained, Scenario
from mcfl_abm.value.curves import Guarantee, Log, Power, Saturating, Table

_TINY_VALUE = 1e-4  # The tolerances of 0.1.0 were absolute, and safe well below this.


class Correction(NamedTuple):
    release: str  # The first to give the corrected results.
    subject: str
    touches: Callable[[Scenario], bool]


def _balances_negative_marginals(scenario: Scenario) -> bool:
    value = scenario.value
    if isinstance(value, Table):
        heights = [0.0, *(height for _, height in value.points)]
        never_falls = heights == sorted(heights)
    elif isinstance(value, Guarantee):
        never_falls = value.v_star >= value.error_scale
    else:
        never_falls = isinstance(value, Power | Log | Saturating)
    can_be_negative = not never_falls or scenario.platform.net_value_cost > 0
    return can_be_negative and "balanced-marginal" in mechanisms_of(scenario)


def _shares_at_tiny_prices(scenario: Scenario) -> bool:
    value, factor = scenario.value, scenario.owners.accuracy_scale
    if isinstance(value, Table):
        scale = max(height for _, height in value.points)
    else:
        scale = getattr(value, "scale", 1.0)
    factor = max(factor) if isinstance(factor, tuple) else factor
    worth = scale * factor if isinstance(factor, float) else scale
    return scenario.game == "sharing" and bool(worth < _TINY_VALUE)


CORRECTIONS = [
    Correction(
        "0.2.0",
        "measured and retrained values",
        lambda scenario: isinstance(scenario.value, Measured | Retrained),
    ),
    Correction(
        "0.2.0", "the core certificate", lambda scenario: bool(scenario.training.aggregation)
    ),
    Correction(
        "0.2.0",
        "the decision score",
        lambda scenario: getattr(scenario.data, "task", None) in ("newsvendor", "portfolio"),
    ),
    Correction("0.2.0", "balanced-marginal with negative marginals", _balances_negative_marginals),
    Correction(
        "0.2.0", "the status of play by chance", lambda s: "logit" in str(s.owners.strategy)
    ),
    Correction("0.2.0", "the sharing game at tiny prices", _shares_at_tiny_prices),
    Correction(
        "0.2.0",
        "the sharing game under threshold",
        lambda scenario: scenario.game == "sharing" and "threshold" in mechanisms_of(scenario),
    ),
]


def corrected_since(release: str, scenario: Scenario) -> list[str]:
    """What has been corrected in this scenario's results since that release made them."""
    return [
        correction.subject
        for correction in CORRECTIONS
        if is_newer(correction.release, release) and correction.touches(scenario)
    ]


def is_newer(release: str, other: str) -> bool:
    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)[:3]]

    return numbers(release) > numbers(other)
