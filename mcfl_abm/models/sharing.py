"""The data-sharing game as a Mesa model, and its measures."""

from typing import NoReturn

import numpy as np

from mcfl_abm.errors import InputError
from mcfl_abm.game.sharing import SharingGame, as_arrays
from mcfl_abm.models.setting import Setting
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.types import Floats, Row


class SharingModel(SplittingModel):
    """Owners choose how much to share, from nothing up. It takes what `SplittingModel` takes."""

    _game = "sharing"

    def equilibria(self) -> NoReturn:
        raise InputError("Real amounts cannot all be listed. Use `play`, or `mcfl.run`.")


def model_of(setting: Setting, mechanism: str | None = None) -> SplittingModel:
    return (SharingModel if setting.scenario.game == "sharing" else SplittingModel)(
        setting, mechanism
    )


def measures(model: SplittingModel, bill: float) -> Row:
    """Summary columns for the profile that was reached; other equilibria may differ."""
    game, settled = model.platform.game, model.platform.settlement
    scenario = model.setting.scenario
    assert isinstance(game, SharingGame) and settled.accuracy is not None
    amounts, _ = as_arrays(model.profile)
    unsplit, power = np.ones(len(amounts), dtype=np.int64), scenario.platform.welfare_power
    gifts = game.accuracy.shapley(amounts, unsplit, unsplit)
    returns = (settled.accuracy + settled.payouts)[gifts > 1e-12] / gifts[gifts > 1e-12]
    unpaid = SharingModel(model.setting.unchanging(), "none")
    unpaid.play()
    without = unpaid.platform.settlement if unpaid.status == "equilibrium" else None

    def surplus(shared: Floats) -> float:
        return float((game.accuracy(shared) - game.costs(shared)).sum())

    def mean(shared: Floats) -> float:
        utilities = game.utilities(shared, unsplit)
        found = _power_mean(utilities, power)
        return float(utilities.min()) if found is None else found  # Leads back into range.

    best_mean = game.best_welfare(mean, amounts)
    row = {
        "paid_share": None,
        "optimal_welfare": game.best_welfare(surplus, amounts) - bill,
        "p_mean_welfare": _power_mean(np.array([o.standing.utility for o in model.owners]), power),
        "optimal_p_mean": best_mean if power == 1 or best_mean > 0 else None,
        "free_riders": int((amounts == 0).sum()),
        "reciprocity": float(returns.min()) if len(returns) else None,
        "data_gain": settled.samples / without.samples if without and without.samples else None,
        "accuracy_gain": settled.value / without.value if without and without.value else None,
    }
    if game.rule == "threshold":
        row["unmet_thresholds"] = int((settled.accuracy < game.thresholds - 1e-9).sum())
    if scenario.all_equilibria:
        row["equilibria"] = len(game.all_or_nothing_equilibria())
    return row


def _power_mean(utilities: Floats, power: float) -> float | None:
    if power == 1:
        return float(utilities.mean())
    if (least := utilities.min()) <= 0:
        return None
    ratios = utilities / least  # Keeps large negative powers finite.
    return float(
        least
        * (np.exp(np.log(ratios).mean()) if power == 0 else (ratios**power).mean() ** (1 / power))
    )
