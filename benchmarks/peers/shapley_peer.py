"""Run in a peer's environment: sample classic Shapley values until all are within 5%.

The budget doubles until that holds or a minute is used up. Only the last try is timed.
"""

import json
import sys
import time

import numpy as np

peer, case = sys.argv[1], json.loads(sys.argv[2])
sizes, exact = np.array(case["sizes"]), np.array(case["exact"])

if peer == "shapiq":
    import shapiq

    def estimate(orders):
        sampler = shapiq.KernelSHAP(len(sizes), pairing_trick=True, random_state=0)
        found = sampler.approximate(orders * len(sizes), lambda members: np.sqrt(members @ sizes))
        return np.array([found[(player,)] for player in range(len(sizes))])
else:
    from pydvl.valuation import AntitheticPermutationSampler, MinUpdates, ShapleyValuation, games

    def estimate(orders):
        utility = games.DummyGameUtility(
            lambda x: np.sqrt(sizes[x.ravel().astype(int)].sum()), (0, np.inf)
        )
        sampler = AntitheticPermutationSampler(seed=0, batch_size=16)
        valuation = ShapleyValuation(utility, sampler, MinUpdates(orders))
        result = valuation.fit(games.DummyGameDataset(len(sizes))).result
        return result.values[np.argsort(result.indices)]


estimate(4)  # Its first call pays for imports.
orders, spent = 16, 0.0
while True:
    start = time.perf_counter()
    error = float(np.abs(estimate(orders) / exact - 1).max())
    taken = time.perf_counter() - start
    spent, orders = spent + taken, 2 * orders
    if error <= 0.05 or spent + 2 * taken > 60:
        break
print(json.dumps({"seconds": taken, "error": error}))
