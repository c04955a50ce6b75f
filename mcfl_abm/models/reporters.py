"""What Mesa's DataCollector records after each round, and those records as rows."""

from collections.abc import Callable
from typing import Any

import mesa

from mcfl_abm.agents.owner import Owner
from mcfl_abm.plugins import short_name
from mcfl_abm.types import Rows


def _if_measured(report: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda owner: report(owner) if owner.model.platform.logs_regret else None


MODEL_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "round": lambda model: model.round,
    "announced": lambda model: short_name(model.platform.rules.mechanism),
    "fee": lambda model: model.platform.rules.identity_fee,
    "identities": lambda model: model.platform.settlement.identities,
    "samples": lambda model: model.platform.settlement.samples,
    "declared_samples": lambda model: model.platform.settlement.declared_samples,
    "value": lambda model: model.platform.settlement.value,
    "paid": lambda model: model.platform.settlement.paid,
    "max_regret": lambda model: model.max_regret if model.platform.logs_regret else None,
    "status": lambda model: model.status,
    "announced_cap": lambda model: model.platform.rules.cap,
    "announced_duplicates": lambda model: model.platform.rules.duplicates,
    "announced_audit_chance": lambda model: model.platform.rules.audit_chance,
    "announced_audit_fine": lambda model: model.platform.rules.audit_fine,
}
# batch_run merges both kinds of column, so a name that could clash starts with "owner_".
OWNER_REPORTERS: dict[str, Callable[[Any], Any]] = {
    "owner": lambda owner: owner.name,
    "owner_strategy": lambda owner: owner.strategy_name,
    "size": lambda owner: owner.size,
    "provided": lambda owner: owner.standing.move.samples,
    "owner_identities": lambda owner: owner.standing.move.identities,
    "split": lambda owner: owner.standing.move.sizes,
    "move": lambda owner: owner.standing.move.label(owner.size),
    "declared": lambda owner: sum(owner.standing.move.declared),
    "partner": lambda owner: _name_of(owner.model, owner.standing.move.partner),
    "copied": lambda owner: getattr(owner.strategy.choose, "copied", None),
    "payout": lambda owner: owner.standing.payout,
    "payout_error": lambda owner: owner.standing.payout_error,
    "cost": lambda owner: owner.standing.cost,
    "fees": lambda owner: owner.standing.fees,
    "accuracy": lambda owner: owner.standing.accuracy,
    "utility": lambda owner: owner.standing.utility,
    "standalone_value": lambda owner: owner.model.platform.game.standalone(owner.index),
    "regret": _if_measured(lambda owner: owner.standing.regret),
    "certificate": _if_measured(lambda owner: owner.standing.certificate),
    "external_regret": lambda owner: owner.hindsight.regret,
    "generation": lambda owner: owner.generation,
    "chances": lambda owner: owner.chances,
}


def new_collector() -> mesa.DataCollector:
    of_agents = {name: _of_owner(report) for name, report in OWNER_REPORTERS.items()}
    return mesa.DataCollector(MODEL_REPORTERS, of_agents)


def play_rows(model: Any, first_round: int = 0) -> Rows:
    """The collector's records, read as batch_run reads them: DataFrames cost more than the game."""
    collected = model.datacollector
    by_round = collected.model_vars.items()
    columns = {key.removeprefix("announced_"): cells[first_round:] for key, cells in by_round}
    rounds = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for row in rounds:  # batch_run would confuse the tables' names with its own parameters.
        row["mechanism"], row["identity_fee"] = row.pop("announced"), row.pop("fee")
        del row["status"]
    names = [name.removeprefix("owner_") for name in OWNER_REPORTERS]
    owners = [
        {
            "round": rounds[at]["round"],
            "mechanism": rounds[at]["mechanism"],
            **dict(zip(names, report, strict=True)),
        }
        for at, records in enumerate([*collected._agent_records.values()][first_round:])
        for _, _, *report in records
        if report[0] is not None
    ]
    kept = model.round + 1 - first_round  # Without the idle step after rest.
    del owners[kept * len(model.owners) :]
    chances = [
        {key: row[key] for key in ("round", "mechanism", "owner")} | {"move": kind, "chance": own}
        for row in owners
        for kind, own in (row.pop("chances") or {}).items()
    ]
    return {"rounds": rounds[:kept], "owners": owners, "chances": chances}


def _of_owner(report: Callable[[Any], Any]) -> Callable[[mesa.Agent], Any]:
    """Mesa asks every agent; the platform's row stays empty."""
    return lambda agent: report(agent) if isinstance(agent, Owner) else None


def _name_of(model: Any, owner: int | None) -> str | None:
    return None if owner is None else model.owners[owner].name
