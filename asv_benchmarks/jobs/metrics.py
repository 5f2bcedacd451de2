"""Scoring jobs."""

from functools import cache, partial
from importlib import import_module

from .. import inputs
from ..job import Job


@cache
def decisions(data):
    """The scores of a weak classifier: the projection on the difference of the classes' means."""
    return data.X @ (data.X[data.y == 1].mean(axis=0) - data.X[data.y == 0].mean(axis=0))


def predictions(data):
    return (decisions(data) > 0).astype(data.y.dtype)


def f1_error(data, f1):
    """Against plain counts, and to 12 decimals, since the order of the arithmetic may differ."""
    guess = predictions(data)
    return round(abs(f1 - 2 * (guess & data.y).sum() / (guess.sum() + data.y.sum())), 12)


def f1(library, data):
    return partial(import_module(f"{library}.metrics").f1_score, data.y, predictions(data))


JOBS = [
    Job(
        "metrics.f1",
        inputs.dense,
        fastml=partial(f1, "fastml"),
        peers={"scikit-learn": partial(f1, "sklearn")},
        quality=f1_error,
    )
]
