"""A user's aggregation rule, `f(moves, sizes, losses)`, with what it returns checked."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from mcfl_abm.errors import InputError
from mcfl_abm.learning.aggregation import Aggregator
from mcfl_abm.plugins import short_name, users_code


def own_rule(name: str, code: Callable[..., Any]) -> Callable[[Aggregator, Tensor, Tensor], Tensor]:
    """The rule for one training run. It starts afresh, so it may keep state between rounds."""
    with users_code(name):
        combine = code() if isinstance(code, type) else copy.deepcopy(code)

    def rule(state: Aggregator, model: Tensor, moves: Tensor) -> Tensor:
        arrays = moves.cpu().numpy(), state.sizes.copy(), state.losses(model)
        with users_code(name):
            step = np.asarray(combine(*arrays), dtype=np.float64)
        if step.shape != (len(model),):
            raise InputError(
                f"{short_name(name)} returned the shape {step.shape}. It must return the step of "
                f"the shared model: one number for each of its {len(model):,} parameters."
            )
        return model + model.new_tensor(step)

    return rule
