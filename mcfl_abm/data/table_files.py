"""Open a table file as named columns of cells, with the header found and each row's line kept."""

import csv
import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mcfl_abm.errors import InputError, counted, shown, suggestion
from mcfl_abm.scenario.schema import Data
from mcfl_abm.text import decode

MAX_BYTES = 2 * 1024**3
MAX_COLUMNS = 5000
_DELIMITERS = (",", ";", "\t", "|")
_HEADER_WITHIN = 100  # Rows.
_CELLS_PER_CHUNK = 500_000

Line = tuple[int, Sequence[str]]  # Its number and its cells.


@dataclass(frozen=True, eq=False)
class Sheet:
    """Cells as text, or already typed where the format has types. Indexed by line number."""

    name: str
    cells: pd.DataFrame
    writes_points: bool  # Whether 1.234 can only have a decimal point.

    def column(self, name: str, key: str) -> str:
        """The header that `name` means, whatever its letter case and spacing."""
        for header in self.cells.columns:
            if folded(header) == folded(name):
                return header
        raise _no_such_column(self.name, name, key, list(self.cells.columns))


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
            too_large = path.stat().st_size > MAX_BYTES
            stream = gzip.GzipFile(fileobj=file) if is_gzip else file
            content = bytearray()
            while not too_large and (block := stream.read(2**24)):
                content += block
                too_large = len(content) > MAX_BYTES
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {reason}. Check the path and the file.") from None
    if too_large:
        raise InputError(f"{path} holds more than the limit of 2 GiB. Use a sample of its rows.")
    return bytes(content)


def open_sheet(name: str, content: bytes, options: Data) -> Sheet:
    """Tell the format by the content, since extensions mislead."""
    if content.startswith(b"PAR1"):
        try:
            return sheet_of_frame(name, pd.read_parquet(io.BytesIO(content)))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name} is a damaged Parquet file: {error}") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _open_workbook(name, content, options)
    return _open_text(name, content, options)


def sheet_of_frame(name: str, frame: pd.DataFrame) -> Sheet:
    if any(level is not None for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    headers = _checked_headers(name, [str(header) for header in frame.columns])
    cells = frame.set_axis(headers, axis=1).set_axis(np.arange(1, len(frame) + 1))
    return Sheet(name, cells, writes_points=True)


def _open_text(name: str, content: bytes, options: Data) -> Sheet:
    try:
        text = decode(content).rstrip("\x1a")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{name} is not text that can be read. Save it as CSV in UTF-8, or xlsx.")
    utf8 = text.encode()  # A StringIO would take four bytes for each character.

    def rows(delimiter: str, strict: bool) -> Iterator[Line]:
        lines = io.TextIOWrapper(io.BytesIO(utf8), encoding="utf-8")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 0
        try:
            for cells in reader:
                yield line + 1, cells
                line = reader.line_num
        except csv.Error as error:
            if strict:
                raise InputError(
                    f"{name}, line {line + 1}: {error}. Look for a stray quotation mark."
                ) from None

    previews = {mark: list(islice(rows(mark, False), _HEADER_WITHIN)) for mark in _DELIMITERS}
    delimiter, start, header = _find_header(name, previews, options)
    body = (row for row in rows(delimiter, True) if row[0] > start)
    return Sheet(name, _gather(name, header, body), writes_points=delimiter == ",")


def _open_workbook(name: str, content: bytes, options: Data) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {shown(options.sheet)}. "
                f"Set data.sheet to one of {shown(book.sheet_names, 300)}."
            )
        sheets = {
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in ([options.sheet] if options.sheet else book.sheet_names)
        }
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}. Save it again.") from None

    def rows(title: str) -> Iterator[Line]:
        return ((line, [_as_text(c) for c in cells]) for line, cells in enumerate(sheets[title], 1))

    previews = {title: list(islice(rows(title), _HEADER_WITHIN)) for title in sheets}
    fitting = [title for title, preview in previews.items() if _header_in(preview, options)]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has the columns in several sheets: {shown(fitting, 300)}. "
            "Choose one with data.sheet."
        )
    title, start, header = _find_header(name, previews, options)
    body = (row for row in rows(title) if row[0] > start)
    return Sheet(name, _gather(name, header, body), writes_points=True)


