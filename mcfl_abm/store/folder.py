"""Write a run folder whole or not at all, and never over another by accident."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from mcfl_abm.errors import InputError
from mcfl_abm.process import sigterm_as_ctrl_c
from mcfl_abm.store.manifest import MANIFEST, manifest_text, saved_manifest
from mcfl_abm.store.tables import CHOICE_SCHEMAS, SCHEMAS


def fresh_folder(name: str) -> Path:
    """A path under runs/ that is named after the scenario and the time."""
    word = re.sub(r"[^\w-]+", "-", name).strip("-")[:40] or "run"
    stem = f"{word}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def check_destination(out: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot take the run, before any work is done."""
    with writing_to(out):
        if Path.cwd().is_relative_to(out.resolve()):
            raise InputError(f"{out} is or holds the working folder. Give a new folder as --out.")
        ancestor = next(parent for parent in out.resolve().parents if parent.exists())
        if not ancestor.is_dir() or (out.exists() and not out.is_dir()):
            raise InputError(f"{out} is a file, or lies under one. Give a folder as --out.")
        if not os.access(ancestor, os.W_OK | os.X_OK):
            raise InputError(f"{ancestor} is not writable. Give another folder as --out.")
        if not out.exists() or not any(out.iterdir()):
            return
    if saved_manifest(out)[0] not in ("run", "choice"):
        raise InputError(
            f"{out} holds files that are not a single run. Give a new or empty folder."
        )
    if not overwrite:
        raise InputError(f"{out} already holds a run. Give another --out, or add --overwrite.")


def write_run(
    out: Path, tables: Mapping[str, pa.Table], manifest: Mapping[str, Any], overwrite: bool
) -> None:
    """Fill a hidden folder beside `out`, then rename it into place."""
    target = out.resolve()
    staging = _hidden_beside(target, "partial")
    with writing_to(out):
        staging.mkdir(parents=True)
        try:
            for name, table in tables.items():
                with durable(staging / f"{name}.parquet") as file:
                    pq.write_table(table, file)
            with durable(staging / "scenario.toml") as file:
                tomli_w.dump(manifest["scenario"], file)
            with durable(staging / MANIFEST) as file:
                file.write(manifest_text(manifest).encode())
            check_destination(out, overwrite)  # Another command may have got there meanwhile.
            if overwrite and target.exists():
                _swap(staging, target)
            else:
                if target.exists():
                    target.rmdir()  # Fails unless it is still empty.
                staging.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def remove_derived(folder: Path) -> None:
    """Remove the report and the exported tables, which describe the tables that were there."""
    tables = (*SCHEMAS, *CHOICE_SCHEMAS, "runs")
    for name in ("report.html", *(f"csv/{table}.csv" for table in tables)):
        with suppress(FileNotFoundError, NotADirectoryError):
            (folder / name).unlink()
    with suppress(OSError):  # It stays if the user has put files there.
        (folder / "csv").rmdir()


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears only once it is complete and on the disk."""
    partial = _hidden_beside(path, "partial")
    try:
        with sigterm_as_ctrl_c(), partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{place} cannot be written: {error.strerror or error}. "
            "Free some space, or choose another place."
        ) from None


def _hidden_beside(path: Path, state: str) -> Path:
    return path.with_name(f".{path.name[:60]}.{uuid.uuid4().hex[:8]}.{state}")


def _swap(staging: Path, target: Path) -> None:
    """Replace a run, keeping the user's own files. The old run goes once the new one stands."""
    old = _hidden_beside(target, "replaced")
    saved_tables = CHOICE_SCHEMAS if saved_manifest(target)[0] == "choice" else SCHEMAS
    try:
        target.rename(old)
        staging.rename(target)
    finally:
        if not target.exists():
            old.rename(target)
    remove_derived(old)
    tables = {f"{table}.parquet" for table in saved_tables}
    for entry in list(old.iterdir()):
        if entry.name not in tables and not os.path.lexists(target / entry.name):
            entry.rename(target / entry.name)
    shutil.rmtree(old)
