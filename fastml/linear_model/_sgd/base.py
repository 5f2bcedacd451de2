"""What SGDClassifier and SGDRegressor share: their settings, and the loop over epochs."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, precision_of
from fastml._core.inputs.holdout import split_rows
from fastml._core.maths.losses import Loss
from fastml._core.rules import (
    BOOLEAN,
    FINITE,
    FINITE_NOT_NEGATIVE,
    FINITE_POSITIVE,
    FRACTION,
    NONE,
    RANDOM_STATE,
    ZERO_TO_ONE,
    ParameterError,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Iterations
from fastml._kernels.shuffling import shuffle
from fastml._kernels.stochastic import Field
from fastml.linear_model._base import SparseCoefficients
from fastml.linear_model._descent_inputs import Rows, drawn_rows, given_start, seed_of
from fastml.linear_model._sgd.models import Models, Settings, Weights
from fastml.linear_model._sgd.stopping import Patience, Validation

_AGGRESSIVE_RULES = {"pa1": 1, "pa2": 2}
# Every row moves the intercept, but few move any one weight of sparse X, so it takes short steps.
_SPARSE_INTERCEPT_RATE = 0.01


class StochasticModel(CallbackSupportMixin, SparseCoefficients):
    _rules: ClassVar[dict[str, Rule]] = {
        "penalty": NONE | one_of("l2", "l1", "elasticnet"),
        "alpha": FINITE_NOT_NEGATIVE,
        "l1_ratio": NONE | ZERO_TO_ONE,
        "fit_intercept": BOOLEAN,
        "max_iter": integer(1),
        "tol": NONE | FINITE_NOT_NEGATIVE,
        "shuffle": BOOLEAN,
        "verbose": BOOLEAN | integer(0),
        "epsilon": FINITE_NOT_NEGATIVE,
        "random_state": RANDOM_STATE,
        "learning_rate": one_of("constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"),
        "eta0": FINITE_POSITIVE,
        "power_t": FINITE,
        "early_stopping": BOOLEAN,
        "validation_fraction": FRACTION,
        "n_iter_no_change": integer(1),
        "warm_start": BOOLEAN,
        "average": BOOLEAN | integer(0),
    }
    # The loss for which the passive-aggressive rules are defined.
    _aggressive_loss: ClassVar[str]

    loss: Any
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    epsilon: float
    random_state: int | np.random.RandomState | None
    learning_rate: str
    eta0: float
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: bool | int
    t_: float
    # The last step's weights, where coef_ and intercept_ hold the average.
    _latest_: tuple[Array, ...] | None

    def _check_combination(self, partial: bool) -> None:
        if partial and self.early_stopping:
            raise ParameterError("early_stopping should be False with partial_fit.")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ParameterError(
                "alpha must be > 0 since learning_rate is 'optimal', which divides by it. "
                "Choose another schedule, or set penalty=None."
            )
        if self.learning_rate in _AGGRESSIVE_RULES and self.loss != self._aggressive_loss:
            raise ParameterError(
                f"Learning rate {self.learning_rate!r} only works with loss "
                f"{self._aggressive_loss!r}."
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ParameterError("l1_ratio must be set when penalty is 'elasticnet'.")

    def _begin(self, X: Data, coef: Data = None, intercept: Data = None) -> Matrix:
        """Read X for a new fit, leaving in ``coef_`` and ``intercept_`` the start, or None."""
        if self.warm_start and self.__sklearn_is_fitted__():
            coef = self.coef_ if coef is None else coef
            intercept = getattr(self, "intercept_", None) if intercept is None else intercept
        X = self._start_fit(X)
        self.coef_, self.intercept_, self._latest_, self.t_ = coef, intercept, None, 1.0
        self._dtype_ = precision_of(X)
        return as_floats(X)

    def _next_batch(self, X: Data) -> Matrix:
        if "n_features_in_" in self.__dict__:
            return as_floats(self._read(X))
        # These may have been assigned by hand.
        coef, intercept, time = map(self.__dict__.get, ("coef_", "intercept_", "t_"))
        X, self.t_ = self._begin(X, coef, intercept), time or 1.0
        return X

    def _settings(self, X: Matrix, classify: bool) -> Settings:
        l1_share = {"l1": 1, "elasticnet": self.l1_ratio}.get(self.penalty or "") or 0
        alpha = float(self.alpha) if self.penalty else 0
        intercept_rate = 1 if isinstance(X, np.ndarray) else _SPARSE_INTERCEPT_RATE
        return Settings(
            l1=alpha * float(l1_share),
            l2=alpha * (1 - float(l1_share)),
            # Bottou's choice: the first rate is alpha^(-1/4), the size that a weight should have.
            offset=float(self.alpha) ** -0.75 - 1 if self.learning_rate == "optimal" else 0,
            power={"optimal": 1, "invscaling": self.power_t}.get(self.learning_rate, 0),
            intercept_rate=intercept_rate if self.fit_intercept else 0,
            average_from=int(self.average),
            aggressive=_AGGRESSIVE_RULES.get(self.learning_rate, 0),
            classify=classify,
        )

    def _make_models(self, rows: Rows, class_weights: Array | None) -> Models:
        count = 1 if class_weights is None or len(class_weights) == 2 else len(class_weights)
        mean = Weights(
            given_start(self.coef_, (count, self.n_features_in_), "coef_init", trusted=self.t_ > 1),
            given_start(self.intercept_, (count,), "intercept_init"),
        )
        models = Models(
            rows,
            Loss(self.loss, self.epsilon),
            self._settings(rows.X, classify=class_weights is not None),
            Weights(*self._latest_ or mean),
            mean,
            self.t_,
            getattr(self, "n_jobs", None),
        )
        state = models.state
        state[Field.RATE] = 1 / float(self.alpha) if self.learning_rate == "optimal" else self.eta0
        if class_weights is not None:
            state[Field.LABEL] = 1 if count == 1 else np.arange(count)
            state[Field.POSITIVE_WEIGHT] = class_weights[-count:]
            state[Field.NEGATIVE_WEIGHT] = class_weights[0] if count == 1 else 1
        return models

    def _train(self, rows: Rows, y: Data, class_weights: Array | None, *, partial: bool) -> None:
        """Take one epoch if `partial`. A regressor has no `class_weights`."""
        self._check_combination(partial)
        models, seed = self._make_models(rows, class_weights), seed_of(self.random_state)
        state, order = models.state, drawn_rows(len(rows.y), rows.weights)
        n_rows, rates = len(order), state[Field.RATE]
        validation = patience = None
        if self.early_stopping:
            classes, labels = (
                (None, None) if class_weights is None else (rows.y, state[Field.LABEL])
            )
            order, held = split_rows(order, classes, self.validation_fraction, seed)
            validation = Validation(rows, held, labels)
        if self.tol is not None and not partial:
            adaptive = self.learning_rate == "adaptive"
            patience = Patience(len(rates), self.tol, self.n_iter_no_change, adaptive)

        result = models.new_weights(self._dtype_)
        latest = models.new_weights(self._dtype_) if self.average else None
        self._latest_ = latest and tuple(latest)
        active, costs = np.ones(len(rates), bool), np.zeros(len(rates))
        with Iterations(self, rows.X, y, rows.weights, 1 if partial else self.max_iter) as hook:
            for _ in range(hook.limit):
                hook.begin()
                if self.shuffle:
                    shuffle(order, seed, int(models.time))
                weighted, plain = models.run_epoch(order)
                costs[active] = weighted[active]
                if validation or hook.watched:
                    models.read(active, result)
                if patience:
                    patience.review(validation.costs(result) if validation else plain, rates)
                    models.read(active & (rates == 0), result, latest)
                    active = rates > 0
                if hook.end(costs.sum(), **self._as_attributes(result)) or not active.any():
                    break
            else:
                if patience:
                    message = (
                        "Maximum number of iteration reached before convergence. Raise "
                        f"max_iter from {self.max_iter}, or standardise the columns."
                    )
                    warnings.warn(message, ConvergenceWarning, stacklevel=5)
            models.read(active, result, latest)
            self.__dict__.update(self._as_attributes(result))
            self.cost_history_ = np.array(hook.finish_run())
            self.n_iter_ = len(self.cost_history_)
            self.t_ += self.n_iter_ * n_rows

    def _as_attributes(self, model: Weights) -> dict[str, Array]:
        coef = model.coef if hasattr(self, "classes_") else model.coef[0]
        return {"coef_": coef, "intercept_": model.intercept}

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.that(0 <= getattr(self, "t_", 0) < 2**63, "t_ is not a count")
        if getattr(self, "_latest_", None):
            coef, intercept = self._latest_ or ()
            count, _ = check.array(np.floating, self._coef_matrix().shape, latest=coef)
            check.array(np.floating, (count,), latest=intercept)
