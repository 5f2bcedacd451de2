"""The area under the ROC curve."""

import math
import warnings
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import Coding
from fastml._core.rules import NONE, SHARE, check_parameters, one_of
from fastml.metrics._counts import column_sums
from fastml.metrics._curves import Curve, merge, rank, require_one_score, sortable, trace
from fastml.metrics._inputs import (
    columns_of,
    is_matrix,
    read_array,
    read_classes,
    read_indicators,
    read_label_list,
    read_scores,
    read_weights,
)

_RULES = {
    "average": one_of("micro", "macro", "samples", "weighted") | NONE,
    "max_fpr": NONE | SHARE,
    "multi_class": one_of("raise", "ovr", "ovo"),
}


def roc_auc_score(
    y_true: Data,
    y_score: Data,
    *,
    average: str | None = "macro",
    sample_weight: Data = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Data = None,
) -> Any:
    """The chance that a positive row scores above a negative one, with a tie counted as half.

    Parameters
    ----------
    y_true : array of shape (n,), or indicators of shape (n, n_labels)
    y_score : array of shape (n,) or (n, n_labels)
        With two classes, any score of the one that sorts last. With more, each class's
        probability. With indicators, any score of each label.
    average : "micro", "macro", "weighted", "samples" or None, default="macro"
        As for `precision_recall_fscore_support`. It plays no part with two classes.
    sample_weight : array of shape (n,), default=None
    max_fpr : float, default=None
        Take the area only up to this false positive rate, rescaled so that chance still gives
        0.5 and a perfect ranking 1. Not for more than two classes.
    multi_class : "raise", "ovr" or "ovo", default="raise"
        With more than two classes, set each against the rest, or against each other one.
    labels : list, default=None
        The sorted classes of the columns of `y_score`, if `y_true` lacks some of them.

    Returns
    -------
    float, or ndarray of shape (n_labels,) if `average` is None
        NaN, with a warning, where there are no positive or no negative rows.

    Examples
    --------
    >>> from fastml.metrics import roc_auc_score
    >>> roc_auc_score(["no", "no", "yes", "yes"], [0.1, 0.6, 0.5, 0.9])
    0.75
    """
    check_parameters("roc_auc_score", locals(), _RULES)
    y_true = read_array(y_true, "y_true")
    scores = sortable(given := read_scores(y_score, "y_score", y_true.shape[0]))
    weights, limit = read_weights(sample_weight, len(scores)), float(max_fpr or 1)
    if is_matrix(y_true):
        if y_true.shape != scores.shape:
            raise ValueError(f"y_score must have the shape of y_true, {y_true.shape}.")
        has = read_indicators(y_true.toarray() if sparse.issparse(y_true) else y_true, "y_true")
        area = _over_labels(has, scores, weights, average, limit)
    else:
        truth = read_classes(y_true, "y_true", "Pass the labels first, and then the scores.")
        if len(truth.classes) > 2 or scores.shape[1:] > (2,):
            _check_multiclass(given, average, limit, multi_class)
            area = _over_classes(truth, scores, weights, average, multi_class, labels)
        else:
            require_one_score(scores)
            area = _area(trace(truth.codes() == 1, scores, weights), limit)
    if np.isnan(area).any():
        warnings.warn(
            "Only one class is present in y_true, or in one of its labels, so ROC AUC is NaN.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
    return area


def _area(curve: Curve, limit: float = 1.0) -> float:
    _, y, x = curve
    height, width = y[-1], x[-1]
    if not (height and width):
        return math.nan
    # Scaling by powers of two is exact, and keeps products of extreme weights in range.
    if not 1e-100 < min(height, width) <= max(height, width) < 1e100:
        y, x = np.ldexp(y, -math.frexp(height)[1]), np.ldexp(x, -math.frexp(width)[1])
        height, width = y[-1], x[-1]
    if limit < 1:
        end = limit * width
        cut = int(x.searchsorted(end))
        x0, y0 = (x[cut - 1], y[cut - 1]) if cut else (0, 0)
        y = np.append(y[:cut], y0 + (y[cut] - y0) * (end - x0) / (x[cut] - x0))
        x = np.append(x[:cut], end)
    steps = np.diff(x)
    doubled = x[0] * y[0] + np.einsum("i,i", steps, y[1:]) + np.einsum("i,i", steps, y[:-1])
    area = min(float(doubled / (2 * height * width)), limit)
    chance = limit**2 / 2
    return area if limit == 1 else (1 + (area - chance) / (limit - chance)) / 2


def _over_labels(
    has: Array, scores: Array, weights: Array | None, average: str | None, limit: float = 1.0
) -> Any:
    if average == "micro":
        weights = None if weights is None else weights.repeat(has.shape[1])
        return _area(trace(has.ravel(), scores.ravel(), weights), limit)
    if average == "samples":
        rows = zip(has, scores, strict=True)
        return _mean(np.array([_area(trace(*row, None), limit) for row in rows]), weights)
    columns = zip(has.T, scores.T, strict=True)
    areas = np.array([_area(trace(*column, weights), limit) for column in columns])
    if average is None:
        return areas
    return _mean(areas, column_sums(has, weights) if average == "weighted" else None)


def _mean(areas: Array, weights: Array | None) -> float:
    """An area of no weight is left out, even if it is NaN."""
    if weights is None:
        return float(areas.mean())
    counted = weights > 0
    return float(np.average(areas[counted], weights=weights[counted])) if counted.any() else 0.0


def _check_multiclass(scores: Array, average: str | None, limit: float, scheme: str) -> None:
    if scheme == "raise":
        raise ValueError("With more than two classes, multi_class must be 'ovr' or 'ovo'.")
    if limit != 1:
        raise ValueError("Partial AUC is not defined for more than two classes. Drop max_fpr.")
    if average == "samples" or (scheme == "ovo" and average in (None, "micro")):
        raise ValueError(
            f"average={average!r} is not defined for multi_class={scheme!r}. "
            "Choose 'macro' or 'weighted'."
        )
    # Half precision has only three digits.
    slack, dtype = 2e-3 if scores.dtype.char == "e" else 1.001e-5, np.result_type(scores, "f")
    if scores.ndim != 2 or np.abs(np.einsum("ij->i", scores, dtype=dtype) - 1).max() > slack:
        raise ValueError(
            "With more than two classes, y_score must be probabilities: a column for each class, "
            "and rows that sum to 1. Pass predict_proba(X)."
        )


def _over_classes(
    truth: Coding,
    scores: Array,
    weights: Array | None,
    average: str | None,
    scheme: str,
    labels: Data,
) -> Any:
    if labels is not None and not np.array_equal(np.unique(read_label_list(labels)), labels):
        raise ValueError("labels must be unique and ordered, as the columns of predict_proba are.")
    columns = columns_of(truth, labels, scores.shape[1], "y_score")
    if scheme == "ovr":
        has = np.arange(scores.shape[1])[:, None] == columns
        return _over_labels(has.T, scores, weights, average)
    # ranked[a][b] is how the rows of class a score as class b, sorted once for every pair.
    sizes, ranked = np.bincount(columns, weights), {}
    for label in sizes.nonzero()[0]:
        rows = (columns == label).nonzero()[0]
        own = None if weights is None else weights[rows]
        ranked[label] = [rank(column, own) for column in scores.take(rows, axis=0).T.copy()]
    if not (pairs := list(combinations(ranked, 2))):
        return math.nan
    areas = [
        _area(merge(ranked[a][a], ranked[b][a])) + _area(merge(ranked[b][b], ranked[a][b]))
        for a, b in pairs
    ]
    return _mean(np.array(areas) / 2, sizes[pairs].sum(axis=1) if average == "weighted" else None)
