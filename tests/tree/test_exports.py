"""The exports, against scikit-learn's on its own trees, and on what only ours can hold."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

import fastml.tree
from fastml.tree import DecisionTreeClassifier, export_graphviz, export_text, plot_tree

X, y = load_iris(return_X_y=True)
WEIGHTS = np.linspace(0.5, 1.5, len(y))
THEIRS = {
    "classes": sklearn.tree.DecisionTreeClassifier(random_state=0).fit(X, y),
    "weights": sklearn.tree.DecisionTreeClassifier(random_state=0).fit(X, y, WEIGHTS),
    "values": sklearn.tree.DecisionTreeRegressor(max_depth=3).fit(X, y),
    "outputs": sklearn.tree.DecisionTreeRegressor(max_depth=3).fit(X, np.c_[y, y > 0]),
}
NAMES = {"feature_names": list("wxyz"), "class_names": list("abc")}


def drawn(model, **options):
    return plot_tree(model, ax=Figure((12, 8)).subplots(), **options)


def boxes_of(annotations):
    return [each for each in annotations if each.get_bbox_patch()]


@pytest.mark.parametrize("kind", THEIRS)
@pytest.mark.parametrize(
    "options", [{}, {"max_depth": 1, "show_weights": True, "spacing": 1, "decimals": 3}, NAMES]
)
def test_text_is_scikit_learns(kind, options):
    assert export_text(THEIRS[kind], **options) == sklearn.tree.export_text(THEIRS[kind], **options)


@pytest.mark.parametrize("kind", THEIRS)
@pytest.mark.parametrize(
    "options",
    [
        {"class_names": True},
        {"max_depth": 1, "filled": True, "rounded": True, "rotate": True, **NAMES},
        {"label": "root", "node_ids": True, "proportion": True, "precision": 2},
        {"label": "none", "impurity": False, "leaves_parallel": True, "fontname": "serif"},
        {"special_characters": True, "max_depth": 2, "leaves_parallel": True, **NAMES},
    ],
)
def test_dot_is_scikit_learns_but_for_colours(kind, options):
    ours, theirs = (
        re.sub("#[0-9a-f]{6}", "", module.export_graphviz(THEIRS[kind], **options))
        for module in (fastml.tree, sklearn.tree)
    )
    assert ours == theirs


def test_dot_goes_to_a_path_or_an_open_file(tmp_path):
    model, file = DecisionTreeClassifier().fit(X, y), io.StringIO()
    assert export_graphviz(model, file) is export_graphviz(model, tmp_path / "tree.dot") is None
    assert file.getvalue() == (tmp_path / "tree.dot").read_text() == export_graphviz(model)


def test_boxes_are_within_the_axes_and_apart():
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    boxes = boxes_of(drawn(model, filled=True, node_ids=True, **NAMES))
    assert len(boxes) == model.tree_.node_count
    boxes[0].figure.draw_without_rendering()
    extents = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert all(extent.count_overlaps(extents) == 1 for extent in extents)
    assert all(boxes[0].axes.bbox.count_contains(extent.corners()) == 4 for extent in extents)


def test_a_plot_says_what_scikit_learns_does():
    ours = drawn(THEIRS["classes"], fontsize=7, **NAMES)
    theirs = sklearn.tree.plot_tree(
        THEIRS["classes"], ax=FigureCanvasAgg().figure.subplots(), **NAMES
    )
    assert [each.get_text() for each in ours] == [each.get_text() for each in theirs]
    assert {each.get_fontsize() for each in ours} == {7}


def test_categories_missing_values_and_tiny_thresholds_are_spelt_out():
    def rules(column, labels):
        model = DecisionTreeClassifier().fit(pd.DataFrame({"x": column}), labels)
        return export_text(model, feature_names=["x"], show_missing=True).splitlines()[::2]

    assert rules(["ash", "elm", "oak", None], [0, 1, 0, 1]) in (
        ["|--- x in {ash, oak}", "|--- x not in {ash, oak} or missing"],
        ["|--- x in {elm} or missing", "|--- x not in {elm}"],
    )
    assert rules([1, 2, None], [0, 0, 1]) == ["|--- x is not missing", "|--- x is missing"]
    assert rules([2e-9, 6e-9, None], [0, 1, 1]) == ["|--- x <= 4e-09", "|--- x >  4e-09 or missing"]


def test_a_pure_leaf_has_its_classs_fill_colour():
    model = DecisionTreeClassifier().fit(X, y)
    options = {"filled": True, "fill_colors": ["red", "#00ff00", (0, 0, 1)]}
    assert {"#ff0000", "#00ff00", "#0000ff"} <= set(
        re.findall("#[0-9a-f]{6}", export_graphviz(model, **options))
    )
    assert boxes_of(drawn(model, **options))[1].get_bbox_patch().get_facecolor() == (1, 0, 0, 1)
    with pytest.raises(ValueError, match="fill_colors must contain 3"):
        export_graphviz(model, filled=True, fill_colors=["red"])


def test_names_stay_text():
    name = '$\\x$ "<b>&amp;\n|--- y\\'
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    names = {"feature_names": [name], "class_names": [name, name]}
    assert export_text(model, **names).count("\n") == 4
    assert r'label="$\\x$ \"<b>&amp;amp;\n|--- y\\ <= 0.5' in export_graphviz(model, **names)
    assert "&quot;&lt;b&gt;&amp;amp;" in export_graphviz(model, special_characters=True, **names)
    root = drawn(model, **names)[0]
    root.figure.draw_without_rendering()
    assert root.get_text().startswith(name)


def test_a_single_leaf_and_a_tree_deeper_than_the_recursion_limit():
    leaf = DecisionTreeClassifier().fit([[0]], ["only"])
    assert export_text(leaf) == "|--- class: only\n"
    assert len(drawn(leaf, filled=True)) == export_graphviz(leaf, filled=True).count("label") == 1
    deep = DecisionTreeClassifier().fit(np.arange(1500)[:, None], np.arange(1500) % 2)
    assert "truncated branch of depth 1489" in export_text(deep)
    assert export_graphviz(deep).count("->") == deep.tree_.node_count - 1


@pytest.mark.parametrize("export", [export_text, export_graphviz, drawn])
def test_bad_arguments_are_named(export):
    with pytest.raises(NotFittedError):
        export(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="single fitted tree"):
        export([])
    for name in ("feature_names", "class_names"):
        with pytest.raises(ValueError, match=f"{name} must contain"):
            export(THEIRS["classes"], **{name: ["a"]})
    with pytest.raises(ValueError, match="max_depth"):
        export(THEIRS["classes"], max_depth=-1)
