"""Read the cells of a workbook's sheets: xlsx, xls or ods."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from mcfl_abm.errors import InputError, shown

TOO_LONG = "(a duration too long to read)"  # Stands in such a cell.


def read_workbook(name: str, content: bytes, wanted: str | None) -> dict[str, list[list[Any]]]:
    """Each sheet's rows, from its first line; or only those of the sheet that is `wanted`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {shown(wanted)}. "
                f"Set data.sheet to one of {shown(book.sheet_names, 300)}."
            )
        sheets = {}
        for title in [wanted] if wanted else book.sheet_names:
            sheet = book.get_sheet_by_name(title)
            try:
                sheets[title] = sheet.to_python(skip_empty_area=False)
            except OverflowError:
                plain = CalamineWorkbook.from_filelike(_unformatted(content))
                rows = plain.get_sheet_by_name(title).to_python(skip_empty_area=False)
                sheets[title] = _mark_long_durations(rows, sheet.iter_rows())
    except (CalamineError, OverflowError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}. Save it again.") from None
    return sheets


def _unformatted(content: bytes) -> io.BytesIO:
    """A copy of an xlsx file without its formats, in which dates and durations are numbers."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for part in source.namelist():
            if part != "xl/styles.xml":
                target.writestr(part, source.read(part))
    copy.seek(0)
    return copy


def _mark_long_durations(plain: list[list[Any]], formatted: Iterator[Any]) -> list[list[Any]]:
    """The reader fails on a whole row and names no cell, so the row's largest number is blamed."""
    for row in plain:
        try:
            next(formatted, None)
        except OverflowError:
            sizes = [abs(cell) if isinstance(cell, int | float) else 0 for cell in row]
            row[sizes.index(max(sizes))] = TOO_LONG
    return plain
