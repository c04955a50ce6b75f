from fractions import Fraction
from itertools import product

import numpy as np
import oracles
import pytest

import mcfl_abm as mcfl

GAMES = [
    (sizes, mechanism, exponent, cost)
    for sizes in ([3, 2], [2, 2, 2])
    for mechanism in ("shapley", "marginal", "equal", "proportional")
    for exponent, cost in ((0.5, 0.0), (0.5, 0.23), (1.5, 1.3))
]


@pytest.mark.parametrize(("sizes", "mechanism", "exponent", "cost"), GAMES)
def test_equilibria_are_gambits_on_the_literal_payoff_table(sizes, mechanism, exponent, cost):
    gambit = pytest.importorskip("pygambit")
    actions = [oracles.actions(size, size) for size in sizes]
    table = np.arange(sum(sizes) + 1) ** exponent
    payoffs = np.empty((len(sizes), *map(len, actions)), dtype=object)
    for picks in product(*(range(len(own)) for own in actions)):
        profile = [own[pick] for own, pick in zip(actions, picks, strict=True)]
        for k, action in enumerate(profile):
            rivals = [size for j, other in enumerate(profile) if j != k for size in other]
            utility = oracles.utility(oracles.MECHANISMS[mechanism], action, rivals, table, cost)
            payoffs[(k, *picks)] = Fraction(round(utility * 10**9), 10**9)
    game = gambit.StrategicGame.from_arrays(*payoffs)
    expected = {
        tuple(
            own[[float(chance) for _, chance in found[player]].index(1)]
            for own, player in zip(actions, game.players, strict=True)
        )
        for found in gambit.nash.enumpure_solve(game).equilibria
    }
    model = mcfl.SplittingModel(sizes=sizes, mechanism=mechanism, exponent=exponent, data_cost=cost)
    assert set(model.equilibria().profiles) == expected


def test_prices_of_anarchy_and_stability():
    summary = mcfl.run("small", {"all_equilibria": True, "owners.sizes": [2, 2]}).summary
    welfare = {k: 2 - 0.01 * (55 * k) ** 0.75 for k in (2, 4)}
    columns = ["equilibria", "cycles", "price_of_anarchy", "price_of_stability"]
    found, loss = summary.set_index("arm")[columns], welfare[2] / welfare[4]
    assert found.loc["shapley"].tolist() == pytest.approx([1, 0, loss, loss])
    assert found.loc["proportional"].tolist() == pytest.approx([4, 0, loss, 1])


def test_a_large_game_is_refused_at_once():
    with pytest.raises(mcfl.InputError, match="too many to list"):
        mcfl.run("isic-sizes", {"all_equilibria": True})
