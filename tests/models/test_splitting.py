import gc
import weakref
from pathlib import Path

import mesa
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcfl_abm as mcfl


def played(*arguments, **keywords):
    model = mcfl.SplittingModel(*arguments, **keywords)
    model.play()
    return model


@pytest.mark.parametrize(
    ("mechanism", "profile"),
    [
        ("shapley", ((1,) * 3, (1,) * 5, (1,) * 2)),
        ("equal", ((1,) * 3, (1,) * 5, (1,) * 2)),
        ("marginal", ((3,), (5,), (2,))),
        ("proportional", ((3,), (5,), (2,))),
    ],
)
def test_the_papers_equilibria_with_fewer_samples_than_the_cap(mechanism, profile):
    model = played(sizes=[3, 5, 2], mechanism=mechanism, max_identities=10)
    assert (model.status, model.profile) == ("equilibrium", profile)


@settings(max_examples=20)
@given(
    sizes=st.lists(st.integers(1, 3), min_size=1, max_size=3),
    mechanism=st.sampled_from(["shapley", "marginal", "equal", "proportional"]),
    prices=st.tuples(*[st.sampled_from([0, 0.04, 0.3])] * 3),
)
def test_logged_regret_is_that_of_the_definition(sizes, mechanism, prices):
    names = ("data_cost", "identity_cost", "identity_fee")
    model = played(sizes=sizes, mechanism=mechanism, **dict(zip(names, prices, strict=True)))
    table, shares = np.sqrt(np.arange(sum(sizes) + 1)), oracles.MECHANISMS[mechanism]
    log = model.datacollector.get_agent_vars_dataframe().dropna()
    for _, rows in log.groupby("Step"):
        profile = rows["split"].tolist()
        for k, row in enumerate(rows.itertuples()):
            rivals = [size for j, action in enumerate(profile) if j != k for size in action]
            options = {
                action: oracles.utility(shares, action, rivals, table, *prices)
                for action in oracles.actions(sizes[k], sizes[k])
            }
            assert row.utility == pytest.approx(options[row.split], abs=1e-9)
            assert row.regret == pytest.approx(max(options.values()) - row.utility, abs=1e-8)


def test_honest_owners_stall_with_regret():
    model = played(strategy=["best", "honest", "best"])
    assert (model.status, model.profile[1]) == ("stalled", (5,))
    assert [owner.standing.regret > 0 for owner in model.owners] == [False, True, False]


def test_a_returning_profile_is_a_cycle():
    Path("mine.py").write_text("def flip(seen, rng): return (3,) if seen.current[1:] else (2, 1)")
    model = played(strategy=["mine.py:flip", "honest", "honest"])
    assert (model.status, model.round) == ("cycle", 2)


def test_play_stops_at_max_rounds():
    game = {"sizes": [200, 200, 200], "mechanism": "proportional", "data_cost": 0.06}
    assert played(**game).round > 1
    model = played(**game, max_rounds=1)
    assert (model.status, model.round) == ("max_rounds", 1)


def test_batch_run_reports_the_last_round_and_keeps_the_seed():
    grid = {"sizes": [[3, 5, 2]], "mechanism": ["shapley", "marginal"], "run_seed": [0, 7]}
    rows = pd.DataFrame(mesa.batch_run(mcfl.SplittingModel, grid, display_progress=False))
    assert set(rows["status"]) == {"equilibrium"}
    assert rows.groupby("mechanism")["identities"].unique().map(list).tolist() == [[3], [10]]


@pytest.mark.parametrize("keyword", [{"run_seed": np.int64(7)}, {"rng": 7}, {"seed": "7"}])
def test_every_way_to_give_a_seed_seeds_mesas_generator(keyword):
    assert mcfl.SplittingModel(**keyword).rng.random() == np.random.default_rng(7).random()


def test_a_finished_model_is_freed():
    reference = weakref.ref(played())
    gc.collect()
    assert reference() is None


def test_an_unknown_keyword_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'max_identities'"):
        mcfl.SplittingModel(max_identity=3)
