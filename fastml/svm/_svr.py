"""Support vector regression."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._core import rules
from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_values, as_vector, as_weights
from fastml._core.scoring import Regressor
from fastml.svm._dual import Problems
from fastml.svm._machine import Machine


class SVR(Regressor, Machine):
    """Kernel regression that pays `C` for each unit of error beyond `epsilon`.

    Parameters
    ----------
    kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter
        As for `SVC`.
    epsilon : float, default=0.1
        The error that costs nothing.

    Attributes
    ----------
    support_ : array of shape (n_SV,)
        The support vectors' rows in X.
    support_vectors_ : array or sparse matrix of shape (n_SV, n_features_in_)
        Empty for a precomputed kernel, or a function of matrices.
    dual_coef_ : array or sparse matrix of shape (1, n_SV)
    intercept_, dual_objective_, n_support_ : array of shape (1,)
    n_iter_ : int
    fit_status_ : int
        0 if the fit converged, and otherwise 1.
    shape_fit_ : tuple

    Examples
    --------
    >>> from fastml.svm import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(3).tolist()
    [7.0]
    """

    _rules: ClassVar[dict[str, rules.Rule]] = Machine._rules | {
        "epsilon": rules.FINITE_NOT_NEGATIVE
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.tol, self.C, self.epsilon, self.shrinking = tol, C, epsilon, shrinking
        self.cache_size, self.verbose, self.max_iter = cache_size, verbose, max_iter

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to one target for each row. A row's weight is a factor on its `C`."""
        X = self._start_kernel_fit(X)
        n_rows = self.shape_fit_[0]
        y, weights = as_values(as_vector(y, n_rows)), as_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights
        rows = np.flatnonzero(weights)
        # The intercept takes any offset in y, which would otherwise cost the slopes their digits.
        bounds, offset = self.C * weights[rows], np.median(y[rows])
        kernel = self._make_kernel(X, bounds.max())
        problem = Problems(np.array([0, len(rows)]), rows, y[rows] - offset, -bounds, bounds)
        with self._solver(kernel, 1, len(rows), (len(rows) / n_rows) ** 2, self.epsilon) as solver:
            found = solver.solve(problem)[0]
        self.support_, self.n_support_ = found.rows.astype(np.int32), found.sizes.astype(np.int32)
        self.n_iter_ = self._count_iterations(found).item()
        found = found._replace(intercepts=found.intercepts + offset)
        self._keep(X, kernel, found, found.alpha[None])
        return self

    def predict(self, X: Data) -> Array:
        """The fitted function at each row."""
        return self._answer(X, np.ravel)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.numbers((1,), "n_support_")
