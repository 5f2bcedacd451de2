"""Ordinary least squares and ridge regression."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.dask.blocks import Blocks, mapped
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats
from fastml._core.inputs.targets import as_values, targets_for, weights_for
from fastml._core.rules import (
    ARRAY,
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.threads import serial_blas
from fastml.linear_model._base import LinearRegressor
from fastml.linear_model._squares.coordinates import solve_positive
from fastml.linear_model._squares.orthogonal import singular_values, solve_truncated
from fastml.linear_model._squares.problem import Squares
from fastml.linear_model._squares.solvers import solve

_DEFAULT_TOL = 1e-6


def read_squares(X: Matrix, y: Array, sample_weight: Data, centred: bool) -> Squares:
    Y = mapped(_as_outputs, y)
    if isinstance(Y, Blocks):
        Y = Y.described(np.float64, y.shape[1:] or (1,)).cache()
    return Squares(X, Y, weights_for(X, sample_weight), bool(centred))


def _as_outputs(y: Array) -> Array:
    Y = y.reshape(len(y), -1)
    return as_floats(Y if Y.dtype.kind in "fiub" else as_values(Y), "y")


def as_penalties(values: Any, name: str) -> Array:
    try:
        penalties = np.array(values, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers. Got {values!r}.") from error
    if not (len(penalties) and np.isfinite(penalties).all() and penalties.min() >= 0):
        raise ValueError(f"{name} must hold finite numbers of at least 0. Got {values!r}.")
    return penalties


class SquaresModel(LinearRegressor):
    """A regressor that minimises squared error, for one output or several."""

    _rules: ClassVar[dict[str, Rule]] = {"fit_intercept": BOOLEAN}

    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_training(self, X: Data, y: Data, sample_weight: Data) -> tuple[Squares, Array]:
        X = self._start_fit(X)
        y = targets_for(X, y)
        return read_squares(X, y, sample_weight, self.fit_intercept), y

    def _keep(self, data: Squares, coef: Array, y: Array) -> None:
        """Set ``coef_`` and ``intercept_``, in the shapes that go with y's."""
        with np.errstate(over="ignore", invalid="ignore"):
            coef = coef.astype(data.dtype)
            # The intercept makes up for the rounding of the coefficients.
            intercepts = data.intercepts(coef).astype(data.dtype)
        if not (np.isfinite(coef).all() and np.isfinite(intercepts).all()):
            raise ValueError(f"The coefficients are beyond {data.dtype}. Rescale X or y.")
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = (intercepts[0] if y.ndim == 1 else intercepts) if data.centred else 0.0


class LinearRegression(SquaresModel):
    """Minimise the weighted sum of squared errors.

    The columns need no scaling. If several answers fit equally well, as with collinear columns or
    fewer rows than columns, the one with the least Euclidean norm is given.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Accepted for scikit-learn's sake. X is never changed.
    tol : float, default=1e-6
        At its default, a direction is dropped only if it is within the rounding of X, whatever the
        columns' scales. Any other value also drops the singular values of dense X that are below
        this share of the largest. For large sparse X, it is the share of the gradient at which
        the iterations stop.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. `fastml.set_config` limits the threads.
    positive : bool, default=False
        Keep the coefficients at or above zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,) or (n_outputs, n_features_in_)
    intercept_ : float or ndarray of shape (n_outputs,)
    rank_ : int
        Of the centred X. Only for dense X, without `positive`.
    singular_ : ndarray of shape (min(n, n_features_in_),)
        Of the centred X, weighted. Only where there is a ``rank_``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0, 0], [1, 1], [2, 2]], [1, 5, 9])
    >>> model.coef_.round(6), model.rank_
    (array([2., 2.]), 1)
    """

    _rules: ClassVar[dict[str, Rule]] = SquaresModel._rules | {
        "copy_X": BOOLEAN,
        "tol": FINITE_NOT_NEGATIVE,
        "n_jobs": N_JOBS,
        "positive": BOOLEAN,
    }
    _fits_blocks = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = _DEFAULT_TOL,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        data, y = self._read_training(X, y, sample_weight)
        alphas = np.zeros(data.Y.shape[1])
        with serial_blas():
            if self.positive:
                coef = solve_positive(data, alphas)
            else:
                coef, _, factor, rank, _ = solve(data, alphas, self.tol)
                if data.dense and factor is not None:
                    values, found = np.zeros(min(data.n, data.d)), singular_values(factor)[: data.n]
                    values[: len(found)] = found
                    kept = int(np.count_nonzero(values > self.tol * values[0]))
                    if self.tol != _DEFAULT_TOL and kept < rank:
                        coef, rank = solve_truncated(data, kept), kept
                    self.rank_, self.singular_ = rank, values.astype(data.dtype)
            self._keep(data, coef, y)
        self.coef_ = self.coef_.reshape(*y.shape[1:], -1)
        return self


class Ridge(SquaresModel):
    """Minimise the weighted sum of squared errors plus ``alpha * |coef|^2``.

    Parameters
    ----------
    alpha : float or array of shape (n_outputs,), default=1.0
    fit_intercept : bool, default=True
        The intercept is not penalised.
    copy_X : bool, default=True
        Accepted for scikit-learn's sake. X is never changed.
    max_iter : int, optional
        The most iterations, for large sparse X or with `positive`.
    tol : float, default=1e-4
        For large sparse X, the share of the gradient at which the iterations stop. Other fits are
        exact to rounding.
    solver : str, default="auto"
        scikit-learn's names are accepted. All name the same optimum, and fastml picks its method
        from the data.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    random_state : int or RandomState, optional
        Accepted for scikit-learn's sake. No method is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,) or (n_outputs, n_features_in_)
    intercept_ : float or ndarray of shape (n_outputs,)
    n_iter_ : ndarray of shape (n_outputs,)
        The iterations of conjugate gradients, and 1 for any other method.
    solver_ : "cholesky", "svd", "sparse_cg" or "coordinate_descent"
        The method that was used.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 5, 9]).coef_.round(6)
    array([2.])
    """

    _rules: ClassVar[dict[str, Rule]] = SquaresModel._rules | {
        "alpha": FINITE_NOT_NEGATIVE | ARRAY,
        "copy_X": BOOLEAN,
        "max_iter": NONE | integer(1),
        "tol": FINITE_NOT_NEGATIVE,
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "positive": BOOLEAN,
        "random_state": RANDOM_STATE,
    }
    _fits_blocks = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        data, y = self._read_training(X, y, sample_weight)
        alphas, k = as_penalties(self.alpha, "alpha"), data.Y.shape[1]
        if len(alphas) not in (1, k):
            raise ValueError(f"alpha has {len(alphas)} values, and y has {k} outputs.")
        alphas = np.broadcast_to(alphas, k)
        with serial_blas():
            if self.positive:
                coef = solve_positive(data, alphas, self.max_iter)
                self.solver_, self.n_iter_ = "coordinate_descent", np.ones(k, np.int32)
            else:
                coef, self.solver_, _, _, counts = solve(data, alphas, self.tol, self.max_iter)
                self.n_iter_ = np.asarray(counts)
            self._keep(data, coef, y)
        return self
