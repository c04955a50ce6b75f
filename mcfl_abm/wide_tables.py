"""Fit a wide table to a terminal or a page."""

from collections.abc import Iterator, Sequence


def column_blocks(widths: Sequence[int], room: int, gap: int) -> Iterator[slice]:
    """Runs of columns that each fit the room. There is always one, and none splits a column."""
    start = used = 0
    for end, width in enumerate(widths):
        if used and used + width + gap > room:
            yield slice(start, end)
            start, used = end, 0
        used += width + gap
    yield slice(start, None)
