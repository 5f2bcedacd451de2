"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

from fastml._core.estimator import Estimator, fitting
from fastml._core.inputs.arrays import Array, Data, as_floats, csr_class, take_rows
from fastml._core.inputs.targets import as_weights
from fastml._core.rules import POSITIVE, Rule, integer
from fastml._distance.metrics import make_space
from fastml.cluster._density import find_clusters
from fastml.neighbors._base import NeighborsModel

_MOST_ROWS = np.iinfo(np.intc).max


class DBSCAN(ClusterMixin, Estimator):
    """Find clusters of any shape, as dense regions, and leave the other rows as noise.

    A core row has at least `min_samples` rows within `eps`. Core rows within `eps` of each other
    share a cluster, with the rows around them. Memory is linear in the rows, whatever `eps` is.

    Parameters
    ----------
    eps : float, default=0.5
        The greatest distance between neighbours.
    min_samples : int, default=5
        The least count, or weight, of a core row's neighbours, itself included.
    metric : str or function, default="euclidean"
        As for `NearestNeighbors`. A function must be symmetric. With "precomputed", X holds the
        distances, and if it is sparse only its stored entries can be neighbours.
    metric_params : dict, optional
    algorithm : "auto", "ball_tree", "kd_tree" or "brute", default="auto"
    leaf_size : int, default=30
        This and `algorithm` change no result, and fastml picks its search from the data.
    p : float, optional
        The power of the "minkowski" metric. By default, 2.
    n_jobs : int, optional
        The most threads to use. By default, all.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        -1 for noise. Clusters are numbered in the order of their first core rows, and a row at
        the edge of several is given to the lowest.
    core_sample_indices_ : ndarray of shape (n_core,)
    components_ : ndarray or CSR matrix of shape (n_core, n_features_in_)
        A copy of the core rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.cluster import DBSCAN
    >>> model = DBSCAN(eps=1, min_samples=3).fit([[0], [1], [2], [9], [20], [20], [21]])
    >>> model.labels_.tolist(), model.core_sample_indices_.tolist()
    ([0, 0, 0, -1, 1, 1, 1], [1, 4, 5, 6])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "eps": POSITIVE,
        "min_samples": integer(1),
        **{name: rule for name, rule in NeighborsModel._rules.items() if name != "n_neighbors"},
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d), or (n, n) if precomputed
        y : ignored
        sample_weight : array of shape (n,), optional
            What each row counts towards `min_samples`, which may be negative. A row of weight
            zero gets a label, and has no other effect.

        Returns
        -------
        self
        """
        X = self._start_fit(X)
        if (n := X.shape[0]) > _MOST_ROWS:
            raise ValueError(f"DBSCAN takes at most {_MOST_ROWS:,} rows. Fit on a sample.")
        weights = as_weights(sample_weight, n, signed=True)
        params = dict(self.metric_params or {})
        if self.metric in ("minkowski", "p") and self.p is not None:
            params.setdefault("p", self.p)
        rows = as_floats(X, allow_nan=self.metric == "nan_euclidean", whole=True)
        space = make_space(rows, self.metric, params)
        core, firsts = find_clusters(space, weights, self.eps, self.min_samples, self.n_jobs)
        numbers = np.full(n + 1, -1)
        founders = np.flatnonzero(firsts == np.arange(n, dtype=np.intc))
        numbers[founders] = np.arange(len(founders))
        self.labels_, self.core_sample_indices_ = numbers.take(firsts), np.flatnonzero(core)
        cores = take_rows(X, self.core_sample_indices_)
        self.components_ = cores if isinstance(cores, np.ndarray) else csr_class()(cores)
        return self

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and return each row's cluster, or -1 for noise. The parameters are ``fit``'s."""
        return self.fit(X, sample_weight=sample_weight).labels_
