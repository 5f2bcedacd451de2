"""Choosing the number of clusters."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.utils import check_random_state

from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, as_matrix
from fastml._core.inputs.targets import as_weights, encode_labels
from fastml._core.rules import (
    FINITE_NOT_NEGATIVE,
    NONE,
    RANDOM_STATE,
    check_parameters,
    integer,
    one_of,
)
from fastml._core.runtime.progress import Progress
from fastml._kernels.moments import Moments
from fastml.cluster._kmeans import KMeans
from fastml.cluster._lloyd import group_moments
from fastml.metrics import silhouette_score

_RULES = {
    "method": one_of("bic", "aic", "elbow", "penalty", "silhouette"),
    "penalty": NONE | FINITE_NOT_NEGATIVE,
    "sample_size": NONE | integer(3),
    "random_state": RANDOM_STATE,
}
_DEFAULT_MOST = 20


class Selection(NamedTuple):
    """The chosen `k`, its fitted `model`, the curve of `scores` against `ks`, and the `method`."""

    k: int
    model: Any
    ks: Array
    scores: Array
    method: str


def _most_useful(n_rows: int) -> int:
    """Beyond this many clusters, the inertia falls steeply in any data."""
    return max(3, n_rows // 2 + 1)


def _checked_ks(ks: Iterable[int] | None, method: str, n_rows: int) -> list[int]:
    least, most = (2, n_rows - 1) if method == "silhouette" else (1, n_rows)
    if ks is not None and not isinstance(ks, Iterable):
        raise TypeError(f"ks must list the counts to try, such as range(1, 11). Got {ks!r}.")
    default = range(least, min(_DEFAULT_MOST, _most_useful(n_rows), most) + 1)
    ks = list(default if ks is None else ks)
    for k in ks:
        integer(least).check(k, "ks", f"select_k by {method}, in each item,")
    ks, fewest = sorted({int(k) for k in ks}), 3 if method == "elbow" else 1
    if len(ks) < fewest or ks[-1] > most:
        raise ValueError(
            f"Choosing by {method} among {n_rows} rows needs {fewest} or more counts in ks, "
            f"from {least} to {most}. Got {ks}."
        )
    return ks


def _unfitted(estimator: Any, k: int, random_state: Any) -> Any:
    model = KMeans(n_init=5) if estimator is None else clone(estimator)
    params = model.get_params(deep=False)
    name = next((name for name in ("n_clusters", "n_components") if name in params), None)
    if name is None or not hasattr(model, "fit_predict"):
        raise TypeError(
            f"select_k needs a clusterer with n_clusters or n_components. Got {estimator!r}."
        )
    if random_state is not None and "random_state" in params:
        model.set_params(random_state=random_state)
    return model.set_params(**{name: k})


def _information(moments: Moments, method: str) -> float:
    """BIC or AIC, for round Gaussians of one variance, each with the rows of one cluster."""
    sizes, width = moments.weights[moments.weights > 0], moments.means.shape[1]
    total, inertia = sizes.sum(), moments.cost(moments.means)
    if len(sizes) > max(1, total / 2, moments.counts.sum() / 2):
        return math.inf
    if not inertia:
        return -math.inf
    variance = inertia / (width * max(total - len(sizes), total / moments.counts.sum()))
    deviance = total * width * math.log(2 * math.pi * variance) + inertia / variance
    deviance -= 2 * xlogy(sizes, sizes / total).sum()
    return deviance + len(sizes) * (width + 1) * (math.log(total) if method == "bic" else 2)


def _elbow(ks: Array, inertias: Array, width: int) -> int:
    """Where the logarithm of the inertia has fallen fastest, compared with any later fall."""
    if not inertias.all():
        return int(inertias.argmin())
    falls = -np.diff(np.log(inertias)) / np.diff(ks)
    later = np.maximum.accumulate(falls[::-1])[::-1][1:]
    # Halving one of k round clusters gains at least this, so a slower fall is a poor fit's.
    least = 0.5 / (ks[2:] * width)
    return 1 + int(np.argmax(falls[:-1] / np.maximum(later, least)))


def _silhouette(X: Matrix, labels: Array) -> float:
    return silhouette_score(X, labels) if 1 < len(np.unique(labels)) < len(labels) else -1.0


def select_k(
    X: Data,
    ks: Iterable[int] | None = None,
    *,
    method: str = "bic",
    estimator: Any = None,
    penalty: float | None = None,
    sample_weight: Data = None,
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Selection:
    """Fit a clusterer for each number of clusters, and choose one.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, d)
    ks : iterable of int, optional
        The counts to try. By default 1 to 20, or to half of the rows; from 2 for silhouettes.
    method : "bic", "aic", "elbow", "penalty" or "silhouette", default="bic"
        "bic" and "aic" take the lowest score: the estimator's own if it has one, as a mixture
        does, and otherwise that of round Gaussians of one variance around the clusters' means.
        "elbow" takes the sharpest bend in the inertia, which is never at either end of `ks`.
        "penalty" takes the lowest ``inertia + penalty * k``. "silhouette" takes the highest mean.
    estimator : clusterer, optional
        One with `n_clusters` or `n_components`, which is cloned. By default ``KMeans(n_init=5)``.
    penalty : float, optional
        The cost of a cluster, for the method of that name.
    sample_weight : array of shape (n,), optional
        How many times each row counts. Silhouettes take none.
    sample_size : int, optional
        Judge silhouettes on this many random rows. Their time grows with the square of the rows.
    random_state : int or RandomState, optional
        Seeds the estimator, and the silhouettes' sample.

    Returns
    -------
    Selection
        A named tuple of the chosen `k`, its fitted `model`, the `ks` tried, their `scores` and
        the `method`. For "elbow" the scores are inertias. No count is tried after an exact fit.

    Examples
    --------
    >>> from fastml.cluster import select_k
    >>> X = [[start + step] for start in (0, 50, 90) for step in range(6)]
    >>> choice = select_k(X, range(1, 6), method="elbow", random_state=0)
    >>> choice.k, choice.model.inertia_
    (3, 52.5)
    """
    check_parameters("select_k", locals(), _RULES)
    if (penalty is None) == (method == "penalty"):
        raise ValueError('Give a penalty for each cluster if, and only if, method="penalty".')
    if (sample_weight if method == "silhouette" else sample_size) is not None:
        raise ValueError('method="silhouette" alone takes sample_size, and no sample_weight.')
    rows = as_floats(as_matrix(X), whole=True)
    n, width = rows.shape
    weights = as_weights(sample_weight, n)
    weighted = {} if weights is None else {"sample_weight": weights}
    present = n if weights is None else int(np.count_nonzero(weights))
    counts = _checked_ks(ks, method, present)
    sample: Any = slice(None)
    if sample_size is not None:
        sample = check_random_state(random_state).permutation(n)[:sample_size]
    models, scores = [], []
    with Progress("select_k", len(counts), "fit") as progress:
        for k in counts:
            models.append(model := _unfitted(estimator, k, random_state))
            labels = encode_labels(np.asarray(model.fit_predict(X, **weighted)))[1]
            moments = group_moments(rows, weights, labels)
            inertia = moments.cost(moments.means)
            if method == "silhouette":
                scores.append(_silhouette(rows[sample], labels[sample]))
            elif method in ("elbow", "penalty"):
                scores.append(inertia + (penalty or 0) * k)
            elif hasattr(model, method):
                scores.append(getattr(model, method)(X, **weighted))
            else:
                scores.append(_information(moments, method))
            progress.advance(1)
            if not inertia:
                break
    tried, curve = np.array(counts[: len(scores)]), np.array(scores)
    if method == "elbow":
        useful = max(3, int(np.sum(tried <= _most_useful(present))))
        best = _elbow(tried[:useful], curve[:useful], width)
    else:
        best = int(curve.argmax() if method == "silhouette" else curve.argmin())
    return Selection(counts[best], models[best], tried, curve, method)
