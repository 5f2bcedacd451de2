"""Clusters, their number, and a mixture's components."""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.drawing import AS_TEXT
from fastml._core.inputs.arrays import Array, Data, as_doubles, as_matrix
from fastml._core.inputs.rows import count_rows, take
from fastml.decomposition import PCA
from fastml.plot._models import Step, predicted_classes, step_with
from fastml.plot._points import Sample, dots, sample, scatter
from fastml.plot._style import (
    BLUE,
    GREY,
    MOST_IN_LEGEND,
    axes,
    colour,
    ink,
    legend,
    mark,
    note,
    whole_ticks,
)
from fastml.plot._table import column_names, positions

_SCORE_NAMES = {
    "aic": "AIC",
    "bic": "BIC",
    "elbow": "Inertia",
    "penalty": "Inertia plus penalty",
    "silhouette": "Mean silhouette",
}


class _View(NamedTuple):
    """Two directions in the space that a model sees, and the place from which they are measured."""

    names: list[str]
    directions: Array
    origin: Any

    def of(self, rows: Data) -> Array:
        return rows @ self.directions.T - self.origin


def _view(step: Step, rows: Data, features: Any) -> _View:
    """Two features, or if none are chosen among more than two, the rows' principal axes."""
    width = rows.shape[1]
    if features is None and width > 2 and rows.shape[0] > 2:
        pca = PCA(2, random_state=0).fit(rows)
        names = ["Principal component 1", "Principal component 2"]
        return _View(names, pca.components_, pca.components_ @ pca.mean_)
    names = column_names(step.input_names(), width)
    pair = positions((0, 1) if features is None else features, names)
    suffix = " (transformed)" if step.before else ""
    return _View([f"{names[i]}{suffix}" for i in pair], np.equal.outer(pair, range(width)) * 1.0, 0)


def _members(step: Step, model: Any, X: Data) -> tuple[Sample, Data]:
    """A sample of the rows by cluster, and those rows as the last step sees them."""
    n_rows = count_rows(X)
    if hasattr(step.model, "predict"):
        labels = predicted_classes(model, X)
    elif len(labels := step.model.labels_) != n_rows:
        raise ValueError(
            f"{type(step.model).__name__} labels only the {len(labels)} rows that it was fitted "
            f"to, so pass those. X has {n_rows}."
        )
    drawn = sample(n_rows, labels)
    return drawn, as_matrix(step.inputs(take(X, drawn.rows)))


def _draw_members(ax: Any, points: Array, drawn: Sample, count: int) -> None:
    """A cluster's look follows its number, whichever others have rows. Number -1 is noise."""
    labels = np.array(drawn.groups)[drawn.codes]
    kept = labels >= 0
    scatter(ax, points[kept], labels[kept], range(max(count, labels.max() + 1)))
    if not kept.all():
        size = dots(len(points))["s"]
        ax.scatter(*points[~kept].T, s=size, color=GREY, marker="x", lw=0.8, label="Noise")


def _number(ax: Any, centres: Array) -> None:
    """Each centre as its number in a disc, or as a dot where there are too many to read."""
    ax.scatter(*centres.T, s=12, color=ink(ax), zorder=3)
    disc = {"boxstyle": "circle,pad=0.2", "facecolor": ax.get_facecolor(), "edgecolor": ink(ax)}
    size = "small" if len(centres) <= MOST_IN_LEGEND else "xx-small"
    for number, centre in enumerate(centres if len(centres) <= 60 else ()):
        ax.text(*centre, str(number), ha="center", va="center", size=size, bbox=disc, **AS_TEXT)


