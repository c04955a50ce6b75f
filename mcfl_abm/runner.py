"""One scenario to its tables. The command line, the API and batches all come through here."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import ThreadpoolController

from mcfl_abm.agents.platform import Trained
from mcfl_abm.data.describe import describe
from mcfl_abm.models.setting import Setting
from mcfl_abm.models.splitting import OWNER_REPORTERS, SplittingModel
from mcfl_abm.scenario.parse import to_dict
from mcfl_abm.store.tables import SCHEMAS, Row, Rows

Progress = Callable[[str, int, int], None]
"""Told what is being done, and how many of how many parts are finished."""

_FLAG_WARNINGS = {
    "diverged": "training diverged, so there are no scores. Lower training.learning_rate.",
    "not_reached": "no number of synchronisations came near centralised training.",
    "above_steps": "the theory asks for more synchronisations than there are steps, "
    "which no real run can have. See training.theory_constant.",
    "one_sync": "one synchronisation was enough, and fewer cannot be measured. "
    "Lower training.tolerance to tell such arms apart.",
    "every_step": "it took a synchronisation at every step, the most there can be.",
    "no_participants": "nobody takes part, so nothing is trained.",
}
_STATUS_WARNINGS = {
    "cycle": "play goes round in a cycle; the figures are those of its last round.",
    "max_rounds": "play had not come to rest. Raise max_rounds.",
}


@dataclass
class Outcome:
    rows: Rows = field(default_factory=lambda: {name: [] for name in SCHEMAS})
    warnings: list[str] = field(default_factory=list)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Threads change the last digits of a sum, and would fight with other workers."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  It has its own BLAS, which must be loaded to be found.

    return ThreadpoolController()


def silent(task: str, done: int, total: int) -> None:
    """The progress display of those who want none."""


def simulate(setting: Setting, progress: Progress = silent) -> Outcome:
    """Play every arm to rest, and train on what comes of it."""
    arms = setting.scenario.platform.mechanisms
    parts = 1 + 2 * len(arms)
    progress("Valuing the data", 0, parts)
    outcome = Outcome(warnings=setting.warnings())
    outcome.rows["curve"] = _curve_rows(setting)
    for number, arm in enumerate(arms):
        progress(f"{arm}: owners respond", 1 + 2 * number, parts)
        model = SplittingModel(setting, arm)
        gains = _gains_alone(model)
        model.play()
        progress(f"{arm}: training", 2 + 2 * number, parts)
        for gain, owner in zip(gains, model.owners, strict=True):
            gain["final_utility"] = owner.standing.utility
        trained = model.train()
        tables = {
            "summary": [_summary_row(model, trained)],
            "gains": gains,
            **_play_rows(model),
            **_training_rows(model, trained),
        }
        for name, rows in tables.items():
            outcome.rows[name] += [{"arm": arm, "mechanism": arm, **row} for row in rows]
    outcome.warnings += _arm_warnings(outcome.rows["summary"])
    return outcome


def run_details(setting: Setting, outcome: Outcome) -> dict[str, Any]:
    """The part of a manifest that describes one run."""
    v, curve, trainer = setting.value, setting.curve, setting.trainer
    value: dict[str, Any] = {"increasing": v.increasing, "concave": v.concave}
    value["strictly_concave"] = v.strictly_concave
    if curve is not None:
        value |= {"fit": msgspec.to_builtins(setting.priced(curve.fit)), "r2": curve.r_squared}
    return {
        "scenario": to_dict(setting.scenario),
        "seed": setting.scenario.seed,
        "data_hash": setting.records.digest if setting.records else None,
        "inputs": setting.inputs(),
        "data": describe(setting.records) if setting.records else None,
        "value": value,
        "learning_rate": trainer.problem.learning_rate if trainer else None,
        "warnings": outcome.warnings,
    }


def _curve_rows(setting: Setting) -> list[Row]:
    if (curve := setting.curve) is None:
        return []
    fitted = curve.fit.at(curve.sizes.astype(float)).tolist()
    return [
        {"samples": size, "repeat": repeat, "gain": gain, "fitted_gain": fit}
        for size, gains, fit in zip(curve.sizes.tolist(), curve.gains.tolist(), fitted, strict=True)
        for repeat, gain in enumerate(gains)
    ]


def _gains_alone(model: SplittingModel) -> list[Row]:
    """Each owner's best against honest rivals, with and without further identities."""
    rows = []
    for owner in model.owners:
        alone = owner.situation.best()
        unsplit = owner.situation.best_unsplit() if len(alone.action) > 1 else alone
        rows.append(
            {
                "owner": owner.name,
                "size": owner.size,
                "alone_identities": len(alone.action),
                "unsplit_utility": unsplit.utility,
                "alone_utility": alone.utility,
            }
        )
    return rows


