"""One arm's row of the summary table."""

import numpy as np

from mcfl_abm.agents.platform import Trained
from mcfl_abm.game.splitting import identity_sizes
from mcfl_abm.game.welfare import optimum
from mcfl_abm.models.sharing import SharingModel, measures
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.types import Row
from mcfl_abm.value.counts import CountValue


def summary_row(model: SplittingModel, trained: Trained) -> Row:
    platform, settled = model.platform, model.platform.settlement
    paid, fees = settled.paid, float(settled.fees.sum())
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
        row |= measures(model, row.get("sync_cost", 0.0))
    else:
        row |= {"optimal_welfare": _optimal_welfare(model, honest)} | _equilibria(model)
    return row | _scores(model, trained, honest) | _paid_interval(model)


def _optimal_welfare(model: SplittingModel, honest: Trained) -> float | None:
    """A planner's choice. Where counts are measured, any coalition is given the honest one."""
    owners = len(model.owners)
    if honest.n_sync is None or not isinstance(model.setting.value, CountValue):
        return None
    if honest.scan is None:
        counts = [model.platform.count_syncs(members).n_sync for members in range(owners + 1)]
    else:
        counts = [0, *[honest.n_sync] * owners]
    bills = np.array([model.platform.bill(n or 0, members) for members, n in enumerate(counts)])
    return optimum(model.setting.value, model.setting.terms, bills).welfare


def _equilibria(model: SplittingModel) -> Row:
    if not model.setting.scenario.all_equilibria:
        return {}
    found = model.equilibria()
    prices = {key: getattr(found, key) for key in ("price_of_anarchy", "price_of_stability")}
    return {"equilibria": len(found.profiles), "cycles": len(found.cycles), **prices}


def _scores(model: SplittingModel, trained: Trained, honest: Trained) -> Row:
    trainer = model.platform.trainer
    if trainer is None or trained.history is None:
        return {}
    row: Row = {}
    if final := trained.history.final:
        row["train_loss"] = final.train_loss
        row |= {f"test_{name}": figure for name, figure in final.test.items()}
    if thrifty := trainer.train(model.setting.clients(model.profile), honest.schedule).final:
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
    paid = [p - paid[0] + model.platform.settlement.paid for p in paid]
    low, high = np.quantile(paid, [0.05, 0.95]).tolist()
    return {"paid_low": min(low, paid[0]), "paid_high": max(high, paid[0])}
