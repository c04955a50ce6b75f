"""A sharing scenario as a game, with its premises checked."""

from collections.abc import Callable, Sequence

import numpy as np

from mcfl_abm.assembly.custom import custom_payment
from mcfl_abm.errors import SettingError
from mcfl_abm.game.terms import Terms
from mcfl_abm.mechanisms.payments import PAYMENTS, Market, PaymentRule, beta_star
from mcfl_abm.plugins import Plugins, is_plugin
from mcfl_abm.scenario.population import numbers_of
from mcfl_abm.scenario.schema import Platform, Scenario
from mcfl_abm.types import Floats
from mcfl_abm.value.accuracy import Accuracy

MAX_IDENTITIES = 100
MAX_LISTED_OWNERS = 12


def market_of(
    scenario: Scenario,
    names: Sequence[str],
    terms: Sequence[Terms],
    curve: Callable[[Floats], Floats],
) -> Market:
    """`curve` is not called here, as it may need training."""
    owners, platform, count = scenario.owners, scenario.platform, len(terms)
    scales, thresholds = (
        np.array(numbers_of(owners, key, count, scenario.seed, names))
        for key in ("accuracy_scale", "threshold")
    )
    rows, prices = owners.usefulness, np.array([own.data_cost for own in terms])
    _require(
        rows is None or [len(row) for row in rows] == [count] * count,
        f"owners.usefulness must have {count} rows of {count} numbers, one for each owner.",
    )
    _require(
        sum(own.limit for own in terms) <= MAX_IDENTITIES,
        f"owners.max_identities allows more than {MAX_IDENTITIES} identities in all, the limit "
        "of the sharing game. Use fewer owners, or a lower cap.",
    )
    is_unsplit = max(own.limit for own in terms) == 1
    _require(
        not scenario.all_equilibria
        or (owners.all_or_nothing and count <= MAX_LISTED_OWNERS and is_unsplit),
        "all_equilibria needs owners.all_or_nothing in the sharing game, with one identity each "
        f"and at most {MAX_LISTED_OWNERS} owners.",
    )
    _require(
        platform.beta != "star" or (owners.cost_exponent == 1 and prices.min() > 0),
        "platform.beta is 'star', which needs linear costs above 0. Use \"even\" or a number.",
    )
    beta = platform.beta
    if isinstance(beta, str):
        beta = beta_star(prices) if beta == "star" else 1 - 1 / count
    return Market(
        Accuracy(curve, scales, None if rows is None else np.array(rows)),
        np.array([own.size for own in terms], dtype=float),
        prices,
        owners.cost_exponent,
        thresholds,
        beta,
        platform.shaping_margin,
        platform.accounting == "identities",
    )


def payment_finder(platform: Platform, plugins: Plugins) -> Callable[[str], PaymentRule]:
    def rule_named(name: str) -> PaymentRule:
        if is_plugin(name):
            return custom_payment(plugins, name, platform.parameters)
        return PAYMENTS[name]

    return rule_named


def _require(condition: object, message: str) -> None:
    if not condition:
        raise SettingError(message)
