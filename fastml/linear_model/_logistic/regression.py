"""Logistic regression at a given penalty."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.dask.blocks import Blocks, refuse_option
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, as_doubles
from fastml._core.rules import BOOLEAN, FINITE_NOT_NEGATIVE, NONE, POSITIVE, ZERO_TO_ONE, Rule
from fastml.linear_model._logistic.base import (
    PENALTY,
    RATIO_OF_PENALTY,
    UNSET,
    LogisticModel,
    inverse,
)
from fastml.linear_model._logistic.curvature import costs_of
from fastml.linear_model._logistic.objective import Objective


class LogisticRegression(LogisticModel):
    """Logistic regression for two classes, and softmax regression for more.

    It minimises the weighted sum of the rows' log losses, plus
    ``(l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2) / C``. The columns need no scaling for it to
    converge, and the result has the same bits at any thread count.

    Parameters
    ----------
    penalty : "l2", "l1", "elasticnet" or None, optional
        If given, it overrides `l1_ratio`, which only "elasticnet" then reads. None overrides `C`.
    C : float, default=1.0
        The inverse of the penalty's strength. Infinity means no penalty.
    l1_ratio : float, default=0.0
        0 is an L2 penalty, 1 is L1, and a value between mixes them.
    dual : bool, default=False
        Accepted for scikit-learn's sake. The dual problem has the same optimum.
    tol : float, default=1e-4
        Stop after a step that promised less than ``10 * tol**2`` of the objective, which leaves a
        relative error of about `tol` in the scores.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        With "liblinear", the value of the constant column whose weight stands for the intercept.
    class_weight : dict or "balanced", optional
        A factor for the weights of each class's rows. "balanced" gives the classes equal totals.
    random_state : int or RandomState, optional
        Accepted for scikit-learn's sake. The fit is deterministic.
    solver : str, default="lbfgs"
        Any of scikit-learn's names, with any penalty: fastml picks its method from the data.
        "liblinear" changes the problem, as it does there: it penalises the intercept too, and
        takes two classes only.
    max_iter : int, default=100
        The most iterations. One is a Newton step, or up to ten cheaper quasi-Newton steps.
    verbose : int, default=0
        If non-zero, print the cost after each iteration.
    warm_start : bool, default=False
        Start from the last fit's weights, unless they do worse than a model that ignores X.
    n_jobs : int, optional
        A limit on the threads that compute the loss and its gradient.
    alpha : float, default=1.0
        The penalty's strength, ``1 / C``, as scikit-learn 1.10 takes it. Set only one of the two.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features_in_) for two classes, or (n_classes, n_features_in_)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    cost_history_ : ndarray of shape (n_iter_[0],)
        The objective after each iteration, divided by the rows' total weight.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> X = [[1e6]] * 4 + [[3e6]] * 4
    >>> model = LogisticRegression(penalty=None).fit(X, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> model.predict_proba([[1e6], [3e6]]).round(4).tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """

    _rules: ClassVar[dict[str, Rule]] = LogisticModel._rules | {
        "penalty": PENALTY | NONE,
        "C": POSITIVE | UNSET,
        "alpha": FINITE_NOT_NEGATIVE,
        "l1_ratio": ZERO_TO_ONE | NONE,
        "warm_start": BOOLEAN,
    }
    _fits_blocks = True

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: int | np.random.RandomState | None = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        alpha: float = 1.0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.alpha = alpha

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Find the weights.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        **params
            For callbacks that request them through scikit-learn's metadata routing.

        Returns
        -------
        self
        """
        penalty = self._penalty()
        warm = self.warm_start and hasattr(self, "coef_")
        previous = (self.coef_, getattr(self, "intercept_", 0.0)) if warm else None
        data = self._read_training(X, y, sample_weight)
        objective = self._objective(data, data.weights)
        objective.penalise(*penalty)
        if (
            isinstance(data.X, Blocks)
            and not objective.smooth
            and costs_of(objective).exact == np.inf
        ):
            option = f"an L1 penalty on as many as {math.prod(objective.shape):,} weights"
            raise refuse_option(self, option, "Set l1_ratio=0, or use fewer columns.")
        with self._solving(data, y, keywords=params) as hook:
            start = previous and _warm_start(objective, *previous)
            solution = self._minimise(objective, start, hook)
            self._keep(objective, solution.theta, data.dtype)
            self.n_iter_ = np.array([len(solution.costs)], np.int32)
            self.cost_history_ = np.array(solution.costs)
        if not solution.finished:
            self._warn_unconverged()
        return self

    def _penalty(self) -> tuple[float, float]:
        """C and the L1 ratio, as `penalty` leaves them."""
        C = 1.0 if UNSET.accepts(self.C) else self.C
        if self.alpha != 1:
            if C != 1:
                raise ValueError(f"Set C or alpha, which is 1 / C, but not both. Got {C=}.")
            C = float(inverse(self.alpha))
        if self.penalty is None:
            if C not in (1, np.inf) or self.l1_ratio:
                warnings.warn("penalty=None overrides C and l1_ratio.", stacklevel=5)
            return np.inf, 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio from 0 to 1.")
        ratio = RATIO_OF_PENALTY.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != ratio:
            message = f"penalty={self.penalty!r} overrides l1_ratio={self.l1_ratio}. Give only one."
            warnings.warn(message, stacklevel=5)
        return C, ratio


def _warm_start(objective: Objective, coef: Any, intercept: Any) -> Array:
    coef = as_doubles(coef)
    if coef.shape != (objective.outputs, objective.width):
        raise ValueError(
            f"warm_start needs the classes and the number of features of the last fit: coef_ has "
            f"shape {coef.shape}, and this fit needs {(objective.outputs, objective.width)}. Set "
            "warm_start=False to start afresh."
        )
    return objective.from_model(coef, intercept)
