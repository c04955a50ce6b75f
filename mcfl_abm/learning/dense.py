"""Linear, logistic and MLP models, with their parameters in one flat vector."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from torch import Tensor

from mcfl_abm.types import Floats


@dataclass(frozen=True)
class Dense:
    """Fully connected layers with ReLU between them. A layer's last column is its bias."""

    widths: tuple[int, ...]
    has_bias: bool = True  # Without, the first layer's bias stays where it starts.

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return [(outputs, inputs + 1) for inputs, outputs in pairwise(self.widths)]

    @cached_property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes))

    def initial(self, rng: np.random.Generator) -> Floats:
        """Zero for a convex model. Otherwise uniform within 1 / sqrt(inputs), as torch's Linear."""
        if len(self.shapes) == 1:
            return np.zeros(self.parameters)
        layers = [rng.uniform(-1, 1, shape) / math.sqrt(shape[1] - 1) for shape in self.shapes]
        return np.concatenate([layer.ravel() for layer in layers])

    def layers(self, model: Tensor) -> list[Tensor]:
        pieces = model.split_with_sizes([math.prod(shape) for shape in self.shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def outputs(self, model: Tensor, features: Tensor) -> Tensor:
        """Map (rows, features) to (outputs, rows)."""
        signal = features.T
        for depth, layer in enumerate(self.layers(model)):
            signal = layer[:, -1:].addmm(layer[:, :-1], signal.relu() if depth else signal)
        return signal

    def batched_outputs(self, models: Tensor, features: Tensor) -> Tensor:
        """Map (clients, rows, features) to (clients, outputs, rows), with a model per client."""
        signal = features.mT
        pieces = models.split_with_sizes([math.prod(shape) for shape in self.shapes], 1)
        for depth, (piece, shape) in enumerate(zip(pieces, self.shapes, strict=True)):
            layer = piece.unflatten(1, shape)
            signal = layer[..., :-1] @ (signal.relu() if depth else signal)
            signal = signal + layer[..., -1:] if depth or self.has_bias else signal
        return signal
