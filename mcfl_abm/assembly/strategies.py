"""A new strategy for each owner, with the scenario's parameters."""

from dataclasses import replace

from mcfl_abm.agents.strategies import STRATEGIES, Strategy
from mcfl_abm.assembly.custom import bound, custom_strategy, taken_by
from mcfl_abm.plugins import Plugins, is_plugin
from mcfl_abm.scenario.schema import Owners

_OWN_KEYS = ("temperature", "imitate_by", "step_size")  # Of [owners], for built-in strategies.


def strategy_names(has_real_amounts: bool) -> list[str]:
    return [n for n, own in STRATEGIES.items() if has_real_amounts or not own.needs_real_amounts]


def make_strategy(name: str, owners: Owners, plugins: Plugins) -> Strategy:
    if is_plugin(name):
        return custom_strategy(plugins, name, owners.parameters)
    known = STRATEGIES[name]
    parameters = {key: getattr(owners, key) for key in _OWN_KEYS} | (owners.parameters or {})
    player = bound(known.choose, taken_by(known.choose, parameters))
    return replace(known, choose=player, learn=getattr(player, "learn", None))
