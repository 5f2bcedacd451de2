"""A tree as indented rules."""

from typing import Any

from fastml._core.drawing import printable
from fastml._core.inputs.arrays import Data
from fastml._core.rules import ARRAY, BOOLEAN, NONE, check_parameters, integer
from fastml.tree._captions import NamedTree

_RULES = {
    "feature_names": NONE | ARRAY,
    "class_names": NONE | ARRAY,
    "max_depth": NONE | integer(0),
    "spacing": NONE | integer(1),
    "decimals": NONE | integer(0),
    "show_weights": BOOLEAN,
    "show_missing": BOOLEAN,
}


def export_text(
    decision_tree: Any,
    *,
    feature_names: Data = None,
    class_names: Data = None,
    max_depth: int | None = 10,
    spacing: int | None = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
    show_missing: bool = False,
) -> str:
    """Write out a tree's rules, one line for each branch and each leaf.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree, of fastml's or scikit-learn's.
    feature_names : array-like of shape (n_features,), optional
        By default "feature_0", "feature_1" and so on.
    class_names : array-like of shape (n_classes,), optional
        In the order of ``classes_``, which is the default. For a classifier of one output.
    max_depth : int or None, default=10
        The depth of the last splits shown. None shows all.
    spacing : int, default=3
        The width of one level's indent.
    decimals : int, default=2
        A threshold that would round to 0 gets this many significant digits instead.
    show_weights : bool, default=False
        Whether a leaf shows the weight of each class.
    show_missing : bool, default=False
        Whether "or missing" marks the branch that missing values and new categories take.

    Returns
    -------
    str

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[1], [2], [5]], ["low", "low", "high"])
    >>> print(export_text(model, feature_names=["size"]), end="")
    |--- size <= 3.50
    |   |--- class: low
    |--- size >  3.50
    |   |--- class: high
    """
    check_parameters("export_text", locals(), _RULES)
    named = NamedTree(decision_tree, feature_names, class_names, "feature_{}")
    labels = []
    if named.classifies:
        labels = decision_tree.classes_
        labels = labels if named.tree.n_outputs > 1 else [named.classes or labels]
    spacing, decimals = spacing or 3, decimals or 0
    lines = []

    def write(depth: int, text: str) -> None:
        # A line break in a name must not pass for a branch.
        lines.append(f"|{' ' * spacing}" * depth + f"|{'-' * spacing} {printable(text)}\n")

    for node, parent, depth in named.descend(max_depth):
        if depth:
            left = named.left[parent] == node
            test = named.test(parent, left, decimals, show_missing, boxed=False)
            write(depth - 1, test)
        if named.left[node] < 0:
            write(depth, _leaf(named, node, labels, decimals, show_weights))
        elif max_depth is not None and depth > max_depth:
            write(depth, f"truncated branch of depth {_count_levels(named, node)}")
    return "".join(lines)


def _leaf(named: NamedTree, node: int, labels: Data, decimals: int, show_weights: bool) -> str:
    def listed(numbers: Data) -> str:
        return "[" + ", ".join(f"{number:.{decimals}f}" for number in numbers) + "]"

    values = named.values(node)
    if not named.classifies:
        return f"value: {listed(values[:, 0])}"
    outputs = list(zip(labels, values, strict=True))
    weights = ", ".join(listed(row[: len(classes)]) for classes, row in outputs)
    winners = ", ".join(str(classes[row.argmax()]) for classes, row in outputs)
    return f"weights: {weights} class: {winners}" if show_weights else f"class: {winners}"


def _count_levels(named: NamedTree, node: int) -> int:
    level, count = [node], 0
    while level:
        splits = [each for each in level if named.left[each] >= 0]
        level, count = [*named.left[splits], *named.right[splits]], count + 1
    return count
