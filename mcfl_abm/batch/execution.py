"""`sweep`: do the runs that a folder still lacks, and write its tables."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import product
from pathlib import Path

from mcfl_abm.batch.plan import Plan, SweepSource, read_plan
from mcfl_abm.batch.worker import Job, work
from mcfl_abm.errors import InputError, shown
from mcfl_abm.runner import Progress, silent
from mcfl_abm.store.corrections import corrected_since
from mcfl_abm.store.journal import Finished, Journal
from mcfl_abm.store.manifest import kind_by_files, read_manifest
from mcfl_abm.store.results import Results, load
from mcfl_abm.store.sweep_tables import write_tables
from mcfl_abm.store.sweeps import check_sweep_folder, claimed, refusal


def sweep(
    source: SweepSource,
    out: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Results:
    """Run a grid of scenarios times seeds, or what is missing of it, and return the tables.

    `source` is a sweep file or a dictionary of the same shape. `jobs` defaults to this machine's
    cores; `scheduler` is the address of a Dask scheduler to use instead. A run that fails is
    recorded in the `runs` table and tried again next time.
    """
    execute(read_plan(source), Path(out), jobs, scheduler, overwrite, progress)
    return load(out)


def execute(
    plan: Plan,
    folder: Path,
    jobs: int | None,
    scheduler: str | None,
    overwrite: bool,
    progress: Progress,
) -> int:
    """Return how many runs were attempted."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs is {shown(jobs)}. Give 1 or more, or leave it out for every core.")
    if jobs is not None and scheduler is not None:
        raise InputError("jobs and scheduler exclude each other: a cluster has its own workers.")
    with claimed(folder, plan.manifest, overwrite) as journal:
        _refuse_corrected(plan, folder, journal)
        missing, done = sum(1 for _ in _missing(plan, journal)), 0
        workers = min(jobs or _default_jobs(plan), missing)
        batches = _results(plan, _missing(plan, journal), workers, scheduler, progress)
        try:
            with closing(batches):
                progress("Running", done, missing)
                for finished in batches:
                    journal.record(finished)
                    progress("Running", done := done + len(finished), missing)
        except KeyboardInterrupt:
            counts = read_manifest(folder)["counts"]
            if not counts or counts["done"] <= len(plan) - sum(1 for _ in _missing(plan, journal)):
                write_tables(folder, plan.manifest, plan.keys(), journal)
            raise
        progress("Writing the tables", done, missing)
        write_tables(folder, plan.manifest, plan.keys(), journal)
    return missing


def count_missing(plan: Plan, folder: Path | None, overwrite: bool) -> int:
    """How many runs `execute` would do. It does none of them."""
    if folder is not None:
        check_sweep_folder(folder, plan.manifest, overwrite)
    if folder is None or overwrite or not kind_by_files(folder):
        return len(plan)
    with claimed(folder, plan.manifest, overwrite=False) as journal:
        _refuse_corrected(plan, folder, journal)
        return sum(1 for _ in _missing(plan, journal))


def _refuse_corrected(plan: Plan, folder: Path, journal: Journal) -> None:
    """Stop if the journal has a result of this plan that a later release has corrected."""
    touched = (point for point in plan.points if corrected_since("0", point.scenario))
    for point, seed in product(touched, plan.seeds):
        entry = journal.entry(point.run_id(seed))
        if entry is None or entry.error is not None:
            continue
        if subjects := corrected_since(entry.release, point.scenario):
            old = read_manifest(folder)
            if old["counts"] is None:  # It was killed, and could otherwise never be opened.
                versions = {"versions": old["versions"] | {"mcfl-abm": entry.release}}
                write_tables(folder, plan.manifest | versions, plan.keys(), journal)
            raise refusal(
                folder,
                f"results of mcfl-abm {entry.release} that have since been corrected "
                f"({'; '.join(subjects)}). They are kept and still open, but cannot be continued",
            )


def _missing(plan: Plan, journal: Journal) -> Iterator[Job]:
    """Seed by seed, so that neighbours share a dataset, a learning curve and trained models."""
    for seed in plan.seeds:
        for point in plan.points:
            if not journal.has_succeeded(run_id := point.run_id(seed)):
                yield run_id, point.scenario, seed


def _default_jobs(plan: Plan) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, cores // max(point.scenario.training.threads for point in plan.points))


def _results(
    plan: Plan, jobs: Iterator[Job], workers: int, scheduler: str | None, progress: Progress
) -> Generator[list[Finished], None, None]:
    if workers == 0 or (workers == 1 and scheduler is None):
        yield from ([finished] for finished in work(jobs, plan.workshop))
        return
    from mcfl_abm.batch.cluster import local_client, remote_client
    from mcfl_abm.batch.dispatch import Dispatcher

    with local_client(workers) if scheduler is None else remote_client(scheduler) as client:
        dispatcher = Dispatcher(client, jobs, lambda: progress("Waiting for a worker", 0, 1))
        yield from dispatcher.results(plan.workshop)
