"""Whole runs, on the digits and on a made-up table of a million rows; and dealing it again."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.measure import Row, process, seconds
from mcfl_abm.data.dataset import build_dataset
from mcfl_abm.data.sources import read_source
from mcfl_abm.scenario.schema import Data, Owners


def _run(rows: int) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 12)).round(4)).add_prefix("x")
    table["kind"] = rng.choice(list("abcdefgh"), rows)
    table["site"] = rng.choice(list("ABCDEF"), rows, p=[0.5, 0.2, 0.12, 0.1, 0.05, 0.03])
    table["y"] = (table["x0"] + table["x1"] + rng.normal(size=rows) > 0).astype(int)
    table.to_csv("table.csv", index=False)
    return process(
        "-m", "mcfl_abm", "run", "--data", "table.csv", "--owner", "site", "--target", "y"
    )


def rows(tiny: bool) -> Iterator[Row]:
    if not tiny:
        commands = ("-m", "mcfl_abm", "run"), ("-c", "import torch, mesa, pandas")
        run, imports = seconds(*(partial(process, *words) for words in commands), budget=10)
        yield Row("mcfl run", run, "importing torch, Mesa and pandas", imports)
    count = 2000 if tiny else 10**6
    (taken, memory), (less_time, less_memory) = _run(count), _run(count // 10)
    yield Row(f"A run on {count:,} rows", taken, "a tenth of the rows", less_time)
    yield Row("The same, peak memory", memory, "a tenth of the rows", less_memory, "MB")
    options = Data("table.csv", "site", "y")
    deal = partial(build_dataset, read_source(options), options, Owners(), 0, True, resample=True)
    dealing, reading = seconds(deal, partial(read_source, options), budget=0, calls=2)
    yield Row(f"Dealing and resampling {count // 10:,} rows", dealing, "reading them", reading)
