"""A hierarchy of clusters, as a dendrogram."""

from itertools import count
from typing import Any

import numpy as np
from scipy.cluster import hierarchy

from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import FINITE, NONE, check_parameters, integer
from fastml.plot._models import step_with
from fastml.plot._style import GREY, axes, colour, extent, ink, name_ticks, note

# SciPy draws by recursion.
_RULES = {"max_leaves": integer(2, 300), "cut": FINITE | NONE}


def _merges(model: Any) -> tuple[Array, Array, int]:
    """The two nodes and the height of each merge, and the number of clusters, or 0."""
    if isinstance(model, (np.ndarray, list)):
        Z = np.asarray(model, np.float64)
        if Z.ndim != 2 or Z.shape[1] != 4 or not len(Z):
            raise ValueError(f"A linkage matrix has 4 columns, and a row or more. Got {Z.shape}.")
        hierarchy.is_valid_linkage(Z, throw=True, name="Z")
        return Z[:, :2].astype(np.intp), Z[:, 2], 0
    model = step_with(model, "linkage_ children_", "a hierarchy or a linkage matrix").model
    if hasattr(model, "linkage_"):
        return _merges(model.linkage_)
    if not hasattr(model, "distances_") or len(model.children_) < model.n_leaves_ - 1:
        raise ValueError(
            "A dendrogram needs the height of every merge. Fit with compute_distances=True and "
            "compute_full_tree=True."
        )
    return model.children_, model.distances_, model.n_clusters_


def _top(children: Array, heights: Array, n_leaves: int) -> tuple[Array, Array]:
    """The last merges as a linkage matrix of their own, and the node that each leaf stands for."""
    last = children[1 - n_leaves :]
    nodes, renumbered = np.unique([*last.flat, 2 * len(children)], return_inverse=True)
    Z = np.column_stack([renumbered[:-1].reshape(-1, 2), heights[1 - n_leaves :], [2] * len(last)])
    return Z, nodes[:n_leaves]


def _sizes(children: Array) -> list[int]:
    sizes = [1] * (len(children) + 1)
    for left, right in zip(*children.T.tolist(), strict=True):
        sizes.append(sizes[left] + sizes[right])
    return sizes


def _colours(Z: Array, cut: float, above: Any) -> dict[int, Any]:
    """Each link's colour: one for each subtree under the cut, from left to right."""
    colours, fresh, n = {}, count(), len(Z) + 1
    waiting: list[tuple[int, Any]] = [(2 * n - 2, None)]
    while waiting:
        node, own = waiting.pop()
        if node >= n:
            left, right, height, _ = Z[node - n]
            own = own or (colour(next(fresh)) if height < cut else None)
            colours[node] = own or above
            waiting += (int(right), own), (int(left), own)
    return colours


def dendrogram(
    model: Any,
    *,
    labels: Data = None,
    max_leaves: int = 30,
    cut: float | None = None,
    ax: Any = None,
) -> Any:
    """Draw the last merges of a hierarchy, each at its height.

    Parameters
    ----------
    model : fitted hierarchy or pipeline, or array of shape (n - 1, 4)
        `AgglomerativeClustering` with ``compute_distances=True``, fastml's `BisectingKMeans`, or a
        result of `fastml.cluster.linkage`.
    labels : list of length n, optional
        The names of the rows, or for `BisectingKMeans` of the clusters. By default their numbers.
    max_leaves : int, default=30
        Earlier merges are folded into leaves, which show their sizes in brackets.
    cut : float, optional
        The height of a line under which each cluster has a colour. By default the model's own.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import cluster, plot
    >>> Z = cluster.linkage([[0], [1], [5], [9]], "single")
    >>> ax = plot.dendrogram(Z, labels=["ash", "elm", "oak", "yew"], max_leaves=3)
    >>> sorted(text.get_text() for text in ax.get_xticklabels())
    ['(2)', 'oak', 'yew']
    """
    check_parameters("dendrogram", locals(), _RULES)
    children, heights, n_clusters = _merges(model)
    n = len(children) + 1
    names = range(n) if labels is None else list(labels)
    if len(names) != n:
        raise ValueError(f"labels must have a name for each of {n} leaves. Got {len(names)}.")
    if cut is None and 1 < n_clusters < n:
        cut = heights[n - n_clusters - 1 : n - n_clusters + 1].mean()
    (Z, nodes), sizes = _top(children, heights, min(n, max_leaves)), _sizes(children)

    ax = axes(ax, "Leaf" if len(nodes) == n else "Leaf, or (number of leaves)", "Merge height")
    colours = _colours(Z, np.inf if cut is None else cut, GREY)
    # SciPy warns of an axis of no length, so merges that are all at 0 are drawn just above it.
    Z[-1, 2] = Z[-1, 2] or np.finfo(np.float32).eps
    drawn = hierarchy.dendrogram(Z, ax=ax, no_labels=True, link_color_func=colours.get)
    leaves = [names[node] if node < n else f"({sizes[node]:,})" for node in nodes[drawn["leaves"]]]
    size = min(9, 0.8 * extent(ax)[0] / len(leaves))
    name_ticks(ax.xaxis, range(5, 10 * len(leaves), 10), leaves, size=size)
    if cut is not None:
        ax.axhline(cut, color=ink(ax), linestyle="--", linewidth=1)
    folded = f"last {len(Z)} of {n - 1:,} merges" if len(nodes) < n else ""
    note(ax, folded, "" if cut is None else f"cut at {cut:.3g}")
    return ax
