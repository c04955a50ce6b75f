"""Parts of a sweep's grid, and words for what a mean over its runs has pooled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from mcfl_abm.analysis.formatting import level, listed
from mcfl_abm.errors import counted
from mcfl_abm.store.results import Results


def varied(results: Results) -> list[str]:
    """The swept keys that take several values within one arm of the runs that were loaded."""
    arms = results.summary.groupby("arm")
    return [key for key in results.swept if arms[key].nunique().max() > 1]


def seed_count(results: Results) -> int:
    return int(results.summary["seed"].nunique()) if results.is_sweep else 1


def points(results: Results, keys: Sequence[str]) -> list[dict[Any, Any]]:
    """Each combination of these keys' values that was run."""
    return results.summary[list(keys)].drop_duplicates().to_dict("records") or [{}]


def narrowed(results: Results, point: Mapping[str, Any]) -> Results:
    """Only the runs in which these swept keys have these values."""
    tables = {field.name: getattr(results, field.name) for field in fields(results)}
    kept: dict[str, Any] = {
        name: table[(table[list(point)] == pd.Series(point)).all(axis=1)]
        for name, table in tables.items()
        if point and isinstance(table, pd.DataFrame) and set(point) <= set(table.columns)
    }
    return replace(results, **kept)


def pooled(results: Results, apart: Collection[str] = ()) -> str:
    """What a mean pools when it keeps only the keys `apart` separate; '' if nothing."""
    parts = [
        f"{key} ({listed(map(level, results.summary[key].unique()), 6)})"
        for key in varied(results)
        if key not in apart
    ]
    if (seeds := seed_count(results)) > 1:
        parts.append(counted(seeds, "seed"))
    return listed(parts)


def scope(results: Results, apart: Collection[str] = (), verb: str = "Mean over") -> str:
    """Which runs a figure stands for, as in 'At fee = 0.1. Mean over 20 seeds.'"""
    fixed = [
        f"{key} = {level(results.summary[key].iloc[0])}"
        for key in results.swept
        if key not in apart and results.summary[key].nunique() == 1
    ]
    sentences = {"At": listed(fixed), verb: pooled(results, apart)}
    return " ".join(f"{start} {text}." for start, text in sentences.items() if text)
