"""What LogisticRegression and LogisticRegressionCV share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, precision_of
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_rows
from fastml._core.inputs.targets import class_totals, vector_for, weights_for
from fastml._core.rules import (
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    N_JOBS,
    POSITIVE,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.threads import serial_blas
from fastml.linear_model._base import LinearClassifier, SparseCoefficients
from fastml.linear_model._logistic.curvature import costs_of
from fastml.linear_model._logistic.objective import Intercept, Objective, Point
from fastml.linear_model._logistic.proximal import proximal_newton
from fastml.linear_model._logistic.smooth import modelled_lbfgs

# The default of a parameter that scikit-learn is phasing out.
UNSET = one_of("deprecated")
PENALTY = one_of("l1", "l2", "elasticnet") | UNSET
RATIO_OF_PENALTY = {"l1": 1.0, "l2": 0.0}
_SOLVERS = (
    *("auto", "lbfgs", "liblinear", "newton-cd", "newton-cd-gram"),
    *("newton-cg", "newton-cholesky", "sag", "saga"),
)
# The most values in a sample of rows that lie in blocks.
_MOST_GATHERED = 1 << 21


class Training(NamedTuple):
    X: Matrix
    codes: Array
    sample_weight: Array | None
    weights: Array | None  # with the classes' weights
    dtype: type[np.floating]


class Solution(NamedTuple):
    theta: Array
    costs: list[float]
    finished: bool  # by converging, or at a callback's request


def inverse(values: Any) -> Any:
    """C from alpha, or alpha from C."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.abs(np.asarray(values, np.float64))


def _solve(objective: Objective, point: Point, tol: float) -> Iterator[tuple[Point, bool]]:
    return (modelled_lbfgs if objective.smooth else proximal_newton)(objective, point, tol)


def _guess(objective: Objective) -> Array | None:
    """A rough fit to a sample, if the rows are many. It saves the first few passes over them."""
    longest = objective.X.shape[0] // (30 * objective.shape[0] * objective.outputs)
    stride = min(32, longest)
    if isinstance(objective.X, Blocks):
        stride = max(stride, objective.X.size // _MOST_GATHERED)
    if not 8 <= stride <= longest or costs_of(objective).step < 4e5:
        return None
    sample = objective.sample(stride)
    for point, finished in islice(_solve(sample, sample.start(), 0.01), 10):  # noqa: B007
        if finished:
            break
    theta = point.theta
    if objective.intercept.free:
        theta[-1] += (objective.shift - sample.centre) @ theta[:-1]
    return theta


class LogisticModel(CallbackSupportMixin, SparseCoefficients, LinearClassifier):
    _rules: ClassVar[dict[str, Rule]] = {
        "dual": BOOLEAN | UNSET,
        "tol": FINITE_NOT_NEGATIVE,
        "fit_intercept": BOOLEAN,
        "intercept_scaling": POSITIVE | UNSET,
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": one_of(*_SOLVERS),
        "max_iter": integer(0),
        "verbose": integer(0) | BOOLEAN,
        "n_jobs": N_JOBS,
    }

    tol: float
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Any
    solver: str
    max_iter: int
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags

    @property
    def solver_(self) -> str:
        """`solver`, or "lbfgs" for "auto". It does not say which method the fit chose."""
        self._require_fitted()
        return "lbfgs" if self.solver == "auto" else self.solver

    def _read_training(self, X: Data, y: Data, sample_weight: Data) -> Training:
        X = self._start_fit(X)
        dtype, X = precision_of(X), as_floats(X, whole=True)
        codes = self._learn_classes(vector_for(X, y))
        if self.solver == "liblinear" and len(self.classes_) > 2:
            raise ValueError(
                "Only binary classification is supported by solver='liblinear', which penalises "
                "the intercept. For multiclass classification leave out `solver`, or wrap the "
                "estimator in OneVsRestClassifier."
            )
        sample_weight = weights_for(X, sample_weight)
        weights = weight_of_rows(self.class_weight, self.classes_, codes, sample_weight)
        if (
            weights is not None
            and np.count_nonzero(class_totals(codes, weights, len(self.classes_))) < 2
        ):
            raise ValueError("Only one class has rows of non-zero weight. Give weight to another.")
        return Training(X, codes, sample_weight, weights, dtype)

    def _objective(self, data: Training, weights: Array | None) -> Objective:
        scaling = np.inf
        if self.solver == "liblinear":
            scaling = (
                1.0 if UNSET.accepts(self.intercept_scaling) else float(self.intercept_scaling)
            )
        intercept = Intercept(bool(self.fit_intercept), scaling)
        return Objective(data.X, data.codes, len(self.classes_), weights, intercept, self.n_jobs)

    @contextmanager
    def _solving(
        self, data: Training, y: Data, runs: int = 1, keywords: dict[str, Any] | None = None
    ) -> Iterator[Iterations]:
        # A step that overflows is refused by the line search, so it needs no warning.
        hook = Iterations(self, data.X, y, data.sample_weight, self.max_iter, runs, keywords)
        with hook, np.errstate(over="ignore", invalid="ignore", under="ignore"):
            yield hook

    def _minimise(self, objective: Objective, theta: Array | None, hook: Iterations) -> Solution:
        # Holding BLAS once is quicker, but a callback may want it between iterations.
        with nullcontext() if hook.watched else serial_blas():
            return self._iterate(objective, theta, hook)

    def _iterate(self, objective: Objective, theta: Array | None, hook: Iterations) -> Solution:
        with serial_blas():
            point = objective.start(_guess(objective) if theta is None and hook.limit else theta)
        iterations, finished = _solve(objective, point, float(self.tol)), False
        for _ in range(hook.limit):
            hook.begin()
            with serial_blas():
                point, finished = next(iterations)
                coef, intercept = objective.to_model(point.theta)
            finished |= hook.end(
                point.value / objective.total_weight, coef_=coef, intercept_=intercept
            )
            if finished:
                break
        return Solution(point.theta, hook.finish_run(), finished)

    def _keep(self, objective: Objective, theta: Array, dtype: type[np.floating]) -> None:
        with serial_blas():
            coef, _ = objective.to_model(theta)
            # Rounding a weight would shift every score of a column with an offset, so the
            # intercept is worked out from the rounded weights.
            self.coef_ = np.array(coef, dtype, order="C")
            rounded = np.vstack([self.coef_.T, theta[objective.width :]])
            self.intercept_ = objective.to_model(rounded)[1].astype(dtype)

    def _warn_unconverged(self) -> None:
        warnings.warn(
            f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations. Raise "
            "max_iter or tol, or lower C.",
            ConvergenceWarning,
            stacklevel=5,
        )

    def predict_proba(self, X: Data) -> Array:
        """Each class's probability: the sigmoid of the score, or the softmax of the scores.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        return self._probabilities(X)

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithms of `predict_proba`, which stay finite where it rounds to zero.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        return self._probabilities(X, log=True)
