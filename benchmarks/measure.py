"""Clocks, and the row that every benchmark reports."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    baseline: str
    theirs: float
    unit: str = "s"

    def __str__(self) -> str:
        ours, theirs = (f"{number:.3g} {self.unit}" for number in (self.ours, self.theirs))
        return (
            f"| {self.work} | {ours} | {self.baseline} | {theirs} | {self.theirs / self.ours:.3g} |"
        )


def seconds(work: Callable[[], object], budget: float = 1.0) -> float:
    """The quickest of as many calls as fit into the budget, and of at least one."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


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
