"""Functions, classes and instances in the place of file.py:Name."""

import functools
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcfl_abm as mcfl
from mcfl_abm.batch.parallel import map_tasks
from mcfl_abm.plugins.content import content_hash
from mcfl_abm.plugins.objects import PASSED

RULES = "platform.mechanisms"
CODE = """
def capped(sizes, v):
    weights = sizes.clip(max=3)
    return v[sizes.sum()] * weights / weights.sum()

def worth(n, half=5.0):
    return n / (half + n)

class Later:
    turns = 0

    def __call__(self, situation, rng):
        self.turns += 1
        return situation.even(situation.size, 2 if self.turns > 1 else 1)
"""


def cell(code):
    """What a notebook's cell defines."""
    exec(compile(code, "<cell>", "exec"), names := {"__name__": "__main__"})
    return names


def paying(part):
    return lambda sizes, v: part * v[sizes.sum()] * sizes / sizes.sum()


@pytest.mark.parametrize("is_instance", [False, True])
def test_objects_give_what_their_file_gives(is_instance):
    Path("mine.py").write_text(CODE)
    names = {RULES: "capped", "value.kind": "worth", "owners.strategy": "Later"}
    others = {"value.half": 2, "max_rounds": 3}
    objects = {key: cell(CODE)[name] for key, name in names.items()}
    if is_instance:  # Each owner gets a copy, as each gets an instance of a class.
        objects["owners.strategy"] = objects["owners.strategy"]()
    from_file = mcfl.run("small", {k: f"mine.py:{name}" for k, name in names.items()} | others)
    pd.testing.assert_frame_equal(mcfl.run("small", objects | others).owners, from_file.owners)
    assert objects["owners.strategy"].turns == 0


def test_objects_of_one_name_stay_apart():
    def equal(sizes, v):
        return np.zeros(len(sizes))

    run = mcfl.run("small", {RULES: [paying(0.5), paying(0.25), equal, "equal"], "value": np.sqrt})
    paid = dict(zip(run.summary["arm"], run.summary["paid"] / np.sqrt(10), strict=True))
    assert paid == pytest.approx({"lambda": 0.5, "lambda-2": 0.25, "equal-2": 0, "equal": 1})


def test_a_mesa_model_takes_objects():
    model = mcfl.SplittingModel(mechanism=paying(0.5), value=np.sqrt, strategy=cell(CODE)["Later"])
    model.step()
    model.change_rules(cell(CODE)["capped"])
    model.step()
    rounds = model.datacollector.get_model_vars_dataframe()
    assert rounds["announced"].tolist() == ["lambda", "lambda", "capped"]
    assert (rounds["paid"] / np.sqrt(10)).tolist() == pytest.approx([0.5, 0.5, 1])
    assert rounds["identities"].tolist() == [3, 3, 6]


def test_an_aggregation_rule_and_a_ready_module(clinics):
    from torch import nn

    class Frozen:
        def __call__(self, moves, sizes, losses):
            assert (len(moves), len(sizes), len(losses)) == (3, 3, 3)
            return 0 * moves[0]

    Path("mine.py").write_text("def by_size(moves, sizes, _): return sizes @ moves / sizes.sum()")
    module = nn.Linear(2, 2)
    weights = module.weight.tolist()
    keys = {
        "data": {"owner": "clinic", "target": "ill", "ignore": "ward"},
        "platform": {"mechanisms": "proportional"},
        "training": {"steps": 3, "model": module},
    }
    rules = {"training.aggregation": ["fedavg", "mine.py:by_size", Frozen]}
    losses = mcfl.run(keys, rules, data=clinics).training.pivot(
        index="sync", columns="arm", values="train_loss"
    )
    np.testing.assert_allclose(losses["by_size"], losses["fedavg"], rtol=1e-5)
    assert (losses["fedavg"].nunique(), losses["Frozen"].nunique()) == (3, 1)
    assert module.weight.tolist() == weights
    with pytest.raises(mcfl.InputError, match="each of its 6 parameters"):
        mcfl.run(keys, {"training.aggregation": lambda moves, *_: moves}, data=clinics)
    with pytest.raises(mcfl.InputError, match="Did you mean 'corefed'"):
        mcfl.run(keys, {"training.aggregation": "corfed"}, data=clinics)


