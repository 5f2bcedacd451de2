"""Check an installed fastml on the build that it picks. The argument is its source."""

import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import fastml
from fastml._kernels import ISA
from fastml.cluster import KMeans
from fastml.neighbors import KNeighborsClassifier


def check_files(installed, source):
    assert installed.is_relative_to(Path(sys.prefix).resolve()), f"imported {installed}"
    stubs = list(source.rglob("*.pyi"))
    assert stubs, f"no stubs under {source}"
    for path in [source / "py.typed", *stubs, *source.rglob("*.py")]:
        name = path.relative_to(source)
        assert (installed / name).is_file(), f"the wheel lacks {name}"


def check_estimators(n_features, dtype):
    rng = np.random.default_rng(0)
    groups = np.arange(6000) % 3
    rows = (rng.normal(size=(len(groups), n_features)) + 20 * groups[:, None]).astype(dtype)
    X, y, queries, expected = rows[:5700], groups[:5700], rows[5700:], groups[5700:]

    kmeans = KMeans(3, random_state=0).fit(X)
    cluster_of_group = kmeans.cluster_centers_[:, 0].argsort()
    means = [X[y == group].mean(axis=0, dtype=np.float64) for group in range(3)]
    assert_allclose(kmeans.cluster_centers_[cluster_of_group], means, atol=1e-4)
    assert_array_equal(kmeans.predict(queries), cluster_of_group[expected])

    knn = KNeighborsClassifier(5).fit(X, y)
    assert_allclose(knn.kneighbors(queries)[0], np.sort(cdist(queries, X))[:, :5], rtol=1e-5)
    assert_array_equal(knn.predict(queries), expected)


if __name__ == "__main__":
    check_files(Path(fastml.__file__).resolve().parent, Path(sys.argv[1]))
    # Few and many columns take different kernels.
    for n_features in (3, 70):
        for dtype in (np.float32, np.float64):
            check_estimators(n_features, dtype)
    print(f"The wheel works on the {ISA} build.")
