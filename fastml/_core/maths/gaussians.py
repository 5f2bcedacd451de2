"""Weighted Gaussians, and what they say about rows: for mixtures, naive Bayes and anomalies."""

import math
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, empty_result
from fastml._core.runtime.threads import threads_for
from fastml._kernels.gaussians import Answer, fill_answers
from fastml._kernels.whitening import fill_whiteners


class Gaussians:
    """k Gaussians in d columns. Rows are as `as_floats` gives them, and are scored in float64.

    A whitener W makes ``W @ (x - mean)`` standard normal. `whiteners` is (k, d), the reciprocals of
    independent columns' standard deviations; or (k, d, d), lower triangular; or (1, d, d), shared.
    The caller checks shapes. `weights` are prior probabilities, of which some may be 0.
    """

    def __init__(self, means: Array, whiteners: Array, weights: Array | float = 1.0) -> None:
        self.means = np.ascontiguousarray(means, np.float64)
        self.whiteners = scales = np.ascontiguousarray(whiteners, np.float64)
        if scales.ndim == 3:
            scales = scales.diagonal(axis1=1, axis2=2)
        k, d = self.means.shape
        # Each component's log joint density at its mean.
        self.constants = np.full(k, -d / 2 * math.log(2 * math.pi))
        with np.errstate(divide="ignore"):
            self.constants += np.log(scales).sum(axis=1) + np.log(weights, dtype=np.float64)

    @property
    def row_cost(self) -> int:
        """About how many simple operations scoring a row takes."""
        return (self.whiteners.size + 2 * self.means.size) // 8 + 2 * len(self.means) + 4

    def labels(self, X: Matrix) -> Array:
        """Each row's most probable component, the lowest among equals."""
        return self._answer(X, Answer.LABEL, (), np.intp)

    def log_density(self, X: Matrix, dtype: Any = np.float64) -> Array:
        """The logarithm of the weighted sum of densities at each row."""
        return self._answer(X, Answer.LOG_DENSITY, (), dtype)

    def log_joint(self, X: Matrix, dtype: Any = np.float64) -> Array:
        """(n, k): the logarithm of each component's weight times its density."""
        return self._answer(X, Answer.LOG_JOINT, self.constants.shape, dtype)

    def log_posteriors(self, X: Matrix, dtype: Any = np.float64) -> Array:
        return self._answer(X, Answer.LOG_POSTERIOR, self.constants.shape, dtype)

    def posteriors(self, X: Matrix, dtype: Any = np.float64) -> Array:
        return self._answer(X, Answer.POSTERIOR, self.constants.shape, dtype)

    def _answer(self, X: Matrix, answer: Answer, shape: tuple[int, ...], dtype: Any) -> Array:
        n = X.shape[0]
        out = empty_result((n, *shape), dtype, "Pass X in slices.")
        fill_answers(X, self, answer, out, threads_for(n * self.row_cost))
        return out


def whiteners_of(covariances: Array) -> tuple[Array, Array]:
    """The whiteners of float64 (k, d, d) matrices, and the share by which each diagonal was raised.

    That share is 0 unless the matrix is singular to within rounding, and infinite if it is
    indefinite or has a variance of 0.
    """
    k, d, _ = covariances.shape
    whiteners, lifts = np.zeros((k, d, d)), np.empty(k)
    fill_whiteners(np.ascontiguousarray(covariances), whiteners, lifts, threads_for(k * d**3 // 8))
    return whiteners, lifts
