"""What a fitted mixture says about rows, and draws from it."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import DensityMixin

from fastml._core.checks import SOME, Check
from fastml._core.dask.blocks import mapped
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array, Data, as_floats, precision_of
from fastml._core.inputs.targets import weights_for
from fastml._core.maths.gaussians import Gaussians
from fastml._core.rules import integer
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.seeds import generator_from
from fastml._core.runtime.threads import serial_blas
from fastml.mixture._components import (
    MATRIX_TYPES,
    covariance_shape,
    gaussians_of,
    precisions_of,
    upper_factors,
)

_MANY_COLUMNS = 64


class MixtureModel(DensityMixin, Estimator):
    """Reads the public attributes at each call, because users build mixtures by assigning them."""

    _caches = ("_prepared",)

    covariance_type: str
    random_state: Any
    weights_: Array
    means_: Array
    covariances_: Array
    precisions_cholesky_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "means_" in self.__dict__

    def _check_width(self, width: int) -> None:
        self.__dict__.setdefault("n_features_in_", np.shape(self.means_)[-1])
        super()._check_width(width)

    def _parameters(self, spread: str) -> tuple[Array, Array, Array]:
        """The weights, the means and the attribute named `spread`, with shapes that agree."""
        weights, means = np.asarray(self.weights_), np.asarray(self.means_)
        spreads, kind = np.asarray(getattr(self, spread)), self.covariance_type
        k = weights.size
        d = self.n_features_in_ if hasattr(self, "n_features_in_") else means.shape[-1]
        shapes = weights.shape, means.shape, spreads.shape
        if not k or shapes != ((k,), (k, d), covariance_shape(kind, k, d)):
            raise ValueError(
                f"weights_, means_ and {spread} have the shapes {shapes}, which do not suit "
                f"covariance_type={kind!r} and {d} features. Fit again, without warm_start."
            )
        return weights, means, spreads

    def _factors(self) -> tuple[Array, Array, Array]:
        """The weights, the means, and the precisions' factors, made upper triangular."""
        weights, means, factors = self._parameters("precisions_cholesky_")
        if self.covariance_type not in MATRIX_TYPES:
            return weights, means, factors
        # Preparing large matrices costs many rows' scores. So it waits for new ones, or for an
        # edit, which shows on the diagonal.
        source, diagonal, upper = self._prepared
        current = factors.diagonal(0, -2, -1).tobytes()
        if source is not factors or diagonal != current or means.shape[1] < _MANY_COLUMNS:
            upper = np.asarray(factors, np.float64)
            if factors.any(where=np.tri(means.shape[1], k=-1, dtype=bool)):
                upper = upper_factors(precisions_of(self.covariance_type, upper))
            upper = np.ascontiguousarray(upper.swapaxes(-1, -2)).swapaxes(-1, -2)
            self._prepared[:] = factors, current, upper
        return weights, means, upper

    @cached_property
    def _prepared(self) -> list[Any]:
        return [None, None, None]

    def _gaussians(self) -> Gaussians:
        return gaussians_of(self.covariance_type, *self._factors())

    def predict(self, X: Data) -> Array:
        """The index of each row's most probable component."""
        X = as_floats(self._read(X))
        return self._gaussians().labels(X)

    def predict_proba(self, X: Data) -> Array:
        """The probability that each row came from each component, of shape (n, n_components)."""
        X = self._read(X)
        return self._gaussians().posteriors(as_floats(X), precision_of(X, np.asarray(self.means_)))

    def score_samples(self, X: Data) -> Array:
        """The logarithm of the mixture's density at each row."""
        X = self._read(X)
        return self._gaussians().log_density(as_floats(X), precision_of(X, np.asarray(self.means_)))

    def _likelihood(self, X: Data, sample_weight: Data) -> tuple[float, float]:
        """The mean log density, and the total weight."""
        X = as_floats(self._read(X))
        densities, weights = mapped(self._gaussians().log_density, X), weights_for(X, sample_weight)
        if weights is None:
            return float(densities.sum() / len(densities)), len(densities)
        shares = mapped(np.divide, weights, total := float(weights.sum()))
        return float(mapped(np.multiply, densities, shares).sum()), total

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The mean log density of the rows. `y` is ignored."""
        return self._likelihood(X, sample_weight)[0]

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return spreads[self.covariance_type] + k * d + k - 1

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """The Bayesian information criterion. Lower is better, and weights count as repeats."""
        mean, count = self._likelihood(X, sample_weight)
        return self._n_parameters() * math.log(count) - 2 * mean * count

    def aic(self, X: Data, sample_weight: Data = None) -> float:
        """Akaike's information criterion. Lower is better, and weights count as repeats."""
        mean, count = self._likelihood(X, sample_weight)
        return 2 * self._n_parameters() - 2 * mean * count

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows from the mixture.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features_in_)
            In the order of their components.
        labels : ndarray of shape (n_samples,)
        """
        self._require_fitted()
        integer(1).check(n_samples, "n_samples", "sample")
        kind, (weights, means, covariances) = self.covariance_type, self._parameters("covariances_")
        (k, d), n = means.shape, int(n_samples)
        require_memory(16 * n * d, f"Drawing {n:,} rows", "Draw fewer at a time.")
        rng = generator_from(self.random_state)
        chances = weights.astype(np.float64)
        counts = rng.multinomial(n, chances / chances.sum())
        X = rng.standard_normal((n, d), precision_of(means))
        with serial_blas():
            roots = _roots(covariances, k) if kind in MATRIX_TYPES else np.sqrt(covariances)
            for rows, mean, root in zip(np.split(X, counts.cumsum()), means, roots, strict=False):
                if root.ndim == 2:
                    np.add(rows @ root.T.astype(X.dtype, copy=False), mean, out=rows)
                else:
                    rows *= root
                    rows += mean
        return X, np.arange(k).repeat(counts)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        count, _ = check.numbers((SOME, getattr(self, "n_features_in_", SOME)), "means_")
        check.numbers((count,), "weights_")


def _roots(covariances: Array, k: int) -> Array:
    """k matrices R with ``R @ R.T`` the covariances, which rounding may have left singular."""
    covariances = covariances.astype(np.float64, copy=False)
    try:
        roots = np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        scales = np.sqrt(covariances.diagonal(0, -2, -1))[..., None]
        scales[scales == 0] = 1
        values, axes = np.linalg.eigh(covariances / scales / scales.swapaxes(-1, -2))
        roots = scales * axes * np.sqrt(np.maximum(values, 0))[..., None, :]
    return np.broadcast_to(roots, (k, *roots.shape[-2:]))
