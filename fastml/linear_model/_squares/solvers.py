"""Solvers of |T - Z w|^2 + alpha |w|^2, in the notation of `problem`, and the choice among them.

The normal equations are tried first, and their answer is kept only if their condition, or a
refinement against X itself, shows it to be accurate. Otherwise the problem is factorised
orthogonally. Large sparse problems are solved by conjugate gradients.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from fastml._core.arrays import Array
from fastml._core.long_calls import cholesky_in_place
from fastml._core.progress import Progress
from fastml.linear_model._squares.orthogonal import column_noise, solve_orthogonally
from fastml.linear_model._squares.problem import Squares

# The relative error that is asked of the coefficients, by the size of the input's floats.
_ACCURACY = {4: 1e-7, 8: 1e-13}
# Rough products need passes of refinement, which pays from this width.
_ROUGH_WIDTH = 128
_MOST_REFINEMENTS = 6


class Solution(NamedTuple):
    coef: Array
    method: str
    factor: Array | None = None  # without a penalty, it has the singular values of Z
    rank: int = 0
    iterations: Array | None = None


class _Cholesky:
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


def _by_columns(data: Squares, alpha: float, outputs: Array, rough: bool) -> Solution | None:
    """(Z'Z + alpha I) w = Z'T."""
    found = data.normal(rough)
    factor = _Cholesky(found.products, alpha)
    if factor.rcond < 1e-11 or (found.rough and factor.least < 1e-5):
        return _by_columns(data, alpha, outputs, False) if found.rough else None
    if not alpha and factor.least < (4 * column_noise(data).max()) ** 2:
        return None
    coef, accuracy = factor.solve(found.along[outputs]), _ACCURACY[data.dtype.itemsize]
    if (found.rough or accuracy * factor.rcond < 1e-16) and not factor.refine(
        coef, lambda w: data.pulls(w, outputs)[0] - alpha * w, accuracy
    ):
        return _by_columns(data, alpha, outputs, False) if found.rough else None
    R = None if alpha else np.triu(factor.lower.T) * factor.norms
    return Solution(coef, "cholesky", R, int(np.count_nonzero(factor.norms)))


def _by_rows(data: Squares, alpha: float, outputs: Array) -> Solution | None:
    """w = Z'c, where (Z Z' + alpha I) c = T."""
    roots = data.roots
    products = data.row_products * roots * roots[:, None]
    if data.centred:  # Centring leaves `roots` in the null space. T has no part along it.
        products += np.outer(roots, roots * (products.trace() / data.n / data.moments.weight))
    factor = _Cholesky(products, alpha)
    noise = 0 if alpha else 4 * column_noise(data).max()
    if factor.rcond < 1e-11 or factor.least <= noise**2 or not products.any():
        return None

    def remainder(c: Array) -> Array:
        residuals = np.empty((data.n, len(outputs)))
        data.pulls(data.combine_rows(c.T), outputs, residuals)
        if data.centred:
            residuals -= np.average(residuals, axis=0, weights=data.weights)
        return residuals.T * roots - alpha * c

    duals, accuracy = factor.solve(data.targets().T[outputs]), _ACCURACY[data.dtype.itemsize]
    if accuracy * factor.rcond < 1e-16 and not factor.refine(duals, remainder, accuracy):
        return None
    R = None if alpha else np.triu(factor.lower.T) * factor.norms
    if R is not None and data.centred:
        R -= np.outer(R @ roots, roots / data.moments.weight)
    rank = int(np.count_nonzero(factor.norms)) - data.centred
    return Solution(data.combine_rows(duals.T), "cholesky", R, rank)


def _conjugate_gradients(
    data: Squares, alpha: float, output: int, tol: float, limit: int
) -> tuple[Array, int]:
    """Iterate until the gradient on scaled columns is `tol` of what it was at zero.

    The goal shrinks with the cost, or one column that explains most of y would hide the others.
    """
    # Only heavy columns are scaled down: the many eigenvalues near alpha are best left together.
    squares, total = data.moments.squares[: data.d], data.moments.squares[data.d + output]
    scale = 1 / np.where(squares > 0, 100 * alpha + squares, np.inf)
    w, cost = np.zeros(data.d), total
    pull = data.pulls(w[None], np.array([output]))[0][0]
    first, direction, size = pull @ (scale * pull), np.zeros(data.d), np.inf
    # Without a penalty, scaled steps lead away from the least norm, so they are the last resort.
    unscaled = 0 if alpha else limit // 5
    # Then too the cost may fall to zero, which the goal must not follow.
    least = max(0 if alpha else tol**2 / 1e6, 1e-26)
    with Progress("Conjugate gradients", limit, "it") as progress:
        for iteration in range(limit + 1):
            scaled = scale * pull
            left = pull @ scaled
            reached = not left or left / first <= max(tol**2 * cost / total, least)
            if reached or iteration == limit:
                break
            last = np.inf if iteration == unscaled else size
            size, downhill = (pull @ pull, pull) if iteration < unscaled else (left, scaled)
            direction *= size / last
            direction += downhill
            pushed, curvature = data.pulls(direction[None], None)
            step = size / (curvature[0] + alpha * (direction @ direction))
            w += step * direction
            pull += step * (pushed[0] - alpha * direction)
            cost -= step * size
            progress.advance(1)
    if not reached:
        message = f"Conjugate gradients did not reach tol={tol:g} in {limit} iterations. "
        cure = "Raise tol, or Ridge's alpha or max_iter."
        warnings.warn(message + cure, ConvergenceWarning, stacklevel=2)
    elif iteration > unscaled > 0:
        message = "The fit is the best, but if others are as good it may not have the least norm. "
        warnings.warn(message + "Scale the columns, or use Ridge.", ConvergenceWarning, 2)
    return w, iteration


def _solve_directly(data: Squares, alpha: float, outputs: Array) -> Solution | None:
    """None, if X is sparse and too large for a direct method."""
    side = data.n if data.wide else data.d
    if not data.dense and side**3 > max(1e9, 2e4 * data.X.size):
        return None
    if not data.wide:
        found = _by_columns(data, alpha, outputs, data.d >= _ROUGH_WIDTH)
    else:
        found = _by_rows(data, alpha, outputs)
    if found is None and (data.dense or data.n * data.d * side <= max(1e10, 1e4 * data.X.size)):
        coef, factor, rank = solve_orthogonally(data, alpha, outputs)
        return Solution(coef, "svd", factor, rank)
    return found


def solve(data: Squares, alphas: Array, tol: float, max_iter: int | None = None) -> Solution:
    """The coefficients of least norm among the best, with one penalty for each output."""
    coef, counts = np.zeros((len(alphas), data.d)), np.zeros(len(alphas), np.int32)
    found = None
    for alpha in sorted(set(alphas.tolist()), reverse=True):
        outputs = np.flatnonzero(alphas == alpha)
        if (found := _solve_directly(data, alpha, outputs)) is not None:
            coef[outputs] = found.coef
            continue
        limit = max_iter or 10 * min(data.n, data.d)
        for output in outputs.tolist():
            coef[output], counts[output] = _conjugate_gradients(data, alpha, output, tol, limit)
    if found is None:
        return Solution(coef, "sparse_cg", iterations=counts)
    return found._replace(coef=coef)
