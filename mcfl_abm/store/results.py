"""Open a saved run as DataFrames. This never runs a user's code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mcfl_abm.errors import InputError
from mcfl_abm.store.manifest import read_manifest
from mcfl_abm.store.tables import SCHEMAS


@dataclass(frozen=True, eq=False)
class Results:
    """The tables of a run; docs/tables.md lists their columns."""

    path: Path
    manifest: Mapping[str, Any] = field(repr=False)
    summary: pd.DataFrame = field(repr=False)
    rounds: pd.DataFrame = field(repr=False)
    owners: pd.DataFrame = field(repr=False)
    training: pd.DataFrame = field(repr=False)
    gains: pd.DataFrame = field(repr=False)
    scan: pd.DataFrame = field(repr=False)
    curve: pd.DataFrame = field(repr=False)


def load(path: str | os.PathLike[str]) -> Results:
    """Open the run in a folder."""
    folder = Path(path)
    manifest = read_manifest(folder)
    return Results(folder, manifest, **{name: _read(folder, name) for name in SCHEMAS})


def _read(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.parquet"
    try:
        return pd.DataFrame(pq.read_table(path).to_pandas())
    except (OSError, pa.ArrowException):
        raise InputError(f"{path} is missing or damaged. Restore it, or run again.") from None
