"""Gaussian mixtures."""

import math
import warnings
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, as_floats, precision_of
from fastml._core.inputs.targets import weights_for
from fastml._core.rules import (
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    NONE,
    NUMBERS,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Iterations
from fastml.mixture._components import Components, covariance_shape
from fastml.mixture._em import Problem, require_room, run_em
from fastml.mixture._model import MixtureModel
from fastml.mixture._starts import draw_start, given_parts


class GaussianMixture(CallbackSupportMixin, MixtureModel):
    """Fit a weighted sum of Gaussians to the rows, by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : "full", "tied", "diag" or "spherical", default="full"
        A matrix for each component, one matrix for all, a variance for each component and column,
        or one variance for each component.
    tol : float, default=1e-3
        Stop when the mean log-likelihood changes by less than this.
    reg_covar : float, default=1e-6
        Added to every variance. While it is above 0, a collapsing component never stops a fit.
    max_iter : int, default=100
        The most iterations from each start. 0 gives the start itself.
    n_init : int, default=1
        The number of starts. The one that ends with the highest likelihood is kept.
    init_params : "kmeans", "k-means++", "random" or "random_from_data", default="kmeans"
        Start from k-means' clusters, from its seeds, from random shares of every row, or from
        random rows.
    weights_init : array of shape (n_components,), optional
    means_init : array of shape (n_components, n_features_in_), optional
    precisions_init : array of the shape of `covariances_`, optional
        Each replaces its part of the start.
    random_state : int or RandomState, optional
        For the starts, and for ``sample``.
    warm_start : bool, default=False
        Go on from the last fit, if there is one.
    verbose : int, default=0
        If non-zero, print the cost every `verbose_interval` iterations.
    verbose_interval : int, default=10
    assignment : "soft" or "hard", default="soft"
        Share each row among the components, or give it all to the most probable. The likelihood
        that a hard fit raises and reports is that of the rows together with their components.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features_in_)
    covariances_ : ndarray
        By `covariance_type`, of shape (k, d, d), (d, d), (k, d) or (k,).
    precisions_ : ndarray
        Their inverses.
    precisions_cholesky_ : ndarray
        Upper triangular U with ``U @ U.T`` the precision, or its square root.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The mean log-likelihood with which each iteration began.
    lower_bound_ : float
        The last of them.
    cost_history_ : ndarray of shape (n_iter_,)
        Their negatives.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.mixture import GaussianMixture
    >>> model = GaussianMixture(2, means_init=[[0], [30]], random_state=0)
    >>> model.fit([[0], [2], [30], [32]]).means_.ravel().round(3)
    array([ 1., 31.])
    >>> model.predict_proba([[3], [16]]).round(3)
    array([[1. , 0. ],
           [0.5, 0.5]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": integer(1),
        "covariance_type": one_of("full", "tied", "diag", "spherical"),
        "tol": FINITE_NOT_NEGATIVE,
        "reg_covar": FINITE_NOT_NEGATIVE,
        "max_iter": integer(0),
        "n_init": integer(1),
        "init_params": one_of("kmeans", "k-means++", "random", "random_from_data"),
        "weights_init": NONE | NUMBERS,
        "means_init": NONE | NUMBERS,
        "precisions_init": NONE | NUMBERS,
        "random_state": RANDOM_STATE,
        "warm_start": BOOLEAN,
        "verbose": integer(0) | BOOLEAN,
        "verbose_interval": integer(1),
        "assignment": one_of("soft", "hard"),
    }
    _fits_blocks = True

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        assignment: str = "soft",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.assignment = assignment

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        last = self._last_fit() if self.warm_start and hasattr(self, "converged_") else None
        bound = getattr(self, "lower_bound_", -math.inf) if last else -math.inf
        X = self._read(X) if last else self._start_fit(X)
        n, dtype = X.shape[0], precision_of(X)
        if n < max(2, self.n_components):
            raise ValueError(
                f"Expected n_samples >= n_components, and at least 2, but got n_components = "
                f"{self.n_components}, n_samples = {n}."
            )
        X, weights = as_floats(X, whole=True), weights_for(X, sample_weight)
        problem = Problem(X, weights, self.covariance_type, float(self.reg_covar))
        hard = self.assignment == "hard"
        with Iterations(self, X, y, weights, self.max_iter, 1 if last else self.n_init) as hook:
            runs = (
                run_em(problem, start, bound, tol=self.tol, hard=hard, iterations=hook)
                for start in ([last] if last else self._starts(problem))
            )
            best = max(runs, key=lambda run: run.bound)
            self.__dict__.update(best.components.attributes(dtype))
            self.converged_, self.n_iter_ = bool(best.converged), len(best.costs)
            self.lower_bound_, self.lower_bounds_ = best.bound, [-cost for cost in best.costs]
            self.cost_history_, self._prepared = np.array(best.costs), [None, None, None]
        if not best.converged and 0 < self.max_iter == self.n_iter_:
            warnings.warn(
                f"Best performing initialization did not converge in {self.max_iter} iterations. "
                "Raise max_iter or tol, or try another init_params.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and return each row's most probable component. The parameters are ``fit``'s."""
        return self.fit(X, y, sample_weight).predict(X)

    def _last_fit(self) -> Components:
        weights, means, covariances = self._parameters("covariances_")
        if len(weights) != self.n_components:
            raise ValueError(
                f"The last fit has {len(weights)} components, so a warm start cannot have "
                f"n_components={self.n_components}. Fit without warm_start."
            )
        parts = weights, means, covariances, self._factors()[2]
        return Components(self.covariance_type, *(part.astype(np.float64) for part in parts))

    def _starts(self, problem: Problem) -> Iterator[Components]:
        kind, k, d = problem.kind, int(self.n_components), problem.X.shape[1]
        require_room(k, d, 40 * math.prod(covariance_shape(kind, k, d)))
        given = given_parts(kind, k, d, self.weights_init, self.means_init, self.precisions_init)
        if len(given) == len(Components._fields) - 1:
            yield Components(kind, **given)
            return
        random_state = check_random_state(self.random_state)
        for _ in range(self.n_init):
            yield draw_start(problem, k, self.init_params, random_state)._replace(**given)