def test_a_saved_run_names_its_object_and_opens_without_it(cli):
    rule = cell(CODE)["capped"]
    saved = mcfl.advise("small", {RULES: rule}, "out")
    PASSED.clear()
    assert saved.manifest["inputs"] == {"the Python mechanism capped": content_hash(rule)[:16]}
    assert mcfl.load("out").summary["arm"].tolist() == ["capped"]
    assert list(saved.manifest["advice"]["least_fee"]) == ["capped"]
    assert cli("export", "out").status == 0
    with pytest.raises(mcfl.InputError, match="capped was passed as a Python object"):
        mcfl.run("out/scenario.toml")
    assert mcfl.run("out/scenario.toml", {RULES: rule}).summary.equals(saved.summary)


def test_a_sweep_resumes_with_the_same_objects_and_refuses_changed_ones():
    def swept(*parts):
        plan = {"scenario": "small", "grid": {RULES: [paying(part) for part in parts]}}
        to_do = []
        results = mcfl.sweep(plan, "out", jobs=1, progress=lambda *told: to_do.append(told[2]))
        return results.summary.set_index(RULES)["paid_share"].to_dict(), to_do[0]

    assert swept(0.5) == (pytest.approx({"lambda": 0.5}), 1)
    assert swept(0.5, 0.25) == (pytest.approx({"lambda": 0.5, "lambda-2": 0.25}), 1)
    with pytest.raises(mcfl.InputError, match="mechanism lambda-2 has other content"):
        swept(0.5, 0.3)
    with pytest.raises(mcfl.InputError, match="Give its name"):
        mcfl.load("out", where={RULES: paying(0.5)})


def test_a_sweep_takes_data_and_notices_when_it_changes(clinics):
    keys = {"data.owner": "clinic", "data.target": "ill", "training.steps": 3, RULES: "equal"}
    plan = {"scenario": {}, "set": keys, "grid": {"data.ignore": ["ward", "cost"]}}
    swept = mcfl.sweep(plan, "out", data=clinics, jobs=1).summary
    single = mcfl.run({}, keys | {"data.ignore": "cost"}, data=clinics).summary
    assert swept["test_loss"][0] != swept["test_loss"][1] == single["test_loss"][0]
    with pytest.raises(mcfl.InputError, match="DataFrame has other content"):
        mcfl.sweep(plan, "out", data=clinics[1:], jobs=1)


@pytest.mark.parametrize(
    "code",
    [
        "def it(n): return n * X",
        "RATE = X\ndef it(n): return [n * RATE for _ in range(2)]",
        "def inner(n): return X\ndef it(n): return inner(n) + it(n - 1)",
        "def it(n, *, rate=X): return n",
        "it = (lambda rate: lambda n: n * rate)(X)",
        "def it(n): return n in {'a', 'b', X}",
        "import functools\n@functools.cache\ndef it(n): return X",
        "import functools, numpy\nit = functools.partial(numpy.power, X)",
        "import numpy\nit = numpy.vectorize(lambda n: n * X)",
        "class Base:\n    @property\n    def rate(self): return X\nclass it(Base): pass",
        "import dataclasses\n@dataclasses.dataclass\nclass Rule:\n    rate: int\nit = Rule(X)",
        "import numpy, threading\nW, L = numpy.full(3, X), threading.Lock()\nit = lambda: (W, L)",
        "import torch\nit = torch.nn.Linear(1, 1, bias=False)\nit.weight.data.fill_(X)",
    ],
)
def test_the_hash_follows_the_content_and_not_the_place(code):
    first, moved, changed = (
        content_hash(cell(lines + code.replace("X", number))["it"])
        for lines, number in (("", "1"), ("unused = 5\n\n", "1"), ("", "2"))
    )
    assert first == moved != changed


def test_an_error_in_an_object_names_its_line():
    broken = cell("def rule(sizes, v):\n    return sizes.nothing")["rule"]
    with pytest.raises(mcfl.InputError, match=r"<cell>, line 2: AttributeError.* Mend rule"):
        mcfl.run("small", {RULES: broken})


def test_an_instance_that_cannot_be_copied_is_refused():
    with pytest.raises(mcfl.InputError, match="strategy print cannot be copied"):
        mcfl.run("small", {"owners.strategy": functools.partial(print, threading.Lock())})


def test_one_job_maps_tasks_in_order_with_progress():
    told = []
    assert map_tasks(abs, [-2, 1], jobs=1, progress=lambda *now: told.append(now)) == [2, 1]
    assert told == [("Running", 0, 2), ("Running", 1, 2), ("Running", 2, 2)]
