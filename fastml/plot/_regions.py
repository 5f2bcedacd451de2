"""What a model says across a plane: its classes, or how unusual it finds each place."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.inspection import DecisionBoundaryDisplay

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import is_continuous
from fastml.plot._models import last_step, predicted_classes, step_with, true_classes
from fastml.plot._points import dots, sample, scatter
from fastml.plot._style import BLUE, GREY, VERMILION, axes, colour, ink, legend, note
from fastml.plot._table import Plane, Table


def decision_boundary(
    model: Any, X: Data, y: Data = None, *, features: Any = None, ax: Any = None
) -> Any:
    """Shade the region of each predicted class over two features, and draw the rows.

    Parameters
    ----------
    model : fitted classifier, clusterer, network or pipeline
    X : array, sparse matrix or frame of shape (n, d)
        Columns that are not drawn are held at their median, or their commonest category.
    y : array of shape (n,), optional
        The rows' true classes. By default they are drawn as the model predicts them.
    features : pair of names or positions, optional
        By default the first two numeric columns.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import plot, svm
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"]
    >>> plot.decision_boundary(svm.SVC().fit(X, y), X, y).get_xlabel()
    'x0'
    """
    last_step(model)
    table = Table(X)
    drawn = sample(table.n_rows, true_classes(model, y))
    plane = Plane(table.take(drawn.rows), features)
    predict = partial(predicted_classes, model)
    found, regions = np.unique(plane.evaluate(predict), return_inverse=True)
    if is_continuous(found):
        raise TypeError("This plot needs a model that predicts classes, not a regressor.")
    labels = predict(plane.table.X) if y is None else np.array(drawn.groups, object)[drawn.codes]
    # True classes may be of a kind that does not sort with the predicted ones.
    classes = sorted({*labels.tolist(), *found.tolist()}, key=lambda c: (isinstance(c, str), c))
    code_of = {label: code for code, label in enumerate(classes)}

    ax = axes(ax, *plane.names)
    _shade(ax, plane, regions, [colour(code_of[label]) for label in found.tolist()])
    scatter(ax, plane.points, np.array([code_of[label] for label in labels.tolist()]), classes)
    legend(ax, "Predicted class" if y is None else "Class", beside=True)
    plane.limit(ax)
    note(ax, drawn.remark, plane.remark)
    return ax


def _shade(ax: Any, plane: Plane, regions: Array, colours: list[str]) -> None:
    """Fill and outline the regions, as colours repeat among many classes."""
    from matplotlib.colors import ListedColormap

    count, (xx0, xx1) = len(colours), plane.grid
    # Told of two classes, it takes any colour map. Its keyword for more differs between releases.
    display = DecisionBoundaryDisplay(xx0=xx0, xx1=xx1, n_classes=2, response=regions)
    look = {"alpha": 0.25, "zorder": 0, "rasterized": True, "cmap": ListedColormap(colours)}
    display.plot("pcolormesh", ax=ax, vmin=-0.5, vmax=count - 0.5, **look)
    for code in range(count - 1):
        ax.contour(xx0, xx1, regions == code, [0.5], colors=[ink(ax)], linewidths=0.6, zorder=0.5)


def anomaly_contours(model: Any, X: Data, *, features: Any = None, ax: Any = None) -> Any:
    """Draw a detector's score over two features, its threshold, and the rows that it flags.

    Parameters
    ----------
    model : fitted outlier detector or pipeline
        One with ``score_samples`` and ``decision_function``, such as `GaussianAnomalyDetector`.
    X : array, sparse matrix or frame of shape (n, d)
        Columns that are not drawn are held at their median, or their commonest category. Rows are
        judged on all their columns, so with more than two an anomaly may lie inside the threshold.
    features : pair of names or positions, optional
        By default the first two numeric columns.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import anomaly, plot
    >>> X = [[1, 10], [3, 10], [1, 30], [3, 30]]
    >>> detector = anomaly.GaussianAnomalyDetector(epsilon=1e-4).fit(X)
    >>> plot.anomaly_contours(detector, [*X, [9, 20]]).get_legend_handles_labels()[1]
    ['Normal', 'Anomaly', 'Threshold']
    """
    need = "an outlier detector that can score new rows"
    offset = float(np.squeeze(step_with(model, "offset_", need).model.offset_))
    step_with(model, "score_samples", need)
    table = Table(X)
    flagged = predicted_classes(model, table.X) == -1
    drawn = sample(table.n_rows, flagged)
    plane, flagged = Plane(table.take(drawn.rows), features), flagged[drawn.rows]
    scores = np.ma.masked_invalid(plane.evaluate(model.score_samples))

    ax = axes(ax, *plane.names)
    # Quantiles, because a log density falls so fast that even steps would all be far from the rows.
    levels = np.unique(np.quantile(scores.compressed(), [0.1, 0.3, 0.5, 0.7, 0.85, 0.95]))
    if len(levels) > 1:
        lines = ax.contour(*plane.grid, scores, levels, colors=GREY, linewidths=0.7, linestyles="-")
        longest = [max(pieces, key=len) for pieces in lines.allsegs if pieces]
        places = [piece[len(piece) // 2] for piece in longest if len(piece)]
        ax.clabel(lines, fmt="%.3g", fontsize="x-small", colors=[ink(ax)], manual=places)
    style = dots(len(flagged))
    ax.scatter(*plane.points[~flagged].T, color=BLUE, label="Normal", **style)
    ax.scatter(*plane.points[flagged].T, color=VERMILION, marker="X", s=45, lw=0, label="Anomaly")
    if scores.min() < offset < scores.max():
        ax.contour(*plane.grid, scores, [offset], colors=[ink(ax)], linestyles="--")
        ax.plot([], [], "--", color=ink(ax), label="Threshold")
    legend(ax, beside=True)
    plane.limit(ax)
    note(ax, "Contours of score_samples", drawn.remark, plane.remark)
    return ax
