"""The worth of plain arrays to a user's torch network."""

from copy import deepcopy
from typing import Any

import numpy as np
from torch import Tensor, nn

from mcfl_abm.data.dataset import Dataset
from mcfl_abm.learning.convex.families import Squared
from mcfl_abm.learning.convex.yardstick import Yardstick
from mcfl_abm.learning.problem import Problem
from mcfl_abm.learning.retrained import RetrainedScore
from mcfl_abm.scenario.schema import Training
from mcfl_abm.types import Numbers


def network_score(
    network: Any, samples: Numbers, y: Numbers, rows: int, yardstick: Yardstick, settings: Training
) -> RetrainedScore:
    """The first `rows` of `samples` and `y` are for training, and the others for validation.

    `network` is a module, from whose weights every coalition starts, or a function that makes one.
    """
    family, validation_rows = yardstick.family, np.arange(rows, len(y))
    is_quantity = isinstance(family, Squared)
    dataset = Dataset(
        features=samples.reshape(len(y), -1),
        targets=family.encode(y)[0] if is_quantity else y.astype(np.float64),
        classes=0 if is_quantity else max(2, len(family.intercepts)),
        owner_names=("all",),
        owner_rows=(np.arange(rows),),
        test_rows=validation_rows,
        shape=samples.shape[1:],
    )
    build = (lambda: deepcopy(network)) if isinstance(network, nn.Module) else network
    validation = Problem.of(dataset, settings, 0, own_network=build).sample(validation_rows)

    def gain(model: Tensor) -> float:
        outputs = validation.outputs(model).double().cpu().numpy()[None]
        if not np.isfinite(outputs).all():
            return 0.0
        return max(0.0, float(yardstick.removed(yardstick.outputs_of(outputs))[0]))

    return RetrainedScore(validation, rows, gain, 1.0)
