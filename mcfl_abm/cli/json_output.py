"""With --json, standard output holds one strict document and nothing else."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click

_DOCUMENT = "mcfl_abm.json"


def print_json(document: Any) -> None:
    """Print a document when the command ends. Arrays become lists, NaN and infinities null."""
    import json

    import msgspec

    strict = msgspec.json.encode(document, enc_hook=lambda array: array.tolist())
    # Written again as ASCII, which a pipe carries in any locale.
    click.get_current_context().meta[_DOCUMENT] = json.dumps(json.loads(strict), indent=2)


@contextmanager
def only_json() -> Iterator[None]:
    """Send what a plug-in prints to standard error, and then print the command's document."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)  # Workers and compiled code write to the descriptor, not to sys.stdout.
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
    print(click.get_current_context().meta[_DOCUMENT])
