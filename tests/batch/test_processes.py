"""Sweeps in real processes: local workers, a real scheduler, and kills."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

import mcfl_abm as mcfl
from mcfl_abm.store.tables import SCHEMAS

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses process groups")

GAMES = """
scenario = "small"
seeds = 150
[grid]
"owners.data_cost" = [0.0, 0.2]
"""
TRAINED = """
seeds = 3
[scenario]
data = {source = "t.csv", owner = "clinic", target = "ill"}
value.kind = "measured"
training = {steps = 10, model = "mlp"}
owners = {strategy = ["best", "logit", "mine.py:halves"], order = "random"}
max_rounds = 3
[grid]
"owners.max_identities" = [2, "all"]
"""


def assert_same_tables(first, second):
    first, second = mcfl.load(first), mcfl.load(second)
    for name in (*SCHEMAS, "runs"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("gave up waiting")


@contextmanager
def started(*arguments, **how):
    how = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": True} | how
    with subprocess.Popen([sys.executable, *arguments], start_new_session=True, **how) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def sweep_under_way(jobs, **how):
    command = ("-m", "mcfl_abm", "sweep", "games.toml", "--out", "out", "--jobs", str(jobs))
    log = Path("out/journal.sqlite-wal")
    with started(*command, **how) as process:
        until(lambda: log.exists() and log.stat().st_size > 60_000)
        yield process


@pytest.fixture(scope="module")
def unbroken_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "games.toml").write_text(GAMES)
    return mcfl.sweep(folder / "games.toml", folder / "out", jobs=1).path


@pytest.fixture
def unbroken(unbroken_folder):
    Path("games.toml").write_text(GAMES)
    return unbroken_folder


def test_one_job_two_jobs_and_a_real_cluster_give_identical_tables(clinics):
    clinics.to_csv("t.csv", index=False)
    Path("s.toml").write_text(TRAINED)
    Path("mine.py").write_text("def halves(seen, rng): return seen.even(seen.size, 2)")
    mcfl.sweep("s.toml", "one", jobs=1)

    # A script with no __main__ guard, as researchers write them.
    Path("script.py").write_text("import mcfl_abm\nmcfl_abm.sweep('s.toml', 'two', jobs=2)")
    subprocess.run([sys.executable, "script.py"], check=True, timeout=200)
    assert_same_tables("one", "two")

    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    card = Path("scheduler.json")
    with ExitStack() as stack:
        stack.enter_context(
            started("-m", "dask", "scheduler", *local, "--port", "0", "--scheduler-file", card)
        )
        until(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        workers = ("worker", address, "--nworkers", "2", "--nthreads", "1")
        stack.enter_context(started("-m", "dask", *workers, *local, cwd="/"))

        def gone(*_):  # The files are read before any progress; the workers must do without them.
            for name in ("t.csv", "mine.py"):
                Path(name).unlink(missing_ok=True)

        mcfl.sweep("s.toml", "cluster", scheduler=address, progress=gone)
    assert_same_tables("one", "cluster")
    assert set(mcfl.load("cluster").runs["state"]) == {"done"}


def test_after_kill_9_the_same_command_does_only_the_rest(unbroken, cli):
    with sweep_under_way(jobs=1) as process:
        process.kill()
    with pytest.raises(mcfl.InputError, match="same `mcfl sweep` command"):
        mcfl.load("out")
    assert 0 < cli("sweep", "games.toml", "--out", "out", "--jobs", 1, "--json").json["ran"] < 300
    assert_same_tables("out", unbroken)


def test_a_killed_worker_loses_nothing_and_nothing_listens_beyond_loopback(unbroken):
    with sweep_under_way(jobs=2) as process:
        parent = psutil.Process(process.pid)
        workers = [child for child in parent.children() if "spawn_main" in str(child.cmdline())]
        hosts = {c.laddr.ip for p in (parent, *workers) for c in p.net_connections()}
        workers[0].kill()
        assert process.wait(200) == 0
    assert (len(workers), hosts) == (2, {"127.0.0.1"})
    assert_same_tables("out", unbroken)


def test_ctrl_c_with_workers_is_quiet_and_leaves_readable_tables(unbroken):
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with sweep_under_way(jobs=2, stderr=subprocess.PIPE, preexec_fn=default) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=100)[1]
    assert process.returncode == 130
    assert set(mcfl.load("out").runs["state"]) == {"done", "missing"}
    mcfl.sweep("games.toml", "out", jobs=1)
    assert_same_tables("out", unbroken)