def clusters(model: Any, X: Data, *, features: Any = None, ax: Any = None) -> Any:
    """Draw the rows by cluster, with the centres and the noise if the model has them.

    Parameters
    ----------
    model : fitted clusterer, mixture or pipeline
        A pipeline is drawn in the space that its last step sees.
    X : array, sparse matrix or frame of shape (n, d)
        For a model with no ``predict``, the rows that it was fitted to.
    features : pair of names or positions, optional
        By default, more than two columns are projected on their first two principal components.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import cluster, plot
    >>> X = [[0, 0], [0, 1], [5, 5], [5, 6], [9, 0]]
    >>> plot.clusters(cluster.DBSCAN(2, min_samples=2).fit(X), X).get_legend_handles_labels()[1]
    ['0', '1', 'Noise']
    """
    step = step_with(model, "labels_ cluster_centers_ means_", "a clusterer or a mixture")
    drawn, rows = _members(step, model, X)
    view = _view(step, rows, features)
    centres = getattr(step.model, "cluster_centers_", getattr(step.model, "means_", None))

    ax = axes(ax, *view.names)
    _draw_members(ax, view.of(rows), drawn, 0)
    if centres is not None:
        _number(ax, view.of(as_doubles(centres)))
    legend(ax, "Cluster", beside=True)
    note(ax, drawn.remark)
    return ax


def _covariances(mixture: Any, directions: Array) -> Array:
    """Each component's 2 x 2 covariance along two directions."""
    spread, count = np.asarray(mixture.covariances_, np.float64), len(mixture.means_)
    if mixture.covariance_type in ("full", "tied"):
        return np.broadcast_to(directions @ spread @ directions.T, (count, 2, 2))
    return (directions * spread.reshape(count, 1, -1)) @ directions.T


def mixture_ellipses(model: Any, X: Data = None, *, features: Any = None, ax: Any = None) -> Any:
    """Draw each Gaussian's ellipses at one and two standard deviations, over its rows.

    Parameters
    ----------
    model : fitted Gaussian mixture or pipeline
        Of any covariance type. A pipeline is drawn in the space that its last step sees.
    X : array, sparse matrix or frame of shape (n, d), optional
    features : pair of names or positions, optional
        By default, more than two columns are projected on the first two principal components of
        `X`, or without it of the means.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import mixture, plot
    >>> model = mixture.GaussianMixture().fit([[-3, 0], [3, 0], [0, -1], [0, 1]])
    >>> inner, outer = plot.mixture_ellipses(model).patches
    >>> round(float(inner.width / inner.height), 3)
    3.0
    """
    step = step_with(model, "covariances_", "a Gaussian mixture")
    means = step.model.means_
    drawn, rows = (None, means) if X is None else _members(step, model, X)
    view = _view(step, rows, features)
    centres = view.of(means)

    ax = axes(ax, *view.names)
    from matplotlib.patches import Ellipse

    if drawn is not None:
        _draw_members(ax, view.of(rows), drawn, len(means))
    for number, covariance in enumerate(_covariances(step.model, view.directions)):
        variances, (across, up) = np.linalg.eigh(covariance)
        height, width = 2 * np.sqrt(np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(up[1], across[1]))
        look = {"angle": angle, "edgecolor": ink(ax), "facecolor": (colour(number), 0.15)}
        for reach, dash in (1, "-"), (2, "--"):
            shape = centres[number], reach * width, reach * height
            ax.add_patch(Ellipse(*shape, linestyle=dash, linewidth=0.9, zorder=2.5, **look))
    _number(ax, centres)
    legend(ax, "Component", beside=True)
    note(ax, "Ellipses at 1 and 2 standard deviations", drawn.remark if drawn else "")
    return ax


def elbow(selection: Any, *, ax: Any = None) -> Any:
    """Draw the score of each number of clusters, and ring the chosen one.

    Parameters
    ----------
    selection : result of `fastml.cluster.select_k`
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import cluster, plot
    >>> X = [[start + step] for start in (0, 50, 90) for step in range(6)]
    >>> plot.elbow(cluster.select_k(X, range(1, 6), method="elbow", random_state=0)).get_ylabel()
    'Inertia'
    """
    if not hasattr(selection, "ks"):
        raise TypeError(f"elbow needs the result of select_k. Got {type(selection).__name__}.")
    k, _, ks, scores, method = selection

    ax = axes(ax, "Number of clusters", _SCORE_NAMES[method])
    ax.plot(ks, scores, "o-", color=BLUE, markersize=4)
    mark(ax, k, scores[ks.searchsorted(k)], f"Chosen: {k}")
    whole_ticks(ax.xaxis)
    legend(ax)
    return ax
