"""A tree drawn with Matplotlib."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.drawing import AS_TEXT, pyplot
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import NONE, POSITIVE, check_parameters
from fastml.tree._captions import BOX_RULES, TRUNCATED_COLOUR, Boxes, NamedTree

_RULES = {**BOX_RULES, "fontsize": NONE | POSITIVE}
# Text is measured at this size, and scaled to fit, but not beyond the largest.
_TRIAL_SIZE, _LARGEST_SIZE = 20, 24
# Around a box's text, in font sizes: its padding, and half the gap to the boxes beside and below.
_MARGINS = np.array([0.7, 1.6])


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Data = None,
    class_names: Data = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Data = None,
    show_missing: bool = False,
) -> list[Any]:
    """Draw a tree. A row goes left where a node's test is true.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree, of fastml's or scikit-learn's.
    max_depth : int, optional
        The depth of the last nodes shown. By default all are.
    feature_names : array-like of shape (n_features,), optional
        By default "x[0]", "x[1]" and so on.
    class_names : array-like of shape (n_classes,) or True, optional
        Show each node's leading class, by these names in the order of ``classes_``, or if True
        as "y[0]", "y[1]" and so on. For a classifier of one output.
    label : {"all", "root", "none"}, default="all"
        The nodes in which each figure is named.
    filled : bool, default=False
        Whether nodes are coloured: by their leading class, their value, or with several outputs
        their purity.
    impurity, node_ids : bool
        Whether to show these.
    proportion : bool, default=False
        Whether samples and classes are shown as shares.
    rounded : bool, default=False
        Whether boxes have round corners.
    precision : int, default=3
        Decimal places.
    ax : matplotlib.axes.Axes, optional
        Cleared first. By default the current axes.
    fontsize : float, optional
        By default the largest at which the boxes fit.
    fill_colors : list of Matplotlib colours, optional
        For `filled`: one for each class, or a single one for a regressor.
    show_missing : bool, default=False
        Whether "or missing" marks the tests that missing values and new categories pass.

    Returns
    -------
    list of matplotlib.text.Annotation
        The boxes, and the "True" and "False" below the root.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastml.tree import DecisionTreeClassifier, plot_tree
    >>> model = DecisionTreeClassifier().fit([[1], [2], [5]], [0, 0, 1])
    >>> plot_tree(model, ax=Figure().subplots())[0].get_text().splitlines()
    ['x[0] <= 3.5', 'gini = 0.444', 'samples = 3', 'value = [2, 1]']
    """
    check_parameters("plot_tree", locals(), _RULES)
    named = NamedTree(decision_tree, feature_names, class_names, "x[{}]")
    boxes = Boxes(
        named, label, impurity, node_ids, proportion, precision, show_missing, fill_colors
    )
    ax = pyplot().gca() if ax is None else ax
    ax.clear()
    ax.set_axis_off()
    visits = list(named.descend(max_depth))
    write = partial(ax.annotate, xycoords="axes fraction", **AS_TEXT)
    drawn = {}
    for node, _, depth in visits:
        shown = max_depth is None or depth <= max_depth
        colour = (boxes.colour(node) if shown else TRUNCATED_COLOUR) if filled else None
        drawn[node] = write(
            "\n".join(boxes.lines(node)) if shown else "(...)",
            (0.5, 0.5),
            ha="center",
            va="center",
            size=_TRIAL_SIZE,
            color="black" if filled else None,
            bbox={
                "boxstyle": "round" if rounded else "square",
                "facecolor": colour or ax.get_facecolor(),
            },
        )
    margins = 2 * _MARGINS * _TRIAL_SIZE * ax.figure.dpi / 72
    places, extent = _lay_out(
        visits, {node: box.get_window_extent().size + margins for node, box in drawn.items()}
    )
    fitting = _TRIAL_SIZE * np.min(ax.get_window_extent().size / extent)
    size = fontsize or float(np.clip(fitting, 1, _LARGEST_SIZE))
    annotations = []
    for node, parent, _ in visits:
        box = drawn[node]
        box.xy = places[node]
        box.set(position=box.xy, size=size)
        box.get_bbox_patch().set(linewidth=min(1, size / 8), edgecolor=box.get_color())
        annotations.append(box)
        if parent >= 0:
            _join(ax, drawn[parent], box, size)
        if parent == 0:
            text, side = ("True  ", "right") if named.left[0] == node else ("  False", "left")
            middle = (places[0] + places[node]) / 2
            annotations.append(write(text, middle, ha=side, va="bottom", size=size))
    return annotations


def _lay_out(
    visits: list[tuple[int, int, int]], sizes: dict[int, Array]
) -> tuple[dict[int, Array], Array]:
    """Each node's centre as fractions of the whole, and the whole's size, from the nodes' sizes.

    A parent is midway between its children, whose subtrees are as close as their outlines allow.
    """
    children: dict[int, list[int]] = {}
    for node, parent, _ in visits:
        children.setdefault(parent, []).append(node)
    # An outline is the least and the greatest offset from a subtree's root, on each level.
    outlines: dict[int, Array] = {}
    offsets = {0: 0.0}
    for node, _, _ in reversed(visits):
        outline = np.array([[-0.5, 0.5]]) * sizes[node][0]
        if node in children:
            left, right = (outlines.pop(child) for child in children[node])
            both = min(len(left), len(right))
            half = np.max(left[:both, 1] - right[:both, 0]) / 2
            offsets.update(zip(children[node], (-half, half), strict=True))
            left, right = left - half, right + half
            shared = np.column_stack([left[:both, 0], right[:both, 1]])
            outline = np.vstack([outline, shared, left[both:], right[both:]])
        outlines[node] = outline
    heights = np.zeros(len(outlines[0]))
    for node, parent, depth in visits:
        offsets[node] += offsets.get(parent, -outlines[0].min())
        heights[depth] = max(heights[depth], sizes[node][1])
    extent = np.array([np.ptp(outlines[0]), heights.sum()])
    levels = extent[1] - heights.cumsum() + heights / 2
    return {node: (offsets[node], levels[depth]) / extent for node, _, depth in visits}, extent


def _join(ax: Any, parent: Any, child: Any, size: float) -> None:
    """An arrow between two boxes' edges, wherever those are when the figure is drawn."""
    ax.annotate(
        "",
        (0.5, 1),
        (0.5, 0),
        xycoords=child.get_bbox_patch(),
        textcoords=parent.get_bbox_patch(),
        size=size,
        arrowprops={
            "arrowstyle": "->",
            "shrinkA": 0,
            "shrinkB": 0,
            "linewidth": min(1, size / 8),
            "color": ax.title.get_color(),
        },
    )
