"""Whole commands, start-up included: a sweep beside one job, mesa.batch_run and a smaller self."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mcfl_abm as mcfl
from benchmarks.measure import Row, process, seconds

MECHANISMS = ["shapley", "marginal", "equal", "proportional"]
BATCH_RUN = """
import mesa, mcfl_abm, pandas
grid = {{"scenario": "small", "mechanism": {mechanisms}, "run_seed": range({seeds})}}
rows = mesa.batch_run(mcfl_abm.SplittingModel, grid, number_processes=2, display_progress=False)
pandas.DataFrame(rows).to_pickle("mesa.pickle")
"""


def _sweep(text: str, out: str, jobs: int) -> tuple[float, float]:
    Path(f"{out}.toml").write_text(text)
    return process("-m", "mcfl_abm", "sweep", f"{out}.toml", "--out", out, "--jobs", str(jobs))


def rows(tiny: bool) -> Iterator[Row]:
    import pandas as pd

    def games(seeds: int) -> str:
        return f'scenario = "small"\nseeds = {seeds}\n[grid]\n"platform.mechanisms" = {MECHANISMS}'

    seeds = 10 if tiny else 2500
    ours, memory = _sweep(games(seeds), "games", 2)
    theirs, their_memory = process("-c", BATCH_RUN.format(mechanisms=MECHANISMS, seeds=seeds))
    tables = mcfl.load("games").summary, pd.read_pickle("mesa.pickle")
    assert len({tuple(t.groupby("mechanism")["paid"].max()) for t in tables}) == 1
    work = f"{4 * seeds:,} small games, two processes"
    yield Row(work, ours, "mesa.batch_run", theirs)
    yield Row(f"{work}, peak memory", memory, "mesa.batch_run", their_memory, "MB")
    (loading,) = seconds(lambda: mcfl.load("games"), budget=0.1)
    yield Row("Loading them", loading, "running them", ours)
    if tiny:
        return
    sooner, smaller = _sweep(games(seeds // 10), "fewer", 2)
    yield Row(work, ours, "a tenth of the runs", sooner)
    yield Row(f"{work}, peak memory", memory, "a tenth of the runs", smaller, "MB")
    trained = 'scenario = "digits"\nseeds = {}'.format
    one, two = (_sweep(trained(24), f"jobs{jobs}", jobs)[0] for jobs in (1, 2))
    assert mcfl.load("jobs1").summary.equals(mcfl.load("jobs2").summary)
    yield Row("24 seeds of digits, two jobs", two, "one job", one)
    with ThreadPoolExecutor(2) as pool:  # All that this machine's cores can give.
        halves = pool.map(lambda k: _sweep(trained([*range(k, 24, 2)]), f"half{k}", 1)[0], (0, 1))
    yield Row("The same", two, "two commands side by side, with 12 seeds each", max(halves))
