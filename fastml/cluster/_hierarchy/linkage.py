"""The `linkage` function, and its choice of route."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, as_floats, as_matrix, require_dense
from fastml._core.rules import check_parameters, one_of
from fastml._distance.compiled import CompiledSpace
from fastml._distance.metrics import METRIC, make_space
from fastml._distance.terms import Term, square_root
from fastml._kernels.dense import NARROW_WIDTH
from fastml.cluster._hierarchy.members import merge_members
from fastml.cluster._hierarchy.merges import Merges, Method
from fastml.cluster._hierarchy.searched import merge_centres, merge_single, suits_tree
from fastml.cluster._hierarchy.stored import FEW_ROWS, adopt, measure, merge_stored

Metric = str | Callable[..., float]
EUCLIDEAN = ("euclidean", "l2")

_RULES = {"method": one_of(*(method.name.lower() for method in Method)), "metric": METRIC}
# Single and Ward linkage store the distances if there are at most this many rows to a column.
_ROWS_PER_COLUMN = 16
_FEWEST_FOR_TREE = 256


def linkage(X: Data, method: str = "single", metric: Metric = "euclidean") -> Array:
    """Start with each row as a cluster, and merge the two nearest until one is left.

    Parameters
    ----------
    X : array or frame of shape (n, d), or array of shape (n * (n - 1) / 2,)
        The rows, or their distances as `scipy.spatial.distance.pdist` gives them.
    method : str, default="single"
        The distance between two clusters:

        - "single", "complete" or "average": the least, greatest or mean distance between their
          rows.
        - "weighted": the mean of the distances to the two clusters that were last merged.
        - "ward": the root of twice the growth in the sum of squared distances to the means.
        - "centroid": the distance between their means.
        - "median": the same, with each union centred midway between its two parts.

        The last three need Euclidean distances. Under the last two, heights can fall.
    metric : str or function, default="euclidean"
        As for `fastml.metrics.pairwise_distances`. With "precomputed", X is a square matrix of
        distances, of which the upper triangle is read.

    Returns
    -------
    Z : ndarray of shape (n - 1, 4)
        SciPy's linkage matrix. Row i has the two clusters that form cluster n + i, their distance,
        and the number of rows in the union. Clusters below n are the rows of X.

    Raises
    ------
    MemoryError
        If the method has to store distances that do not fit, before it computes them.

    Examples
    --------
    >>> from fastml.cluster import linkage
    >>> linkage([[0], [1], [5], [7]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 2. , 2. ],
           [4. , 5. , 5.5, 4. ]])
    """
    check_parameters("linkage", locals(), _RULES)
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    if len(X.shape) == 1 and not sparse.issparse(X):
        distances = as_floats(as_matrix(np.asanyarray(X)[None]), whole=True)[0]
        n = (1 + math.isqrt(1 + 8 * len(distances))) // 2
        if n * (n - 1) != 2 * len(distances):
            raise ValueError(
                f"A vector is read as the distances between n rows, but {len(distances)} is not "
                "n * (n - 1) / 2 for any n. For one column of values, pass X.reshape(-1, 1)."
            )
        return _from_distances(distances, n, Method[method.upper()])
    return hierarchy_of(read_rows(as_matrix(X), metric), Method[method.upper()], metric)


def read_rows(X: Array, metric: Metric) -> Array:
    require_dense(X, "Linkage")
    if len(X) < 2:
        raise ValueError("Linkage needs at least 2 rows to merge. Got 1 sample.")
    X = as_floats(X, allow_nan=metric == "nan_euclidean", whole=True)
    if metric == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"Distance matrix should be square. Got shape {X.shape}.")
    if metric == "cosine" and not X.any(axis=1).all():
        raise ValueError("The cosine distance is not defined for zero vectors. Drop those rows.")
    return X


def _from_distances(distances: Array, n: int, method: Method) -> Array:
    if method.has_centres and distances.min() < 0:
        raise ValueError(f"{method.name.title()} linkage needs distances that are not negative.")
    with Merges(n) as merges:
        merge_stored(adopt(distances, n, method), np.arange(n), method, merges)
    return merges.hierarchy(by_height=method.is_reducible)


def hierarchy_of(X: Array, method: Method, metric: Metric) -> Array:
    """Z for rows from `read_rows`."""
    n, width = X.shape
    if metric == "precomputed":
        return _from_distances(X, n, method)
    if method.has_centres and metric not in EUCLIDEAN:
        raise ValueError(
            f"{method.name.title()} linkage can only work with Euclidean distances. Got the "
            f"metric {metric!r}: use it with average, complete, weighted or single linkage."
        )
    space, single = make_space(X, metric, {}), method == Method.SINGLE
    by_tree = (
        (single or metric in EUCLIDEAN)
        and n > (FEW_ROWS if method.is_reducible and not single else _FEWEST_FOR_TREE)
        and suits_tree(space)
    )
    by_scan = (single or method == Method.WARD) and n > max(FEW_ROWS, _ROWS_PER_COLUMN * width)
    with Merges(n) as merges:
        if not (by_tree or by_scan):
            if metric in EUCLIDEAN and n <= FEW_ROWS and width <= NARROW_WIDTH:
                # This term's products are not fused, so pairs tie here if they tie in SciPy.
                space = CompiledSpace(X, Term.PRESENT_SQUARE, square_root)
            merge_stored(measure(space, method), np.arange(n), method, merges)
        elif single:
            merge_single(space, by_tree, merges)
        elif method.has_centres:
            merge_centres(space, method, by_tree, merges)
        else:
            merge_members(X, method, merges)
    return merges.hierarchy(by_height=method.is_reducible)
