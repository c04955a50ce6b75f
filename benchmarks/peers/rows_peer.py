"""Run in a peer's environment: exact Shapley values of groups of rows, with scikit-learn's fits."""

import json
import sys
import time

import numpy as np
from refit import Refit, refit_game

peer, whole_case = sys.argv[1], dict(np.load(sys.argv[2]))

if peer == "shapiq":
    import shapiq

    def payouts(case, count):
        found = shapiq.ExactComputer(game=refit_game(case), n_players=count)("SV", 1)
        return [found[(player,)] for player in range(count)]
else:
    from pydvl.utils.caching import CachedFuncConfig, InMemoryCacheBackend
    from pydvl.valuation import (
        Dataset,
        DeterministicUniformSampler,
        GroupedDataset,
        ModelUtility,
        NoStopping,
        ShapleyValuation,
        SupervisedScorer,
    )
    from pydvl.valuation.types import Sample

    class ByCoalition(ModelUtility):
        """Its cache's key holds the player being valued, so as it comes it never has a hit."""

        def __call__(self, sample):
            return super().__call__(Sample(None, np.sort(sample.subset)))

    def payouts(case, count):
        model = Refit(float(case["prior"]), bool(case["is_quantity"]))
        utility = ByCoalition(
            model,
            SupervisedScorer(Refit.score, Dataset(case["x_val"], case["y_val"]), default=0.0),
            catch_errors=False,
            cache_backend=InMemoryCacheBackend(),
            cached_func_options=CachedFuncConfig(time_threshold=0),  # Or quick fits are not kept.
        )
        sampler = DeterministicUniformSampler(batch_size=64)
        valuation = ShapleyValuation(utility, sampler, NoStopping(sampler))
        result = valuation.fit(GroupedDataset(case["x"], case["y"], case["identity"])).result
        return result.values[np.argsort(result.indices)]


payouts(whole_case | {"identity": whole_case["identity"] % 3}, 3)  # This call pays for imports.
start = time.perf_counter()
found = payouts(whole_case, int(whole_case["identity"].max()) + 1)
print(json.dumps({"seconds": time.perf_counter() - start, "payouts": list(map(float, found))}))
