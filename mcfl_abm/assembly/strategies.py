"""A new strategy for each owner, with the scenario's parameters."""

from dataclasses import replace
from typing import Any

from mcfl_abm.agents.strategies import STRATEGIES, Strategy
from mcfl_abm.assembly.custom import Parameters, bound, custom_strategy, taken_by
from mcfl_abm.plugins import Plugins, is_plugin
from mcfl_abm.scenario.keys import key_types, read_value
from mcfl_abm.scenario.schema import Scenario

_OWN_KEYS = ("temperature", "imitate_by", "step_size")  # Of [owners], for built-in strategies.


def strategy_names(has_real_amounts: bool) -> list[str]:
    return [n for n, own in STRATEGIES.items() if has_real_amounts or not own.needs_real_amounts]


def make_strategy(name: str, scenario: Scenario, plugins: Plugins) -> Strategy:
    owners = scenario.owners
    if is_plugin(name):
        return custom_strategy(plugins, name, owners.parameters)
    usual = {key: getattr(owners, key) for key in _OWN_KEYS} | {"horizon": scenario.max_rounds}
    return instance(STRATEGIES[name], "owners", usual, owners.parameters)


def instance(
    known: Strategy, section: str, usual: Parameters, given: Parameters | None
) -> Strategy:
    """A registered strategy with its own state. `given` is the section's table of parameters."""
    keywords = taken_by(known.choose, usual) | checked_parameters(known, section, given)
    player = bound(known.choose, keywords)
    if not hasattr(player, "learn"):
        return replace(known, choose=player)
    return replace(known, choose=player, learn=player.learn, chances=lambda: player.chances)


def checked_parameters(known: Strategy, section: str, given: Parameters | None) -> dict[str, Any]:
    """Those that it takes. A learner's fields say what each may be."""
    taken = taken_by(known.choose, given or {})
    if not isinstance(known.choose, type):
        return taken
    types = key_types(known.choose)
    return {k: read_value(f"{section}.parameters.{k}", v, types[k]) for k, v in taken.items()}
