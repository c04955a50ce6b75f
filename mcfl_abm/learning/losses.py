"""What training minimises. Outputs are (..., outputs, rows), so that rows stay contiguous."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Loss(Protocol):
    @property
    def outputs(self) -> int: ...

    @property
    def score_name(self) -> str: ...

    def encode(self, targets: Tensor) -> Tensor:
        """Turn (..., rows) targets into the layout of the outputs."""

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Each row's loss differentiated by its outputs, as a new tensor."""

    def score(self, outputs: Tensor, targets: Tensor) -> float: ...

    def score_without_data(self, targets: Tensor) -> float: ...


@dataclass(frozen=True)
class CrossEntropy:
    outputs: int
    score_name: str = "accuracy"

    def encode(self, targets: Tensor) -> Tensor:
        classes = torch.arange(self.outputs, device=targets.device)[:, None]
        return (targets.unsqueeze(-2) == classes).to(targets.dtype)

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -outputs.log_softmax(-2).gather(-2, targets.long().unsqueeze(-2)).squeeze(-2)

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return outputs.softmax(-2).sub_(encoded)

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        return int((outputs.argmax(-2) == targets).sum()) / len(targets)

    def score_without_data(self, targets: Tensor) -> float:
        return 1 / self.outputs


@dataclass(frozen=True)
class SquaredError:
    """Half the squared error, scored by R²."""

    outputs: int = 1
    score_name: str = "r2"

    def encode(self, targets: Tensor) -> Tensor:
        return targets.unsqueeze(-2)

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.squeeze(-2) - targets) ** 2 / 2

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return outputs - encoded

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        spread = float(targets.var(correction=0))
        return 1 - 2 * float(self.per_row(outputs, targets).mean()) / spread if spread else 0.0

    def score_without_data(self, targets: Tensor) -> float:
        return 0.0
