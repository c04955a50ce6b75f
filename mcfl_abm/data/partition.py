"""Divide rows among owners, and set test rows aside."""

from collections.abc import Sequence

import numpy as np

from mcfl_abm.data.records import Records
from mcfl_abm.errors import InputError, SettingError, counted, shown
from mcfl_abm.game.types import Floats, Ints
from mcfl_abm.scenario.schema import Data

HOSPITALS = (12413, 3954, 3363, 2259, 819, 439)
"""The image counts of Fed-ISIC2019's six centres."""


def divide(
    records: Records, options: Data, sizes: tuple[int, ...] | None, rng: np.random.Generator
) -> tuple[list[Ints], Ints]:
    """Return each owner's training rows, shuffled, and the test rows."""
    order = rng.permutation(len(records.targets))
    if records.owner_of is None:
        held_out = int(options.test_fraction * len(order))
        owned, test = _partition(order[held_out:], records, options, sizes, rng), order[:held_out]
    else:
        by_owner = order[np.argsort(records.owner_of[order], kind="stable")]
        groups = np.split(by_owner, np.cumsum(np.bincount(records.owner_of))[:-1])
        parts = [np.split(rows, [int(options.test_fraction * len(rows))]) for rows in groups]
        owned = _trimmed([training for _, training in parts], records.owner_names, sizes)
        test = np.concatenate([held_out for held_out, _ in parts])
    if len(test) == 0:
        raise InputError(
            f"{records.name}: no owner has enough rows to set any aside for testing. Raise "
            "data.test_fraction, or choose an owner column with fewer distinct values."
        )
    return owned, test


def apportion(total: int, proportions: Sequence[float]) -> Ints:
    """Whole sizes that add up to total, each at least 1, by largest remainders."""
    quotas = total * np.asarray(proportions) / np.sum(proportions)
    if quotas.min() < 1:
        quotas = 1 + quotas * (total - len(quotas)) / total
    sizes = np.floor(quotas).astype(np.int64)
    sizes[np.argsort(sizes - quotas, kind="stable")[: total - sizes.sum()]] += 1
    return np.asarray(sizes)


def _trimmed(owned: list[Ints], names: Sequence[str], sizes: tuple[int, ...] | None) -> list[Ints]:
    if sizes is None:
        return owned
    if len(sizes) != len(owned):
        raise SettingError(
            f"owners.sizes has {counted(len(sizes), 'entry', 'entries')}, but the data has "
            f"{counted(len(owned), 'owner')}. Give one size per owner, or leave the key out."
        )
    for name, rows, size in zip(names, owned, sizes, strict=True):
        if size > len(rows):
            raise SettingError(
                f"owners.sizes gives {shown(name)} {size:,} samples, but it has "
                f"{counted(len(rows), 'training row')}. Lower that size, or leave the key out."
            )
    return [rows[:size] for rows, size in zip(owned, sizes, strict=True)]


def _partition(
    rows: Ints,
    records: Records,
    options: Data,
    given: tuple[int, ...] | None,
    rng: np.random.Generator,
) -> list[Ints]:
    proportions = options.proportions or HOSPITALS
    needed = sum(given) if given else len(proportions)
    if needed > len(rows):
        raise SettingError(
            f"{'owners.sizes' if given else 'data.proportions'} needs {counted(needed, 'row')}, "
            f"but {records.name} has {len(rows):,} for training. Ask for fewer."
        )
    sizes = np.array(given) if given else apportion(len(rows), proportions)
    if options.partition == "iid":
        return np.split(rows, np.cumsum(sizes))[:-1]
    return _skewed(rows, _strata(records, rows), sizes, options.concentration, rng)


def _strata(records: Records, rows: Ints) -> Ints:
    """Classes, or for a numeric target its tenths."""
    targets: Floats = records.targets[rows]
    if records.classes:
        return targets.astype(np.int64)
    return np.searchsorted(np.quantile(targets, np.arange(1, 10) / 10), targets).astype(np.int64)


def _skewed(
    rows: Ints, strata: Ints, sizes: Ints, concentration: float, rng: np.random.Generator
) -> list[Ints]:
    """Each owner draws its rows with a Dirichlet taste for classes. Sizes are met exactly."""
    owned = [rows[:0]] * len(sizes)
    for owner in np.argsort(sizes, kind="stable"):  # The largest takes what is left.
        stock = np.bincount(strata)
        taste = rng.dirichlet(np.full(len(stock), concentration)) + 1e-12
        # The smallest waiting times are a weighted sample without replacement.
        waits = rng.exponential(size=len(rows)) * stock[strata] / taste[strata]
        taken = np.zeros(len(rows), dtype=bool)
        taken[np.argpartition(waits, sizes[owner] - 1)[: sizes[owner]]] = True
        owned[owner] = rng.permutation(rows[taken])
        rows, strata = rows[~taken], strata[~taken]
    return owned
