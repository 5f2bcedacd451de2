"""What a booster minimises.

=============== ====================== ==================================================
name            y                      loss of the score s
=============== ====================== ==================================================
squared_error   any                    (s - y)^2 / 2
absolute_error  any                    |s - y|
quantile        any                    max(q (y - s), (1 - q) (s - y))
pseudo_huber    any                    d^2 (sqrt(1 + ((s - y) / d)^2) - 1)
poisson         not negative           exp(s) - y s
gamma           positive               s + y exp(-s)
tweedie         not negative           exp((2 - p) s) / (2 - p) - y exp((1 - p) s) / (1 - p)
logistic        from 0 to 1            log(1 + exp(s)) - y s
softmax         a class's number       log(sum(exp(s))) - s[y], with a score for each class
=============== ====================== ==================================================
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fastml._core.dask.blocks import Blocks, add_each
from fastml._core.inputs.arrays import Array
from fastml._core.maths.losses import Loss
from fastml._core.runtime.threads import threads_for
from fastml._kernels.derivatives import sum_terms

# ``function(y, scores)`` returns all rows' gradients and Hessians, each shaped as the scores are:
# (rows,) for one score, and otherwise (rows, n_scores).
Derivatives: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

LOSSES = (
    "squared_error",
    "absolute_error",
    "quantile",
    "pseudo_huber",
    "poisson",
    "gamma",
    "tweedie",
    "logistic",
    "softmax",
)
_GIVEN = len(LOSSES)
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Objective:
    """A loss of the table above, a user's `Loss` of one score, or a function of whole arrays."""

    loss: str | Loss | Derivatives
    n_scores: int = 1
    # The quantile q, the slope d or the power p.
    parameter: float = 0.5
    # XGBoost doubles the softmax's Hessians, and multiplies Poisson's by exp(max_delta_step).
    hessian_factor: float = 1.0

    @property
    def quantile(self) -> float | None:
        """If the loss has no curvature, the quantile of its rows' residuals that a leaf takes."""
        return (
            0.5
            if self.loss == "absolute_error"
            else (self.parameter if self.loss == "quantile" else None)
        )

    @property
    def unit_hessians(self) -> bool:
        return self.hessian_factor == 1 and (
            self.loss == "squared_error" or self.quantile is not None
        )

    def baseline(self, y: Array, weights: Array | None) -> Array:
        """The `n_scores` constants of least loss. Zeros, for a function of whole arrays."""
        if self.quantile is not None:
            return np.array([quantile_of(y.astype(np.float64), weights, self.quantile)])
        if self.loss == "softmax":
            totals = np.bincount(y.astype(np.intp), weights, self.n_scores)
            logs = np.log(np.maximum(totals / totals.sum(), _EPSILON))
            return logs - logs.mean()
        if isinstance(self.loss, Loss) or self.loss == "pseudo_huber":
            return np.array([self._least_constant(y, weights)])
        if not isinstance(self.loss, str):
            return np.zeros(self.n_scores)
        mean = y.mean(dtype=np.float64) if weights is None else np.average(y, weights=weights)
        if self.loss == "logistic":
            mean = np.clip(mean, 10 * _EPSILON, 1 - 10 * _EPSILON)
            return np.log([mean / (1 - mean)])
        return np.array([mean]) if self.loss == "squared_error" else np.log([mean or _EPSILON])

    def _least_constant(self, y: Array, weights: Array | None) -> float:
        """Where the gradient changes sign, or 0 if it never does."""
        from scipy.optimize import brentq

        def slope(score: float) -> float:
            if isinstance(self.loss, Loss):
                gradients = self.loss.terms(y, np.full(len(y), score))[1]
            else:
                errors = np.subtract(score, y, dtype=np.float64)
                gradients = errors / np.hypot(self.parameter, errors)
            return float(np.average(gradients, weights=weights))

        near, far = 0.0, -float(np.sign(slope(0.0)))
        while 0 < abs(far) <= 1e3 * max(1.0, float(y.max()), -float(y.min())):
            if slope(far) * far > 0:
                return float(brentq(slope, near, far, xtol=1e-12 * abs(far)))
            near, far = far, 2 * far
        return 0.0

    def mean_loss(self, y: Array, scores: Array, weights: Array | None) -> float:
        """The weighted mean loss at (rows, n_scores) scores. NaN, for a function of arrays."""
        if isinstance(y, Blocks):
            total, weight = y.reduce(self._total_loss, add_each, scores, weights)
            return total / weight
        if isinstance(self.loss, Loss):
            return float(np.average(self.loss.terms(y, scores.ravel())[0], weights=weights))
        if not isinstance(self.loss, str):
            return math.nan
        by_score = np.ascontiguousarray(scores.reshape(len(y), -1).T, np.float64)
        inputs = as_targets(y), weights, by_score, None, None, (1, 1), threads_for(2 * scores.size)
        total = sum_terms(LOSSES.index(self.loss), self.parameter, *inputs)[0, 0]
        return float(total / (len(y) if weights is None else weights.sum()))

    def _total_loss(self, y: Array, scores: Array, weights: Array | None) -> tuple[float, float]:
        weight = len(y) if weights is None else float(weights.sum())
        return weight and weight * self.mean_loss(y, scores, weights), weight