def _play_rows(model: SplittingModel) -> Rows:
    """The DataCollector's records, read directly: its DataFrames would cost more than the game."""
    collected = model.datacollector
    columns = collected.model_vars
    rounds = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    names = [name.removeprefix("owner_") for name in OWNER_REPORTERS]
    owners = [
        {"round": step, **dict(zip(names, report, strict=True))}
        for records in collected._agent_records.values()
        for step, _, *report in records
        if report[0] is not None
    ]
    return {"rounds": rounds, "owners": owners}


def _training_rows(model: SplittingModel, trained: Trained) -> Rows:
    trainer, scan = model.platform.trainer, trained.scan
    if trainer is None or trained.history is None:
        return {}
    messages = 2 * model.platform.settlement.identities  # One up and one down for each.
    return {
        "training": [
            {
                "sync": sync,
                "step": point.step,
                "train_loss": point.train_loss,
                "test_loss": point.test_loss,
                f"test_{trainer.problem.loss.score_name}": point.test_score,
                "messages": messages,
                "bytes": messages * trainer.model_bytes,
            }
            for sync, point in enumerate(trained.history.checkpoints, start=1)
        ],
        "scan": [
            {"syncs": syncs, "train_loss": loss, "target_loss": scan and scan.target}
            for syncs, loss in enumerate(scan.losses if scan else (), start=1)
        ],
    }


def _summary_row(model: SplittingModel, trained: Trained) -> Row:
    settled, price = model.platform.settlement, model.setting.scenario.platform.sync_cost
    paid, fees = float(settled.payouts.sum()), float(settled.fees.sum())
    honest = model.train(model.honest_profile)
    certificates = {owner.standing.certificate for owner in model.owners}
    row: Row = {
        "status": model.status,
        "certificate": next(c for c in ("searched", "theorem", "exact") if c in certificates),
        "rounds": model.round,
        "identities": settled.identities,
        "samples": settled.samples,
        "value": settled.value,
        "paid": paid,
        "paid_share": paid / settled.value if settled.value else None,
        "fees": fees,
        "max_regret": model.max_regret,
        "n_sync": trained.n_sync,
        "sync_flag": trained.flag,
        "honest_n_sync": honest.n_sync,
        "honest_sync_cost": None if honest.n_sync is None else price * honest.n_sync,
    }
    if (planned := model.optimum()) is not None:
        row["optimal_welfare"] = planned.welfare
    if trained.n_sync is not None:
        cost = price * trained.n_sync
        row["sync_cost"], row["system_efficiency"] = cost, paid - cost
        row["social_welfare"] = settled.value - cost
        row["net_welfare"] = settled.value - cost - (float(settled.costs.sum()) - fees)
        row["messages"] = 2 * settled.identities * trained.n_sync
    return row | _scores(model, trained, honest) | _paid_interval(model)


def _scores(model: SplittingModel, trained: Trained, honest: Trained) -> Row:
    trainer = model.platform.trainer
    if trainer is None or trained.history is None:
        return {}
    row: Row = {}
    score = f"test_{trainer.problem.loss.score_name}"
    if trained.n_sync is not None:
        row["bytes"] = (
            2 * model.platform.settlement.identities * trained.n_sync * trainer.model_bytes
        )
    if final := trained.history.final:
        row |= {"train_loss": final.train_loss, "test_loss": final.test_loss}
        row[score] = final.test_score
    if thrifty := trainer.train(model.clients(model.profile), honest.schedule).final:
        row["test_loss_at_honest_syncs"] = thrifty.test_loss
        row[f"{score}_at_honest_syncs"] = thrifty.test_score
    return row


def _paid_interval(model: SplittingModel) -> Row:
    """Marginal payouts rest on the measured curve's tail, so say how far refits move them."""
    setting = model.setting
    if setting.curve is None or model.platform.mechanism != "marginal":
        return {}
    sizes = np.array([size for action in model.profile for size in action], dtype=float)
    curves = [setting.priced(fit) for fit in (setting.curve.fit, *setting.curve.refits)]
    paid = [float((c.at(sizes.sum()) - c.at(sizes.sum() - sizes)).sum()) for c in curves]
    low, high = np.quantile(paid, [0.05, 0.95]).tolist()
    return {"paid_low": min(low, paid[0]), "paid_high": max(high, paid[0])}


def _arm_warnings(summary: list[Row]) -> list[str]:
    warnings = []
    for column, texts in (("status", _STATUS_WARNINGS), ("sync_flag", _FLAG_WARNINGS)):
        for state, text in texts.items():
            if arms := [row["arm"] for row in summary if row[column] == state]:
                warnings.append(f"{', '.join(arms)}: {text}")
    return warnings
