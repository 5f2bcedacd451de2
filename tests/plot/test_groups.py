"""Clusters, mixtures, hierarchies and principal components."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from fastml import cluster, plot
from fastml.decomposition import PCA
from fastml.linear_model import LogisticRegression
from fastml.mixture import GaussianMixture
from fastml.preprocessing import StandardScaler

X, y = make_blobs(90, n_features=3, centers=3, random_state=1)


def ticks(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


@pytest.mark.parametrize("library", [cluster, sklearn.cluster])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("features", [None, ("x2", "x0")])
def test_each_centre_is_drawn_amid_its_rows(library, kind, features):
    model = make_pipeline(StandardScaler(with_mean=False), library.KMeans(3, random_state=0))
    ax = plot.clusters(model.fit(kind(X)), kind(X), features=features)
    means = [artist.get_offsets().mean(axis=0) for artist in ax.get_legend_handles_labels()[0]]
    np.testing.assert_allclose([text.get_position() for text in ax.texts], means, atol=1e-9)
    assert ax.get_xlabel() == ("x2 (transformed)" if features else "Principal component 1")


def test_a_model_that_cannot_predict_needs_its_own_rows_and_may_find_only_noise():
    model = cluster.DBSCAN(1e-3).fit(X)
    assert plot.clusters(model, X).get_legend_handles_labels()[1] == ["Noise"]
    with pytest.raises(ValueError, match="only the 90 rows"):
        plot.clusters(model, X[:9])


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("mixture", [GaussianMixture, sklearn.mixture.BayesianGaussianMixture])
def test_ellipses_are_one_and_two_deviations_from_the_mean(mixture, kind):
    model = mixture(n_components=2, covariance_type=kind, random_state=0).fit(X)
    spread = model.covariances_ if kind == "tied" else model.covariances_[1]
    covariance = (spread if np.ndim(spread) == 2 else np.eye(3) * spread)[np.ix_([2, 0], [2, 0])]
    ellipses = plot.mixture_ellipses(model, features=(2, 0)).patches[2:]
    for reach, ellipse in enumerate(ellipses, 1):
        rim = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]])
        gaps = rim - model.means_[1, [2, 0]]
        np.testing.assert_allclose((gaps @ np.linalg.inv(covariance) * gaps).sum(axis=1), reach**2)


@pytest.mark.parametrize(
    ("method", "name"),
    [("elbow", "Inertia"), ("bic", "BIC"), ("silhouette", "Mean silhouette")],
)
def test_the_elbow_rings_the_choice(method, name):
    choice = cluster.select_k(X, range(2, 6), method=method, random_state=0)
    ax = plot.elbow(choice)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), choice.scores)
    assert ax.lines[1].get_xydata().tolist() == [[choice.k, choice.scores[choice.k - 2]]]
    assert name in ax.get_ylabel()


@pytest.mark.parametrize("library", [cluster, sklearn.cluster])
@pytest.mark.parametrize("leaves", [2, 40, 200])
def test_a_dendrogram_is_scipys_with_a_colour_for_each_cluster(library, leaves):
    model = library.AgglomerativeClustering(3, compute_distances=True).fit(X)
    ax = plot.dendrogram(model, max_leaves=leaves)
    expected = hierarchy.dendrogram(hierarchy.linkage(X, "ward"), leaves, "lastp", no_plot=True)
    assert ticks(ax) == expected["ivl"]
    heights = [link[1, 1] for each in ax.collections for link in each.get_segments()]
    np.testing.assert_allclose(np.sort(heights), np.sort(np.array(expected["dcoord"])[:, 1]))
    assert len(ax.collections) == (1 if leaves == 2 else 4)


def test_deep_flat_and_top_down_hierarchies_are_drawn():
    chain = cluster.linkage(np.arange(5000.0)[:, None] ** 1.1, "single")
    assert "(4,701)" in ticks(plot.dendrogram(chain, max_leaves=300))
    assert len(ticks(plot.dendrogram(cluster.linkage(np.zeros((4, 1)))))) == 4
    assert sorted(ticks(plot.dendrogram(cluster.BisectingKMeans(3).fit(X)))) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (cluster.AgglomerativeClustering().fit(X), {}, "compute_distances=True"),
        (X, {}, "4 columns"),
        (np.ones((3, 4)), {}, "Linkage"),
        (cluster.linkage(X), {"labels": "ab"}, "each of 90 leaves"),
    ],
)
def test_bad_hierarchies_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        plot.dendrogram(model, **options)


def test_a_pca_is_found_in_the_middle_of_a_pipeline():
    model = make_pipeline(StandardScaler(), PCA(), LogisticRegression()).fit(X, y)
    heights = [bar.get_height() for bar in plot.pca_variance(model).patches]
    np.testing.assert_allclose(heights, 100 * model[1].explained_variance_ratio_)
    ax = plot.pca_projection(model, X, y, components=(2, 0))
    np.testing.assert_allclose(
        ax.collections[1].get_offsets(), model[:2].transform(X)[y == 1, ::-2]
    )


@pytest.mark.parametrize("values", [X[:, 0], list(range(90)), np.where(y, y, np.nan)])
def test_a_quantity_shades_the_projection(values):
    (dots,) = plot.pca_projection(PCA().fit(X), X, values).collections
    np.testing.assert_array_equal(np.ma.filled(dots.get_array(), np.nan), values)


def test_a_pipeline_may_start_from_documents():
    texts = ["a cat sat", "the dog ran", "cat and dog", "the end"] * 2
    for draw, last in (plot.clusters, cluster.KMeans(2)), (plot.pca_projection, PCA(2)):
        ax = draw(make_pipeline(TfidfVectorizer(), last).fit(texts), texts)
        assert sum(len(each.get_offsets()) for each in ax.collections[:2]) == len(texts)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 9), min_size=2, max_size=30), st.integers(2, 12))
def test_the_leaves_of_any_dendrogram_account_for_every_row(values, leaves):
    Z = cluster.linkage(np.array(values, float)[:, None], "average")
    names = ticks(plot.dendrogram(Z, max_leaves=leaves, ax=Figure().subplots()))
    assert len(names) == min(leaves, len(values))
    assert sum(int(name[1:-1]) if "(" in name else 1 for name in names) == len(values)
