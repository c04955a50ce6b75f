"""One arm of a run: its model, and its name in the tables."""

from mcfl_abm.assembly.setting import Setting
from mcfl_abm.models.base import GameModel
from mcfl_abm.models.sharing import SharingModel
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.plugins import short_name
from mcfl_abm.types import Row

_MODELS: dict[str, type[GameModel]] = {"splitting": SplittingModel, "sharing": SharingModel}


def model_of(setting: Setting, mechanism: str | None = None) -> GameModel:
    return _MODELS[setting.scenario.game](setting, mechanism)


def labelled(model: GameModel, rows: list[Row]) -> list[Row]:
    """The arm is named after the first mechanism, whichever is in force by now."""
    platform = model.platform
    arm = model.setting.arm_name(platform.first_rules.mechanism)
    return [{"arm": arm, "mechanism": short_name(platform.rules.mechanism), **row} for row in rows]
