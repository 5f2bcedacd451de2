"""What all the plots promise, tried with names that Matplotlib would misread."""

import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from fastml import plot
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import KMeans, linkage, select_k
from fastml.decomposition import PCA
from fastml.linear_model import LogisticRegression
from fastml.mixture import GaussianMixture
from fastml.rl import MDP
from fastml.tree import DecisionTreeClassifier, plot_tree

# Not valid as mathematics, and hidden from a legend.
NAME = r"_$\no^$"
rows, codes = make_blobs(60, centers=2, random_state=0)
X, y = pd.DataFrame(rows, columns=[NAME, "b"]), np.array(["A", NAME])[codes]


def classifier():
    return LogisticRegression().fit(X, y)


PLOTS = {
    "anomaly_contours": lambda: ((GaussianAnomalyDetector().fit(X), X), {}),
    "clusters": lambda: ((KMeans(2).fit(X), X), {}),
    "confusion_matrix": lambda: ((classifier(), X, y), {}),
    "cost_history": lambda: ((classifier(),), {"label": NAME}),
    "decision_boundary": lambda: ((classifier(), X, y), {}),
    "dendrogram": lambda: ((linkage(rows[:3]),), {"labels": ["a", NAME, "c"]}),
    "elbow": lambda: ((select_k(X, [1, 2, 3]),), {}),
    "episode_returns": lambda: (([1, 2, 3],), {"label": NAME}),
    "grid_policy": lambda: ((MDP.from_grid([".G"], 0.5).solve(), [[NAME, "G"]]), {}),
    "importances": lambda: ((classifier(),), {}),
    "learning_curve": lambda: ((LogisticRegression(), X, y), {"train_sizes": [20, 30], "cv": 2}),
    "mixture_ellipses": lambda: ((GaussianMixture(2).fit(X), X), {}),
    "pca_projection": lambda: ((PCA().fit(X), X, pd.Series(y, name=NAME)), {}),
    "pca_variance": lambda: ((PCA().fit(X),), {}),
    "precision_recall": lambda: ((classifier(), X, y), {"label": NAME}),
    "validation_curve": lambda: (
        (LogisticRegression(), X, y),
        {"param_name": "class_weight", "param_range": [None, {NAME: 2}], "cv": 2},
    ),
}
NAMELESS = "elbow", "learning_curve", "pca_variance"


def draw(name, **more):
    arguments, options = PLOTS[name]()
    return getattr(plot, name)(*arguments, **options, **more)


@pytest.mark.parametrize("name", plot.__all__)
def test_a_plot_labels_the_given_axes_and_keeps_names_as_text(name):
    ax = Figure(layout="constrained").subplots()
    assert draw(name, ax=ax) is ax
    assert not pyplot.get_fignums()
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    named = [text for text in ax.figure.findobj(Text) if NAME[:2] in text.get_text()]
    assert named or name in NAMELESS
    assert not any(text.get_parse_math() or text.get_usetex() for text in named)


def test_each_plot_without_axes_has_a_figure_of_its_own():
    assert draw("pca_variance").figure is not draw("pca_variance").figure
    with pytest.raises(TypeError, match="one Matplotlib Axes"):
        draw("pca_variance", ax=Figure().subplots(2))


@pytest.mark.parametrize("name", plot.__all__)
def test_without_matplotlib_the_error_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        draw(name)


def test_a_tree_names_the_extra_too(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        plot_tree(DecisionTreeClassifier().fit(X, y))


def test_importing_needs_no_matplotlib(run_python):
    assert run_python("import sys, fastml.plot; print('matplotlib' in sys.modules)").split() == [
        "False"
    ]


@pytest.mark.parametrize("name", plot.__all__)
def test_the_wrong_kind_of_model_is_refused_and_leaves_no_figure(name):
    (_, *arguments), options = PLOTS[name]()
    with pytest.raises(TypeError, match="needs"):
        getattr(plot, name)(object(), *arguments, **options)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    "name", [name for name in plot.__all__ if "curve" not in name and name != "elbow"]
)
def test_an_unfitted_model_is_refused(name):
    (_, *arguments), options = PLOTS[name]()
    with pytest.raises(NotFittedError):
        getattr(plot, name)(KMeans(), *arguments, **options)
