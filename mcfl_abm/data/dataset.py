"""Arrays to train on: encoded and scaled by the training rows alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcfl_abm.data.columns import Column
from mcfl_abm.data.partition import divide
from mcfl_abm.data.records import MAX_CELLS, Records
from mcfl_abm.errors import InputError
from mcfl_abm.scenario.population import numbers_of, sizes_of
from mcfl_abm.scenario.schema import Data, Owners
from mcfl_abm.scenario.streams import Stream
from mcfl_abm.types import Floats, Ints

MAX_LEVELS = 100  # Rarer categories are encoded as none of the others.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Row numbers are the source's. A numeric target is standardised; pixels stay bytes."""

    features: NDArray[Any]
    targets: Floats
    classes: int  # 0 for regression.
    owner_names: tuple[str, ...]
    owner_rows: tuple[Ints, ...]
    test_rows: Ints
    shape: tuple[int, ...] = ()  # Of one sample, if it is not flat.
    target_mean: float = 0.0
    target_scale: float = 1.0

    @property
    def train_rows(self) -> Ints:
        return np.concatenate(self.owner_rows)


def build_dataset(records: Records, options: Data, owners: Owners, seed: int) -> Dataset:
    sizes = sizes_of(owners, seed)
    owned, test = divide(records, options, sizes, owners.count, Stream.DATA.rng(seed))
    train = np.concatenate(owned)
    dataset = Dataset(
        features=_encode(records, train)
        if records.array is None
        else _scaled(records, train, bool(owners.feature_noise)),
        targets=records.targets.copy()
        if records.classes
        else _standardised(records.targets, train),
        classes=len(records.classes),
        owner_names=records.owner_names or numbered_owners(len(owned)),
        owner_rows=tuple(owned),
        test_rows=test,
        shape=records.shape,
        target_mean=float(records.targets[train].mean()),
        target_scale=float(records.targets[train].std()),
    )
    _add_noise(dataset, owners, seed)
    return dataset


def _add_noise(dataset: Dataset, owners: Owners, seed: int) -> None:
    """Shuffle a fraction of an owner's training labels, and blur its features."""
    labels, features = (
        numbers_of(owners, key, len(dataset.owner_rows), seed)
        for key in ("label_noise", "feature_noise")
    )
    for owner, rows in enumerate(dataset.owner_rows):
        if labels[owner] or features[owner]:
            rng = Stream.NOISE.rng(seed, owner)
            spoilt = rng.permutation(rows)[: round(labels[owner] * len(rows))]
            dataset.targets[spoilt] = rng.permutation(dataset.targets[spoilt])
        if features[owner]:
            shape = (len(rows), *dataset.features.shape[1:])
            dataset.features[rows] += rng.normal(0, features[owner], shape)


def numbered_owners(count: int) -> tuple[str, ...]:
    return tuple(f"owner {number}" for number in range(1, count + 1))


def _encode(records: Records, train: Ints) -> NDArray[np.float32]:
    used = [column for column in records.columns if column.kind != "ignored"]
    levels = {c: _common_levels(c, train) for c in used if c.kind == "category"}
    rows, width = len(records.targets), sum(len(levels[c]) if c in levels else 1 for c in used)
    if rows * width > MAX_CELLS:
        raise InputError(
            f"{records.name} has {rows:,} rows of {width:,} encoded features, and the limit is "
            f"{MAX_CELLS:,} cells. Use fewer rows, or put wide categories in data.ignore."
        )
    features = np.empty((rows, width), dtype=np.float32)
    start = 0
    for column in used:
        if column in levels:
            block = np.nan_to_num(column.values, nan=-1)[:, None] == levels[column]
        else:
            block = _standardised(column.values, train)[:, None]
        features[:, start : start + block.shape[1]] = block
        start += block.shape[1]
    return features


def _scaled(records: Records, train: Ints, will_change: bool) -> NDArray[Any]:
    array = records.array
    assert array is not None
    if len(records.shape) == 1:
        return np.column_stack(
            [_standardised(c.astype(float), train).astype(np.float32) for c in array.T]
        )
    if array.dtype == np.uint8:  # The trainer divides by 255, a batch at a time.
        return array / np.float32(255) if will_change else array
    return _standardised(array.astype(np.float32), train)


def _common_levels(column: Column, train: Ints) -> Floats:
    """The commonest levels in training. A gap is a level of its own, -1."""
    levels, counts = np.unique(np.nan_to_num(column.values[train], nan=-1), return_counts=True)
    return np.sort(levels[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])


def _standardised(values: NDArray[Any], train: Ints) -> NDArray[Any]:
    """Mean 0 and deviation 1 on the training rows. A gap takes the mean."""
    known = values[train][~np.isnan(values[train])]
    if len(known) == 0 or known.min() == known.max():
        return np.zeros_like(values)
    unit = np.abs(known).max()  # Keeps the squares of huge values finite.
    return np.nan_to_num((values / unit - (known / unit).mean()) / (known / unit).std())
