"""A network of one's own: set training.model = "networks.py:Normalised"."""

import math

from torch import nn


class Normalised(nn.Sequential):
    """It is given the shape of one sample and the number of outputs."""

    def __init__(self, shape, outputs):
        super().__init__(
            nn.Flatten(),
            nn.Linear(math.prod(shape), 32),
            nn.BatchNorm1d(32),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(32, outputs),
        )
