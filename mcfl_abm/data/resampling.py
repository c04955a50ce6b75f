"""The bootstrap: draw a deal's rows again, with replacement, as if the owners had met others."""

import numpy as np
import pandas as pd

from mcfl_abm.data.partition import Deal
from mcfl_abm.data.parts import groups_of, ranks_within
from mcfl_abm.data.records import Part, Records
from mcfl_abm.data.repeats import ids_of_columns
from mcfl_abm.types import Ints


def resampled(records: Records, deal: Deal, rng: np.random.Generator) -> tuple[Deal, Ints]:
    """The new deal, and for each of its rows how often that row had been drawn before.

    Rows are drawn within their owner and part, so no row reaches two parts. Identical rows are
    drawn as one, so that an owner who repeats its rows, or another's, still does.
    """
    groups = ids_of_columns([groups_of(records)[deal.rows], deal.parts])
    held = pd.DataFrame({"group": groups, "owner": deal.owners}).drop_duplicates()
    marks = rng.integers(2**32, size=deal.owners.max() + 2)
    holders = np.bincount(held["group"], marks[held["owner"]])  # Equal for the same set of owners.
    # Held-out rows are also drawn by class, since a score needs every class.
    keeps_class = (deal.parts != Part.TRAINING) & bool(records.classes)
    classes = np.where(keeps_class, records.with_platform_rows.targets[deal.rows], -1)
    urns = np.empty(len(holders), dtype=np.int64)
    urns[groups] = ids_of_columns([holders[groups], deal.parts, classes])

    by_urn, sizes = np.argsort(urns, kind="stable"), np.bincount(urns)
    drawn = by_urn[(np.cumsum(sizes) - sizes)[urns] + rng.integers(sizes[urns])]
    times = np.bincount(drawn, minlength=len(urns))
    entries = rng.permutation(np.repeat(np.arange(len(groups)), times[groups]))
    again = Deal(deal.rows[entries], deal.owners[entries], deal.parts[entries])
    return again, ranks_within(entries)
