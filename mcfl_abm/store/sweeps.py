"""A sweep's folder: its lock, its check against earlier results, and its Parquet tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from mcfl_abm.errors import InputError, shown
from mcfl_abm.scenario.overrides import flattened
from mcfl_abm.store.folder import durable, writing_to
from mcfl_abm.store.journal import JOURNAL, Journal
from mcfl_abm.store.manifest import MANIFEST, manifest_text, read_manifest
from mcfl_abm.store.tables import label, schemas_of

_LOCK = ".lock"
_RUNS_PER_GROUP = 500
_RUNS = pa.schema([(name, pa.string()) for name in ("state", "error", "warnings")])

Key = tuple[Any, ...]
"""What a sweep adds to a row: the run's id, its seed and its value of each swept key."""


@contextmanager
def claimed(folder: Path, manifest: Mapping[str, Any], overwrite: bool) -> Iterator[None]:
    """Hold the folder for one command. The system frees the lock however that command ends."""
    with writing_to(folder):
        check_sweep_folder(folder, manifest, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another sweep is writing to {folder}. Wait for it, or give another --out."
            ) from None
    try:
        with writing_to(folder):
            check_sweep_folder(folder, manifest, overwrite)  # It may have changed before the lock.
            if overwrite or not (folder / MANIFEST).exists():
                _write_manifest(folder, manifest, None)
            stale = [*folder.glob(".*.partial"), *(folder.glob(f"{JOURNAL}*") if overwrite else ())]
            for path in stale:
                path.unlink()
        yield
    finally:
        lock.release()


def check_sweep_folder(folder: Path, manifest: Mapping[str, Any], overwrite: bool) -> None:
    """Refuse a folder that holds anything but results of this very scenario and data."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as --out.")
    if not any(not path.name.startswith(".") for path in folder.glob("*")):
        return
    old = read_manifest(folder) if (folder / MANIFEST).exists() else None
    if old is None or old["kind"] != "sweep":
        raise InputError(f"{folder} holds files that are not a sweep. Give a new or empty folder.")
    if not overwrite and (change := _first_change(old, manifest)):
        raise InputError(
            f"{folder} holds results from before a change: {change}. "
            "Give another --out, or add --overwrite to discard them."
        )


def _first_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    if (before := old["versions"]["mcfl-abm"]) != new["versions"]["mcfl-abm"]:
        return f"they were made by mcfl-abm {before}"
    for name, digest in new["inputs"].items():
        if old["inputs"].get(name, digest) != digest:
            return f"{name} has other content now"
    swept = {".".join(key.split(".")[:2]) for key in (*old["grid"], *new["grid"])}
    was, now = (flattened(manifest["portable_scenario"], depth=1) for manifest in (old, new))
    for key in sorted({*was, *now} - swept):
        follows_kind = key.startswith("value.") and "value.kind" in swept
        if was.get(key) != now.get(key) and not follows_kind:
            return f"{key} was {shown(was.get(key))} and is {shown(now.get(key))}"
    return None


def write_tables(
    folder: Path, manifest: Mapping[str, Any], keys: Iterable[Key], journal: Journal
) -> None:
    """Compact the journal, a few hundred runs at a time so that memory stays flat."""
    front = [pa.field("run_id", pa.string()), pa.field("seed", pa.int64())]
    front += [pa.field(key, _column_type(values)) for key, values in manifest["grid"].items()]
    tables = schemas_of(manifest["scenario"]["game"]) | {"runs": _RUNS}
    schemas = {name: pa.schema([*front, *own]) for name, own in tables.items()}
    counts: Counter[str] = Counter(done=0, failed=0, missing=0)
    keys = iter(keys)
    with writing_to(folder):
        with ExitStack() as files:
            opened = {n: files.enter_context(durable(folder / f"{n}.parquet")) for n in schemas}
            with ExitStack() as stack:
                writers = {
                    name: stack.enter_context(pq.ParquetWriter(opened[name], schema))
                    for name, schema in schemas.items()
                }
                while group := list(islice(keys, _RUNS_PER_GROUP)):
                    for name, (owners, rows) in _gathered(group, journal, counts).items():
                        writers[name].write_table(_table(schemas[name], group, owners, rows))
            # Old and new tables must not be opened together while they are being swapped.
            _write_manifest(folder, manifest, None)
        (folder / "report.html").unlink(missing_ok=True)
        _write_manifest(folder, manifest, dict(counts))


def _gathered(
    group: Sequence[Key], journal: Journal, counts: Counter[str]
) -> dict[str, tuple[list[int], list[list[Any]]]]:
    """Each table's rows, with the position in the group of the run that each belongs to."""
    gathered: dict[str, tuple[list[int], list[list[Any]]]] = {}
    for position, key in enumerate(group):
        entry = journal.entry(key[0])
        state = "missing" if entry is None else "done" if entry.error is None else "failed"
        counts[state] += 1
        about = [state, entry and entry.error, "\n".join(entry.warnings if entry else ())]
        for name, rows in {**(entry.tables if entry else {}), "runs": [about]}.items():
            owners, all_rows = gathered.setdefault(name, ([], []))
            owners += [position] * len(rows)
            all_rows += rows
    return gathered


def _table(schema: pa.Schema, keys: Sequence[Key], owners: list[int], rows: list[Any]) -> pa.Table:
    types, positions = schema.types, pa.array(owners)
    front = [
        pa.array(map(label, values) if kind == pa.string() else values, kind).take(positions)
        for values, kind in zip(zip(*keys, strict=True), types, strict=False)
    ]
    own = map(pa.array, zip(*rows, strict=True), types[len(front) :])
    return pa.table([*front, *own], schema=schema)


def _column_type(values: Sequence[Any]) -> pa.DataType:
    """Numbers stay numbers; a mix such as 2 and "all", or lists, becomes text."""
    kinds = set(map(type, values))
    if kinds == {bool}:
        return pa.bool_()
    return pa.int64() if kinds == {int} else pa.float64() if kinds <= {int, float} else pa.string()


def _write_manifest(folder: Path, manifest: Mapping[str, Any], counts: Any) -> None:
    with durable(folder / MANIFEST) as file:
        file.write(manifest_text({**manifest, "counts": counts}).encode())
