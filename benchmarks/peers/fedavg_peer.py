"""Run in a peer's environment: FedAvg on the case in case.pt, saving the final weights."""

import json
import os
import sys
import time
from itertools import cycle

import torch
from torch.nn.functional import cross_entropy

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
torch.set_num_threads(1)
case = torch.load("case.pt", weights_only=False)  # Written by benchmarks/training.py just before.
network, data, rate = case["network"], case["data"], case["rate"]
start_state = {name: value.clone() for name, value in network.state_dict().items()}


def flower(rounds):
    """Its strategy class in process. Its simulation engine would start Ray, which goes online."""
    from flwr import common
    from flwr.server.strategy import FedAvg

    def load(parameters):
        arrays = map(torch.tensor, common.parameters_to_ndarrays(parameters))
        network.load_state_dict(dict(zip(start_state, arrays, strict=True)))

    def dump():
        return common.ndarrays_to_parameters([v.numpy() for v in network.state_dict().values()])

    strategy, shared = FedAvg(fit_metrics_aggregation_fn=lambda _: {}), dump()
    for number in range(1, rounds + 1):
        results = []
        for x, y in data:
            load(shared)
            optimiser = torch.optim.SGD(network.parameters(), rate)
            for _ in range(case["local_steps"]):
                optimiser.zero_grad()
                cross_entropy(network(x), y).backward()
                optimiser.step()
            results.append(
                (None, common.FitRes(common.Status(common.Code.OK, ""), dump(), len(y), {}))
            )
        shared = strategy.aggregate_fit(number, results, [])[0]
    load(shared)


def pfl(rounds):
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.data.dataset import Dataset
    from pfl.data.federated_dataset import FederatedDataset
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.model.pytorch import PyTorchModel

    network.loss = lambda x, y, eval=False: cross_entropy(network(x), y)
    network.metrics = lambda x, y, eval=True: {}
    model = PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), 1.0))
    turns = cycle(range(len(data)))
    users = FederatedDataset(lambda k: Dataset(data[k], user_id=str(k)), lambda: next(turns))
    FederatedAveraging().run(
        NNAlgorithmParams(rounds, 10**6, len(data), 0),
        SimulatedBackend(users, None, postprocessors=[WeightByDatapoints()]),
        model,
        NNTrainHyperParams(
            local_num_epochs=case["local_steps"], local_learning_rate=rate, local_batch_size=None
        ),
        NNEvalHyperParams(local_batch_size=None),
        send_metrics_to_platform=False,
    )


def seconds(rounds):
    network.load_state_dict(start_state)
    start = time.perf_counter()
    {"flower": flower, "pfl": pfl}[sys.argv[1]](rounds)
    return time.perf_counter() - start


seconds(case["rounds"])  # A whole run warms up imports, allocators and caches.
print(json.dumps({"seconds": min(seconds(case["rounds"]) for _ in range(case["calls"]))}))
torch.save(network.state_dict(), "weights.pt")
