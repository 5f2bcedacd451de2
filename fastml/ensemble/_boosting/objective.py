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

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from fastml._core.arrays import Array
from fastml._core.losses import Loss

# ``function(y, scores)`` returns all rows' gradients and Hessians, each shaped as the scores are:
# (rows,) for one score, and otherwise (rows, n_scores).
Derivatives: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Objective:
    """A loss of the table above, a user's `Loss` of one score, or a function of whole arrays."""

    loss: str | Loss | Derivatives
    n_scores: int = 1
    # The quantile q, the slope d or the power p.
    parameter: float = 0.5
    # XGBoost doubles the softmax's Hessians, and multiplies Poisson's by exp(max_delta_step).
    hessian_factor: float = 1.0

    def baseline(self, y: Array, weights: Array | None) -> Array:
        """The `n_scores` constants of least loss. Zeros, for a function of whole arrays."""
        raise NotImplementedError

    def mean_loss(self, y: Array, scores: Array, weights: Array | None) -> float:
        """The weighted mean loss at (rows, n_scores) scores. NaN, for a function of arrays."""
        raise NotImplementedError
