"""FedAvg on the digits (50 steps, 10 local) beside a plain loop and centralised descent."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch_oracles import federated_loop, flat, network_like, plain_cnn_like

from benchmarks import peers
from benchmarks.measure import Row, seconds
from mcfl_abm.data.partition import apportion
from mcfl_abm.game.syncs import every
from mcfl_abm.learning.cohorts import Clients
from mcfl_abm.learning.federation import Federation
from mcfl_abm.learning.problem import Problem
from mcfl_abm.models.setting import Setting
from mcfl_abm.scenario.files import load_scenario


def batched(problem: Problem, clients: Clients, schedule: tuple[int, ...]) -> list[torch.Tensor]:
    return list(Federation(problem, clients).models(schedule))


def rows(tiny: bool) -> Iterator[Row]:
    budget, schedule = 0.01 if tiny else 4, every(10, 2 if tiny else 50)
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
                taken, looped, centralised = seconds(ours, loop, central, budget=budget)
            work = f"FedAvg, {model}, {identities} identities"
            yield Row(work, taken, "plain torch loop", looped)
            yield Row(work, taken, "centralised descent", centralised)
            for peer in peers.installed("flower", "pfl") * (not tiny):
                yield Row(work, taken, peer, _peer_seconds(peer, problem, clients, ours()[-1]))
    yield from _cnn_rows(tiny)


def _peer_seconds(peer: str, problem: Problem, clients: Clients, expected: torch.Tensor) -> float:
    network = network_like(problem)
    data = [(problem.features[rows], problem.targets[rows].long()) for rows in clients]
    case = {"network": network, "data": data, "rate": problem.learning_rate}
    torch.save(case | {"rounds": 5, "local_steps": 10}, "case.pt")
    taken = peers.ask(peer, "fedavg_peer.py")["seconds"]
    network.load_state_dict(torch.load("weights.pt"))
    torch.testing.assert_close(flat(network), expected, rtol=0, atol=5e-3)
    return taken


def _cnn_rows(tiny: bool) -> Iterator[Row]:
    setting = Setting(load_scenario("digits", {"training.model": "cnn"}))
    problem, schedule = setting.trainer.problem, every(5, 1 if tiny else 10)
    network = plain_cnn_like(problem)
    for each in (1,) if tiny else (1, 10):
        clients = [part for own in setting.dataset.owner_rows for part in np.array_split(own, each)]
        ours = partial(batched, problem, clients, schedule)
        loop = partial(federated_loop, problem, clients, schedule, network=network)
        with problem.running():
            torch.testing.assert_close(ours(), loop(), rtol=0, atol=5e-3)
            taken, theirs = seconds(ours, loop, budget=0.01 if tiny else 8)
        yield Row(f"The paper's CNN, {6 * each} identities", taken, "plain torch loop", theirs)
