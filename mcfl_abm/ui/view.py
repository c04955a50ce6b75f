"""What the page draws: a still copy of one arm, from a live model or from saved tables."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from mcfl_abm.models.base import GameModel
from mcfl_abm.models.reporters import play_rows
from mcfl_abm.store.results import Results
from mcfl_abm.types import Row


@dataclass(frozen=True, eq=False)
class View:
    rounds: list[Row]
    owners: list[Row]  # Round after round, each in the owners' order.
    status: str | None
    ties: list[tuple[int, int]] = field(default_factory=list)  # Who imitates whom.
    summary: Row | None = None  # None until the last round has been trained on.
    training: list[Row] = field(default_factory=list)
    bills: dict[int, float] = field(default_factory=dict)  # Training cost by round.
    aggregation: str | None = None

    @property
    def owner_count(self) -> int:
        return len(self.owners) // len(self.rounds)

    @property
    def now(self) -> list[Row]:
        return self.owners[-self.owner_count :]

    @classmethod
    def of_model(cls, model: GameModel) -> "View":
        rows, network = play_rows(model), vars(model).get("network")  # Only if somebody looked.
        ties = list(network.G.edges) if network else []
        return cls(
            rows["rounds"],
            rows["owners"],
            model.status,
            ties,
            aggregation=next(iter(model.setting.scenario.training.aggregation), None),
        )

    @classmethod
    def of_saved(cls, results: Results, arm: str, last_round: int) -> "View":
        def rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
            own = table[table["arm"] == arm]
            return (own[own["round"] <= last_round] if "round" in own else own).to_dict("records")

        (summary,) = rows(results.summary)
        rule = summary["aggregation"] if isinstance(summary["aggregation"], str) else None
        view = cls(rows(results.rounds), rows(results.owners), None, aggregation=rule)
        if last_round >= summary["rounds"]:
            return replace(
                view, status=summary["status"], summary=summary, training=rows(results.training)
            )
        start = {"n_sync": summary["honest_n_sync"], "sync_cost": summary["honest_sync_cost"]}
        return view if last_round else replace(view, summary=start)
