"""The factor of a matrix of products, and the refinement of its solutions against the rows."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import cholesky_in_place

# The relative error that is asked of the coefficients, by the size of the input's floats.
ACCURACY = {4: 1e-7, 8: 1e-13}
# Below this reciprocal of the condition, refinement may not settle.
LEAST_RCOND = 1e-11
_MOST_REFINEMENTS = 6


class Cholesky:
    """The factor of a matrix plus alpha I, scaled to a unit diagonal."""

    def __init__(self, products: Array, alpha: float) -> None:
        self.norms = np.sqrt(products.diagonal().clip(0) + alpha)
        self.scale = 1 / np.where(self.norms > 0, self.norms, np.inf)
        scaled = products * self.scale
        scaled *= self.scale[:, None]
        np.fill_diagonal(scaled, 1)
        norm = lapack.dlange("1", scaled.T)
        self.lower = np.asfortranarray(scaled.T)  # above the diagonal it is not the factor
        failed = not cholesky_in_place(self.lower)
        # Estimates, in the 1-norm, of the condition's reciprocal and of the least eigenvalue.
        self.rcond = 0.0 if failed else lapack.dpocon(self.lower, norm, uplo="L")[0]
        self.least = self.rcond * norm

    def root(self) -> Array:
        """The upper triangle R, for which R'R is the unscaled matrix."""
        return np.triu(self.lower.T) * self.norms

    def solve(self, right: Array) -> Array:
        """The solution for each row."""
        return lapack.dpotrs(self.lower, (right * self.scale).T, lower=True)[0].T * self.scale

    def refine(self, x: Array, remainder: Callable[[Array], Array], accuracy: float) -> bool:
        """Correct x in place by what it leaves of the equations. Return whether it settled."""
        last = 1.0
        for _ in range(_MOST_REFINEMENTS):
            step = self.solve(remainder(x))
            x += step
            effects = np.abs(x * self.norms)
            largest = effects.max(axis=1) + np.finfo(float).tiny
            # One dominant coefficient must not excuse errors in the rest, while float64 can tell.
            sizes = np.clip(100 * np.median(effects, axis=1), largest * 1e-13 / accuracy, largest)
            change = (np.abs(step * self.norms).max(axis=1) / sizes).max()
            # Each step shrinks the error by about the same factor, until rounding is all there is.
            if 2 * change * (change / last) <= accuracy:
                return True
            if change > last / 4:
                break
            last = change
        return bool(change < max(accuracy, 1e-9))
