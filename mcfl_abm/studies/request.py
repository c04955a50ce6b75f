"""What an experiment is asked for, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from mcfl_abm.batch.execution import sweep
from mcfl_abm.errors import InputError
from mcfl_abm.runner import Progress
from mcfl_abm.store.results import Results


@dataclass(frozen=True)
class Request:
    name: str
    out: Path
    seeds: int | None
    data: str | None
    overrides: dict[str, Any]
    progress: Progress

    def sweep(self, plan: dict[str, Any], name: str, jobs: int | None = None) -> Results:
        results = sweep(plan, self.out / name, jobs=jobs, progress=self.progress)
        if len(errors := results.runs["error"].dropna()):
            raise InputError(f"Some runs failed: {errors.iloc[0]}")
        return results


@dataclass(frozen=True)
class Reproduction:
    title: str
    table: pd.DataFrame
    figure: Figure

    def __post_init__(self) -> None:
        self.figure.suptitle(self.title, fontsize=11)
