"""Decide what each column of a sheet holds: numbers, categories, dates, or nothing to learn."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from mcfl_abm.data import cells
from mcfl_abm.data.table_files import Sheet, folded
from mcfl_abm.errors import InputError, shown
from mcfl_abm.scenario.schema import Data
from mcfl_abm.types import Floats, Ints

_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid)$|^id[^a-z])|[a-z]I[dD]$")
_MANY = 20  # Distinct values, before a column can look like a counter or like free text.


@dataclass(frozen=True, eq=False)
class Column:
    """`values` holds numbers, days since 1970, or positions in `levels`; NaN marks a gap."""

    name: str
    kind: Literal["number", "category", "date", "ignored"]
    values: Floats
    levels: tuple[str, ...] = ()
    remark: str = ""

    def rows(self, keep: NDArray[Any]) -> "Column":
        return replace(self, values=self.values[keep])


@dataclass(eq=False)
class Words:
    """A text column, with every distinct spelling handled once."""

    codes: Ints
    spellings: "pd.Series[str]"  # Trimmed.
    readings: dict[cells.Mark, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> "Words":
        if not pd.api.types.is_string_dtype(column) or column.dtype == object:
            column = column.astype(object).where(column.notna(), "").astype(str)
        codes, distinct = pd.factorize(column.astype(pd.ArrowDtype(pa.large_string())).fillna(""))
        spaced = pd.Series(distinct).str.replace(r"[\s\p{Z}]+", " ", regex=True)
        return cls(codes, spaced.str.strip())

    @cached_property
    def lower(self) -> "pd.Series[str]":
        return self.spellings.str.lower()

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.spellings))

    def among(self, words: Iterable[str]) -> NDArray[np.bool_]:
        return self.lower.isin(list(words)).to_numpy(bool)

    def numbers(self, mark: cells.Mark) -> Floats:
        if mark not in self.readings:
            self.readings[mark] = cells.read_numbers(self.lower, mark)
        return self.readings[mark]

    def merged(self) -> tuple[Ints, list[list[str]]]:
        """Each row's group, in order of appearance, and each group's spellings, commonest first."""
        group_of, keys = pd.factorize(np.array([folded(w) for w in self.spellings], dtype=object))
        tallies: list[dict[str, int]] = [{} for _ in keys]
        for group, word, count in zip(group_of, self.spellings, self.counts, strict=True):
            tallies[group][word] = tallies[group].get(word, 0) + count
        return group_of[self.codes], [sorted(t, key=t.__getitem__, reverse=True) for t in tallies]


class ColumnReader:
    def __init__(self, sheet: Sheet, options: Data) -> None:
        self.sheet, self.options = sheet, options
        self._own_gaps = {folded(word) for word in options.missing}
        self._forced = {
            sheet.column(name, f"data.{key}"): key
            for key in ("numbers", "categories", "ignore")
            for name in getattr(options, key)
        }

    def feature(self, name: str) -> Column:
        """Read a column, and mark it ignored if a model could only memorise it."""
        if self._forced.get(name) == "ignore":
            return Column(name, "ignored", np.zeros(len(self.sheet.cells)), (), "in data.ignore")
        reason = None if name in self._forced else _named_as_label(name)
        column = self._categories(name) if reason else self.read(name)
        reason = reason or _useless(column, is_forced=name in self._forced)
        return replace(column, kind="ignored", levels=(), remark=reason) if reason else column

    def like(self, model: Column) -> Column:
        """Read the column that has the name of one in another table, as that one was read."""
        if model.kind == "ignored":
            return replace(model, values=np.zeros(len(self.sheet.cells)))
        name = self.sheet.column(model.name, "a feature in data.source")
        if model.kind == "category":
            own = self._categories(name)
            known = {folded(level): place for place, level in enumerate(model.levels)}
            places = [known.setdefault(folded(level), len(known)) for level in own.levels]
            lookup = np.array([*places, np.nan])
            return replace(model, values=lookup[np.nan_to_num(own.values, nan=-1).astype(int)])
        own = self.read(name)
        if own.kind != model.kind and not np.isnan(own.values).all():
            raise InputError(
                f"{self.sheet.name}: column {shown(name)} does not hold {model.kind}s, as it does "
                "in data.source. Write it the same way in both, or put it in data.ignore."
            )
        return replace(model, values=own.values)

    def read(self, name: str) -> Column:
        raw = self.sheet.cells[name]
        if self._forced.get(name) == "categories":
            return self._categories(name)
        if pd.api.types.is_datetime64_any_dtype(raw):
            return Column(name, "date", cells.days(raw))
        if pd.api.types.is_any_real_numeric_dtype(raw) and not self._own_gaps:
            numbers = raw.to_numpy(float, na_value=np.nan)
            if not np.isinf(numbers).any():
                return Column(name, "number", numbers)

        words = Words.of(raw)
        gap = words.among(cells.NUMBER_GAPS | self._own_gaps)
        if self.options.decimal == "auto" and not np.isnan(words.numbers(".")[~gap]).any():
            is_typed = ~gap
        else:
            is_typed = ~gap & ~(np.isnan(words.numbers(".")) & np.isnan(words.numbers(",")))
        most = words.counts[~gap].sum() / 2
        if words.counts[is_typed].sum() > most or self._forced.get(name) == "numbers":
            return self._typed(name, "number", words, gap, self._numbers(name, words, gap))
        if words.counts[cells.looks_like_date(words.lower).to_numpy(bool)].sum() > most:
            return self._typed(name, "date", words, gap, self._dates(name, words))
        return self._categories(name, words)

    def _categories(self, name: str, words: Words | None = None) -> Column:
        groups, spellings = (words or Words.of(self.sheet.cells[name])).merged()
        keys = [folded(group[0]) for group in spellings]
        gaps = cells.GAPS | self._own_gaps
        order = sorted((g for g, key in enumerate(keys) if key not in gaps), key=keys.__getitem__)
        position = np.full(len(keys), np.nan)
        position[order] = np.arange(len(order))
        return Column(name, "category", position[groups], tuple(spellings[g][0] for g in order))

    def _typed(
        self, name: str, kind: Literal["number", "date"], words: Words, gap: Any, read: Floats
    ) -> Column:
        if (stray := np.isnan(read) & ~gap).any():
            raise InputError(
                f"{self._place(name, words, stray)} is not a {kind}, but most of the column is. "
                "Correct it, list it in data.missing, or put the column in data.categories "
                "or data.ignore."
            )
        return Column(name, kind, np.where(gap, np.nan, read)[words.codes])

    def _numbers(self, name: str, words: Words, gap: NDArray[np.bool_]) -> Floats:
        if self.options.decimal != "auto":
            return words.numbers(self.options.decimal)
        if self.sheet.writes_points and not words.lower.str.contains(",", regex=False).any():
            return words.numbers(".")
        if mark := _evident_mark(words):
            return words.numbers(mark)
        differ = ~gap & (np.nan_to_num(words.numbers(".")) != np.nan_to_num(words.numbers(",")))
        if differ.any() and self._sheet_mark is None:
            raise InputError(
                f"{self._place(name, words, differ)} could have a decimal mark or a thousands "
                'separator. Set data.decimal to "." or ",".'
            )
        return words.numbers(self._sheet_mark or "." if differ.any() else ".")

    @cached_property
    def _sheet_mark(self) -> cells.Mark | None:
        """The decimal mark that the other columns show, if they agree."""
        sample = self.sheet.cells.head(10_000)
        marks = {_evident_mark(Words.of(sample[name])) for name in sample.columns} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _dates(self, name: str, words: Words) -> Floats:
        if self.options.date_order != "auto":
            return cells.read_dates(words.lower, self.options.date_order == "day-first")
        orders = cells.possible_date_orders(words.lower)
        if len(orders) != 1:
            dated = cells.looks_like_date(words.lower).to_numpy(bool)
            raise InputError(
                f"{self._place(name, words, dated)} starts dates that do not show whether the day "
                'or the month comes first. Set data.date_order to "day-first" or "month-first".'
            )
        return cells.read_dates(words.lower, orders[0])

    def _place(self, name: str, words: Words, faulty: NDArray[np.bool_]) -> str:
        row = int(np.argmax(faulty[words.codes]))
        return (
            f"{self.sheet.name}, line {self.sheet.cells.index[row]}, column {shown(name)}: "
            f"{shown(words.spellings.iloc[words.codes[row]])}"
        )


def _evident_mark(words: Words) -> cells.Mark | None:
    """The decimal mark under which more of the cells are numbers."""
    point, comma = (words.counts[~np.isnan(words.numbers(mark))].sum() for mark in (".", ","))
    return None if point == comma else "." if point > comma else ","


def _named_as_label(name: str) -> str | None:
    if name.startswith("Unnamed: "):
        return "it has no header"
    return "it is named like an ID" if _ID_NAME.search(name) else None


def _useless(column: Column, is_forced: bool) -> str | None:
    known = column.values[~np.isnan(column.values)]
    if len(known) == 0:
        return "it is empty"
    if known.min() == known.max() and len(known) == len(column.values):
        return "it is constant"
    if is_forced or len(known) < _MANY:
        return None
    if column.kind == "category" and len(column.levels) > max(_MANY, len(known) / 2):
        return "most of its values are unique, like IDs or free text"
    if column.kind == "number" and (np.diff(np.sort(known)) == 1).all():
        return "it counts the rows"
    return None
