"""Read rows straight from the pages of a damaged journal (https://sqlite.org/fileformat2.html).

SQLite finds rows through pages that it writes late. So in a long journal that was cut short, it
finds none of them, although those before the cut are whole.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

PAGE = 4096
_TABLE_LEAF = b"\x0d"


def surviving_rows(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each run's id and packed entry. An entry may be cut or altered, so check it."""
    with path.open("rb") as file:

        def read_page(number: int) -> bytes:
            file.seek((number - 1) * PAGE)
            return file.read(PAGE)

        for number in range(2, path.stat().st_size // PAGE + 2):  # The first lists the tables.
            page = read_page(number)
            cells = int.from_bytes(page[3:5]) if page.startswith(_TABLE_LEAF) else 0
            for pointer in range(8, min(8 + 2 * cells, len(page)), 2):
                with suppress(IndexError, OSError, ValueError, struct.error):
                    (start,) = struct.unpack_from(">H", page, pointer)
                    yield _id_and_entry(_record(page, start, read_page))


def _record(page: bytes, start: int, read_page: Callable[[int], bytes]) -> bytes:
    """One row's bytes: those on its own page, then those on its chain of overflow pages."""
    size, place = _varint(page, start)
    _, place = _varint(page, place)  # The row's number.
    most, least = PAGE - 35, (PAGE - 12) * 32 // 255 - 23
    local = size if size <= most else least + (size - least) % (PAGE - 4)
    local = local if local <= most else least
    record = bytearray(page[place : place + local])
    link, visited = page[place + local : place + local + 4], set()
    while len(record) < size and link not in visited:
        visited.add(link)
        overflow = read_page(int.from_bytes(link))
        link = overflow[:4]
        record += overflow[4:]
    return bytes(record[:size])


def _id_and_entry(record: bytes) -> tuple[str, bytes]:
    """The id comes first and the entry last. The flag between them, 0 or 1, takes no bytes."""
    header_size, place = _varint(record, 0)
    id_type, _ = _varint(record, place)
    id_end = header_size + (id_type - 13) // 2
    return record[header_size:id_end].decode(), record[id_end:]


def _varint(content: bytes, place: int) -> tuple[int, int]:
    """A number in base 128, whose last byte has no high bit, and the place after it."""
    number = 0
    while content[place] & 0x80:
        number, place = (number << 7) | (content[place] & 0x7F), place + 1
    return (number << 7) | content[place], place + 1
