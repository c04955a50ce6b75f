from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from mcfl_abm.learning.toys import Toy
from mcfl_abm.studies.experiments import isic

SLOPES = {
    "newsvendor": lambda theta, x, y: np.where(theta * x > y, 0.1, -0.9) * x + 2 * theta / 16,
    "portfolio": lambda theta, x, y: 2 * (theta * x - y) * x,
}


@pytest.mark.parametrize(("name", "start"), [("newsvendor", 3.0), ("portfolio", 2.0)])
def test_the_toys_are_the_papers_algorithm(name, start):
    toy, theta = Toy(name, 1), np.full((4, 1), start)
    for step in range(1, 56):
        theta -= (
            0.1 * SLOPES[name](theta, toy.x.reshape(4, 4), toy.y.reshape(4, 4)).mean(1)[:, None]
        )
        if step % 10 == 0 or step == 55:
            theta[:] = theta.mean()
    assert toy.estimates(4, 10)[-1] == pytest.approx(theta[0, 0], abs=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_the_newsvendors_optimum_is_scipys(seed):
    toy = Toy("newsvendor", seed)

    def objective(theta):
        excess = theta * toy.x - toy.y
        return np.maximum(0.1 * excess, -0.9 * excess).sum() + theta**2

    assert toy.in_sample_optimum() == pytest.approx(minimize_scalar(objective).x, abs=1e-6)


def test_efficiency_meets_the_corollaries(cli):
    table = cli("reproduce", "efficiency", "--json").json["table"]
    assert [row["ours"] for row in table] == pytest.approx([row["paper"] for row in table])


@pytest.mark.parametrize("name", SLOPES)
def test_a_toy_writes_its_figure_and_intervals(cli, name):
    table = cli("reproduce", name, "--seeds", 8, "--out", "out", "--json").json["table"]
    assert all(row["low"] <= row["ours"] <= row["high"] for row in table)
    assert Path("out/figure.png").read_bytes().startswith(b"\x89PNG")


def test_isic_without_any_data_says_what_to_do(cli, monkeypatch):
    monkeypatch.setattr(isic, "FASHION_MNIST", Path("absent"))
    called = cli("reproduce", "isic")
    assert (called.status, "dataset-fashion-mnist" in called.err) == (2, True)
