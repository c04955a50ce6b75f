"""Numbers and column names as people read them."""

import math
from typing import Any

import pandas as pd

MISSING = "-"
SCORE_LABELS = {"accuracy": "accuracy", "decision_score": "decision score", "r2": "R²"}


def figure(number: float | None) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    if number is None or math.isnan(number):
        return MISSING
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number + 0.0:.4g}"


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return figure(value) if isinstance(value, int | float | None) else str(value)


def words(column: str) -> str:
    """A column's name as an axis label."""
    special = {"n_sync": "Synchronisations", "provided": "Samples given", "test_r2": "Test R²"}
    return special.get(column, column.replace("_", " ").capitalize())


def percent(share: float) -> str:
    if math.isnan(share):
        return MISSING
    return f"{100 * share:.2g}%" if abs(share) < 0.01 else f"{share:.1%}".replace("100.0%", "100%")


def score_name(summary: pd.DataFrame) -> str | None:
    """Which test score a run has, if it trained."""
    return next((s for s in SCORE_LABELS if summary[f"test_{s}"].notna().any()), None)


def show_score(name: str, score: float) -> str:
    return percent(score) if name == "accuracy" else figure(round(score, 3))
