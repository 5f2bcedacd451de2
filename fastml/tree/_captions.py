"""What the exports say of a tree's nodes: their tests, their statistics and their colours."""

import colorsys
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastml._core.drawing import as_rgb
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import ARRAY, BOOLEAN, NONE, ParameterError, integer, one_of

# A box lists no more of a split's categories than this, in lines of about this length.
_MOST_LISTED, _LINE = 8, 28
TRUNCATED_COLOUR = "#C0C0C0"
BOX_RULES = {
    "max_depth": NONE | integer(0),
    "feature_names": NONE | ARRAY,
    "fill_colors": NONE | ARRAY,
    "class_names": NONE | ARRAY | BOOLEAN,
    "label": one_of("all", "root", "none"),
    "precision": NONE | integer(0),
    **dict.fromkeys(
        ("filled", "impurity", "node_ids", "proportion", "rounded", "show_missing"), BOOLEAN
    ),
}


def _names(given: Data, count: int, parameter: str, what: str) -> list[str]:
    names = [str(name) for name in given]
    if len(names) != count:
        raise ValueError(
            f"{parameter} must contain {count} elements, got {len(names)}. "
            f"Give one name for each {what}."
        )
    return names


def _listing(categories: list[str], boxed: bool) -> str:
    if not boxed:
        return ", ".join(categories)
    if len(categories) > _MOST_LISTED:
        categories[_MOST_LISTED - 1 :] = [f"{len(categories) - _MOST_LISTED + 1} more"]
    lines = [categories[0]]
    for category in categories[1:]:
        # The first line has the feature's name too.
        if len(lines[-1]) + len(category) < _LINE // (2 if len(lines) == 1 else 1):
            lines[-1] += f", {category}"
        else:
            lines.append(category)
    return ",\n".join(lines)


class NamedTree:
    """A fitted tree of fastml's or scikit-learn's, with names for its features and classes."""

    def __init__(self, model: Any, feature_names: Data, class_names: Data, unnamed: str) -> None:
        if hasattr(model, "fit"):
            check_is_fitted(model)
        if not hasattr(model, "tree_"):
            raise ParameterError(
                f"decision_tree must be a single fitted tree. Got {type(model).__name__}. "
                "Of a forest, pass one of its estimators_."
            )
        self.tree = tree = model.tree_
        categorical = getattr(model, "is_categorical_", None) is not None
        if categorical and not hasattr(tree, "left_categories"):
            raise ValueError(
                "scikit-learn's trees do not show which categories go left at a split. Fit "
                "fastml's tree of the same name."
            )
        self.left, self.right = tree.children_left, tree.children_right
        self.classifies, self.criterion = is_classifier(model), model.criterion
        self._unnamed, self._features, self.classes = unnamed, None, None
        if feature_names is not None:
            self._features = _names(feature_names, tree.n_features, "feature_names", "column of X")
        if self.classifies and tree.n_outputs == 1:
            if isinstance(class_names, (bool, np.bool_)):
                self.classes = [f"y[{k}]" for k in range(tree.n_classes[0]) if class_names]
            elif class_names is not None:
                self.classes = _names(class_names, tree.n_classes[0], "class_names", "class")

    def descend(self, max_depth: int | None) -> Iterator[tuple[int, int, int]]:
        """(node, parent, depth) from the root, left first, down to one level past `max_depth`."""
        waiting = [(0, -1, 0)]
        while waiting:
            node, _, depth = visit = waiting.pop()
            yield visit
            if self.left[node] >= 0 and (max_depth is None or depth <= max_depth):
                waiting += [(int(side[node]), node, depth + 1) for side in (self.right, self.left)]

    def test(
        self,
        node: int,
        left: bool,
        digits: int,
        show_missing: bool,
        *,
        boxed: bool = True,
        at_most: str = "<=",
    ) -> str:
        """What is true of the rows that go one way at a split."""
        feature, threshold = self.tree.feature[node], float(self.tree.threshold[node])
        name = self._features[feature] if self._features else self._unnamed.format(feature)
        takes_missing = bool(self.tree.missing_go_to_left[node]) == left
        if math.isnan(threshold):
            listed = [str(category) for category in self.tree.left_categories(node)]
            test = f"{name} {'in' if left else 'not in'} {{{_listing(listed, boxed)}}}"
        elif math.isinf(threshold):
            return f"{name} is {'missing' if takes_missing else 'not missing'}"
        else:
            rounded = round(threshold, digits)
            number = str(rounded) if boxed else f"{threshold:.{digits}f}"
            if threshold and not rounded:
                number = f"{threshold:.{max(digits, 1)}g}"
            test = f"{name} {at_most if left else '> '} {number}"
        return f"{test} or missing" if show_missing and takes_missing else test

    def values(self, node: int, as_shares: bool = False) -> Array:
        """(outputs, classes) of the classes' weights, or (outputs, 1) of a regressor's values."""
        values = self.tree.value[node]
        if self.classifies and not as_shares:
            return values * self.tree.weighted_n_node_samples[node]
        return values


