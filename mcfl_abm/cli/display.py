"""Tables, progress and JSON in the terminal. Users' text is never read as markup."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any

import msgspec
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

_PIPE_WIDTH = 100


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def printable(text: object) -> Text:
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text)))


def say(text: str = "") -> None:
    console().print(printable(text))


def print_path(label: str, path: object) -> None:
    console().print(printable(f"{label} {path}"), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are words, and the rest are figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(
            printable(header),
            justify="left" if index < left else "right",
            overflow="fold",
            no_wrap=index == 0,
        )
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)


def print_frame(frame: "pd.DataFrame") -> None:
    print_table(["", *map(str, frame.columns)], frame.itertuples())


def print_figures(frame: "pd.DataFrame", left: int = 1) -> None:
    from mcfl_abm.analysis.formatting import cell

    headers = [str(name).replace("_", " ") for name in frame.columns]
    print_table(headers, ([*map(cell, row)] for row in frame.astype(object).to_numpy()), left)


def print_paragraphs(paragraphs: Iterable[tuple[str, str]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold", max_width=_PIPE_WIDTH)
    for heading, text in paragraphs:
        grid.add_row(printable(heading), printable(text))
    console().print(grid)


def print_json(document: Any) -> None:
    """Arrays become lists, and NaN and infinities null. It is ASCII, so any locale reads it."""
    strict = msgspec.json.encode(document, enc_hook=lambda array: array.tolist())
    print(json.dumps(json.loads(strict), indent=2))


def warn(text: str) -> None:
    console(stderr=True).print(printable(f"Warning: {text}"), style="yellow", soft_wrap=True)


@contextmanager
def progress_display(time_left: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal, and a line for each new task in a log. Warnings follow at the end."""
    screen, logger = console(stderr=True), logging.getLogger("mcfl_abm")
    warnings = BufferingHandler(capacity=sys.maxsize)
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()]
    if time_left:
        columns += [TextColumn("{task.completed:,}/{task.total:,}, left:"), TimeRemainingColumn()]
    bar = Progress(*columns, console=screen, transient=True, redirect_stdout=False)
    task = bar.add_task("Starting", total=1)

    def update(description: str, done: int, total: int) -> None:
        if not screen.is_terminal and description != bar.tasks[0].description:
            screen.print(printable(description))
        bar.update(task, description=description, completed=done, total=total)

    logger.addHandler(warnings)
    try:
        if screen.is_terminal:
            bar.start()
        yield update
    finally:
        if screen.is_terminal:
            bar.stop()
        logger.removeHandler(warnings)
        for record in warnings.buffer:
            warn(record.getMessage())
        warnings.close()
