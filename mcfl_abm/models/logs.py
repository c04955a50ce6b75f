"""A model's state as rows of the run's tables."""

from mcfl_abm.agents.platform import Trained
from mcfl_abm.models.reporters import OWNER_REPORTERS
from mcfl_abm.models.setting import Setting
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.models.summary import summary_row
from mcfl_abm.plugins import short_name
from mcfl_abm.types import Row, Rows


def labelled(model: SplittingModel, rows: list[Row]) -> list[Row]:
    """The arm is named after the first mechanism, whichever is in force by now."""
    platform = model.platform
    arm = model.setting.arm_name(platform.first_mechanism)
    return [{"arm": arm, "mechanism": short_name(platform.mechanism), **row} for row in rows]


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
        del row["status"]  # The summary has it.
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
    summary, rows = summary_row(model, trained), _training_rows(model, trained)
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
            for syncs, loss in (zip(scan.counts, scan.losses, strict=True) if scan else ())
        ],
    }
