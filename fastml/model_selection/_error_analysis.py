"""Looking at the rows that a model gets wrong."""

from typing import Any

import numpy as np

from fastml._core import predictions, rules
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import code_labels
from fastml._core.inputs.rows import take
from fastml._core.ranking import top_places
from fastml.model_selection._conditions import feature_conditions
from fastml.model_selection._measures import absolute_errors, mistakes, predict_like
from fastml.model_selection._results import Confusion, ErrorAnalysis, Mistake
from fastml.model_selection._rows import read_pairs
from fastml.model_selection._slices import Search
from fastml.model_selection._tags import tag_conditions

_RULES = {
    "tags": rules.NONE | rules.ARRAY,
    "features": rules.BOOLEAN,
    "top": rules.integer(1),
    "significance": rules.FRACTION,
}


def error_analysis(
    model: Any,
    X: Data,
    y: Data,
    *,
    tags: Data = None,
    features: bool = True,
    top: int = 5,
    significance: float = 0.01,
) -> ErrorAnalysis:
    """Find a model's worst mistakes, the classes that it confuses, and where its errors gather.

    A slice is reported only if its error is at least 1.25 times that of the other rows, and more
    than chance explains among all the slices tried.

    Parameters
    ----------
    model : fitted classifier, regressor, pipeline or nn.Sequential
    X, y : array, sparse matrix or frame
        Rows that it was not fitted to, usually the validation rows.
    tags : list, array, dict or frame, optional
        What you know of each row: a label, or a set of labels. A dict or frame may hold several
        such columns, masks, or measurements, which are cut into ranges.
    features : bool, default=True
        Whether to slice by the ranges, categories and missing values of X's columns.
    top : int, default=5
        The length of each list. Tags and features may each give this many slices.
    significance : float, default=0.01
        The most chance of reporting any slice if the errors have nothing to do with any.

    Returns
    -------
    ErrorAnalysis

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.model_selection import error_analysis
    >>> X = np.arange(200)[:, None] % 10
    >>> model = LinearRegression().fit([[0], [1]], [0, 1])
    >>> found = error_analysis(model, X, np.minimum(X[:, 0], 7))
    >>> found.slices[0].name, len(found.slices[0].rows)
    ('x0 > 7', 40)
    """
    rules.check_parameters("error_analysis", locals(), _RULES)
    (data,) = read_pairs(data=(X, y))
    classifies, actual = predictions.classifies(model), predictions.read_targets(model, y)
    labels, measured = ([], []) if tags is None else tag_conditions(tags, data.n_rows)
    predicted = predict_like(actual, model, X)
    errors = mistakes(actual, predicted) if classifies else _beyond_rounding(actual, predicted)

    wrong = np.flatnonzero(errors)
    sizes = errors[wrong]
    if classifies and len(wrong):
        sizes = _confidence(model, take(X, wrong), actual[wrong], predicted[wrong])
    places = top_places(sizes, top)
    rows = wrong[places]
    worst = (column.tolist() for column in (rows, actual[rows], predicted[rows], sizes[places]))
    confused = classifies and actual.ndim == 1 and len(wrong)

    by_tag = Search(labels, errors, classifies)
    by_range = Search(measured + (feature_conditions(X) if features else []), errors, classifies)
    n_tried = by_tag.n_tried + by_range.n_tried
    slices = by_tag.each_alone(top, n_tried, significance)
    slices += by_range.in_turn(top, n_tried, significance)
    return ErrorAnalysis(
        metric="error rate" if classifies else "mean absolute error",
        errors=errors,
        worst=tuple(map(Mistake, *worst)),
        confusions=_confusions(actual, predicted, wrong, top) if confused else (),
        slices=tuple(sorted(slices, key=lambda part: part.p_value)),
        n_slices_tried=n_tried,
        tags=tuple(by_tag.largest(top, n_tried)),
    )


def _beyond_rounding(actual: Array, predicted: Array) -> Array:
    """The absolute errors. Rounding grows with the values, and would pass for a pattern."""
    errors = absolute_errors(actual, predicted)
    if not np.isfinite(errors).all():
        row = np.isfinite(errors).argmin()
        raise ValueError(f"The model predicts NaN or infinity, first for row {row}. Refit it.")
    precision = np.finfo(predicted.dtype if predicted.dtype.kind == "f" else np.float64).eps
    return errors if errors.max() > 16 * precision * np.abs(actual).max() else 0 * errors


def _confidence(model: Any, X: Data, actual: Array, predicted: Array) -> Array:
    """For wrong rows: the top probability, or else the margin, or the share of wrong outputs."""
    if actual.ndim > 1:
        return (actual != predicted).mean(axis=1)
    if (answer := predictions.probabilities(model, X)) is not None:
        return answer[1].max(axis=1)
    if not hasattr(model, "decision_function"):
        return np.ones(len(actual))
    scores = np.asarray(model.decision_function(X))
    return np.abs(scores) if scores.ndim == 1 else np.diff(np.sort(scores)[:, -2:])[:, 0]


def _confusions(actual: Array, predicted: Array, wrong: Array, top: int) -> tuple[Confusion, ...]:
    truth, guess = code_labels(actual), code_labels(predicted[wrong])
    codes, width = truth.codes(), len(guess.classes)
    # Only the pairs that occur are counted, as a matrix of many classes would not fit.
    pairs, counts = np.unique(codes[wrong] * np.int64(width) + guess.codes(), return_counts=True)
    chosen = top_places(counts, top)
    (left, right), counts = np.divmod(pairs[chosen], width), counts[chosen]
    columns = truth.classes[left], guess.classes[right], counts, counts / np.bincount(codes)[left]
    return tuple(map(Confusion, *(column.tolist() for column in columns)))
