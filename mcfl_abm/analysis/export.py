"""CSV that a spreadsheet can open without running anything."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from mcfl_abm.store.folder import durable, writing_to

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(table: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> str:
    """Return a table as CSV, and save it if given a path.

    Text that a spreadsheet would take for a formula gets a leading apostrophe.
    """
    if any(name is not None for name in table.index.names):
        table = table.reset_index()
    safe = table.rename(columns=_inert)
    for column in safe.columns:
        if not pd.api.types.is_numeric_dtype(safe[column]):
            safe[column] = safe[column].map(_inert)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    if path is not None:
        with writing_to(Path(path)), durable(Path(path)) as file:
            file.write(text.encode("utf-8-sig"))  # Excel needs the mark to read UTF-8.
    return text


def _inert(cell: Any) -> Any:
    if getattr(cell, "ndim", 0):
        return str(cell.tolist())
    return (
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
    )
