import numpy as np
import pytest

import mcfl_abm as mcfl

COSTLY = {"owners.sizes": [9, 6, 1], "owners.data_cost": 0.12, "owners.max_identities": 3}


def most_identities(scenario, changes, mechanism, fee):
    run = mcfl.run(
        scenario, changes | {"platform.mechanisms": mechanism, "platform.identity_fee": fee}
    )
    return run.owners.query("round == round.max()")["identities"].max()


@pytest.mark.parametrize(
    ("scenario", "changes"), [("small", {}), ("small", COSTLY), ("isic-sizes", {})]
)
def test_just_above_the_fee_nobody_splits_and_just_below_somebody_does(scenario, changes):
    fees = mcfl.advise(scenario, changes).manifest["advice"]["least_fee"]
    assert (fees["marginal"], fees["proportional"]) == (0, 0)
    for mechanism in ("shapley", "equal"):
        assert most_identities(scenario, changes, mechanism, fees[mechanism] * 1.0001) <= 1
        assert most_identities(scenario, changes, mechanism, fees[mechanism] * 0.9999) > 1


def test_the_advice_meets_closed_forms(cli):
    advice = cli("advise", "small", "--set", "platform.sync_cost=0.3", "--json").json
    assert advice["least_fee"]["equal"] == pytest.approx(10**0.5 * (2 / 4 - 1 / 3), rel=1e-4)
    unpaid = np.sqrt([7, 5, 8]).sum() - 2 * 10**0.5
    crossover = advice["crossover"]
    assert crossover["sync_cost"] == pytest.approx(unpaid / (0.1 * (550**0.75 - 165**0.75)))
    assert (crossover["ahead_just_below"], crossover["ahead_just_above"]) == ("shapley", "marginal")
    members = advice["members"]
    assert members["samples"] == {"owner 1": 3, "owner 2": 5}
    assert members["played_net_welfare"] == pytest.approx(8**0.5 - 0.03 * 110**0.75)
    caps = [row["identities"] for row in advice["caps"] if row["mechanism"] == "shapley"]
    assert caps == [3, 6, 8, 10]


def test_it_names_whom_the_fee_drives_out():
    changes = {"owners.sizes": [300, 200, 2], "platform.mechanisms": "shapley"}
    fees = mcfl.advise("isic-sizes", changes).manifest["advice"]["fees"][0]
    run = mcfl.run("isic-sizes", changes | {"platform.identity_fee": fees["least_fee"] * 1.01})
    assert fees["driven_out"] == list(run.owners.query("provided == 0")["owner"]) == ["owner 3"]


def test_a_measured_curve_gives_intervals_and_the_report_shows_them(cli, clinics):
    clinics.to_csv("t.csv", index=False)
    data = ("--data", "t.csv", "--owner", "clinic", "--target", "ill")
    called = cli("advise", *data, "--set", "owners.max_identities=2", "--out", "out")
    row = mcfl.load("out").manifest["advice"]["fees"][0]
    assert row["low"] <= row["least_fee"] <= row["high"] > row["low"]
    for text in (" ".join(called.out.split()), mcfl.analysis.report("out").read_text("utf-8")):
        assert f"A fee above {row['least_fee']:.4g} per identity" in text
