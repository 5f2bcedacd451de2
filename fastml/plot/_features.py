"""Which features and directions matter."""

from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data, as_doubles
from fastml._core.inputs.labels import code_labels, is_continuous
from fastml._core.inputs.rows import count_rows, take
from fastml._core.ranking import top_places
from fastml._core.rules import integer
from fastml.plot._models import Step, step_with
from fastml.plot._points import dots, one_per_row, sample, scatter
from fastml.plot._style import (
    BLUE,
    ORANGE,
    axes,
    extent,
    ink,
    legend,
    name_ticks,
    note,
    short,
    whole_ticks,
)
from fastml.plot._table import column_names, positions

# Bars become too thin to see.
_MOST_BARS = 60
# More distinct numbers than this are taken for a quantity.
_MOST_CLASSES = 50


def _pca(model: Any) -> Step:
    return step_with(model, "explained_variance_ratio_", "a PCA", anywhere=True)


def pca_variance(model: Any, *, ax: Any = None) -> Any:
    """Draw the share of the variance that each component explains, and their running total.

    Parameters
    ----------
    model : fitted PCA, or a pipeline that has one at any step
        Anything with ``explained_variance_ratio_`` will do.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import decomposition, plot
    >>> model = decomposition.PCA().fit([[-3, 0], [3, 0], [0, -1], [0, 1]])
    >>> plot.pca_variance(model).lines[0].get_ydata().round().tolist()
    [90.0, 100.0]
    """
    shares = 100 * _pca(model).model.explained_variance_ratio_
    numbers, few = np.arange(1, len(shares) + 1), len(shares) <= _MOST_BARS

    ax = axes(ax, "Principal component", "Variance explained (%)")
    if few:
        ax.bar(numbers, shares, color=BLUE, label="Each component")
    else:
        ax.stairs(shares, [0.5, *numbers + 0.5], fill=True, color=BLUE, label="Each component")
    line = "o-" if few else "-"
    ax.plot(numbers, shares.cumsum(), line, color=ORANGE, markersize=4, label="Running total")
    ax.set(xlim=(0.4, len(shares) + 0.6), ylim=(0, 104))
    ax.set_axisbelow(True)
    ax.grid(axis="y", alpha=0.4)
    whole_ticks(ax.xaxis)
    legend(ax)
    return ax


def _is_quantity(y: Data) -> bool:
    values = np.asarray(y[:1] if hasattr(y, "dtype") else y)
    if values.dtype.kind not in "fiu" or "categor" in str(getattr(y, "dtype", "")):
        return False
    if np.isnan(y := np.asarray(y, np.float64)).any():
        return True
    distinct = code_labels(y).classes
    return is_continuous(distinct) or len(distinct) > _MOST_CLASSES


def pca_projection(
    model: Any, X: Data, y: Data = None, *, components: Any = (0, 1), ax: Any = None
) -> Any:
    """Draw the rows on two principal components.

    Parameters
    ----------
    model : fitted PCA, or a pipeline that has one at any step
    X : array, sparse matrix or frame of shape (n, d)
    y : array of shape (n,), optional
        Classes, or a quantity, to colour the rows by. Numbers are a quantity if some are
        fractional or missing, or more than 50 are distinct.
    components : pair of int, default=(0, 1)
        Their positions in ``components_``. The axes count from 1.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import decomposition, plot
    >>> X = [[-3, 0], [3, 0], [0, -1], [0, 1]]
    >>> plot.pca_projection(decomposition.PCA().fit(X), X, list("aabb")).get_xlabel()
    'Component 1 (90.0% of variance)'
    """
    step, n_rows = _pca(model), count_rows(X)
    shares = step.model.explained_variance_ratio_
    pair = positions(components, list(range(len(shares))), "components")
    title = getattr(y, "name", None) or None
    is_quantity = y is not None and _is_quantity(y := one_per_row(y, n_rows))
    drawn = sample(n_rows, None if is_quantity else y)
    points = np.asarray(step.model.transform(step.inputs(take(X, drawn.rows))))[:, pair]

    ax = axes(ax, *(f"Component {i + 1} ({shares[i]:.1%} of variance)" for i in pair))
    if is_quantity:
        values, style = np.asarray(y, np.float64)[drawn.rows], dots(len(points))
        shaded = ax.scatter(*points.T, c=values, cmap="viridis", plotnonfinite=True, **style)
        axes(ax.figure.colorbar(shaded, ax=ax).ax, "", title or "y")
    else:
        scatter(ax, points, drawn.codes, drawn.groups)
        legend(ax, title, beside=True)
    note(ax, drawn.remark)
    return ax


def _importances(model: Any) -> tuple[str, Array, Array | None, Any]:
    """What is measured, each feature's measure, its spread if known, and the names if known."""
    if hasattr(model, "importances_mean"):
        return "Fall in score when shuffled", model.importances_mean, model.importances_std, None
    need = "feature_importances_ or coef_, or the result of permutation_importance"
    step = step_with(model, "feature_importances_ coef_", need)
    if hasattr(step.model, "feature_importances_"):
        return "Importance", step.model.feature_importances_, None, step.input_names()
    weights = np.atleast_2d(as_doubles(step.model.coef_))
    if len(weights) == 1:
        classes = getattr(step.model, "classes_", [])
        towards = f", towards {short(classes[1], 24)}" if len(classes) == 2 else ""
        return f"Coefficient{towards}", weights[0], None, step.input_names()
    return "Mean absolute coefficient", np.abs(weights).mean(axis=0), None, step.input_names()


def importances(
    model: Any, *, feature_names: Data = None, max_features: int = 20, ax: Any = None
) -> Any:
    """Draw a bar for each of the most important features, the largest first.

    Parameters
    ----------
    model : fitted model or pipeline, or result of ``sklearn.inspection.permutation_importance``
        A model's ``feature_importances_`` are drawn, or its ``coef_``, whose sizes can be compared
        only if the columns have one scale.
    feature_names : list, optional
        By default those that the model saw, traced through a pipeline's steps.
    max_features : int, default=20
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import plot, tree
    >>> model = tree.DecisionTreeClassifier().fit([[1, 0], [1, 5]], [0, 1])
    >>> ax = plot.importances(model, feature_names=["age", "income"])
    >>> [text.get_text() for text in ax.get_yticklabels()]
    ['income', 'age']
    """
    integer(1).check(max_features, "max_features", "importances")
    measure, values, spreads, known = _importances(model)
    names = column_names(known if feature_names is None else feature_names, len(values))
    if len(names) != len(values):
        raise ValueError(f"feature_names must have {len(values)} names. Got {len(names)}.")
    merits = np.abs(values) if measure.startswith("Coefficient") else values
    top = top_places(merits, max_features)

    ax = axes(ax, measure, "Feature")
    errors = None if spreads is None else spreads[top]
    colours = np.where(values[top] < 0, ORANGE, BLUE)
    ax.barh(range(len(top)), values[top], xerr=errors, color=colours, ecolor=ink(ax))
    ax.axvline(0, color=ink(ax), linewidth=0.8)
    ax.set_ylim(len(top) - 0.4, -0.6)
    size = min(10, 0.85 * extent(ax)[1] / len(top))
    name_ticks(ax.yaxis, range(len(top)), [names[i] for i in top], 32, size=size)
    if len(top) < len(values):
        note(ax, f"The top {len(top)} of {len(values):,} features")
    return ax
