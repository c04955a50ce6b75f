"""What training minimises. Outputs are (..., outputs, rows), so that rows stay contiguous."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

_ROUNDING = 1e-6  # Relative, in single precision.


class Loss(Protocol):
    @property
    def outputs(self) -> int: ...

    def baseline(self, targets: Tensor) -> float:
        """The score, on these very rows, of the best guess that reads no features."""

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

    def baseline(self, targets: Tensor) -> float:
        return int(targets.long().bincount().max()) / len(targets)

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

    outputs = 1

    def baseline(self, targets: Tensor) -> float:
        return 0.0  # R² and the decision score are both measured from the best constant.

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

    def constant_cost(self, outcomes: Tensor) -> Tensor:
        """Each row's cost under the one decision that is best for all these rows together."""
        raise NotImplementedError

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """The score is the part closed of the gap between the best fixed decision and foresight."""
        outcomes = self.mean + self.scale * targets
        ours, perfect = (
            float(self.cost(self.mean + self.scale * forecasts, outcomes).mean())
            for forecasts in (outputs.squeeze(-2), targets)
        )
        fixed = float(self.constant_cost(outcomes).mean())
        has_gap = fixed - perfect > _ROUNDING * abs(fixed)
        closed = (fixed - ours) / (fixed - perfect) if has_gap else 0.0
        return {"decision_score": closed, "decision_loss": ours, **super().scores(outputs, targets)}


@dataclass(frozen=True)
class Newsvendor(Decision):
    """Order the forecast; pay for each unit left over and each unit short. Trained on that cost."""

    holding: float
    backorder: float

    def cost(self, forecasts: Tensor, outcomes: Tensor) -> Tensor:
        excess = forecasts - outcomes
        return self.holding * excess.relu() + self.backorder * (-excess).relu()

    def constant_cost(self, outcomes: Tensor) -> Tensor:
        served = self.backorder / (self.holding + self.backorder)  # The critical fractile.
        order = outcomes.kthvalue(max(1, math.ceil(served * len(outcomes)))).values
        return self.cost(order, outcomes)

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
        return self._cost_of_holding(self.weights(forecasts), outcomes)

    def constant_cost(self, outcomes: Tensor) -> Tensor:
        growth = outcomes + 1
        free = (growth + outcomes / (2 * self.risk_aversion)).mean() / (growth**2).mean()
        return self._cost_of_holding(free.clamp(0, 1), outcomes)

    def _cost_of_holding(self, held: Tensor, outcomes: Tensor) -> Tensor:
        return self.risk_aversion * (held * outcomes - (1 - held)) ** 2 - held * outcomes
