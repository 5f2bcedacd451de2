"""The multi-layer perceptron for numbers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core import rules
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_targets, as_values, flatten_column
from fastml._core.scoring import Regressor
from fastml.metrics import r2_score
from fastml.neural_network._base import Perceptron, is_stochastic
from fastml.nn._engine.assembly import as_samples


class MLPRegressor(Regressor, Perceptron):
    """Dense layers that are trained to predict one or more numbers.

    Its other parameters, and its attributes, are those of `MLPClassifier`, without `classes_`.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half Poisson's deviance. With the second, y must not be
        negative, and a prediction is the exponential of the last layer.

    Examples
    --------
    >>> from fastml.neural_network import MLPRegressor
    >>> X, y = [[-2], [-1], [0], [1], [2]], [4, 1, 0, 1, 4]
    >>> MLPRegressor(solver="lbfgs", random_state=0).fit(X, y).predict([[2]]).round(1)
    array([4.])
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        **Perceptron._rules,
        "loss": rules.one_of("squared_error", "poisson"),
    }

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
    ) -> None:
        self._keep_parameters(locals())

    @available_if(is_stochastic)
    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows."""
        return self._one_epoch(X, y, sample_weight)

    def _targets(self, y: Data, count: int, resumed: bool, **stated: Any) -> Array:
        targets = as_samples(as_values(flatten_column(as_targets(y, count))), "y")[0]
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError(f"loss='poisson' needs y >= 0. Got {targets.min():g}.")
        self.n_outputs_ = targets.shape[1]
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        return targets

    def _activated(self, scores: Array, dtype: Any) -> Array:
        scores = scores.astype(dtype, copy=False)
        if self.out_activation_ != "exp":
            return scores
        with np.errstate(over="ignore"):
            return np.exp(scores)

    def _score(self, scores: Array, targets: Array, weights: Array | None) -> float:
        return r2_score(targets, self._activated(scores, np.float64), sample_weight=weights)

    def predict(self, X: Data) -> Array:
        """Of shape (m,), or (m, n_outputs_) if there are several."""
        values = self._activated(*self._scores(X))
        if self.out_activation_ == "exp" and np.isinf(values).any():
            raise ValueError(f"The predictions overflow {values.dtype}. Scale X as it was in fit.")
        if (offsets := self._offsets[1]) is not None:
            values = values + offsets
        return values[:, 0] if values.shape[1] == 1 else values
