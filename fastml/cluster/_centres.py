"""Rows against fixed centres, and the base of the estimators whose model is its centres."""

import math
import operator
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._core.checks import SOME, Check
from fastml._core.dask.blocks import merged
from fastml._core.dask.lazy import Transforming
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array, Data, Matrix, as_doubles, as_floats, precision_of
from fastml._core.inputs.targets import weights_for
from fastml._core.rules import (
    ARRAY,
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    FUNCTION,
    RANDOM_STATE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._distance.compiled import CompiledSpace
from fastml._distance.terms import Term, square_root
from fastml._kernels import dense, nearest
from fastml._kernels.assign import Assigner


def threads_to_assign(X: Matrix, k: int) -> int:
    return threads_for((X.size + X.shape[1]) * (k + 8) // 8 + X.shape[0] * 8)


def _few_rows_table(X: Matrix, centres: Array, threads: int) -> Array | None:
    """Each row's squared distance to each centre, if the rows would not repay packing those."""
    n, width = X.shape
    if isinstance(X, np.ndarray) and n < 6:
        dense.fill_pairs(X, centres, table := np.empty((n, len(centres))), False, threads)
        return table
    if X.size + n < 6 * width or n * len(centres) < 512:
        nearest.fill_table(X, as_doubles(centres), table := np.empty((len(centres), n)), threads)
        return table.T
    return None


def _screened(X: Matrix, centres: Array, threads: int) -> Array:
    assigner = Assigner(X, len(centres), False, threads)
    assigner.assign(as_doubles(centres))
    return assigner.labels


def nearest_centres(X: Matrix, centres: Array, threads: int) -> Array:
    """Each row's exactly nearest centre, the lowest among equals."""
    table = _few_rows_table(X, centres, threads)
    return _screened(X, centres, threads) if table is None else table.argmin(1).astype(np.intc)


def squared_distances(X: Matrix, centres: Array, labels: Array, threads: int) -> Array:
    distances = np.empty(X.shape[0])
    nearest.fill_distances(X, centres, labels, distances, threads)
    return distances


def require_finite(inertia: float) -> float:
    if not math.isfinite(inertia):
        raise ValueError("The inertia overflows float64. Scale X or sample_weight down.")
    return inertia


def label_rows(X: Matrix, weights: Array | None, centres: Array) -> tuple[Array, float]:
    """The labels, and the weighted sum of squared distances to the centres."""
    threads, centres = threads_to_assign(X, len(centres)), as_doubles(centres)
    if (table := _few_rows_table(X, centres, threads)) is None:
        labels = _screened(X, centres, threads)
        distances = squared_distances(X, centres, labels, threads)
    else:
        labels, distances = table.argmin(1).astype(np.intc), table.min(1)
    if weights is not None:
        with np.errstate(over="ignore"):
            distances *= weights
    return labels, require_finite(float(distances.sum()))


def _inertia(X: Matrix, weights: Array | None, centres: Array) -> float:
    return label_rows(X, weights, centres)[1]


class CentreModel(
    CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, Transforming, ClusterMixin, Estimator
):
    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": integer(1),
        "init": one_of("k-means++", "random") | FUNCTION | ARRAY,
        "n_init": one_of("auto") | integer(1),
        "max_iter": integer(1),
        "tol": FINITE_NOT_NEGATIVE,
        "verbose": integer(0) | BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    cluster_centers_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _read_training(
        self, X: Data, sample_weight: Data
    ) -> tuple[Matrix, Array | None, type[np.floating]]:
        """The rows, their weights, and the dtype of the centres."""
        X = self._start_fit(X)
        n, width = X.shape
        if n < self.n_clusters:
            raise ValueError(f"n_samples={n} should be >= n_clusters={self.n_clusters}.")
        require_memory(
            48 * int(self.n_clusters) * width,
            f"Fitting {self.n_clusters:,} dense centres of {width:,} columns",
            "Use fewer clusters or fewer columns.",
        )
        return as_floats(X, whole=True), weights_for(X, sample_weight), precision_of(X)

    def _count_starts(self, if_random: int) -> int:
        if self.n_init == "auto":
            is_random = callable(self.init) or (
                isinstance(self.init, str) and self.init == "random"
            )
            return if_random if is_random else 1
        if self.n_init > 1 and not (isinstance(self.init, str) or callable(self.init)):
            warnings.warn(
                f"The initial centres are given, so one start is made, not n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=5,
            )
            return 1
        return self.n_init

    def _warn_of_empty_clusters(self, found: int) -> None:
        if found < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters "
                f"({self.n_clusters}). X may have too few distinct rows: ask for fewer clusters.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _centres(self) -> Array:
        """Read from the public attribute each time, because users do assign to it."""
        centres = np.asarray(self.cluster_centers_)
        centres = np.ascontiguousarray(centres, precision_of(centres))
        if centres.shape[1:] != (self.n_features_in_,) or not len(centres):
            raise ValueError(
                f"cluster_centers_ has shape {centres.shape}, "
                f"but the model has {self.n_features_in_} features."
            )
        return centres

    def predict(self, X: Data) -> Array:
        """The index of each row's nearest centre.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, n_features_in_)

        Returns
        -------
        ndarray of shape (n,)
        """
        X, centres = as_floats(self._read(X)), self._centres()
        return nearest_centres(X, centres, threads_to_assign(X, len(centres)))

    def transform(self, X: Data) -> Array:
        """The Euclidean distance from each row to each centre.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, n_features_in_)

        Returns
        -------
        ndarray of shape (n, n_clusters)
        """
        X, centres = self._read(X), self._centres()
        dtype = precision_of(X, centres)
        require_memory(
            X.shape[0] * len(centres) * dtype().itemsize,
            "The distances to every centre",
            "Transform X in slices, or use predict.",
        )
        X, space = as_floats(X), CompiledSpace(centres, Term.SQUARE, square_root)
        return space.matrix(X, dtype, threads_to_assign(X, len(centres)))

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the weighted sum of squared distances from the rows to their nearest centres.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, n_features_in_)
        y : ignored
        sample_weight : array of shape (n,), optional

        Returns
        -------
        float
        """
        X = as_floats(self._read(X))
        return -merged(_inertia, operator.add, X, weights_for(X, sample_weight), self._centres())

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and return each row's cluster. The parameters are those of ``fit``."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and return each row's distances to the centres. The parameters are ``fit``'s."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.numbers((SOME, self.n_features_in_), "cluster_centers_")
        check.moderate("cluster_centers_")
