import numpy as np
import oracles
import pytest

import mcfl_abm as mcfl
from mcfl_abm.game import rowwise
from mcfl_abm.game.costs import Terms
from mcfl_abm.game.rowwise import ROW_MECHANISMS, RowGame, RowValue

PROFILE = ((2, 1), (2,))  # Rows 0-1, 2 and 3-4 are given; row 5 is held back.


def slices(owner, action):
    return np.split(np.arange(sum(action)), np.cumsum(action))[:-1]


def game_of(mechanism, quality, sizes=(3, 3), seed=0):
    value = RowValue(
        lambda masks: np.sqrt(masks @ quality), sum(sizes), 40, lambda: np.random.default_rng(seed)
    )
    return RowGame(mechanism, value, [Terms(size, size) for size in sizes], slices)


@pytest.mark.parametrize("mechanism", ROW_MECHANISMS)
def test_with_rows_all_alike_the_shares_are_those_by_size(mechanism):
    by_size = mcfl.shares([2, 1, 2], np.sqrt, mechanism)
    settled = game_of(mechanism, np.ones(6)).settle(PROFILE)
    np.testing.assert_allclose(settled.payouts, [by_size[:2].sum(), by_size[2]])
    assert not settled.errors.any()


def test_shapley_shares_on_unlike_rows_match_their_definitions():
    quality = np.array([1, 2, 9, 0.1, 0.2, 4])
    identities = np.array([3, 9, 0.3])
    classic = oracles.shapley_of(3, lambda members: np.sqrt(identities[list(members)].sum()))
    paid = game_of("classic-shapley", quality).settle(PROFILE).payouts
    np.testing.assert_allclose(paid, [classic[:2].sum(), classic[2]])

    each = oracles.shapley_of(6, lambda rows: np.sqrt(quality[list(rows)].sum()))
    claims = np.array([each[:3].sum(), each[3:5].sum()])
    paid = game_of("anonymous-shapley", quality).settle(PROFILE).payouts
    np.testing.assert_allclose(paid, np.sqrt(12.3) * claims / claims.sum())


@pytest.mark.parametrize("mechanism", ["classic-shapley", "anonymous-shapley"])
def test_sampled_shares_cover_the_exact_ones_at_their_stated_error(monkeypatch, mechanism):
    quality, profile = np.random.default_rng(0).uniform(0, 2, 10), ((2, 1, 1), (1,) * 4)
    exact = game_of(mechanism, quality, (5, 5)).settle(profile).payouts[0]
    monkeypatch.setattr(rowwise, "EXACT_UP_TO", 0)
    sampled = [game_of(mechanism, quality, (5, 5), seed).settle(profile) for seed in range(300)]
    misses = np.array([(s.payouts[0] - exact) / s.errors[0] for s in sampled])
    assert 0.90 < np.mean(np.abs(misses) < 1.96) < 0.98
    assert 0.85 < misses.std() < 1.2


def test_an_owner_with_shuffled_labels_is_paid_less_over_seeds():
    for seed in range(6):
        for mechanism in ("classic-shapley", "marginal"):
            model = mcfl.SplittingModel("noisy-owner", mechanism, seed, max_identities=1)
            *clean, noisy = (owner.standing.payout for owner in model.owners)
            assert noisy < min(clean)


def test_a_whole_run_on_rows_and_a_rule_that_needs_sizes():
    run = mcfl.run("noisy-owner", {"value.orders": 3, "training.steps": 10})
    start = run.owners.query("round == 0").set_index(["arm", "owner"])
    assert start.loc["proportional", "payout"].nunique() == 1
    assert start.loc["anonymous-shapley", "payout"].idxmin() == "owner 3"
    assert (start.loc["anonymous-shapley", "payout_error"] > 0).all()
    with pytest.raises(
        mcfl.InputError, match="'shapley', which needs a value that depends on size"
    ):
        mcfl.run("noisy-owner", {"platform.mechanisms": ["shapley"]})
