"""Divide rows among owners, and set test rows aside."""

from collections.abc import Sequence

import numpy as np

from mcfl_abm.data.records import Records
from mcfl_abm.errors import InputError, SettingError, counted, shown
from mcfl_abm.scenario.population import HOSPITALS, largest_remainders, stretched
from mcfl_abm.scenario.schema import Data
from mcfl_abm.types import Floats, Ints


def divide(
    records: Records,
    options: Data,
    sizes: tuple[int, ...] | None,
    count: int | None,
    rng: np.random.Generator,
) -> tuple[list[Ints], Ints]:
    """Return each owner's training rows, shuffled, and the test rows."""
    order = rng.permutation(len(records.targets))
    if records.owner_of is None:
        held_out = int(options.test_fraction * len(order))
        test, rest = order[:held_out], order[held_out:]
        owned = _partition(
            rest, records, options, _shares(records, options, sizes, count, len(rest)), rng
        )
    else:
        if count not in (None, len(records.owner_names)):
            raise SettingError(
                f"owners.count is {count}, but the data has "
                f"{counted(len(records.owner_names), 'owner')}. Leave the key out."
            )
        by_owner = order[np.argsort(records.owner_of[order], kind="stable")]
        groups = np.split(by_owner, np.cumsum(np.bincount(records.owner_of))[:-1])
        if (fixed := records.is_test) is None:
            parts = [np.split(rows, [int(options.test_fraction * len(rows))]) for rows in groups]
        else:
            parts = [[rows[fixed[rows]], rows[~fixed[rows]]] for rows in groups]
        for name, (_, training) in zip(records.owner_names, parts, strict=True):
            if len(training) == 0:
                raise InputError(f"{records.name}: {shown(name)} has no training rows. Add some.")
        owned = _trimmed([training for _, training in parts], records.owner_names, sizes)
        test = np.concatenate([held_out for held_out, _ in parts])
    if len(test) == 0:
        raise InputError(
            f"{records.name}: no owner has enough rows to set any aside for testing. Raise "
            "data.test_fraction, or choose an owner column with fewer distinct values."
        )
    return owned, test


def apportion(total: int, proportions: Sequence[float] | Floats) -> Ints:
    """Whole sizes in these proportions that add up to total, each at least 1."""
    sizes = largest_remainders(total, proportions)
    return sizes if sizes.all() else 1 + largest_remainders(total - len(sizes), proportions)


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


def _shares(
    records: Records, options: Data, given: tuple[int, ...] | None, count: int | None, rows: int
) -> Ints:
    proportions = stretched(options.proportions or HOSPITALS, count)
    needed = sum(given) if given else len(proportions)
    if needed > rows:
        raise SettingError(
            f"{'owners.sizes' if given else 'owners.count'} needs {counted(needed, 'row')}, "
            f"but {records.name} has {rows:,} for training. Ask for fewer."
        )
    return np.array(given) if given else apportion(rows, proportions)


def _partition(
    rows: Ints, records: Records, options: Data, sizes: Ints, rng: np.random.Generator
) -> list[Ints]:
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
