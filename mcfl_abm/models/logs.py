"""A model's state as rows of the run's tables."""

from typing import Any

import numpy as np

from mcfl_abm.agents.platform import Trained
from mcfl_abm.game.splitting import identity_sizes
from mcfl_abm.models.setting import Setting
from mcfl_abm.models.sharing import SharingModel
from mcfl_abm.models.splitting import OWNER_REPORTERS, SplittingModel

Row = dict[str, Any]
Rows = dict[str, list[Row]]


def curve_rows(setting: Setting) -> list[Row]:
    if (curve := setting.curve) is None:
        return []
    fitted = curve.fit.at(curve.sizes.astype(float)).tolist()
    return [
        {"samples": size, "repeat": repeat, "gain": gain, "fitted_gain": fit}
        for size, gains, fit in zip(curve.sizes.tolist(), curve.gains.tolist(), fitted, strict=True)
        for repeat, gain in enumerate(gains)
    ]


def gains_alone(model: SplittingModel) -> list[Row]:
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


def play_rows(model: SplittingModel) -> Rows:
    """The DataCollector's records, read directly: its DataFrames would cost more than the game."""
    collected = model.datacollector
    columns = collected.model_vars
    rounds = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for row in rounds:  # batch_run would confuse the tables' names with its own parameters.
        row["mechanism"], row["identity_fee"] = row.pop("announced"), row.pop("fee")
    names = [name.removeprefix("owner_") for name in OWNER_REPORTERS]
    owners = [
        {
            "round": rounds[at]["round"],
            "mechanism": rounds[at]["mechanism"],
            **dict(zip(names, report, strict=True)),
        }
        for at, records in enumerate(collected._agent_records.values())
        for _, _, *report in records
        if report[0] is not None
    ]
    kept = model.round + 1  # Without the idle step after rest.
    return {"rounds": rounds[:kept], "owners": owners[: kept * len(model.owners)]}


def result_rows(model: SplittingModel) -> Rows:
    """Train on the current profile, and sum up."""
    trained = model.train()
    summary, rows = _summary_row(model, trained), _training_rows(model, trained)
    if rules := model.platform.settings.aggregation:
        from mcfl_abm.models.fairness import fairness_rows

        figures, rows["fairness"] = fairness_rows(model, trained)
        summary |= {"aggregation": rules[0], **figures}
    return {"summary": [summary], **rows}


def _training_rows(model: SplittingModel, trained: Trained) -> Rows:
    trainer, scan = model.platform.trainer, trained.scan
    if trainer is None or trained.history is None:
        return {}
    messages, size = model.platform.traffic(model.platform.settlement.identities)
    return {
        "training": [
            {
                "sync": sync,
                "step": point.step,
                "train_loss": point.train_loss,
                **{f"test_{name}": figure for name, figure in point.test.items()},
                "messages": messages,
                "bytes": size,
            }
            for sync, point in enumerate(trained.history.checkpoints, start=1)
        ],
        "scan": [
            {"syncs": syncs, "train_loss": loss, "target_loss": scan and scan.target}
            for syncs, loss in enumerate(scan.losses if scan else (), start=1)
        ],
    }


def _summary_row(model: SplittingModel, trained: Trained) -> Row:
    platform, settled = model.platform, model.platform.settlement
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
        "honest_sync_cost": honest.n_sync and platform.bill(honest.n_sync, len(model.owners)),
    }
    if (planned := model.optimum()) is not None:
        row["optimal_welfare"] = planned.welfare
    if trained.n_sync is not None:
        cost = platform.bill(trained.n_sync, settled.identities)
        row["traffic_cost"] = cost - platform.prices.sync_cost * trained.n_sync
        row["sync_cost"], row["system_efficiency"] = cost, paid - cost
        row["social_welfare"] = settled.value - cost
        row["net_welfare"] = settled.value - cost - (float(settled.costs.sum()) - fees)
        messages, size = platform.traffic(settled.identities)
        row["messages"] = messages * trained.n_sync
        row["bytes"] = size * trained.n_sync if platform.trainer else None
    if isinstance(model, SharingModel):
        row |= model.measures(row.get("sync_cost", 0.0))
    elif model.setting.scenario.all_equilibria:
        found = model.equilibria()
        row |= {"equilibria": len(found.profiles), "cycles": len(found.cycles)}
        row |= {key: getattr(found, key) for key in ("price_of_anarchy", "price_of_stability")}
    return row | _scores(model, trained, honest) | _paid_interval(model)


def _scores(model: SplittingModel, trained: Trained, honest: Trained) -> Row:
    trainer = model.platform.trainer
    if trainer is None or trained.history is None:
        return {}
    row: Row = {}
    if final := trained.history.final:
        row["train_loss"] = final.train_loss
        row |= {f"test_{name}": figure for name, figure in final.test.items()}
    if thrifty := trainer.train(model.clients(model.profile), honest.schedule).final:
        row |= {f"test_{name}_at_honest_syncs": figure for name, figure in thrifty.test.items()}
    return row


def _paid_interval(model: SplittingModel) -> Row:
    """Marginal payouts rest on the measured curve's tail, so say how far refits move them."""
    setting = model.setting
    if setting.curve is None or model.platform.mechanism != "marginal":
        return {}
    sizes = identity_sizes(model.profile).astype(float)
    curves = [setting.priced(fit) for fit in (setting.curve.fit, *setting.curve.refits)]
    paid = [float((c.at(sizes.sum()) - c.at(sizes.sum() - sizes)).sum()) for c in curves]
    paid = [p - paid[0] + float(model.platform.settlement.payouts.sum()) for p in paid]
    low, high = np.quantile(paid, [0.05, 0.95]).tolist()
    return {"paid_low": min(low, paid[0]), "paid_high": max(high, paid[0])}
