"""Matrices of distances. The names that are not defined here are scikit-learn's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, as_floats, as_matrix, precision_of
from fastml._core.namespaces import pass_through
from fastml._core.rules import BOOLEAN, N_JOBS, check_parameters, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._distance.function import FunctionSpace
from fastml._distance.metrics import METRIC, make_space
from fastml._distance.special import require_distances

__getattr__, __all__ = pass_through(__name__, [])

_RULES = {"metric": METRIC, "n_jobs": N_JOBS, "ensure_all_finite": BOOLEAN | one_of("allow-nan")}


def pairwise_distances(
    X: Data,
    Y: Data = None,
    metric: str | Callable[..., float] = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Array:
    """The distance from each row of X to each row of Y.

    Distances are computed in float64, and keep their precision far from the origin.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
    Y : array, sparse matrix or frame of shape (m, d), optional
        X itself by default.
    metric : str or function, default="euclidean"
        A name that scikit-learn knows, or a function of two rows, which Numba compiles.
    n_jobs : int, optional
        The most threads to use. By default, all that are available.
    ensure_all_finite : bool or "allow-nan", default=True
        If not True, a function is given rows with NaN, and may return NaN.
    **kwds
        The metric's parameters, such as ``p`` for "minkowski".

    Returns
    -------
    ndarray of shape (n, m)
        float32 if X and Y both are, and otherwise float64.

    Examples
    --------
    >>> from fastml.metrics import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    check_parameters("pairwise_distances", locals(), _RULES)
    alone = Y is None or Y is X
    if callable(metric) and _holds_objects(X):
        rows, others = (_as_sequence(each) for each in (X, X if alone else Y))
        return np.array([[metric(a, b, **kwds) for b in others] for a in rows], np.float64)
    X = as_matrix(X)
    Y = X if alone else as_matrix(Y, "Y")
    dtype = precision_of(X, Y)
    if metric == "precomputed":
        if X.shape[1] != Y.shape[0]:
            raise ValueError(f"Precomputed distances need {Y.shape[0]} columns. Got {X.shape[1]}.")
        return require_distances(as_floats(X)).astype(dtype, copy=False)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(
            f"Incompatible dimension for X and Y matrices: X has {X.shape[1]} columns "
            f"and Y has {Y.shape[1]}."
        )
    if metric in ("seuclidean", "mahalanobis") and not (alone or kwds):
        name = "V" if metric == "seuclidean" else "VI"
        raise ValueError(f"The {name!r} parameter is required for {metric} when Y is passed.")
    require_memory(
        X.shape[0] * Y.shape[0] * dtype().itemsize,
        f"A {X.shape[0]:,} x {Y.shape[0]:,} matrix of distances",
        "Pass X in slices, or use fastml.neighbors.NearestNeighbors.",
    )
    allow_nan = metric == "nan_euclidean" or (callable(metric) and ensure_all_finite is not True)
    Y = as_floats(Y, "X" if alone else "Y", allow_nan=allow_nan, whole=alone)
    space = make_space(Y, metric, kwds)
    if isinstance(space, FunctionSpace):
        space.allow_nan = allow_nan
    queries = space.rows if alone else space.convert(as_floats(X, allow_nan=allow_nan))
    distances = space.matrix(queries, dtype, threads_for(space.work(queries), n_jobs))
    if alone and metric in ("cosine", "correlation", "russellrao"):
        np.fill_diagonal(distances, 0)
    return distances


def _as_sequence(X: Data) -> Any:
    return X if isinstance(X, (list, tuple)) else np.asarray(X)


def _holds_objects(X: Data) -> bool:
    """Whether X holds things that only a function can compare: words, or records with text."""
    if sparse.issparse(X) or np.isscalar(X) or not len(head := _as_sequence(X[:1])):
        return False
    return np.ndim(head[0]) == 0 or any(isinstance(value, (str, bytes)) for value in head[0])
