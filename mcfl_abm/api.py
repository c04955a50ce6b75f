"""`run`: the main job, from a scenario to a run folder."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mcfl_abm.assembly.setting import Setting, open_setting
from mcfl_abm.process import one_blas_thread, sigterm_as_ctrl_c
from mcfl_abm.progress import Progress, reporting_to, silent
from mcfl_abm.runner import run_details, simulate
from mcfl_abm.scenario.files import ScenarioSource, blamed_on
from mcfl_abm.store.folder import check_destination, fresh_folder, write_run
from mcfl_abm.store.manifest import new_manifest
from mcfl_abm.store.results import Results, load
from mcfl_abm.store.tables import to_arrow

_log = logging.getLogger("mcfl_abm")


def run(
    scenario: ScenarioSource = "digits",
    overrides: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    data: Any = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Results:
    """Play each mechanism to rest, train, save the tables and return them.

    `scenario` is a built-in name, a TOML file or a dictionary of the same shape. `overrides` maps
    dotted keys to values. `data` takes the place of the file in `data.source`: a DataFrame, arrays
    (x, y) or (x, y, owner), a torch Dataset, or a dictionary of owners' arrays or Datasets. Where
    a key takes file.py:Name, it takes the function, class or instance too. Without `out`, the run
    gets a new folder under runs/. Warnings are logged, and kept in the manifest.
    """
    return run_and_save(scenario, overrides, out, data, overwrite, progress, lambda setting: {})


@sigterm_as_ctrl_c()
def run_and_save(
    scenario: ScenarioSource,
    overrides: Mapping[str, Any] | None,
    out: str | os.PathLike[str] | None,
    data: Any,
    overwrite: bool,
    progress: Progress,
    study: Callable[[Setting], dict[str, Any]],
) -> Results:
    """What `study` returns goes into the manifest."""
    named_by = (overrides or {}).get("data.source", scenario)
    name = Path(named_by).stem if isinstance(named_by, str | os.PathLike) else "run"
    check_destination(fresh_folder(name) if out is None else Path(out), overwrite)
    with blamed_on(scenario, overrides), one_blas_thread(), reporting_to(progress):
        setting = open_setting(scenario, overrides, data)
        setting.check()
        outcome = simulate(setting, progress)
        details = run_details(setting, outcome) | study(setting)
    folder = fresh_folder(name) if out is None else Path(out)
    tables = {
        name: to_arrow(name, rows, setting.scenario.game) for name, rows in outcome.rows.items()
    }
    write_run(folder, tables, new_manifest("run", details), overwrite)
    for warning in outcome.warnings:
        _log.warning("%s", warning)
    return load(folder)
