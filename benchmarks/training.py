"""FedAvg on the digits (50 steps, 10 local) beside a plain loop and centralised descent."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch_oracles import federated_loop

from benchmarks.measure import Row, seconds
from mcfl_abm.data.partition import apportion
from mcfl_abm.game.syncs import every
from mcfl_abm.learning.batched import Clients
from mcfl_abm.learning.federation import Federation
from mcfl_abm.learning.problem import Problem
from mcfl_abm.models.setting import Setting
from mcfl_abm.scenario.files import load_scenario


def batched(problem: Problem, clients: Clients, schedule: tuple[int, ...]) -> list[torch.Tensor]:
    return list(Federation(problem, clients).models(schedule))


def rows(tiny: bool) -> Iterator[Row]:
    timed, schedule = partial(seconds, budget=0.01 if tiny else 1), every(10, 2 if tiny else 50)
    for model in ("logistic", "mlp"):
        setting = Setting(load_scenario("digits", {"training.model": model}))
        problem, dataset = setting.trainer.problem, setting.dataset
        for identities in (12,) if tiny else (60, 600):
            counts = apportion(identities, [1] * 6 if identities <= 60 else setting.sizes)
            owners = zip(dataset.owner_rows, counts, strict=True)
            clients = [part for own, count in owners for part in np.array_split(own, count)]
            ours = partial(batched, problem, clients, schedule)
            loop = partial(federated_loop, problem, clients, schedule)
            central = partial(batched, problem, [dataset.train_rows], schedule)
            with problem.running():
                torch.testing.assert_close(ours(), loop(), rtol=0, atol=5e-3)
                work, taken = f"FedAvg, {model}, {identities} identities", timed(ours)
                yield Row(work, taken, "plain torch loop", timed(loop))
                yield Row(work, taken, "centralised descent", timed(central))
