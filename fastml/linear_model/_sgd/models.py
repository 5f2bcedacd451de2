"""The binary or regression models of one stochastic fit, while they are trained together."""

from typing import NamedTuple, TypedDict

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.maths.losses import Loss
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels import stochastic
from fastml._kernels.stochastic import LANES, Field
from fastml.linear_model._descent_inputs import Rows

# What a step costs apart from its row, in operations on one column.
_STEP_WORK = 24
_OVERFLOW = (
    "Floating-point under-/overflow occurred: the steps are too long for the size of the values. "
    "Standardise X with StandardScaler, or lower eta0."
)


class Settings(TypedDict):
    """As in src_ext/linear/stochastic.pyx."""

    l1: float
    l2: float
    offset: float
    power: float
    intercept_rate: float
    average_from: float
    aggressive: int
    classify: bool


class Weights(NamedTuple):
    coef: Array  # (models, d)
    intercept: Array  # (models,)


def _lanes(X: Matrix, count: int) -> int:
    """How many models share a task. Sharing saves steps, but wastes the lanes left over."""
    if isinstance(X, np.ndarray):
        shared = -(-count // LANES) * (_STEP_WORK + X.shape[1])
        return LANES if shared < count * (_STEP_WORK + 1.5 * X.shape[1] / LANES) else 1
    # A few sparse rows do not pay for interleaving the weights.
    return LANES if count > 1 and X.size > X.shape[1] // 2 else 1


class Models:
    """`start` has the weights to step from, and `mean` their average over the steps so far."""

    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        settings: Settings,
        start: Weights,
        mean: Weights,
        time: float,
        n_jobs: int | None,
    ) -> None:
        self.time, self._loss, self._settings = time, loss, settings
        self._count, width = start.coef.shape
        self._lanes = _lanes(rows.X, self._count)
        require_memory(
            8 * width * (self._count + self._lanes) * (2 + bool(settings["l1"]) + self._averaging),
            "The weights",
            "Use fewer columns or classes.",
        )
        self._kernel = stochastic.Models(*rows, loss, settings, self._count, self._lanes)
        work = (rows.X.size + _STEP_WORK * len(rows.y)) * len(self._kernel.stored)
        alone = loss.in_python or self._count <= self._lanes
        self._threads = 1 if alone else threads_for(work, n_jobs)

        self._kernel.state[Field.SCALE] = 1
        self.state = state = self._kernel.state[:, : self._count]
        state[Field.INTERCEPT] = start.intercept
        if time > 1 or start.coef.any():
            stored = self._interleave(start.coef, self._kernel.stored)
            state[Field.SQUARES] = np.einsum("tjl,tjl->tl", stored, stored).ravel()[: self._count]
            if settings["l1"]:
                state[Field.ABSOLUTES] = np.abs(start.coef).sum(axis=1, dtype=np.float64)
        if self._n_averaged:
            self._interleave(mean.coef, self._kernel.lag)[...] *= -self._n_averaged
            state[Field.INTERCEPT_SUM] = mean.intercept.astype(np.float64) * self._n_averaged

    @property
    def _averaging(self) -> bool:
        return self._settings["average_from"] > 0

    @property
    def _n_averaged(self) -> float:
        return max(self.time - self._settings["average_from"], 0) if self._averaging else 0

    def _interleave(self, coef: Array, out: Array) -> Array:
        for lane in range(min(self._lanes, self._count)):
            part = coef[lane :: self._lanes]
            out[: len(part), :, lane] = part
        return out

    def run_epoch(self, order: Array) -> tuple[Array, Array]:
        """Return each model's mean objective over the steps, with and without the rows' weights."""
        self._kernel.run_epoch(order, self.time, self._threads)
        self._loss.check()
        self.time += len(order)
        if not np.isfinite(self.state[:, self.state[Field.RATE] > 0]).all():
            raise ValueError(_OVERFLOW)
        # A passive-aggressive rule minimises no penalised objective.
        penalty = 0 if self._settings["aggressive"] else self.state[Field.PENALTY_SUM]
        weighted, plain = self.state[Field.WEIGHTED_LOSS_SUM], self.state[Field.LOSS_SUM]
        return (weighted + penalty) / len(order), (plain + penalty) / len(order)

    def new_weights(self, dtype: type[np.floating]) -> Weights:
        shape = self._count, self._kernel.stored.shape[1]
        # A lone intercept is float64 in scikit-learn.
        return Weights(np.empty(shape, dtype), np.empty(shape[0], dtype if shape[0] > 1 else float))

    def read(self, chosen: Array, out: Weights, latest: Weights | None = None) -> None:
        """Write the chosen models' weights: the average if it has begun, and the last step's."""
        if chosen.any():
            try:
                with np.errstate(over="raise"):
                    self._write(chosen, out, self._n_averaged)
                    if latest:
                        self._write(chosen, latest, 0)
            except FloatingPointError:
                raise ValueError(_OVERFLOW) from None

    def _write(self, chosen: Array, out: Weights, n_averaged: float) -> None:
        for model in np.flatnonzero(chosen).tolist():
            (task, lane), state = divmod(model, self._lanes), self.state[:, model]
            stored = self._kernel.stored[task, :, lane]
            if n_averaged:
                total = state[Field.SCALE_SUM] * stored - self._kernel.lag[task, :, lane]
                np.divide(total, n_averaged, out=out.coef[model])
                out.intercept[model] = state[Field.INTERCEPT_SUM] / n_averaged
            else:
                np.multiply(stored, state[Field.SCALE], out=out.coef[model])
                out.intercept[model] = state[Field.INTERCEPT]
