"""A ridge regression for each user. Users with about as many ratings are solved as one stack."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas, threads_for

# The features that one stack gathers, which stay in the cache.
_VALUES_PER_STACK = 1 << 17
# A stack is padded to its longest history, which is at most this many times its shortest.
_MOST_PADDING = 1.25


def user_ridges(ratings: Matrix, features: Array, alpha: float) -> tuple[Array, Array]:
    """Each row's coefficients and unpenalised intercept, which are 0 if the row is empty.

    `ratings` is CSR, with a column for each row of the float64 `features`.
    """
    counts, width = np.diff(ratings.indptr), features.shape[1]
    coef, intercepts = np.zeros((len(counts), width)), np.zeros(len(counts))
    threads = threads_for(ratings.nnz * width)
    require_memory(
        24 * threads * int(counts.max()) * width, "The longest history", "Use fewer features."
    )

    def solve(users: Array) -> None:
        steps = np.arange(counts[users[-1]])
        places, padding = ratings.indptr[users, None] + steps, steps >= counts[users, None]
        X = features.take(ratings.indices.take(places, mode="clip"), axis=0)
        y = ratings.data.take(places, mode="clip").astype(np.float64)[..., None]
        shares = (~padding / counts[users, None])[:, None]
        x_mean, y_mean = shares @ X, shares @ y
        X -= x_mean
        y -= y_mean
        X[padding] = y[padding] = 0
        weights = _ridges(X, y, alpha)
        coef[users], intercepts[users] = weights[..., 0], (y_mean - x_mean @ weights)[:, 0, 0]

    with serial_blas():
        pool = ThreadPoolExecutor(threads)
        try:
            list(pool.map(solve, _stacks(counts, width)))
        finally:
            pool.shutdown(cancel_futures=True)
    return coef, intercepts


def _stacks(counts: Array, width: int) -> Iterator[Array]:
    order = np.argsort(counts, kind="stable")
    rising = counts[order].astype(np.intp)
    start = int(rising.searchsorted(1))
    while start < len(order):
        length = int(rising[start] * _MOST_PADDING)
        room = max(_VALUES_PER_STACK // (length * width), 1)
        stop = min(int(rising.searchsorted(length, "right")), start + room)
        yield order[start:stop]
        start = stop


def _ridges(X: Array, y: Array, alpha: float) -> Array:
    """By the products of the columns or of the rows, whichever are fewer."""
    tall = X.shape[1] >= X.shape[2]
    products = X.mT @ X if tall else X @ X.mT
    diagonal = np.einsum("uii->ui", products)
    # A penalty that rounding would swallow leaves a singular system.
    diagonal += np.maximum(alpha, 1e-13 * diagonal)
    if tall:
        return np.linalg.solve(products, X.mT @ y)
    return X.mT @ np.linalg.solve(products, y)
