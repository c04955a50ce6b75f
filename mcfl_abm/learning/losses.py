"""What training minimises. Outputs are (..., outputs, rows), so that rows stay contiguous."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Loss(Protocol):
    @property
    def outputs(self) -> int: ...

    @property
    def score_without_data(self) -> float: ...

    def encode(self, targets: Tensor) -> Tensor:
        """Turn (..., rows) targets into the layout of the outputs."""

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Each row's loss differentiated by its outputs, as a new tensor."""

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """Figures for the tables. The first is the score that value is paid for; 1 is perfect."""


@dataclass(frozen=True)
class CrossEntropy:
    outputs: int

    @property
    def score_without_data(self) -> float:
        return 1 / self.outputs

    def encode(self, targets: Tensor) -> Tensor:
        classes = torch.arange(self.outputs, device=targets.device)[:, None]
        return (targets.unsqueeze(-2) == classes).to(targets.dtype)

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -outputs.log_softmax(-2).gather(-2, targets.long().unsqueeze(-2)).squeeze(-2)

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return outputs.softmax(-2).sub_(encoded)

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return {"accuracy": int((outputs.argmax(-2) == targets).sum()) / len(targets)}


class LeastSquares:
    """Half the squared error, scored by R²."""

    outputs, score_without_data = 1, 0.0

    def encode(self, targets: Tensor) -> Tensor:
        return targets.unsqueeze(-2)

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.squeeze(-2) - targets) ** 2 / 2

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return outputs - encoded

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        spread, error = float(targets.var(correction=0)), (outputs.squeeze(-2) - targets) ** 2
        return {"r2": 1 - float(error.mean()) / spread if spread else 0.0}


@dataclass(frozen=True)
class Decision(LeastSquares):
    """A forecast that is acted on. The target is `mean + scale * standardised`."""

    mean: float
    scale: float

    def cost(self, forecasts: Tensor, outcomes: Tensor) -> Tensor:
        raise NotImplementedError

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """The score is the part closed of the gap between acting on the mean and on foresight."""
        outcomes = self.mean + self.scale * targets
        ours, naive, perfect = (
            float(self.cost(self.mean + self.scale * forecasts, outcomes).mean())
            for forecasts in (outputs.squeeze(-2), 0 * targets, targets)
        )
        closed = (naive - ours) / (naive - perfect) if naive > perfect else 0.0
        return {"decision_score": closed, "decision_loss": ours, **super().scores(outputs, targets)}


@dataclass(frozen=True)
class Newsvendor(Decision):
    """Order the forecast; pay for each unit left over and each unit short. Trained on that cost."""

    holding: float
    backorder: float

    def cost(self, forecasts: Tensor, outcomes: Tensor) -> Tensor:
        excess = forecasts - outcomes
        return self.holding * excess.relu() + self.backorder * (-excess).relu()

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.cost(outputs.squeeze(-2), targets)

    def gradient(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        sign = (outputs - encoded).sign()
        return self.holding * sign.relu() - self.backorder * (-sign).relu()


@dataclass(frozen=True)
class Portfolio(Decision):
    """Forecast a return by least squares, then divide a unit between that asset and cash."""

    risk_aversion: float

    def weights(self, forecasts: Tensor) -> Tensor:
        """Solve Qi and Zhu's eq. 13 for one asset. It is printed as a maximum; it is a minimum."""
        growth = forecasts + 1
        free = (growth + forecasts / (2 * self.risk_aversion)) / growth**2
        return free.clamp(0, 1)

    def cost(self, forecasts: Tensor, outcomes: Tensor) -> Tensor:
        held = self.weights(forecasts)
        return self.risk_aversion * (held * outcomes - (1 - held)) ** 2 - held * outcomes
