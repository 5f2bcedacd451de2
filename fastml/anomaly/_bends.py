"""Increasing curves that bring each column nearer to a Gaussian shape."""

import math
from typing import Self

import numpy as np
from sklearn import config_context

from fastml._core.checks import Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array
from fastml._core.maths.columns import column_moments
from fastml.preprocessing import PowerTransformer

# A logarithm's offset is sought among this many rows, and between these multiples of the spread.
_SAMPLE_ROWS, _OFFSETS, _HALVINGS = 4096, (1e-6, 1e3), 12
# PowerTransformer's curves stay in range up to this many times a column's largest magnitude.
_POWER_REACH = 20


def _third_moments(columns: Array) -> Array:
    gaps = columns - columns.mean(axis=1, keepdims=True)
    return np.einsum("ji,ji->j", gaps * gaps, gaps)


def _unskewing_offsets(columns: Array) -> Array:
    """The c at which ``log(column + c)`` has no skew, by bisection: skew grows with c."""
    low, high = map(math.log, _OFFSETS)
    logs, step = np.full(len(columns), (low + high) / 2), (high - low) / 4
    for _ in range(_HALVINGS):
        logs -= np.where(_third_moments(np.log(columns + np.exp(logs)[:, None])) > 0, step, -step)
        step /= 2
    return np.exp(logs)


class Logarithms(Estimator):
    """``log(1 + (x - edge) / unit)``, from the end of each column opposite to its long tail.

    Beyond that end the curve goes on straight, so that every value has a result.
    """

    def fit(self, X: Array) -> Self:
        moments = column_moments(X)
        # A fixed draw, because every m-th row could follow a cycle in the data.
        rows = np.random.default_rng(0).choice(len(X), min(len(X), _SAMPLE_ROWS), replace=False)
        sample, scale = X[rows].T.astype(np.float64, order="C"), moments.scale[:, None]
        self.signs = np.where(_third_moments((sample - sample[:, :1]) / scale) < 0, -1.0, 1.0)
        self.edges = np.where(self.signs < 0, moments.high, moments.low)
        offsets = _unskewing_offsets(np.abs(sample - self.edges[:, None]) / scale)
        self.units = self.signs * moments.scale * np.where(moments.variance > 0, offsets, 1)
        return self

    def transform(self, X: Array) -> Array:
        bent = X - self.edges
        bent /= self.units
        logs = np.log1p(np.maximum(bent, 0))
        np.minimum(bent, logs, out=bent)
        bent *= self.signs
        return bent

    def check_for(self, check: Check, width: int) -> None:
        check.numbers((width,), signs=self.signs, edges=self.edges, units=self.units)


class Powers(Estimator):
    """The Yeo-Johnson curve of greatest likelihood for each column."""

    def fit(self, X: Array) -> Self:
        self.transformer = PowerTransformer().fit(X)
        moments, powers = column_moments(X), self.transformer.lambdas_
        largest = np.maximum(-moments.low, moments.high)
        # A steep curve would overflow on the very rows that most need a score.
        self.limits = np.where(np.abs(powers - 1) > 1, _POWER_REACH * largest, np.inf)
        return self

    def transform(self, X: Array) -> Array:
        with config_context(transform_output="default"):
            return self.transformer.transform(np.clip(X, -self.limits, self.limits))

    def check_for(self, check: Check, width: int) -> None:
        check.instance(PowerTransformer, transformer=self.transformer)
        check.numbers((width,), limits=self.limits)
