"""The data-sharing game as a Mesa model, and its measures."""

from typing import Any

import numpy as np

from mcfl_abm.agents.platform import Trained
from mcfl_abm.data.partition import apportion
from mcfl_abm.game.sharing import SharingGame, as_arrays
from mcfl_abm.game.types import Action, Floats, Ints, Profile
from mcfl_abm.models.setting import Setting
from mcfl_abm.models.splitting import SplittingModel


class SharingModel(SplittingModel):
    """Owners choose how much to share, from nothing up. It takes what `SplittingModel` takes."""

    game_name = "sharing"

    def opening(self, size: int) -> Action:
        return ()

    def clients(self, profile: Profile) -> list[Ints]:
        return super().clients(_whole(profile))

    def train(self, profile: Profile | None = None) -> Trained:
        """Train on the amounts rounded to whole rows."""
        return super().train(_whole(self.profile if profile is None else profile))

    def optimum(self) -> None:
        """Here the optimum is one of the `measures`."""

    def measures(self, bill: float) -> dict[str, Any]:
        """Summary columns for the profile that was reached; other equilibria may differ."""
        game, settled, scenario = (
            self.platform.game,
            self.platform.settlement,
            self.setting.scenario,
        )
        assert isinstance(game, SharingGame) and settled.accuracy is not None
        amounts, _ = as_arrays(self.profile)
        unsplit, power = np.ones(len(amounts), dtype=np.int64), scenario.platform.welfare_power
        gifts = game.accuracy.shapley(amounts, unsplit, unsplit)
        returns = (settled.accuracy + settled.payouts)[gifts > 1e-12] / gifts[gifts > 1e-12]
        unpaid = SharingModel(self.setting.unchanging(), "none")
        unpaid.play()
        without = unpaid.platform.settlement if unpaid.status == "equilibrium" else None

        def surplus(shared: Floats) -> float:
            return float((game.accuracy(shared) - game.costs(shared)).sum())

        def mean(shared: Floats) -> float:
            utilities = game.utilities(shared, unsplit)
            found = power_mean(utilities, power)
            return float(utilities.min()) if found is None else found  # Leads back into range.

        best_mean = game.best_welfare(mean, amounts)
        row = {
            "paid_share": None,
            "optimal_welfare": game.best_welfare(surplus, amounts) - bill,
            "p_mean_welfare": power_mean(
                np.array([o.standing.utility for o in self.owners]), power
            ),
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


def model_of(setting: Setting, mechanism: str | None = None) -> SplittingModel:
    return (SharingModel if setting.scenario.game == "sharing" else SplittingModel)(
        setting, mechanism
    )


def power_mean(utilities: Floats, power: float) -> float | None:
    if power == 1:
        return float(utilities.mean())
    if (least := utilities.min()) <= 0:
        return None
    ratios = utilities / least  # Keeps large negative powers finite.
    return float(
        least
        * (np.exp(np.log(ratios).mean()) if power == 0 else (ratios**power).mean() ** (1 / power))
    )


def _whole(profile: Profile) -> Profile:
    rows = [round(sum(action)) for action in profile]
    return tuple(
        tuple(apportion(total, [1] * min(len(action), total)).tolist()) if total else ()
        for total, action in zip(rows, profile, strict=True)
    )
