"""From a Mesa model's flat keywords to a setting."""

import inspect
from typing import Any

from mcfl_abm.assembly.setting import Setting, open_setting
from mcfl_abm.errors import InputError
from mcfl_abm.scenario.files import ScenarioSource
from mcfl_abm.scenario.overrides import from_keywords


def setting_of(
    scenario: ScenarioSource | Setting | None,
    game: str,
    seed: object,
    data: Any,
    keywords: dict[str, Any],
) -> Setting:
    if isinstance(scenario, Setting):
        setting = scenario
    else:
        seed = keywords.get("seed") if seed is None else seed
        if isinstance(seed, str) and seed.strip().isdecimal():  # As SolaraViz's text box gives it.
            seed = int(seed)
        overrides = from_keywords({**keywords, "seed": seed})
        overrides = {key: value for key, value in overrides.items() if value is not None}
        source = {"game": game} if scenario is None else scenario
        setting = open_setting(source, overrides, data, _iteration() if seed is None else 0)
    if (found := setting.scenario.game) != game:
        raise InputError(f"This scenario is a {found} game. Use {found.capitalize()}Model.")
    return setting


def _iteration() -> int:
    """Which of its `iterations` mesa.batch_run is making a model for; 0 outside it.

    Mesa does not pass this on, as it expects a model without a seed to be random. Ours is not.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__") != "mesa.batchrunner":
        frame = frame.f_back
    return 0 if frame is None else int(frame.f_locals.get("iteration", 0))
