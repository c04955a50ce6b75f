"""Who deceived the platform, and how. Giving less or leaving deceives nobody."""

import pandas as pd

from mcfl_abm.analysis.premises import may_split, owner_settings
from mcfl_abm.store.results import Results

GERUNDS = {"split": "splitting", "cheat": "cheating"}
_NO_DECEIT = ("honest", "withhold", "leave")


def cheats(rows: pd.DataFrame, prefix: str = "") -> "pd.Series[str]":
    """The deceits in each row's move, joined by '+', or '' for none.

    The rows are of `owners`, or of `gains` with the prefix 'alone_'. A run that was saved before
    moves were logged could only split.
    """
    splits = (rows[f"{prefix}identities"] > 1).map({True: "split", False: "honest"})
    moves = rows.get(f"{prefix}move", splits).fillna(splits).astype(str)
    kept = {m: "+".join(c for c in m.split("+") if c not in _NO_DECEIT) for m in moves.unique()}
    return moves.map(kept).astype(str)


def _has_other_cheats(results: Results) -> bool:
    """Whether the owners could deceive by more than splitting."""
    allowed = (cheat for own in owner_settings(results) for cheat in own.get("cheats", ()))
    found = {*allowed, *cheats(results.owners).unique(), *cheats(results.gains, "alone_")}
    return bool(found - {"", "split", *_NO_DECEIT})


def offence(results: Results) -> str | None:
    """The verb for what owners could do, 'cheat' or only 'split'; None if they could do neither."""
    return "cheat" if _has_other_cheats(results) else "split" if may_split(results) else None
