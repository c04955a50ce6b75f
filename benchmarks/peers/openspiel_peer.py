"""Run in OpenSpiel's environment: its figures, or its time, for a game in a JSON file.

`python -m benchmarks.learners` writes the figures anew, as tests/game/golden_openspiel.json.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pyspiel
from open_spiel.python import policy
from open_spiel.python.algorithms import exploitability, fictitious_play, regret_matching
from open_spiel.python.egt import alpharank, dynamics

task, case = sys.argv[2], json.loads(Path(sys.argv[3]).read_text())
payoffs = np.array(case["payoffs"])  # (owner, its rivals' and its own moves in order)


def seconds():
    start = time.perf_counter()
    regret_matching.regret_matching(list(payoffs), iterations=case["rounds"])
    return {"seconds": time.perf_counter() - start}


def mean_play():
    game = pyspiel.convert_to_turn_based(pyspiel.create_tensor_game(list(payoffs)))
    given = policy.TabularPolicy(game)
    for row, state in zip(given.action_probability_array, given.states, strict=True):
        row[:] = case["mixtures"][state.current_player()]
    solver = fictitious_play.XFPSolver(game)
    for _ in range(case["rounds"]):
        solver.iteration()
    matched = regret_matching.regret_matching(list(payoffs), iterations=case["rounds"], gamma=0)
    tables = solver.average_policy_tables()
    return {
        "nash_conv": exploitability.nash_conv(game, given),
        "regret-matching": [own.tolist() for own in matched],
        "fictitious": [[*next(iter(own.values())).values()] for own in tables],
    }


def evolution():
    flow = dynamics.MultiPopulationDynamics(payoffs, dynamics.replicator)
    ranks = alpharank.compute(list(payoffs), m=case["population"], alpha=case["alpha"])[2]
    shares = np.tile(case["shares"], len(payoffs))
    return {"flow": flow(shares)[: len(case["shares"])].tolist(), "alpha_rank": ranks.tolist()}


print(json.dumps({"seconds": seconds, "mean_play": mean_play, "evolution": evolution}[task]()))
