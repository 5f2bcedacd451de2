"""DP-means (Kulis and Jordan, 2012): minimise the inertia plus a penalty for each cluster."""

import math
import warnings
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_doubles,
    as_floats,
    precision_of,
    take_rows,
)
from fastml._core.inputs.targets import as_weights
from fastml._core.rules import FINITE_NOT_NEGATIVE, Rule, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import InnerIterations, Iterations
from fastml.cluster._centres import (
    CentreModel,
    nearest_centres,
    squared_distances,
    threads_to_assign,
)
from fastml.cluster._lloyd import group_moments, lloyd

_LLOYD_STEPS = 20
# New centres are chosen among this many of the farthest rows, before the others are measured.
_CANDIDATES = 512
_MOST_AUTOMATIC = 64


def _gaps(X: Matrix, centres: Array) -> Array:
    """Each row's squared distance to its nearest centre."""
    threads, k = threads_to_assign(X, len(centres)), len(centres)
    labels = nearest_centres(X, centres, threads) if k > 1 else np.zeros(X.shape[0], np.intc)
    return squared_distances(X, centres, labels, threads)


def _farthest_first(X: Matrix, gaps: Array) -> Iterator[tuple[float, Array]]:
    """Yield the largest gap and its row, again and again, taking each such row as a centre."""
    while True:
        row = int(gaps.argmax())
        centre = as_doubles(X[row : row + 1])
        yield float(gaps[row]), centre
        gaps = np.minimum(gaps, _gaps(X, centre))


def _steepest_fall(X: Matrix, gaps: Array, n_rows: int) -> float:
    """A penalty within the steepest fall of the gaps, where the last distant group is covered."""
    # Near the number of rows, the gaps fall steeply in any data.
    steps = islice(_farthest_first(X, gaps), min(_MOST_AUTOMATIC, n_rows // 2 + 1))
    falling = np.array([gap for gap, _ in steps])
    if not falling[-1]:  # every row is a copy of a centre
        return float(falling[max(int(falling.argmin()) - 1, 0)] / 2)
    fall = np.argmax(falling[:-1] / falling[1:])
    return math.sqrt(falling[fall]) * math.sqrt(falling[fall + 1])


def _cover(X: Matrix, gaps: Array, penalty: float, centres: Array) -> Array:
    """Add far rows to the centres, until no row's gap is above the penalty."""
    found, k = [centres], len(centres)
    while len(far := np.flatnonzero(gaps > penalty)):
        # A copy of the far rows is made only once it saves half of each pass.
        if 2 * len(far) <= len(gaps):
            X, gaps, far = take_rows(X, far), gaps[far], np.arange(len(far))
        some = far[gaps[far].argpartition(-min(_CANDIDATES, len(far)))[-_CANDIDATES:]]
        some.sort()
        require_memory(
            48 * (k + len(some)) * X.shape[1],
            f"Fitting over {k:,} dense centres of {X.shape[1]:,} columns",
            "Raise the penalty, or use fewer columns.",
        )
        steps = _farthest_first(take_rows(X, some), gaps[some])
        found.append(np.vstack([row for _, row in takewhile(lambda s: s[0] > penalty, steps)]))
        gaps, k = np.minimum(gaps, _gaps(X, found[-1])), k + len(found[-1])
    return np.vstack(found)


class DPMeans(CentreModel):
    """K-means whose number of clusters grows with the data: a far row starts a new one.

    Nothing is drawn at random. Groups are found exactly if the penalty is above their squared
    diameters and well below the squared gaps between them.

    Parameters
    ----------
    penalty : float or "auto", default="auto"
        The cost of a cluster. A row starts one if its squared distance to every centre is
        greater. "auto" assumes that there are from 2 to 64 separated groups.
    max_iter : int, default=300
        The most rounds. Each starts new clusters, and then takes up to 20 steps of k-means.
    tol : float, default=1e-4
        Stop when no row is far, and the centres' summed squared shift is at most this times the
        mean variance of the columns.
    verbose : int, default=0
        If non-zero, print the cost of each round.

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_ : ndarray of shape (n_clusters_, n_features_in_)
    labels_ : ndarray of shape (n,)
    penalty_ : float
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
    cost_history_ : ndarray of shape (n_iter_,)
        The inertia plus the penalty for each cluster, after each round.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.cluster import DPMeans
    >>> model = DPMeans(penalty=9).fit([[0], [2], [10], [12], [30]])
    >>> model.n_clusters_, model.cluster_centers_.ravel()
    (3, array([30.,  1., 11.]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "penalty": one_of("auto") | FINITE_NOT_NEGATIVE,
        **{name: CentreModel._rules[name] for name in ("max_iter", "tol", "verbose")},
    }

    def __init__(
        self,
        penalty: float | Literal["auto"] = "auto",
        *,
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
    ) -> None:
        self.penalty = penalty
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres, and their number.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : ignored
        sample_weight : array of shape (n,), optional
            A row of weight zero gets a label, and has no other effect.

        Returns
        -------
        self
        """
        X = self._start_fit(X)
        dtype, weights = precision_of(X), as_weights(sample_weight, X.shape[0])
        X = as_floats(X, whole=True)
        present = np.ones(X.shape[0], bool) if weights is None else weights > 0
        mean = group_moments(X, weights, np.zeros(X.shape[0], np.intc)).means
        # The mean may lie between two groups and hold part of each, so a row is the first centre.
        centres = next(_farthest_first(X, np.where(present, _gaps(X, mean), -1)))[1]
        gaps = _gaps(X, centres) * present
        if isinstance(self.penalty, str):
            penalty = _steepest_fall(X, gaps, int(present.sum()))
        else:
            penalty = float(self.penalty)
        inner = InnerIterations(_LLOYD_STEPS)
        with Iterations(self, X, y, weights, self.max_iter) as hook:
            for _ in range(hook.limit):
                hook.begin()
                centres = _cover(X, gaps, penalty, centres)
                run = lloyd(
                    X,
                    weights,
                    centres,
                    tol=self.tol,
                    drop_empty=True,
                    dtype=dtype,
                    iterations=inner,
                )
                centres, k = as_doubles(run.centres), len(run.centres)
                gaps = squared_distances(X, centres, run.labels, threads_to_assign(X, 1)) * present
                stop = hook.end(run.inertia + penalty * k, cluster_centers_=run.centres)
                if stop or (gaps.max() <= penalty and len(run.costs) < inner.limit):
                    break
            else:
                message = f"DPMeans was still moving after max_iter={hook.limit} rounds. Raise it."
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
            self.cluster_centers_, self.labels_, self.inertia_ = run[:3]
            self.n_clusters_, self.penalty_ = k, penalty
            self.cost_history_ = np.array(hook.finish_run())
            self.n_iter_ = len(self.cost_history_)
        return self
