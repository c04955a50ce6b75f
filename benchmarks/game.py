"""Shapley values in units of one FFT, and a best response beside a full scan."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

import mcfl_abm as mcfl
from benchmarks import peers
from benchmarks.measure import Row, seconds
from mcfl_abm.data.partition import apportion
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.curves import Power
from mcfl_abm.game.mechanisms import shapley
from mcfl_abm.game.situation import Options
from mcfl_abm.game.splits import even
from mcfl_abm.game.splitting import SplittingGame
from mcfl_abm.game.value import Value, tabulate
from mcfl_abm.scenario.population import HOSPITALS


def rows(tiny: bool) -> Iterator[Row]:
    timed = partial(seconds, budget=0.01 if tiny else 1)
    sizes = np.array(HOSPITALS) // (40 if tiny else 1)
    unit = timed(partial(np.fft.rfft, np.random.default_rng(0).random(24_000)))
    profiles = {
        "six hospitals": sizes,
        "ten identities each": np.concatenate([apportion(size, [1] * 10) for size in sizes]),
        "the largest in single samples": np.concatenate([[1] * sizes[0], sizes[1:]]),
        "a million samples": apportion(2000 if tiny else 10**6, HOSPITALS),
    }
    for name, profile in profiles.items():
        smooth = tabulate(Power(), int(profile.sum()))
        unfitted = Value(smooth.table, smooth.gains)
        unfitted.fit = None
        np.testing.assert_allclose(shapley(profile, smooth), shapley(profile, unfitted), rtol=1e-8)
        for kind, v in (("smooth v", smooth), ("any v", unfitted)):
            ours = timed(partial(shapley, profile, v))
            yield Row(f"Shapley, {name}, {kind}", ours, "one FFT of 24,000", unit)

    v = tabulate(Power(), int(sizes.sum()))
    terms = Terms(int(sizes[0]), 10, data_cost=0.9 / v.table[-1])
    honest = tuple((size,) for size in sizes.tolist())

    def options() -> Options:
        return SplittingGame(shapley, v, [terms]).situation(0, honest).options

    pairs = [(amount, count) for count in range(1, 11) for amount in range(count, terms.size + 1)]
    everything, found = even(*np.array(pairs).T), []
    scan = timed(lambda: found.append(options().utilities(everything).argmax()))
    assert everything.action(found[0]) == options().best.action
    yield Row("Best response with a data cost", timed(lambda: options().best), "full scan", scan)

    for count in (20, 60):
        own = np.random.default_rng(0).integers(20, 800, count)
        exact = partial(mcfl.shares, own, np.sqrt, "classic-shapley")
        case = json.dumps({"sizes": own.tolist(), "exact": exact().tolist()})
        for peer in peers.installed("pydvl", "shapiq") * (not tiny):
            found = peers.ask(peer, "shapley_peer.py", case)
            baseline = f"{peer}, sampled to {found['error']:.1%}"
            yield Row(
                f"Classic Shapley, {count} identities, with the fit",
                timed(exact),
                baseline,
                found["seconds"],
            )
