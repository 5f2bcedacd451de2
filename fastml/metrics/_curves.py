"""What each threshold on a score would find: the precision-recall curve and its best point."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BOOLEAN, NONE, NOT_NEGATIVE, ZERO_TO_ONE
from fastml._core.runtime.long_calls import argsort, sort_in_place
from fastml._kernels.ranking import split_by, sweep
from fastml.metrics._inputs import read_array, read_classes, read_scores, read_weights
from fastml.metrics._precision_recall import f_terms


class Ranked(NamedTuple):
    """The scores of one class in rising order, and their weights, none of them zero."""

    scores: Array
    weights: Array | None


class Curve(NamedTuple):
    """The distinct scores in falling order, and the weight of each class at or above them."""

    thresholds: Array
    hits: Array
    false_alarms: Array


def sortable(scores: Array) -> Array:
    """The scores in a type that the kernels read, and that keeps distinct ones apart."""
    if _is_too_wide(scores):
        scores = np.unique(scores, return_inverse=True)[1]
    floats = np.float32 if scores.itemsize <= 4 else np.float64
    return np.require(scores, floats if scores.dtype.kind == "f" else np.int64, "A")


def _is_too_wide(scores: Array) -> bool:
    """Whether no kernel's type holds the scores, so that their ranks must stand in for them."""
    return scores.itemsize > 8 or (scores.dtype.kind == "u" and scores.max() >= 2**63)


def rank(scores: Array, weights: Array | None) -> Ranked:
    """Sort scores that are the caller's own contiguous copy."""
    if weights is None:
        sort_in_place(scores)
        return Ranked(scores, None)
    if not weights.all():
        scores, weights = scores[weights > 0], weights[weights > 0]
    order = argsort(scores)
    return Ranked(scores.take(order), weights.take(order))


def merge(positives: Ranked, negatives: Ranked) -> Curve:
    thresholds = np.empty(len(positives.scores) + len(negatives.scores), positives.scores.dtype)
    hits, false_alarms = sweep(*positives, *negatives, thresholds)
    return Curve(thresholds[: len(hits)], hits, false_alarms)


def trace(positive: Array, scores: Array, weights: Array | None) -> Curve:
    """The curve of `sortable` scores. Sorting each class apart spares carrying the labels along."""
    chosen = np.ascontiguousarray(positive).view(np.uint8)
    split_weights = (None, None) if weights is None else _split(weights, chosen)
    return merge(*map(rank, _split(scores, chosen), split_weights))


def _split(values: Array, chosen: Array) -> tuple[Array, Array]:
    out = np.empty(len(values), values.dtype)
    count = split_by(values, chosen, out)
    return out[:count], out[count:]