def _as_text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _wanted(options: Data) -> dict[str, str]:
    named = {"data.owner": options.owner, "data.target": options.target}
    return {key: name for key, name in named.items() if name is not None}


def _header_in(preview: Sequence[Line], options: Data) -> Line | None:
    wanted = {folded(name) for name in _wanted(options).values()}
    fitting = [row for row in preview if wanted <= {folded(cell) for cell in row[1]}]
    # A title may be the target's name, so prefer a row that names more than one column.
    return next((row for row in fitting if _filled(row) > 1), next(iter(fitting), None))


def _filled(row: Line) -> int:
    return sum(bool(cell.strip()) for cell in row[1])


def _find_header(
    name: str, previews: dict[str, list[Line]], options: Data
) -> tuple[str, int, Sequence[str]]:
    """Pick the reading, and the line in it, that names the owner and target columns."""
    widest = {key: max(rows, key=_filled) for key, rows in previews.items() if rows}
    if not any(map(_filled, widest.values())):
        raise InputError(f"{name} is empty. Give a table with a header and one row per sample.")
    readings = sorted(widest, key=lambda key: -_filled(widest[key]))
    if options.header:
        return readings[0], 0, options.header
    for key in readings:
        if header := _header_in(previews[key], options):
            return key, *header
    likely = widest[readings[0]][1]
    present = {folded(cell) for cell in likely}
    key, absent = next((k, n) for k, n in _wanted(options).items() if folded(n) not in present)
    raise _no_such_column(name, absent, key, likely)


def _no_such_column(file: str, name: str, key: str, headers: Sequence[str]) -> InputError:
    listed = ", ".join(shown(header.strip(), 30) for header in headers[:40])
    return InputError(
        f"{file} has no column {shown(name)} ({key}).{suggestion(name, headers)} Its columns are "
        f"{listed}{', ...' * (len(headers) > 40)}. If it has no header, name them in data.header."
    )


def _checked_headers(name: str, header: Sequence[str]) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(
            f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer."
        )
    headers = [" ".join(cell.split()) or f"Unnamed: {index}" for index, cell in enumerate(header)]
    keys = pd.Index([folded(cell) for cell in headers])
    if keys.has_duplicates:
        twin = headers[int(np.argmax(keys.duplicated()))]
        raise InputError(f"{name} has two columns named {shown(twin)}. Rename or delete one.")
    return headers


def _gather(name: str, header: Sequence[str], body: Iterable[Line]) -> pd.DataFrame:
    """Collect the rows into Arrow columns, a chunk at a time to keep memory low."""
    width = max(index for index, cell in enumerate(header, start=1) if cell.strip())
    headers = _checked_headers(name, header[:width])
    rows = _even_rows(name, header[:width], body)
    lines: list[int] = []
    chunks: list[list[pa.Array]] = []
    while True:
        cells: list[str] = []  # One flat list: a list per row would keep the collector busy.
        for line, row in islice(rows, max(1, _CELLS_PER_CHUNK // width)):
            lines.append(line)
            cells += row
        if not cells:
            break
        flat = pa.array(cells, pa.large_string())
        chunks.append([flat.take(np.arange(first, len(flat), width)) for first in range(width)])
    if not chunks:
        raise InputError(f"{name} has a header but no rows. Give one row per sample.")
    columns = [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]
    frame = pa.table(columns, names=headers).to_pandas(types_mapper=pd.ArrowDtype)
    return pd.DataFrame(frame.set_axis(np.array(lines)))


def _even_rows(name: str, header: Sequence[str], body: Iterable[Line]) -> Iterator[Line]:
    width = len(header)
    for line, cells in body:
        if not "".join(cells).strip() or cells[:width] == header:  # Blank, or the header again.
            continue
        if len(cells) != width:
            if len(cells) < width or "".join(cells[width:]).strip():
                raise InputError(
                    f"{name}, line {line}: the row has {counted(len(cells), 'cell')}, but the "
                    f"header has {width}. Mend or delete that line."
                )
            cells = cells[:width]  # noqa: PLW2901
        yield line, cells
