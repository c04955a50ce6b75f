"""Clocks, and the row that every benchmark reports."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

_TURNS = 5


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    baseline: str
    theirs: float
    unit: str = "s"

    def __str__(self) -> str:
        ours, theirs = (f"{_figure(number)} {self.unit}" for number in (self.ours, self.theirs))
        ratio = self.ours / self.theirs
        verdict = f"{_figure(ratio)} times" if ratio >= 1 else f"1/{_figure(1 / ratio)}"
        return f"| {self.work} | {ours} | {self.baseline} | {theirs} | {verdict} |"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.3g}"


def seconds(*works: Callable[[], object], budget: float, calls: int = 1) -> list[float]:
    """The quickest call of each, in about so many seconds each, and at least so many calls.

    They take turns, so that a spell in which the machine is slow hits them all.
    """
    times: list[list[float]] = [[] for _ in works]
    for turn in range(1, _TURNS + 1):
        for work, own in zip(works, times, strict=True):
            while sum(own) < budget * turn / _TURNS or len(own) < calls * turn / _TURNS:
                start = time.perf_counter()
                work()
                own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most that Python and NumPy allocate during one call."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def process(*arguments: str) -> tuple[float, float]:
    """Run Python in a new process. Return its seconds and its largest process's peak in MB."""
    # A child starts from its parent's peak, so a small go-between does the measuring.
    probe = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", probe, sys.executable, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        check=False,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, int(done.stdout) / (
        2**20 if sys.platform == "darwin" else 2**10
    )
