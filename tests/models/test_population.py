import numpy as np
import pandas as pd
import pytest

import mcfl_abm as mcfl
from mcfl_abm.models.reporters import play_rows

SIZES = {"distribution": "uniform", "low": 10, "high": 90}


def owners_of(model):
    model.play()
    return pd.DataFrame(play_rows(model)["owners"])


def test_newcomers_come_at_the_rate_and_from_the_distributions():
    keys = {"count": 20, "sizes": SIZES, "strategy": {"honest": 1, "q-learning": 1}}
    keys |= {"mechanism": "proportional", "turnover": 0.25, "max_rounds": 40, "regret_every": 0}
    rows = owners_of(mcfl.SplittingModel(**keys))
    members = rows.groupby(["owner", "generation"])
    assert members[["size", "strategy"]].nunique().max().max() == 1
    assert len(members) - 20 == pytest.approx(200, abs=3 * (800 * 0.25 * 0.75) ** 0.5)
    assert members["size"].first().mean() == pytest.approx(50, abs=5)
    assert (rows.groupby("owner")[["size", "strategy"]].nunique() > 1).mean().min() > 0.8
    given = rows.groupby("round")["provided"].transform("sum")
    np.testing.assert_allclose(rows["payout"], rows["provided"] / given**0.5)


def test_a_newcomer_has_learnt_nothing():
    model = mcfl.SplittingModel(strategy="regret-matching", mechanism="equal", turnover=0.1)
    rows = owners_of(model).query("round > 0")
    chances = pd.DataFrame(play_rows(model)["chances"]).query(
        "move == 'split' and owner == 'owner 2'"
    )
    own = rows[rows["owner"] == "owner 2"].merge(chances, on="round")
    first, last = (own.groupby("generation")["chance"].agg(end) for end in ("first", "last"))
    assert len(first) > 2
    assert first.tolist() == pytest.approx([3 / 8] * len(first))
    assert last.max() == 1


def test_with_data_or_in_the_sharing_game_a_newcomer_brings_its_own_costs(clinics):
    cost = {"distribution": "uniform", "low": 1e-4, "high": 9e-4}
    keys = {"strategy": "honest", "data_cost": cost, "turnover": 1.0, "max_rounds": 3}
    on_data = {"data": clinics, "data.owner": "clinic", "data.target": "ill", "value": "power"}
    for model in (mcfl.SplittingModel(**on_data, **keys), mcfl.SharingModel(**keys)):
        places = owners_of(model).query("round > 0").groupby("owner")
        assert places[["size", "cost"]].nunique().drop_duplicates().to_numpy().tolist() == [[1, 3]]


@pytest.mark.parametrize("strategy", ["honest", "hedge"])
def test_an_owner_below_its_outside_option_leaves_and_comes_back(strategy):
    keys = {"outside_option": [0.1, 0.9, 0.1], "patience": 3, "return_chance": 1.0}
    model = mcfl.SplittingModel(mechanism="equal", strategy=strategy, cheats=[], **keys)
    rows = owners_of(model)
    away = rows[rows["move"] == "leave"]
    assert set(away["owner"]) == {"owner 2"}
    assert away["round"].tolist() == list(range(3, 51, 4))
    np.testing.assert_allclose(away["utility"], 0.9 * 5**0.5)


def test_without_an_outside_option_only_a_loss_drives_an_owner_away():
    keys = {"data_cost": [0, 1, 0], "patience": 1, "return_chance": 0, "max_rounds": 4}
    rows = owners_of(mcfl.SplittingModel(mechanism="equal", strategy="honest", **keys))
    assert rows["move"].tolist()[-3:] == ["honest", "leave", "honest"]
    assert rows[["utility", "regret"]].iloc[-2].tolist() == [0, 0]
