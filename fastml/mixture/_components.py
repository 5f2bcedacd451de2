"""A mixture's parameters, and their forms for each covariance type."""

from typing import NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.maths.gaussians import Gaussians, whiteners_of
from fastml._core.runtime.threads import serial_blas

MATRIX_TYPES = ("full", "tied")


def covariance_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def gaussians_of(kind: str, weights: Array, means: Array, factors: Array) -> Gaussians:
    """`factors` are as ``precisions_cholesky_``, and upper triangular if they are matrices."""
    if kind in MATRIX_TYPES:
        return Gaussians(means, factors.reshape(-1, *factors.shape[-2:]).swapaxes(1, 2), weights)
    if kind == "spherical":
        factors = factors[:, None].repeat(means.shape[1], axis=1)
    return Gaussians(means, factors, weights)


def upper_factors(precisions: Array) -> Array:
    """Upper triangular U with ``U @ U.T`` each precision, which must be positive definite."""
    with serial_blas():
        return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]


def precisions_of(kind: str, factors: Array) -> Array:
    if kind not in MATRIX_TYPES:
        return factors**2
    with serial_blas():
        return factors @ factors.swapaxes(-1, -2)


class Components(NamedTuple):
    """In float64, and in the shapes of the estimator's attributes."""

    kind: str
    weights: Array
    means: Array
    covariances: Array
    factors: Array

    def gaussians(self) -> Gaussians:
        return gaussians_of(self.kind, self.weights, self.means, self.factors)

    def attributes(self, dtype: type[np.floating]) -> dict[str, Array]:
        """The fitted attributes: in `dtype`, unless they are beyond its range."""
        found = {
            "weights_": self.weights,
            "means_": self.means,
            "covariances_": self.covariances,
            "precisions_": precisions_of(self.kind, self.factors),
            "precisions_cholesky_": self.factors,
        }
        if max(self.covariances.max(), found["precisions_"].max()) > float(np.finfo(dtype).max):
            return found
        return {name: value.astype(dtype, copy=False) for name, value in found.items()}


def regularised(kind: str, weights: Array, means: Array, spreads: Array, reg: float) -> Components:
    """Components whose covariances are `spreads`, which are overwritten, plus `reg`."""
    if kind in MATRIX_TYPES:
        matrices = spreads.reshape(-1, *spreads.shape[-2:])
        variances = np.einsum("kjj->kj", matrices)
        variances[:] = np.maximum(variances, 0) + reg
        whiteners, lifts = whiteners_of(matrices)
        if np.isfinite(lifts).all() and (reg or not lifts.any()):
            # Rounding swallowed `reg` where a lift was needed.
            variances *= 1 + lifts[:, None]
            factors = whiteners.swapaxes(1, 2).reshape(spreads.shape)
            return Components(kind, weights, means, matrices.reshape(spreads.shape), factors)
    elif (variances := np.maximum(spreads, 0) + reg).min() > 0:
        return Components(kind, weights, means, variances, 1 / np.sqrt(variances))
    raise ValueError(
        "A component has an ill-defined empirical covariance: it has collapsed onto too few "
        "distinct rows, or some columns are constant or dependent. Increase reg_covar, or use "
        "fewer components."
    )
