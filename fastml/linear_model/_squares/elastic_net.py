"""Least squares with an L1 penalty, which sets coefficients to exactly zero."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, as_matrix, csr_class
from fastml._core.inputs.targets import as_targets
from fastml._core.rules import (
    ARRAY,
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    RANDOM_STATE,
    ZERO_TO_ONE,
    Rule,
    check_parameters,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.threads import serial_blas
from fastml.linear_model._squares.coordinates import Descent, Penalty, approach, descend
from fastml.linear_model._squares.problem import Squares
from fastml.linear_model._squares.regression import SquaresModel, as_penalties, read_squares


class ElasticNet(CallbackSupportMixin, SquaresModel):
    """Minimise half the mean squared error plus a mix of L1 and L2 penalties.

    The penalty is ``alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2 / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    fit_intercept : bool, default=True
        The intercept is not penalised.
    precompute : bool or array of shape (d, d), default=False
        Accepted for scikit-learn's sake. fastml forms X'X itself, where that is quicker.
    max_iter : int, default=1000
        The most iterations. Each is 5 to 40 sweeps of coordinate descent and one leap ahead.
    copy_X : bool, default=True
        Accepted for scikit-learn's sake. X is never changed.
    tol : float, default=1e-4
        Stop when the duality gap is at most this times the mean square of the centred y, and a
        sweep moves no coefficient by more than this share of the largest, on scaled columns. A
        fit whose cost is far below that mean square goes on while the cost falls by this share.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    positive : bool, default=False
        Keep the coefficients at or above zero.
    random_state : int or RandomState, optional
    selection : "cyclic" or "random", default="cyclic"
        The order in which sweeps visit the columns.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,) or (n_outputs, n_features_in_)
    intercept_ : float or ndarray of shape (n_outputs,)
    n_iter_ : int, or a list with one for each output
    dual_gap_ : float or ndarray of shape (n_outputs,)
        The cost is at most this far above its minimum.
    cost_history_ : ndarray of shape (n_iter_,), or a list with one for each output
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import ElasticNet
    >>> ElasticNet(alpha=2).fit([[-1, 0], [1, 0.1]], [-5, 5]).coef_.round(6)
    array([2., 0.])
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": UNUSED}
    _rules: ClassVar[dict[str, Rule]] = SquaresModel._rules | {
        "alpha": FINITE_NOT_NEGATIVE,
        "l1_ratio": ZERO_TO_ONE,
        "precompute": BOOLEAN | ARRAY,
        "max_iter": integer(1),
        "copy_X": BOOLEAN,
        "tol": FINITE_NOT_NEGATIVE,
        "warm_start": BOOLEAN,
        "positive": BOOLEAN,
        "random_state": RANDOM_STATE,
        "selection": one_of("cyclic", "random"),
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional
        check_input : bool, default=True
            Accepted for scikit-learn's sake. The input is always checked.

        Returns
        -------
        self
        """
        last = getattr(self, "coef_", None) if self.warm_start else None
        data, y = self._read_training(X, y, sample_weight)
        coef, runs, costs = _starts(last, data), [], []
        with (
            serial_blas(),
            Iterations(self, X, y, data.weights, self.max_iter, len(coef)) as hook,
        ):

            def report(output: int, w: Array, cost: float) -> bool:
                fitted = {}
                if hook.watched:
                    coef[output], rows = w, 0 if len(coef) == 1 else slice(None)
                    fitted = {"coef_": coef[rows], "intercept_": data.intercepts(coef)[rows]}
                return hook.end(cost / data.moments.weight, **fitted)

            for output in range(len(coef)):
                watchers = hook.begin, partial(report, output)
                runs.append(self._descend(data, output, self.alpha, coef[output], *watchers))
                costs.append(np.array(hook.finish_run()))
            self._keep(data, np.array([run.coef for run in runs]), y)
            gaps = np.array([run.gap / data.moments.weight for run in runs], data.dtype)
            results = gaps, [run.iterations for run in runs], costs
            self.dual_gap_, self.n_iter_, self.cost_history_ = (
                each[0] if len(runs) == 1 else each for each in results
            )
        return self

    def _descend(
        self, data: Squares, output: int, alpha: float, start: Array, *watchers: Any
    ) -> Descent:
        weight, share = data.moments.weight, float(self.l1_ratio)
        penalty = Penalty(weight * alpha * share, weight * alpha * (1 - share), bool(self.positive))
        random = check_random_state(self.random_state) if self.selection == "random" else None
        start = approach(data, output, penalty, start, self.tol, self.max_iter)
        run = descend(data, output, penalty, start, self.tol, self.max_iter, random, *watchers)
        if not run.converged:
            warnings.warn(
                f"Objective did not converge in {self.max_iter} iterations: the duality gap is "
                f"{run.gap / weight:.3g}. Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return run

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse matrix, with a row for each output."""
        return csr_class()(np.atleast_2d(self.coef_))

    @staticmethod
    def path(
        X: Data,
        y: Data,
        *,
        l1_ratio: float = 0.5,
        eps: float = 1e-3,
        n_alphas: int = 100,
        alphas: Any = None,
        precompute: Any = "auto",
        Xy: Any = None,
        copy_X: bool = True,
        coef_init: Any = None,
        verbose: int = 0,
        return_n_iter: bool = False,
        positive: bool = False,
        check_input: bool = True,
        **params: Any,
    ) -> tuple[Any, ...]:
        """The coefficients at a falling series of penalties, for one output and no intercept.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        l1_ratio : float, default=0.5
            For `Lasso` too, as in scikit-learn.
        eps, n_alphas : float and int
            Without `alphas`, this many penalties fall from the least that keeps all coefficients
            at zero to `eps` times that.
        alphas : int or array, optional
            The penalties, or their number.
        coef_init : array of shape (d,), optional
        verbose : int, default=0
            If non-zero, print each penalty as it is finished.
        return_n_iter, positive : bool, default=False
        precompute, Xy, copy_X, check_input
            Accepted for scikit-learn's sake.
        **params
            `tol`, `max_iter`, `selection`, `random_state` and `sample_weight`.

        Returns
        -------
        alphas : ndarray of shape (n_alphas,)
        coefs : ndarray of shape (d, n_alphas)
        dual_gaps : ndarray of shape (n_alphas,)
        n_iters : list of int, if `return_n_iter`
        """
        X, weights = as_matrix(X), params.pop("sample_weight", None)
        if (y := as_targets(y, X.shape[0])).ndim > 1:
            raise ValueError("path takes a vector y. For several, use scikit-learn's enet_path.")
        model = ElasticNet(l1_ratio=l1_ratio, positive=positive, **params)
        check_parameters("path", vars(model), model._rules)
        data = read_squares(X, y, weights, centred=False)
        with serial_blas():
            if alphas is None or isinstance(alphas, Integral):
                count = n_alphas if alphas is None else int(alphas)
                alphas = _largest_penalty(data, l1_ratio, positive) * np.geomspace(1, eps, count)
            alphas, runs = np.sort(as_penalties(alphas, "alphas"))[::-1], []
            w = _starts(coef_init, data)[0]
            for alpha in alphas:
                runs.append(model._descend(data, 0, alpha, w))
                w = runs[-1].coef
                if verbose:
                    print(f"alpha {alpha:.6g}: {np.count_nonzero(w)} non-zero coefficients")
        coefs, gaps, counts, _ = zip(*runs, strict=True)
        found = alphas, np.array(coefs, data.dtype).T, np.array(gaps) / data.moments.weight
        return (*found, list(counts)) if return_n_iter else found


def _starts(given: Any, data: Squares) -> Array:
    shape = data.Y.shape[1], data.d
    starts = np.zeros(shape) if given is None else np.array(given, np.float64, ndmin=2)
    if starts.shape != shape or not np.isfinite(starts).all():
        raise ValueError(
            f"The coefficients to start from must be finite and of shape {shape}, for these "
            f"outputs and features. Got shape {starts.shape}. Set warm_start=False to start anew."
        )
    return starts


def _largest_penalty(data: Squares, l1_ratio: float, positive: bool) -> float:
    if not l1_ratio:
        raise ValueError("With l1_ratio=0 no penalty makes the coefficients zero. Pass alphas.")
    pulls = data.pulls(np.zeros((1, data.d)), np.array([0]))[0]
    return max(Penalty(0, 0, positive).excess(pulls).max() / data.moments.weight / l1_ratio, 1e-15)
