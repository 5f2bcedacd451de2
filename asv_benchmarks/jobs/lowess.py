"""Local regression jobs: smooth a noisy curve at each of its 20,000 points."""

from functools import partial

import numpy as np

from ..inputs import Input
from ..job import Job


def curve(folder):
    """`y` has the noisy values, and `query_y` the true ones."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (20_000, 1))
    truth = np.sin(X[:, 0])
    return Input(X, X, "a sine wave with noise", truth + rng.normal(0, 0.3, len(X)), truth)


def squared_error(data, smoothed):
    return float(np.mean((smoothed - data.query_y) ** 2))


def with_fastml(fraction, data):
    from fastml.neighbors import LocallyWeightedRegression

    model = LocallyWeightedRegression(n_neighbors=fraction, kernel="tricube")
    return lambda: model.fit(data.X, data.y).predict(data.X)


def with_statsmodels(fraction, data):
    from statsmodels.nonparametric.smoothers_lowess import lowess

    return lambda: lowess(data.y, data.X[:, 0], fraction, it=0, delta=0, return_sorted=False)


def smoothing(name, fraction):
    ours, peers = (
        partial(with_fastml, fraction),
        {"statsmodels": partial(with_statsmodels, fraction)},
    )
    return Job(name, curve, ours, peers, squared_error, 1e-6, target=20, in_mean=False)


# The first fraction is statsmodels' default.
JOBS = [smoothing("lowess.broad", 2 / 3), smoothing("lowess.narrow", 0.02)]
