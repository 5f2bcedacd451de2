"""How a classifier's answers compare with the truth."""

from typing import Any

import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay, PrecisionRecallDisplay

from fastml import metrics
from fastml._core.drawing import pyplot
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import code_labels, label_array
from fastml._core.ranking import top_places
from fastml._core.rules import FINITE, NONE, check_parameters, integer, one_of
from fastml.metrics._agreement import divisors
from fastml.plot._models import class_scores, last_step, predicted_classes, true_classes
from fastml.plot._points import one_per_row
from fastml.plot._style import (
    GREY,
    axes,
    entry,
    extent,
    legend,
    mark,
    name_ticks,
    next_line_style,
    note,
    short,
    write_in_cells,
)

_SHARES = {
    "true": "Share of the true class",
    "pred": "Share of the predicted class",
    "all": "Share of all rows",
}
_MATRIX_RULES = {"normalize": NONE | one_of(*_SHARES), "max_classes": integer(2)}


def precision_recall(
    model: Any,
    X: Data,
    y: Data,
    *,
    threshold: float | None = None,
    pos_label: Any = None,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw precision against recall, and ring the point that a threshold gives.

    Parameters
    ----------
    model : fitted classifier, outlier detector, network or pipeline
        Rows are ranked by ``predict_proba``, or failing that by ``decision_function``.
    X : array, sparse matrix or frame of shape (n, d)
    y : array of shape (n,)
    threshold : float, optional
        Rows that score at least this are called positive. By default the one with the best F1.
    pos_label : label, optional
        The class to find among the rest. By default the second of two. For an outlier detector it
        is the anomalies, marked as -1 among -1 and 1, or as 1 among 0 and 1.
    label : str, optional
        The curve's name in the legend.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import linear_model, plot
    >>> X, y = [[1], [2], [3], [4]], [0, 1, 0, 1]
    >>> model = linear_model.LogisticRegression().fit(X, y)
    >>> plot.precision_recall(model, X, y, threshold=0.5).get_legend_handles_labels()[1]
    ['Average precision 0.83', 'Threshold 0.5: precision 0.50, recall 0.50']
    """
    (FINITE | NONE).check(threshold, "threshold", "precision_recall")
    pos_label, positive, scores = _one_against_the_rest(model, X, y, pos_label)
    precision, recall, cuts = metrics.precision_recall_curve(positive, scores)
    if threshold is None:
        threshold = metrics.best_threshold(positive, scores)
    average = -np.sum(np.diff(recall) * precision[:-1])

    ax = axes(ax, "Recall", "Precision")
    name = "Average precision" if label is None else f"{short(label, 20)}: average precision"
    style = {"label": entry(f"{name} {average:.2f}"), **next_line_style(ax)}
    PrecisionRecallDisplay(precision, recall).plot(ax, curve_kwargs=style)
    ax.axhline(positive.mean(), color=GREY, linestyle=":", linewidth=1)
    at = cuts.searchsorted(threshold)
    reached = f"precision {precision[at]:.2f}, recall {recall[at]:.2f}"
    mark(ax, recall[at], precision[at], f"Threshold {threshold:.3g}: {reached}")
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="auto")
    legend(ax, loc="lower left" if average > 0.5 else "upper right")
    note(ax, f"Positive class: {short(pos_label)}", "dotted line: guessing")
    return ax


def _one_against_the_rest(model: Any, X: Data, y: Data, wanted: Any) -> tuple[Any, Array, Array]:
    """The positive class, which rows are of it, and their scores for it."""
    detects = hasattr(last_step(model).model, "offset_") and not hasattr(model, "classes_")
    classes, scores = class_scores(model, X)
    truth = code_labels(one_per_row(true_classes(model, y), len(scores)))
    present = truth.classes.tolist()
    if detects:
        classes = [-1, 1] if -1 in present else [1, 0]
    if wanted is None and len(classes) == 2:
        wanted = classes[0 if detects else 1]
    if wanted not in classes:
        raise ValueError(f"pos_label must be one of the classes {classes[:20]}. Got {wanted!r}.")
    if wanted not in present:
        raise ValueError(f"y has no row of the positive class, {wanted!r}.")
    return wanted, truth.codes() == present.index(wanted), scores[:, classes.index(wanted)]


def confusion_matrix(
    model: Any,
    X: Data = None,
    y: Data = None,
    *,
    normalize: str | None = None,
    class_names: Data = None,
    max_classes: int = 20,
    ax: Any = None,
) -> Any:
    """Draw how often each true class is predicted as each class.

    Parameters
    ----------
    model : fitted classifier, network or pipeline, or array of shape (k, k)
        An array is a result of `fastml.metrics.confusion_matrix`, and needs no `X` or `y`.
    X : array, sparse matrix or frame of shape (n, d)
    y : array of shape (n,)
    normalize : "true", "pred" or "all", optional
        Show shares of each row, of each column or of the whole, not counts.
    class_names : list of length k, optional
        For the classes that are true or predicted, in sorted order.
    max_classes : int, default=20
        Of more classes than this, those in the most mistakes are shown.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import plot
    >>> ax = plot.confusion_matrix([[8, 2], [1, 9]], class_names=["ham", "spam"], normalize="true")
    >>> [text.get_text() for text in ax.texts]
    ['0.80', '0.20', '0.10', '0.90']
    """
    check_parameters("confusion_matrix", locals(), _MATRIX_RULES)
    pyplot()
    counts, names = _confusions(model, X, y)
    if class_names is not None and len(names := list(class_names)) != len(counts):
        raise ValueError(f"class_names must have {len(counts)} names. Got {len(names)}.")
    values, unit = counts, "Rows"
    if normalize is not None:
        values, unit = counts / divisors(counts, normalize), _SHARES[normalize]
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(top_places(mistakes.astype(float), max_classes))
    values = values[np.ix_(kept, kept)]

    ax = axes(ax, "", "")
    _draw_cells(ax, values, [names[i] for i in kept], unit)
    if len(kept) < len(counts):
        note(ax, f"The {len(kept)} most confused of {len(counts):,} classes")
    return ax


def _draw_cells(ax: Any, values: Array, names: list[Any], unit: str) -> None:
    from matplotlib.colors import PowerNorm

    # The square root keeps a few mistakes visible beside a heavy diagonal.
    shading = PowerNorm(0.5, 0, values.max() or 1)
    display = ConfusionMatrixDisplay(values).plot(
        ax=ax, cmap="Blues", colorbar=False, include_values=False, im_kw={"norm": shading}
    )
    ax.figure.colorbar(display.im_, cax=ax.inset_axes((1.04, 0, 0.04, 1)), label=unit)
    for axis in ax.xaxis, ax.yaxis:
        name_ticks(axis, range(len(names)), names, size="small")
    # The names will take some of the room, at about 4 points a letter.
    room = 0.9 * min(extent(ax)) - 4 * max(len(text.get_text()) for text in ax.get_yticklabels())
    form = ",.0f" if unit == "Rows" and not (values % 1).any() else ".2f"
    texts = np.array([[format(value, form) for value in row] for row in values])
    shown = (values != 0) | (len(values) <= 5)
    write_in_cells(ax, display.im_, np.where(shown, texts, ""), room / len(values))


def _confusions(model: Any, X: Data, y: Data) -> tuple[Array, list[Any]]:
    if not hasattr(model, "predict"):
        counts = np.asarray(model)
        if counts.dtype.kind in "fiu" and counts.ndim == 2 and 0 < len(counts) == counts.shape[1]:
            return counts, list(range(len(counts)))
    if X is None or y is None:
        raise TypeError("confusion_matrix needs a classifier with X and y, or a square matrix.")
    predicted = predicted_classes(model, X)
    truth = label_array(one_per_row(true_classes(model, y), len(predicted)))
    counts = metrics.confusion_matrix(truth, predicted)
    return counts, np.union1d(code_labels(truth).classes, code_labels(predicted).classes).tolist()
