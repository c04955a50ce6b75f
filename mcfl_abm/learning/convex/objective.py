"""The penalised loss of many coalitions, computed block by block over the rows that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcfl_abm.learning.convex.cholesky import solve_packed, triangle
from mcfl_abm.learning.convex.device import Array, Device
from mcfl_abm.learning.convex.families import Family
from mcfl_abm.learning.convex.solver import Mask
from mcfl_abm.types import Floats, Ints, Numbers

NEWTON_UP_TO = 32  # Parameters. A Hessian costs about a quarter of that many gradients.
_LEAST_BLOCK = 256  # Rows.
# A last step may move the outputs by this much. Newton's leaves an error of about its square.
_LAST_STEP, _LAST_NEWTON_STEP = 3e-6, 5e-4


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as the fits read them, on the device."""

    device: Device
    family: Family
    x: Array  # (rows, width)
    targets: Array  # (outputs, rows)
    dtype: type[np.floating]
    spread: Floats  # (width,): the mean square of each column, which says what a small step is.

    def rows(self, own: Array) -> "Table":
        return replace(self, x=self.x[own], targets=self.targets[:, own])

    def slopes(self, parameters: Floats, own: Array) -> Array:
        """(models, outputs, rows): the derivative of these rows' losses by their outputs."""
        outputs = outputs_of(self.device.put(parameters.astype(self.dtype)), self.x[own])
        with np.errstate(over="ignore"):
            return self.family.slopes(self.device.xp, outputs, self.targets[:, own], 1, False)[0]


@dataclass(eq=False)
class Block:
    """Some rows, and only those coalitions that hold any of them."""

    x: Array
    targets: Array
    holders: Ints
    weights: Array  # (holders, 1, rows)


class Objective:
    """Σ weight · loss + prior / 2 · |θ - centre|², for each row of weights[coalition, row]."""

    def __init__(
        self, table: Table, rows: Ints, weights: Numbers, prior: float, centre: Floats
    ) -> None:
        self.table, self.prior, self._centre = table, prior, centre.astype(table.dtype)
        self.is_newton = len(centre) == 1 and centre.size <= NEWTON_UP_TO
        self._blocks = list(_blocks(table, rows, weights.astype(table.dtype, copy=False)))
        self._curvature = np.zeros((len(weights), 0))

    def gradient(self, points: Numbers, step: int) -> Numbers:
        is_measured = self.is_newton or step in (0, 1, 2) or step % 6 == 5
        return self._summed(points, is_measured) + self.prior * (points - self._centre)

    def divide(self, gradient: Numbers) -> Numbers:
        if self.is_newton:
            found = solve_packed(self._curvature.T.copy(), self.prior, gradient[:, 0].T)
            return found.T[:, None].astype(gradient.dtype, order="C")
        found = gradient / (self._curvature + self.prior)
        # Adding the same to every class changes no chance, so the optimum never does.
        return found - found.mean(1, keepdims=True) if found.shape[1] > 1 else found

    def is_settled(self, points: Numbers, steps: Numbers) -> Mask:
        limit = _LAST_NEWTON_STEP if self.is_newton else _LAST_STEP
        if self.table.dtype is np.float64:  # The problem is flat, so small steps may yet add up.
            limit /= 100
        return self._squared(steps) <= limit**2 * self._scale(points)

    def keep(self, wanted: Mask) -> None:
        places = np.cumsum(wanted) - 1
        for block in self._blocks:
            stays = wanted[block.holders]
            block.holders = places[block.holders[stays]]
            if not stays.all():
                block.weights = block.weights[self.table.device.put(stays)]
        self._blocks = [block for block in self._blocks if len(block.holders)]
        self._curvature = self._curvature[wanted]

    def _scale(self, points: Numbers) -> Numbers:
        return np.ones(1) if self.is_newton else 1 + self._squared(points - self._centre) / 4

    def _squared(self, steps: Numbers) -> Floats:
        return (steps**2).mean(1) @ self.table.spread

    def _slopes(self, block: Block, points: Numbers, is_measured: bool) -> tuple[Array, Array]:
        outputs = self._outputs(block, points)
        xp = self.table.device.xp
        return self.table.family.slopes(xp, outputs, block.targets, block.weights, is_measured)

    def _outputs(self, block: Block, points: Numbers) -> Array:
        return outputs_of(self.table.device.put(points[block.holders]), block.x)

    def _summed(self, points: Numbers, is_measured: bool) -> Numbers:
        """One pass over the rows: the loss's gradient, and if wanted its curvature."""
        get, gradient = self.table.device.get, np.zeros_like(points)
        if is_measured:
            shape = (len(triangle(points.shape[2])[0]),) if self.is_newton else points.shape[1:]
            self._curvature = np.zeros((len(points), *shape), points.dtype)
        with np.errstate(over="ignore"):
            for block in self._blocks:
                first, second = self._slopes(block, points, is_measured)
                gradient[block.holders] += get(outputs_of(first, block.x.T))
                if is_measured:
                    self._curvature[block.holders] += get(self._curvature_of(block.x, second))
        return gradient

    def _curvature_of(self, x: Array, second: Array) -> Array:
        """The packed Hessian for Newton's method, and otherwise its diagonal."""
        if not self.is_newton:
            return outputs_of(second, (x * x).T)
        left, right = map(self.table.device.put, triangle(x.shape[1]))
        if len(second) < x.shape[1]:
            return ((second * x.T) @ x)[:, left, right]
        return second[:, 0] @ (x.T[left] * x.T[right]).T


class Response(Objective):
    """Its minimum is H⁻¹ · pull, where H is each coalition's Hessian at `optima`."""

    def __init__(
        self, table: Table, rows: Ints, weights: Numbers, prior: float, optima: Floats, pull: Floats
    ) -> None:
        super().__init__(table, rows, weights, prior, np.zeros(optima.shape[1:]))
        self._optima, self._pull = optima.astype(table.dtype), pull.astype(table.dtype)
        self._is_bent = False
        self._summed(self._optima, True)
        self._is_bent = True

    def gradient(self, points: Numbers, step: int) -> Numbers:
        bent = self._summed(points, False) if step else 0  # The search starts from 0.
        return bent + self.prior * points - self._pull

    def keep(self, wanted: Mask) -> None:
        super().keep(wanted)
        self._optima, self._pull = self._optima[wanted], self._pull[wanted]

    def _scale(self, points: Numbers) -> Numbers:
        return self._squared(points) * (1 if self.is_newton else 30)

    def _slopes(self, block: Block, points: Numbers, is_measured: bool) -> tuple[Array, Array]:
        if not self._is_bent:
            return super()._slopes(block, points, is_measured)
        outputs, change = self._outputs(block, self._optima), self._outputs(block, points)
        return block.weights * self.table.family.bend(self.table.device.xp, outputs, change), None


def outputs_of(points: Array, x: Array) -> Array:
    """(coalitions, outputs, width) and (rows, width) to (coalitions, outputs, rows)."""
    return (points.reshape(-1, x.shape[1]) @ x.T).reshape(*points.shape[:2], len(x))


def _blocks(table: Table, rows: Ints, weights: Numbers) -> Iterator[Block]:
    put, outputs = table.device.put, len(table.targets)
    size = max(_LEAST_BLOCK, table.device.cells // max(len(weights) * outputs, table.x.shape[1]))
    for start in range(0, len(rows), size):
        own, part = put(rows[start : start + size]), weights[:, start : start + size]
        holders = np.flatnonzero(part.max(1))
        if len(holders):
            yield Block(table.x[own], table.targets[:, own], holders, put(part[holders, None]))
