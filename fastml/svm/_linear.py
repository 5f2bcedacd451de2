"""The linear support vector classifier."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_classes, weight_of_rows
from fastml._core.inputs.targets import as_weights
from fastml._core.rules import BOOLEAN, FINITE_POSITIVE, RANDOM_STATE, Rule, integer, one_of
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import draw_seed
from fastml.linear_model._base import LinearClassifier, SparseCoefficients
from fastml.linear_model._logistic.objective import Intercept
from fastml.svm._linear_solvers import Problem, Solver


class LinearSVC(SparseCoefficients, LinearClassifier):
    """A linear support vector classifier, for many rows or many columns.

    It minimises ``|w|^2 / 2``, or ``|w|_1``, plus C times the weighted sum of the rows' losses. The
    intercept is penalised too. The result has the same bits at any thread count.

    Parameters
    ----------
    penalty : "l2" or "l1", default="l2"
        "l1" gives exact zeros, and needs the squared hinge.
    loss : "squared_hinge" or "hinge", default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Accepted for scikit-learn's sake. fastml picks its method from the data.
    tol : float, default=1e-4
        About how far a row's margin may be from the optimum's.
    C : float, default=1.0
    multi_class : "ovr" or "crammer_singer", default="ovr"
        A problem for each class against the rest, or one for all. The latter always has the hinge
        loss and the L2 penalty.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The value of the constant column whose weight stands for the intercept. A larger one
        penalises the intercept less.
    class_weight : dict or "balanced", optional
        A factor for the weights of each class's rows. With "ovr" and over two classes, it applies
        only in that class's own problem.
    verbose : int, default=0
        If non-zero, print the cost after each iteration.
    random_state : int or RandomState, optional
        Seeds the order of the rows in dual ascent, which changes the result by about `tol`.
    max_iter : int, default=1000
        The most iterations of each problem.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features_in_) for two classes, or (n_classes, n_features_in_)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without `fit_intercept`
    n_iter_ : int
        The most that any problem took.
    cost_history_ : ndarray of shape (n_iter_,)
        The problems' summed objective after each iteration. During dual ascent it is the dual
        objective, which rises to the same optimum.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> model = LinearSVC(loss="hinge", C=10).fit([[-3], [-2], [2], [5]], ["a", "a", "b", "b"])
    >>> model.coef_.round(3).tolist(), model.predict([[1]]).tolist()
    ([[0.5]], ['b'])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "dual": BOOLEAN | one_of("auto"),
        "tol": FINITE_POSITIVE,
        "C": FINITE_POSITIVE,
        "multi_class": one_of("ovr", "crammer_singer"),
        "fit_intercept": BOOLEAN,
        "intercept_scaling": FINITE_POSITIVE,
        "class_weight": CLASS_WEIGHT,
        "verbose": integer(0) | BOOLEAN,
        "random_state": RANDOM_STATE,
        "max_iter": integer(0),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the weights.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        X = as_floats(self._start_fit(X), whole=True)
        weights = as_weights(sample_weight, X.shape[0])
        problem = self._problem(X, self._read_classes(y, X.shape[0]), weights)
        seed = draw_seed(self.random_state)
        with Iterations(self, X, y, weights, self.max_iter, len(problem.positives) + 1) as hook:
            solver = Solver(problem, seed, hook)
            solver.solve()
        theta = solver.theta
        if not np.isfinite(theta).all():
            raise ValueError("The weights are beyond float64's range. Lower C, or rescale X.")
        self.coef_ = theta[:, :-1].copy()
        self.intercept_ = theta[:, -1].copy() if self.fit_intercept else 0.0
        self.cost_history_ = solver.history() * (self.C / problem.C)
        self.n_iter_ = len(self.cost_history_)
        if solver.pending.size:
            warnings.warn(
                f"LinearSVC did not converge in max_iter={self.max_iter} iterations. Scale the "
                "columns, raise max_iter or tol, or lower C.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _problem(self, X: Matrix, codes: Array, weights: Array | None) -> Problem:
        loss = self.loss if self.multi_class == "ovr" else self.multi_class
        if loss == "hinge" and self.penalty == "l1":
            raise ValueError(
                "The combination of penalty='l1' and loss='hinge' is not supported. Use "
                "loss='squared_hinge'."
            )
        combined = weight_of_rows(self.class_weight, self.classes_, codes, weights)
        if self.multi_class == "ovr" and len(self.classes_) > 2:
            factors = weight_of_classes(self.class_weight, self.classes_, codes, weights)
        else:
            factors, weights = np.ones(len(self.classes_)), combined
        intercept = Intercept(bool(self.fit_intercept), min(float(self.intercept_scaling), 1e100))
        C, l1 = float(self.C), self.penalty == "l1" and self.multi_class == "ovr"
        if loss == "crammer_singer" and len(self.classes_) == 2:
            # The two classes' weights are opposite, and their difference solves this problem.
            loss, C = "hinge", 2 * C
        return Problem(X, codes, weights, factors, intercept, C, loss, l1, self.tol)