def _read_curve(y_true: Data, y_score: Data, pos_label: Any, sample_weight: Data) -> Curve:
    truth = read_classes(read_array(y_true, "y_true"), "y_true", "Pass the labels first.")
    classes, n_rows = truth.classes.tolist(), len(truth.keys)
    if pos_label is None:
        if not (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
            raise ValueError(
                f"y_true has the classes {truth.classes} and pos_label is not specified. Pass "
                "the positive class as pos_label."
            )
        pos_label = 1
    scores = read_scores(y_score, "y_score", n_rows)
    require_one_score(scores)
    positive = truth.codes() == (classes.index(pos_label) if pos_label in classes else -1)
    curve = trace(positive, sortable(scores), read_weights(sample_weight, n_rows))
    if _is_too_wide(scores):
        return curve._replace(thresholds=np.unique(scores)[curve.thresholds])
    return curve._replace(thresholds=curve.thresholds.astype(scores.dtype, copy=False))


def require_one_score(scores: Array) -> None:
    if scores.ndim != 1:
        raise ValueError(
            f"y_score must have one score for each row, but has shape {scores.shape}. Pass the "
            "positive class's column, such as predict_proba(X)[:, 1]."
        )


def precision_recall_curve(
    y_true: Data,
    y_score: Data,
    *,
    pos_label: Any = None,
    sample_weight: Data = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """The precision and recall of ``y_score >= threshold``, at every threshold.

    Parameters
    ----------
    y_true : array of shape (n,)
    y_score : array of shape (n,)
        Probabilities or decision values, higher for the positive class.
    pos_label : label, default=None
        The positive class. It may be left out if the labels are 0 and 1, or -1 and 1.
    sample_weight : array of shape (n,), default=None
    drop_intermediate : bool, default=False
        Leave out the points that have the same recall as both of their neighbours.

    Returns
    -------
    precision, recall : ndarray of shape (n_thresholds + 1,)
        The last point, of precision 1 and recall 0, has no threshold.
    thresholds : ndarray of shape (n_thresholds,)
        The distinct scores, rising.

    Examples
    --------
    >>> from fastml.metrics import precision_recall_curve
    >>> precision, recall, thresholds = precision_recall_curve([1, 0, 1], [0.2, 0.5, 0.9])
    >>> precision.round(2), recall
    (array([0.67, 0.5 , 1.  , 1.  ]), array([1. , 0.5, 0.5, 0. ]))
    """
    BOOLEAN.check(drop_intermediate, "drop_intermediate", "precision_recall_curve")
    curve = _read_curve(y_true, y_score, pos_label, sample_weight)
    thresholds, hits, false_alarms = (values[::-1] for values in curve)
    if drop_intermediate:
        kept = np.ones(len(hits), bool)
        kept[1:-1] = hits[:-2] != hits[2:]
        rows = kept.nonzero()[0]
        thresholds, hits, false_alarms = thresholds[rows], hits[rows], false_alarms[rows]
    precision, recall = np.empty((2, len(hits) + 1))
    precision[-1], recall[-1] = 1, 0
    np.divide(hits, np.add(hits, false_alarms, out=precision[:-1]), out=precision[:-1])
    if hits[0]:
        np.divide(hits, hits[0], out=recall[:-1])
    else:
        recall[:-1] = 1
        warnings.warn("No positive class found in y_true, so recall is taken as 1.", stacklevel=2)
    return precision, recall, thresholds


def best_threshold(
    y_true: Data,
    y_score: Data,
    *,
    min_precision: float | None = None,
    beta: float = 1.0,
    pos_label: Any = None,
    sample_weight: Data = None,
) -> float:
    """The threshold at which ``y_score >= threshold`` has the best F1, or the best recall.

    Choose it on rows that the model was not fitted to. Of equally good ones, the highest wins.

    Parameters
    ----------
    y_true, y_score, pos_label, sample_weight
        As for `precision_recall_curve`.
    min_precision : float, default=None
        If given, the aim is the best recall among the thresholds with at least this precision.
        It is an error if there are none.
    beta : float, default=1.0
        Without `min_precision`, the aim is the best F-beta: above 1, recall matters more.

    Returns
    -------
    float
        One of the scores.

    Examples
    --------
    >>> from fastml.metrics import best_threshold
    >>> y, scores = [0, 1, 1, 0, 1], [0.1, 0.3, 0.4, 0.6, 0.9]
    >>> best_threshold(y, scores), best_threshold(y, scores, min_precision=0.9)
    (0.3, 0.9)
    """
    (ZERO_TO_ONE | NONE).check(min_precision, "min_precision", "best_threshold")
    NOT_NEGATIVE.check(beta, "beta", "best_threshold")
    if min_precision is not None and beta != 1:
        raise ValueError("min_precision and beta set different aims. Pass only one of them.")
    thresholds, hits, false_alarms = _read_curve(y_true, y_score, pos_label, sample_weight)
    if not hits[-1]:
        raise ValueError("y_true has no positive row, so no threshold is best. Check pos_label.")
    predicted = np.add(hits, false_alarms, out=false_alarms)
    # Sums of weights round, which must not decide a tie. Counts are exact.
    nearly = 1 if sample_weight is None else 1 - 1e-11
    if min_precision is None:
        merit = np.divide(*f_terms(hits, predicted, hits[-1], float(beta)))
        reached = merit >= nearly * merit.max()
    else:
        precision, least = hits / predicted, nearly * float(min_precision)
        if (best := precision.max()) < least:
            raise ValueError(
                f"No threshold reaches a precision of {min_precision}. The most is {best:.6g}."
            )
        reached = precision >= least
        reached &= hits == hits[reached][-1]
    return thresholds[reached.argmax()].item()
