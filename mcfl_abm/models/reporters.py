"""What Mesa's DataCollector records after each round."""

from collections.abc import Callable
from typing import Any

import mesa

from mcfl_abm.agents.owner import Owner
from mcfl_abm.plugins import short_name

MODEL_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "round": lambda model: model.round,
    "announced": lambda model: short_name(model.platform.mechanism),
    "fee": lambda model: model.platform.identity_fee,
    "identities": lambda model: model.platform.settlement.identities,
    "samples": lambda model: model.platform.settlement.samples,
    "value": lambda model: model.platform.settlement.value,
    "paid": lambda model: model.platform.settlement.paid,
    "max_regret": lambda model: model.max_regret,
    "status": lambda model: model.status,
}
OWNER_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "owner": lambda owner: owner.name,
    "owner_strategy": lambda owner: short_name(owner.model.setting.strategy_names[owner.index]),
    "size": lambda owner: owner.size,
    "provided": lambda owner: sum(owner.action),
    "owner_identities": lambda owner: len(owner.action),  # batch_run merges both kinds of column.
    "split": lambda owner: owner.action,
    "payout": lambda owner: owner.standing.payout,
    "payout_error": lambda owner: owner.standing.payout_error,
    "cost": lambda owner: owner.standing.cost,
    "fees": lambda owner: owner.standing.fees,
    "accuracy": lambda owner: owner.standing.accuracy,
    "utility": lambda owner: owner.standing.utility,
    "standalone_value": lambda owner: owner.model.platform.game.standalone(owner.index),
    "regret": lambda owner: owner.standing.regret,
    "certificate": lambda owner: owner.standing.certificate,
}


def new_collector() -> mesa.DataCollector:
    of_agents = {name: _of_owner(report) for name, report in OWNER_REPORTERS.items()}
    return mesa.DataCollector(MODEL_REPORTERS, of_agents)


def _of_owner(report: Callable[[Any], Any]) -> Callable[[mesa.Agent], Any]:
    """Mesa asks every agent; the platform's row stays empty."""
    return lambda agent: report(agent) if isinstance(agent, Owner) else None
