"""Mini-batch k-means (Sculley, 2010): a centre is the mean of every row it has been given."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_doubles, as_floats, take_rows
from fastml._core.inputs.targets import as_weights
from fastml._core.maths.columns import column_moments
from fastml._core.rules import BOOLEAN, FINITE_NOT_NEGATIVE, NONE, Rule, integer
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import generator_from
from fastml._kernels.moments import Moments
from fastml.cluster._centres import CentreModel, label_rows, threads_to_assign
from fastml.cluster._starts import draw_rows, starting_centres

# Starved centres are looked for whenever this many rows for each centre have gone by.
_ROWS_BETWEEN_REVIEWS = 10


class _RunningMeans:
    """The centres, the weight behind each, and the rows seen since starved centres last moved."""

    def __init__(self, centres: Array, weights: Array | float = 0.0, unreviewed: int = 0) -> None:
        self.moments, self.unreviewed = Moments(centres), unreviewed
        self.moments.weights[:] = weights
        self.moments.counts[:] = self.moments.weights > 0

    def learn(
        self, X: Matrix, weights: Array | None, starved_ratio: float, rng: np.random.Generator
    ) -> float:
        """Take in a batch, and return its inertia under the centres that it met."""
        moments, n, k = self.moments, X.shape[0], len(self.moments.means)
        self.unreviewed += n
        review = self.unreviewed >= _ROWS_BETWEEN_REVIEWS * k or not moments.weights.all()
        labels, inertia = label_rows(X, weights, moments.means)
        moments.move(X, weights, np.full(n, -1, np.intc), labels, threads_to_assign(X, k))
        if review:
            self.unreviewed = 0
            starved = np.flatnonzero(
                moments.weights < min(starved_ratio, 1) * moments.weights.max()
            )
            if len(starved):
                rows = draw_rows(rng, n, weights, min(len(starved), n // 2))
                self._move(starved, as_doubles(X[rows]))
        return inertia

    def _move(self, starved: Array, places: Array) -> None:
        moments = self.moments
        starved = starved[np.argsort(moments.weights[starved], kind="stable")[: len(places)]]
        moments.means[starved] = places
        # As heavy as the lightest that stays, so that it is not moved again at once.
        moments.weights[starved] = np.delete(moments.weights, starved).min()
        moments.counts[starved] = moments.weights[starved] > 0


class _Sampler:
    """Draws rows with replacement, in proportion to weight."""

    def __init__(self, X: Matrix, weights: Array | None, rng: np.random.Generator) -> None:
        self._X, self._rng = X, rng
        self._cumulative = None if weights is None else np.cumsum(weights)
        if self._cumulative is not None:
            self._cumulative /= self._cumulative[-1]

    def draw(self, count: int) -> Matrix:
        if self._cumulative is None:
            return take_rows(self._X, self._rng.integers(self._X.shape[0], size=count))
        uniforms = np.sort(self._rng.random(count))
        return take_rows(self._X, np.searchsorted(self._cumulative, uniforms, side="right"))


class MiniBatchKMeans(CentreModel):
    """K-means from small random batches: a little more inertia, and X need not be seen at once.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "random", array or function, default="k-means++"
        As for `KMeans`, applied to `init_size` random rows.
    max_iter : int, default=100
        The most passes' worth of rows to draw.
    batch_size : int, default=1024
    verbose : int, default=0
        If non-zero, print the cost of each batch.
    compute_labels : bool, default=True
        Whether to finish by labelling every row.
    random_state : int or RandomState, optional
    tol : float, default=0.0
        If above 0, stop when a batch shifts the centres by at most this, measured as in `KMeans`.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row that do not lower the smoothed cost.
    init_size : int, optional
        By default three batches, and at least `n_clusters`.
    n_init : int or "auto", default="auto"
        The number of starts compared. Only the best is run. "auto" is 3 for "random" or a
        function, and otherwise 1.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the heaviest centre's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features_in_)
    labels_ : ndarray of shape (n,)
        Only with `compute_labels`. After ``partial_fit``, those of its rows.
    inertia_ : float
        Estimated from the batches if `compute_labels` is False.
    n_iter_ : int
        The number of passes' worth of rows that ``fit`` drew.
    n_steps_ : int
        The number of batches.
    cost_history_ : ndarray
        The mean squared distance in each batch of ``fit``, before the centres moved.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [9]])
    >>> model = model.partial_fit([[0], [10]]).partial_fit([[2], [12]])
    >>> model.cluster_centers_.ravel()
    array([ 1., 11.])
    """

    _rules: ClassVar[dict[str, Rule]] = CentreModel._rules | {
        "batch_size": integer(1),
        "compute_labels": BOOLEAN,
        "max_no_improvement": NONE | integer(0),
        "init_size": NONE | integer(1),
        "reassignment_ratio": FINITE_NOT_NEGATIVE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | Literal["auto"] = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres from random batches of X.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored
        sample_weight : array of shape (n,), optional
            Rows are drawn in proportion to it.

        Returns
        -------
        self
        """
        X, weights, dtype = self._read_training(X, sample_weight)
        state, rng = self._start(X, weights, self._count_starts(if_random=3))
        n, sampler = X.shape[0], _Sampler(X, weights, rng)
        batch = min(int(self.batch_size), n)
        tolerance = self.tol and self.tol * column_moments(X, weights).variance.mean()
        # The smoothed cost remembers about half a pass.
        smoothing = min(1, 2 * batch / (n + 1))
        smoothed, lowest, stale = 0.0, math.inf, 0
        patience = math.inf if self.max_no_improvement is None else self.max_no_improvement
        with Iterations(self, X, y, weights, int(self.max_iter) * n // batch) as iterations:
            for step in range(iterations.limit):
                iterations.begin()
                before = state.moments.means.copy() if tolerance else None
                cost = state.learn(sampler.draw(batch), None, self.reassignment_ratio, rng) / batch
                # The first cost is the start's, and would hide the next ones' trend.
                smoothed += (cost - smoothed) * (smoothing if step > 1 else 1)
                if iterations.end(cost, cluster_centers_=state.moments.means):
                    break
                if step:
                    lowest, stale = (smoothed, 0) if smoothed < lowest else (lowest, stale + 1)
                    if stale >= patience or (
                        before is not None and state.moments.shift(before) <= tolerance
                    ):
                        break
            self.cost_history_ = np.array(iterations.finish_run())
            self.n_steps_ = len(self.cost_history_)
            self.n_iter_ = math.ceil(self.n_steps_ * batch / n)
            self.inertia_ = smoothed * (n if weights is None else float(weights.sum()))
            self._publish(state, rng, dtype, X, weights)
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Update the centres with X as one batch.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            The first call needs at least `n_clusters` rows.
        y : ignored
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        if self.__sklearn_is_fitted__():
            X, dtype = as_floats(self._read(X)), self._centres().dtype.type
            weights = as_weights(sample_weight, X.shape[0])
            state = _RunningMeans(self._current_means(), self._weights, self._unreviewed)
            rng = np.random.default_rng(self._seed)
            self.n_steps_ += 1
        else:
            X, weights, dtype = self._read_training(X, sample_weight)
            state, rng = self._start(X, weights, 1)
            self.n_steps_ = 1
        state.learn(X, weights, self.reassignment_ratio, rng)
        self._publish(state, rng, dtype, X, weights)
        return self

    def _current_means(self) -> Array:
        """The unrounded means, but for any that the user has since assigned."""
        centres = self._centres()
        if centres.shape != self._means.shape:
            raise ValueError("The number of cluster_centers_ has changed. Call fit to start again.")
        if centres.dtype == np.float64:
            return centres
        return np.where(self._means.astype(centres.dtype) == centres, self._means, centres)

    def _start(
        self, X: Matrix, weights: Array | None, n_starts: int
    ) -> tuple[_RunningMeans, np.random.Generator]:
        """Begin from the best of some starts on a sample."""
        random_state, k = check_random_state(self.random_state), int(self.n_clusters)
        rng = generator_from(random_state)
        size = int(self.init_size or 3 * int(self.batch_size))
        size = 3 * k if size < k else size
        if size < X.shape[0] and weights is None:
            X = take_rows(X, draw_rows(rng, X.shape[0], None, size))
        elif size < X.shape[0]:
            X, weights = _Sampler(X, weights, rng).draw(size), None
        starts = starting_centres(X, weights, k, self.init, n_starts, random_state)
        best = min(starts, key=lambda start: n_starts > 1 and label_rows(X, weights, start)[1])
        return _RunningMeans(best), rng

    def _publish(
        self,
        state: _RunningMeans,
        rng: np.random.Generator,
        dtype: type[np.floating],
        X: Matrix,
        weights: Array | None,
    ) -> None:
        # The means stay in float64, where a late batch's small pull is not rounded away.
        self._means, self._weights = state.moments.means, state.moments.weights.copy()
        self._unreviewed, self._seed = state.unreviewed, int(rng.integers(2**63))
        self.cluster_centers_ = self._means.astype(dtype, copy=False)
        if self.compute_labels:
            self.labels_, self.inertia_ = label_rows(X, weights, self._centres())

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        count, _ = check.array(np.float64, (SOME, self.n_features_in_), "_means")
        check.array(np.float64, (count,), "_weights")
        check.moderate("_means")
        check.seed("_seed")
        check.that((self._weights >= 0).all(), "a centre's weight is negative or NaN")
