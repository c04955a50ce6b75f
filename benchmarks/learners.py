"""A round of learners beside an empty Mesa model and OpenSpiel, and the memory of a crowd."""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import mesa

import mcfl_abm as mcfl
from benchmarks import peers
from benchmarks.measure import Row, process, seconds
from mcfl_abm.agents.learners import LEARNERS
from mcfl_abm.models.reporters import MODEL_REPORTERS, OWNER_REPORTERS

_SIX = {"sizes": [40, 60, 80, 100, 120, 140], "mechanism": "equal", "cheats": ["split"]}
_CROWD = """
import resource, sys, mcfl_abm as mcfl
owners, rounds = map(int, sys.argv[1:])
model = mcfl.SplittingModel(
    count=owners, sizes=[160, 40], strategy={"exp3": 1, "q-learning": 1}, mechanism="equal",
    max_rounds=rounds,
)
peaks = []
while model.status is None:
    model.step()
    model.datacollector._agent_records.clear()
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[rounds // 2 - 1] / peaks[-1], file=open("halfway", "w"), flush=True)
"""


class Idle(mesa.Agent):
    figure = 0.0

    def step(self) -> None:
        pass


class Empty(mesa.Model):
    """Six agents who do nothing, and as many columns as ours."""

    figure = 0.0

    def __init__(self) -> None:
        super().__init__(rng=0)
        Idle.create_agents(self, 6)
        columns = (dict.fromkeys(own, "figure") for own in (MODEL_REPORTERS, OWNER_REPORTERS))
        self.datacollector = mesa.DataCollector(*columns)

    def step(self) -> None:
        self.agents.do("step")
        self.datacollector.collect(self)


def rows(tiny: bool) -> Iterator[Row]:
    yield from _rounds(10 if tiny else 200, 0.01 if tiny else 3)
    if not tiny:
        yield from map(_regret_matching, peers.installed("openspiel"))
        yield _crowd(1000)


def _crowd(size: int) -> Row:
    taken, peak = process("-c", _CROWD, str(size), str(size))
    work = f"{size:,} bandit learners, {size:,} rounds ({taken:.0f} s): peak less the owners' log"
    return Row(work, peak, "halfway", peak * float(Path("halfway").read_text()), "MB")


def _steps(model: mesa.Model, rounds: int) -> None:
    for _ in range(rounds):
        model.step()


def _rounds(rounds: int, budget: float) -> Iterator[Row]:
    """Two moves each, so that all 64 profiles have soon been seen.

    Our calls play a tenth of the rounds, so that both kinds last about as long. A shorter call is
    likelier to fall wholly within a moment in which a shared machine is fast.
    """
    for name in LEARNERS:
        keys = _SIX | {"max_identities": 2, "strategy": name}
        model, fewer = mcfl.SplittingModel(**keys, max_rounds=10**6), rounds // 10
        _steps(model, 10 * rounds)
        calls = partial(_steps, model, fewer), partial(_steps, Empty(), rounds)
        ours, empty = seconds(*calls, budget=budget)
        work = f"A round of six learners, {name}"
        yield Row(work, 1e6 * ours / fewer, "an empty Mesa model", 1e6 * empty / rounds, "µs")


def _regret_matching(peer: str, rounds: int = 1000) -> Row:
    """OpenSpiel is handed the tensor, which is not timed. We settle profiles as they come up."""
    from small_games import tensor

    model = partial(mcfl.SplittingModel, **_SIX, strategy="regret-matching", max_rounds=rounds)
    theirs = _ask(peer, "seconds", tensor(model().platform.game), rounds=rounds)["seconds"]
    (ours,) = seconds(lambda: model().play(), budget=1)
    work = f"Regret matching, six owners of four moves, {rounds:,} rounds with logs"
    return Row(work, ours, "OpenSpiel, given the payoff tensor", theirs)


def _ask(peer: str, task: str, payoffs: Any, **case: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.json")
        path.write_text(json.dumps({"payoffs": payoffs.tolist(), **case}))
        return peers.ask(peer, "openspiel_peer.py", task, str(path))


if __name__ == "__main__":
    tests = Path(__file__).parents[1] / "tests"
    sys.path.append(str(tests))
    import small_games as small

    rivalry, alike = (small.tensor(small.game_of(own)) for own in (small.RIVALRY, small.ALIKE))
    figures = _ask("openspiel", "mean_play", rivalry, mixtures=small.MIXTURES, rounds=small.ROUNDS)
    figures |= _ask("openspiel", "evolution", alike, **small.EVOLUTION)
    (tests / "game" / "golden_openspiel.json").write_text(json.dumps(figures) + "\n")