def as_targets(y: Array) -> Array:
    """y in a type that the kernel reads, and that holds it exactly."""
    if y.dtype.kind in "biu" and 0 <= y.min() <= y.max() < 256:
        return np.ascontiguousarray(y, np.uint8)
    return np.ascontiguousarray(y, np.float32 if y.dtype.char == "f" else np.float64)


def quantile_of(values: Array, weights: Array | None, share: float) -> float:
    """Between two values if there are no weights, and otherwise one of them. Reorders `values`."""
    if weights is not None:
        order = np.argsort(values)
        reached = np.cumsum(weights[order])
        return float(values[order[np.searchsorted(reached, share * reached[-1])]])
    below, part = divmod(share * (len(values) - 1), 1)
    values.partition(rank := int(below))
    low = float(values[rank])
    return low + part * (float(values[rank + 1 :].min()) - low) if part else low


class Gradients:
    """Every row's weighted gradient and Hessian for each score, as two floats.

    Attributes
    ----------
    pairs : uint64 array of shape (n_scores, rows and some spare)
    sizes : array of shape (n_scores, 2)
        The sums of the gradients' sizes, and of the Hessians.
    factors : list of two floats
        The powers of two by which both were multiplied, to stay in the range of floats.
    """

    def __init__(self, objective: Objective, y: Array, weights: Array | None) -> None:
        self._objective, self._y, self._weights = objective, y, weights
        self.pairs = np.empty((objective.n_scores, (len(y) + 15) // 8 * 8), np.uint64)
        self.factors = [1.0, 1.0]
        self._threads = threads_for(4 * self.pairs.size)

    def update(self, scores: Array) -> None:
        """At (n_scores, rows) scores."""
        derive = self.deriver(scores)
        while True:
            self.sizes = derive((self.factors[0], self.factors[1] * self._objective.hessian_factor))
            largest = self.sizes.max(axis=0).tolist()
            if not math.isfinite(sum(largest)):
                raise ValueError(
                    "The loss's gradients or Hessians are not finite. Lower the learning rate, "
                    "add an L2 penalty, or rescale the targets and weights."
                )
            wanted = [_refitted(*each) for each in zip(self.factors, largest, strict=True)]
            if wanted == self.factors:
                return
            self.factors = wanted

    def deriver(self, scores: Array) -> Callable[[tuple[float, float]], Array]:
        """A function of two factors that fills `pairs` at these scores, and returns their sizes."""
        objective, hessians = self._objective, None
        if isinstance(objective.loss, str):
            kind = LOSSES.index(objective.loss)
        else:
            kind, (scores, hessians) = _GIVEN, self._ask(objective.loss, scores)
        inputs = objective.parameter, self._y, self._weights, scores, hessians, self.pairs
        return lambda factors: sum_terms(kind, *inputs, factors, self._threads)

    def _ask(self, loss: Loss | Derivatives, scores: Array) -> list[Array]:
        """A user's gradients and Hessians, shaped as `scores` is."""
        if isinstance(loss, Loss):
            _, gradients, hessians = loss.terms(self._y, scores[0])
            # Where Hessians are mostly zero, negative or noise, trees take plain gradient steps.
            flat = np.mean(hessians > 0) <= 0.01 + 2 * np.mean(hessians < 0)
            return [gradients[None], np.ones_like(scores) if flat else hessians[None]]
        given = (scores[0] if len(scores) == 1 else scores.T).copy()
        found = [np.asarray(each, np.float64) for each in loss(self._y.astype(np.float64), given)]
        if [each.size for each in found] != [given.size] * 2:
            raise ValueError(
                f"The objective must return gradients and Hessians of shape {given.shape}, and "
                f"returned arrays of shapes {[each.shape for each in found]}."
            )
        return [np.ascontiguousarray(each.reshape(scores.T.shape).T) for each in found]


def _refitted(factor: float, size: float) -> float:
    """A factor under which what now sums to `size` is far from the ends of float32's range."""
    exponent = math.frexp(size)[1]
    if abs(exponent) < 60:
        return factor
    return 2.0 ** min(max(math.log2(factor) - exponent, -500), 500)
