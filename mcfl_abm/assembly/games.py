"""A scenario's owners and rules as a game."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import asdict

from mcfl_abm.agents.platform import Change
from mcfl_abm.assembly.custom import custom_rule
from mcfl_abm.game.terms import Rules, Terms
from mcfl_abm.mechanisms import MECHANISMS, weighted_shapley
from mcfl_abm.mechanisms.rule import Rule
from mcfl_abm.plugins import Plugins, is_plugin
from mcfl_abm.scenario import schema
from mcfl_abm.scenario.population import each_owners, numbers_of


def terms_of(scenario: schema.Scenario, names: Sequence[str], sizes: Sequence[int]) -> list[Terms]:
    owners = scenario.owners
    keys = ("data_cost", "identity_cost", "forgery_cost", "outside_option")
    prices = zip(
        *(numbers_of(owners, k, len(sizes), scenario.seed, names) for k in keys), strict=True
    )
    caps, cheats = (each_owners(owners, key, names) for key in ("max_identities", "cheats"))
    return [
        Terms(
            size,
            size if cap == "all" else min(size, cap),
            **dict(zip(keys, own, strict=True)),
            cheats=frozenset(allowed),
            is_divisible=scenario.game == "sharing",
        )
        for size, cap, own, allowed in zip(sizes, caps, prices, cheats, strict=True)
    ]


def rules_of(platform: schema.Platform, mechanism: str) -> Rules:
    return Rules(
        mechanism,
        platform.identity_fee,
        duplicates=platform.duplicates,
        audit_chance=platform.audit_chance,
        audit_fine=platform.audit_fine,
        negative=platform.negative,
        budget=platform.budget,
        net_value_cost=platform.net_value_cost,
    )


def changes_of(changes: Iterable[schema.Change]) -> list[Change]:
    given = ({k: v for k, v in asdict(change).items() if v is not None} for change in changes)
    return [(fields.pop("round"), fields) for fields in given]


def rule_finder(platform: schema.Platform, plugins: Plugins) -> Callable[[str], Rule]:
    """From a mechanism's name to its rule, with the scenario's parameters."""
    known, power = dict(MECHANISMS), platform.weight_exponent
    if power != 1:
        known["shapley"] = weighted_shapley(lambda level: level**power)

    def rule_named(name: str) -> Rule:
        return custom_rule(plugins, name, platform.parameters) if is_plugin(name) else known[name]

    return rule_named
