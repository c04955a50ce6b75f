import pytest

from mcfl_abm import __version__
from mcfl_abm.scenario.files import load_scenario
from mcfl_abm.store.corrections import corrected_since

BALANCED = {"platform.mechanisms": "balanced-marginal"}
TABLE = BALANCED | {"value.kind": "table"}
MSHAP = {"platform.mechanisms": "mshap"}


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("small", BALANCED, ""),
        ("small", TABLE | {"value.points": [[2, 1], [9, 2]]}, ""),
        ("small", TABLE | {"value.points": [[2, 2], [9, 1]]}, "negative marginals"),
        ("small", BALANCED | {"platform.net_value_cost": 0.1}, "negative marginals"),
        ("small", BALANCED | {"value.kind": "guarantee"}, ""),
        ("small", BALANCED | {"value.kind": "guarantee", "value.v_star": 1}, "negative marginals"),
        ("small", {"value.scale": 1e-9}, ""),
        ("sharing", MSHAP, ""),
        ("sharing", MSHAP | {"value.scale": 1e-9}, "tiny prices"),
        ("sharing", MSHAP | {"owners.accuracy_scale": 1e-9}, "tiny prices"),
        ("sharing", {}, "threshold"),
        ("sharing-measured", {}, "measured"),
        ("small", {"owners.strategy": {"best": 2, "logit": 1}}, "by chance"),
        ("small", {"data.task": "newsvendor"}, "decision score"),
        ("noisy-owner", {}, "retrained"),
        ("fair-training", {}, "core certificate"),
    ],
)
def test_a_correction_touches_only_its_own_kind_of_run(name, overrides, words):
    scenario = load_scenario(name, overrides)
    found = corrected_since("0.1.0", scenario)
    assert [words in subject for subject in found] == ([True] if words else [])
    assert corrected_since(__version__, scenario) == []