@dataclass
class Boxes:
    """The text and colour of each node in a diagram."""

    named: NamedTree
    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int | None
    show_missing: bool
    fill_colors: Data
    at_most: str = "<="

    def lines(self, node: int) -> list[str]:
        named, tree, digits = self.named, self.named.tree, self.precision or 0
        samples = tree.n_node_samples[node]
        if self.proportion:
            samples = f"{100 * samples / tree.n_node_samples[0]:.1f}%"
        fields = [("node ", f"#{node}")] if self.node_ids else []
        if named.left[node] >= 0:
            test = named.test(node, True, digits, self.show_missing, at_most=self.at_most)
            fields.append(("", test))
        if self.impurity:
            fields.append((f"{named.criterion} = ", str(round(float(tree.impurity[node]), digits))))
        fields += [("samples = ", str(samples)), ("value = ", self._value(node, digits))]
        if named.classes:
            fields.append(("class = ", named.classes[tree.value[node, 0].argmax()]))
        titled = self.label == "all" or (self.label == "root" and node == 0)
        return "\n".join(title * titled + text for title, text in fields).split("\n")

    def _value(self, node: int, digits: int) -> str:
        values = self.named.values(node, self.proportion)
        counts = self.named.classifies and not self.proportion
        if counts and np.allclose(values, values.round(), rtol=1e-12, atol=0):
            rows = values.round().astype(np.int64).tolist()
        else:
            rows = values.round(digits).tolist()
        if len(rows) > 1:
            return "[" + "\n".join(map(str, rows)) + "]"
        return str(rows[0] if self.named.classifies else rows[0][0])

    def colour(self, node: int) -> str:
        """The leading class's colour, as strong as its lead; or one, for a value or a purity."""
        tree, leader = self.named.tree, 0
        if tree.max_n_classes > 1 and tree.n_outputs == 1:
            shares = tree.value[node, 0]
            second, first = np.sort(shares)[-2:]
            leader = shares.argmax()
            strength = (first - second) / (1 - second)
        else:
            strength = self._levels[node]
        full = self._palette[leader]
        return "#" + "".join(f"{round(255 * (1 - strength * (1 - part))):02x}" for part in full)

    @cached_property
    def _palette(self) -> list[tuple[float, float, float]]:
        count = self.named.tree.n_classes[0]
        if self.fill_colors is None:
            return [colorsys.hsv_to_rgb((0.07 + k / count) % 1, 0.65, 0.92) for k in range(count)]
        if len(self.fill_colors) != count:
            raise ValueError(
                f"fill_colors must contain {count} elements, got {len(self.fill_colors)}. Give "
                "one colour for each class, or a single one for a regressor."
            )
        return list(map(as_rgb, self.fill_colors))

    @cached_property
    def _levels(self) -> Array:
        tree = self.named.tree
        levels = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        return (levels - levels.min()) / (np.ptp(levels) or 1)
