"""What the neighbour estimators share: the stored rows, and searches for the k nearest."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastml._core.checks import Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_floats,
    as_matrix,
    csr_class,
    row_range,
)
from fastml._core.rules import N_JOBS, NONE, POSITIVE, Rule, instance, integer, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml._distance.metrics import METRIC, make_space
from fastml.neighbors._index import Index

MODE = one_of("connectivity", "distance")
# A batch of queries, or of their results, holds about this many values.
BATCH_SIZE = 1 << 23
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def as_graph(offsets: Array, indices: Array, distances: Array, mode: str, n_rows: int) -> Matrix:
    values = distances if mode == "distance" else np.ones(len(indices))
    return csr_class()((values, indices, offsets), shape=(len(offsets) - 1, n_rows))


class NeighborsModel(Estimator):
    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": NONE | integer(1),
        "algorithm": one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": integer(1),
        "p": NONE | POSITIVE,
        "metric": METRIC,
        "metric_params": NONE | instance("a dict", dict),
        "n_jobs": N_JOBS,
    }
    _caches = ("_index",)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _store_rows(self, X: Data) -> None:
        X = self._start_fit(X)
        metric, params = self.metric, dict(self.metric_params or {})
        if metric in ("minkowski", "p"):
            if "p" in params and self.p is not None:
                message = "Parameter p is found in metric_params, which overrides the p given."
                warnings.warn(message, SyntaxWarning, stacklevel=5)
            params = {"p": self.p, "w": None} | params
            POSITIVE.check(params["p"], "p", type(self).__name__)
            if params["w"] is None and params["p"] in _NAMED_POWERS:
                metric = _NAMED_POWERS[params.pop("p")]
                del params["w"]
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self._fit_X = as_floats(X, allow_nan=metric == "nan_euclidean", whole=True)
        self.n_samples_fit_ = X.shape[0]
        self._open_index()

    def _open_index(self) -> None:
        space = make_space(self._fit_X, self.effective_metric_, self.effective_metric_params_)
        self._index = Index(space)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.count(1, math.inf, "n_samples_fit_")
        check.numbers((self.n_samples_fit_, self.n_features_in_), "_fit_X")
        METRIC.check(self.effective_metric_, "metric", type(self).__name__)
        allow_nan = self.effective_metric_ == "nan_euclidean"
        self._fit_X = as_floats(as_matrix(self._fit_X), allow_nan=allow_nan)
        self._open_index()

    def _read_queries(self, X: Data) -> Matrix | None:
        """X as a matrix. None stands for the training rows, each without itself."""
        self._require_fitted()
        return None if X is None else self._read(X)

    def _count(self, Q: Matrix | None) -> int:
        return self.n_samples_fit_ if Q is None else Q.shape[0]

    def _batch(self, Q: Matrix | None, start: int, stop: int) -> tuple[Matrix, int | None]:
        """Some queries, ready for the index, and the first one's own row if it has one."""
        space = self._index.space
        if Q is None:
            return row_range(space.rows, start, stop), start
        allow_nan = self.effective_metric_ == "nan_euclidean"
        return space.convert(as_floats(row_range(Q, start, stop), allow_nan=allow_nan)), None

    def _batch_height(self, results_per_query: int) -> int:
        rows = self._index.space.rows
        width = rows.shape[1] if isinstance(rows, np.ndarray) else 1 + rows.size // rows.shape[0]
        return max(1, BATCH_SIZE // max(width, 2 * results_per_query, 32))

    def _default_k(self) -> Any:
        return self.n_neighbors

    def _checked_k(self, Q: Matrix | None, n_neighbors: int | None) -> int:
        k = self._default_k() if n_neighbors is None else n_neighbors
        integer(1).check(k, "n_neighbors", type(self).__name__)
        if k > self.n_samples_fit_ - (Q is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if Q is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}. Lower n_neighbors."
            )
        return int(k)

    def _search(
        self, Q: Matrix | None, k: int, height: int, out: tuple[Array, Array] | None = None
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Yield each batch of `height` queries with its distances and rows, kept in any `out`."""
        count = self._count(Q)
        self._index.expect(count, self.n_jobs)
        with Progress("neighbours", count, "row") as progress:
            for start in range(0, count, height):
                part = slice(start, min(start + height, count))
                shape = part.stop - start, k
                if out is None:
                    distances, indices = np.empty(shape), np.empty(shape, np.intp)
                else:
                    distances, indices = out[0][part], out[1][part]
                queries, own_row = self._batch(Q, start, part.stop)
                self._index.nearest(queries, own_row, distances, indices, self.n_jobs)
                yield part, distances, indices
                progress.advance(shape[0])

    def kneighbors(
        self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest training rows: nearest first, the lower index among equals.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_), optional
            By default each training row is a query, and is not its own neighbour.
        n_neighbors : int, optional
            By default, the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : float64 ndarray of shape (m, n_neighbors)
            Only with `return_distance`.
        indices : ndarray of shape (m, n_neighbors)
        """
        Q = self._read_queries(X)
        count, k = self._count(Q), self._checked_k(Q, n_neighbors)
        require_memory(
            16 * count * k,
            f"{k:,} neighbours for each of {count:,} rows",
            "Ask for fewer neighbours, or pass X in slices.",
        )
        out = np.empty((count, k)), np.empty((count, k), np.intp)
        for _ in self._search(Q, k, self._batch_height(1), out):
            pass
        return out if return_distance else out[1]

    def kneighbors_graph(
        self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Matrix:
        """The result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : "connectivity" or "distance", default="connectivity"
            Whether an entry holds 1 or the distance.

        Returns
        -------
        CSR matrix of shape (m, n_samples_fit_)
        """
        MODE.check(mode, "mode", "kneighbors_graph")
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return as_graph(offsets, indices.ravel(), distances.ravel(), mode, self.n_samples_fit_)
