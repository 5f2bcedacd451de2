"""Quantise a photograph and classify digits, with fastml and with scikit-learn."""

import timeit

import numpy as np
import sklearn.cluster
import sklearn.neighbors
from sklearn.datasets import load_digits, load_sample_image
from sklearn.model_selection import train_test_split

import fastml.cluster
import fastml.neighbors


def best_time(call):
    """Return the result of a warm-up call, and the best time of five more."""
    return call(), min(timeit.repeat(call, number=1, repeat=5))


def quantise(library):
    pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)
    # The same start and a fixed number of iterations give both libraries the same work.
    start = np.random.default_rng(0).choice(np.unique(pixels, axis=0), 64, replace=False)
    model = library.cluster.KMeans(64, init=start, max_iter=50, tol=0)
    labels, seconds = best_time(lambda: model.fit_predict(pixels))
    error = np.mean((model.cluster_centers_[labels] - pixels) ** 2, dtype=np.float64)
    return f"PSNR {10 * np.log10(255**2 / error):.2f} dB", seconds


def classify(library):
    X, queries, y, expected = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = library.neighbors.KNeighborsClassifier(5)
    predicted, seconds = best_time(lambda: model.fit(X, y).predict(queries))
    return f"accuracy {np.mean(predicted == expected):.2%}", seconds


def compare(title, task):
    their_quality, their_seconds = task(sklearn)
    quality, seconds = task(fastml)
    speed = f"{their_seconds / seconds:.1f}x the speed"
    print(f"\n{title}")
    print(f"  {'scikit-learn':14}{their_quality:17}{their_seconds * 1000:8.1f} ms")
    print(f"  {'fastml':14}{quality:17}{seconds * 1000:8.1f} ms   {speed}")


if __name__ == "__main__":
    fastml.show_config()
    compare("KMeans: a photograph's 273,280 pixels in 64 colours", quantise)
    compare("KNeighborsClassifier: 450 handwritten digits, from 1,347 examples", classify)
