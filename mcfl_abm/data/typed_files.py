"""Open the formats whose columns have types: Parquet, Stata, SPSS and SAS."""

import io
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from mcfl_abm.data.records import MAX_CELLS
from mcfl_abm.data.sheets import Sheet, as_text, sheet_of_frame
from mcfl_abm.errors import InputError

# How each format starts, and pyreadstat's function for it.
_STATISTICS_FORMATS = (
    ("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", "read_dta"),
    ("SPSS", rb"\$FL[23]@\(#\)", "read_sav"),
    ("SAS", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    ("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)
_FEW_CODES = 20
_TRANSPORT_RECORD = 80  # Bytes.


def open_typed(name: str, content: bytes) -> Sheet | None:
    """None if the content is in none of these formats."""
    # A CSV file may start with PAR1 too, but it has lines and no zero bytes.
    if content.startswith(b"PAR1") and (b"\0" in content or not re.search(rb"[\r\n]", content)):
        return sheet_of_frame(name, _read_parquet(name, content))
    for program, start, function in _STATISTICS_FORMATS:
        if re.match(start, content):
            return sheet_of_frame(name, _read_statistics(name, content, program, function))
    return None


def _read_parquet(name: str, content: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        _check_cells(name, file.metadata.num_rows, len(file.schema_arrow))
        table = file.read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is a damaged Parquet file: {error} Save it again.") from None
    try:
        return pd.DataFrame(table.to_pandas())
    except (pa.ArrowException, TypeError, ValueError, LookupError, OverflowError):
        # The file names a pandas type that is not installed, or has a value that pandas lacks.
        kept = [k for k, own in enumerate(table.column_names) if not own.startswith("__index_")]
        columns = [_converted(table.column(k)).rename(table.column_names[k]) for k in kept]
        return pd.concat(columns, axis=1)


def _converted(column: pa.ChunkedArray) -> "pd.Series[Any]":
    try:
        return pd.Series(column.to_pandas(integer_object_nulls=True))
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return pd.Series([object()] * len(column))  # The sheet leaves such a column out.


def _read_statistics(name: str, content: bytes, program: str, function: str) -> pd.DataFrame:
    import pyreadstat

    # A transport file states no row count, but it is written in whole records.
    if function == "read_xport" and len(content) % _TRANSPORT_RECORD:
        raise InputError(f"{name} is a {program} file that was cut short. Copy it again.")
    read = getattr(pyreadstat, function)
    try:
        _, facts = read(io.BytesIO(content), metadataonly=True)
        _check_cells(name, facts.number_rows or 0, facts.number_columns)
        frame, facts = read(io.BytesIO(content), dates_as_pandas_datetime=True)
    except InputError:
        raise
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        raise InputError(
            f"{name} cannot be read as a {program} file: {error}. Save it again, or as CSV."
        ) from None
    for column, labels in facts.variable_value_labels.items():
        frame[column] = _labelled(frame[column], labels)
    return pd.DataFrame(frame)


def _labelled(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """Put labels in the place of codes. A few among numbers then count as stray words do."""
    has_label = codes.isin(list(labels))
    is_quantity = codes[~has_label].nunique() > _FEW_CODES
    if is_quantity and 2 * has_label.sum() >= codes.count():  # Such as 0 = "none" in most rows.
        return codes
    return codes.map(lambda code: labels.get(code) or as_text(code), na_action="ignore")


def _check_cells(name: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows of {columns:,} columns, and the limit is {MAX_CELLS:,} "
            "cells. Use a sample of its rows."
        )
