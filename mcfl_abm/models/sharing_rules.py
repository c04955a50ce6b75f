"""A sharing scenario as a game, with the premises of its rule checked."""

from collections.abc import Callable, Sequence

import numpy as np

from mcfl_abm.errors import SettingError
from mcfl_abm.game.accuracy import Accuracy
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.sharing import SharingGame, beta_star
from mcfl_abm.scenario.population import numbers_of
from mcfl_abm.scenario.schema import Scenario
from mcfl_abm.types import Floats

MAX_IDENTITIES = 100
MAX_LISTED_OWNERS = 12


def sharing_game(
    scenario: Scenario, rule: str, curve: Callable[[Floats], Floats], terms: Sequence[Terms]
) -> SharingGame:
    owners, platform, count = scenario.owners, scenario.platform, len(terms)
    scales, thresholds = (
        np.array(numbers_of(owners, key, count, scenario.seed))
        for key in ("accuracy_scale", "threshold")
    )
    rows = owners.usefulness
    _require(
        rows is None or [len(row) for row in rows] == [count] * count,
        f"owners.usefulness must have {count} rows of {count} numbers, one for each owner.",
    )
    _require(
        sum(own.limit for own in terms) <= MAX_IDENTITIES,
        f"owners.max_identities allows more than {MAX_IDENTITIES} identities in all, the limit "
        "of the sharing game. Use fewer owners, or a lower cap.",
    )
    _require(
        not scenario.all_equilibria
        or (
            owners.all_or_nothing
            and count <= MAX_LISTED_OWNERS
            and max(own.limit for own in terms) == 1
        ),
        "all_equilibria needs owners.all_or_nothing in the sharing game, with one identity each "
        f"and at most {MAX_LISTED_OWNERS} owners.",
    )
    accuracy = Accuracy(curve, scales, None if rows is None else np.array(rows))
    prices, is_linear = np.array([own.data_cost for own in terms]), owners.cost_exponent == 1
    _require(
        rule != "shaping" or (accuracy.is_common and is_linear),
        "platform.mechanisms has 'shaping', which needs one accuracy for all and linear costs. "
        "Leave it out, or leave out owners.usefulness, accuracy_scale and cost_exponent.",
    )
    _require(
        rule != "cost-sharing" or count > 1,
        "platform.mechanisms has 'cost-sharing', which needs two owners or more. Add one.",
    )
    _require(
        platform.beta != "star" or (is_linear and prices.min() > 0),
        "platform.beta is 'star', which needs linear costs above 0. Use \"even\" or a number.",
    )
    beta = platform.beta
    if isinstance(beta, str):
        beta = beta_star(prices) if beta == "star" else 1 - 1 / count
    return SharingGame(
        rule,
        accuracy,
        tuple(terms),
        owners.cost_exponent,
        thresholds,
        beta,
        platform.shaping_margin,
        platform.accounting == "identities",
        owners.all_or_nothing,
    )


def _require(condition: object, message: str) -> None:
    if not condition:
        raise SettingError(message)
