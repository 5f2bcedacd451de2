"""Solvers of |T - Z w|^2 + alpha |w|^2, in the notation of `problem`, and the choice among them.

The normal equations are tried first, and their answer is kept only if their condition, or a
refinement against X itself, shows it to be accurate. Otherwise the problem is solved without its
redundant columns, or else factorised orthogonally. Sparse problems go to conjugate gradients if
they are large, or if those converge for less than a factorisation costs.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml.linear_model._squares.cholesky import ACCURACY, LEAST_RCOND, Cholesky
from fastml.linear_model._squares.conjugate_gradients import conjugate_gradients, iterate
from fastml.linear_model._squares.orthogonal import column_noise, solve_orthogonally
from fastml.linear_model._squares.problem import Squares
from fastml.linear_model._squares.redundancy import solve_without_redundancy

# Rough products need passes of refinement, which pays from so many columns (or half as many, if X
# has so many values), and so many for each output.
_ROUGH_WIDTH, _ROUGH_VALUES, _ROUGH_WIDTH_PER_OUTPUT = 128, 1 << 20, 32
# Iterations that stand in for a direct method go on to this `tol`, by the size of the floats.
_STRICT_TOL = {4: 1e-7, 8: 1e-9}
_FEWEST_ITERATIONS = 20


class Solution(NamedTuple):
    coef: Array
    method: str
    factor: Array | None = None  # for dense X without a penalty, it has the singular values of Z
    rank: int = 0
    iterations: Array | int = 1


def _by_columns(data: Squares, alpha: float, outputs: Array, rough: bool) -> Solution | None:
    """(Z'Z + alpha I) w = Z'T."""
    found = data.normal(rough)
    factor = Cholesky(found.products, alpha)
    if factor.rcond < LEAST_RCOND or (found.rough and factor.least < 1e-5):
        return _by_columns(data, alpha, outputs, False) if found.rough else None
    if not alpha and factor.least < (4 * column_noise(data).max()) ** 2:
        return None
    coef, accuracy = factor.solve(found.along[outputs]), ACCURACY[data.dtype.itemsize]
    if (found.rough or accuracy * factor.rcond < 1e-16) and not factor.refine(
        coef, lambda w: data.pulls(w, outputs)[0] - alpha * w, accuracy
    ):
        return _by_columns(data, alpha, outputs, False) if found.rough else None
    R = factor.root() if data.dense and not alpha else None
    return Solution(coef, "cholesky", R, int(np.count_nonzero(factor.norms)))


def _by_rows(data: Squares, alpha: float, outputs: Array) -> Solution | None:
    """w = Z'c, where (Z Z' + alpha I) c = T."""
    roots = data.roots
    products = data.row_products * roots * roots[:, None]
    if data.centred:  # Centring leaves `roots` in the null space. T has no part along it.
        products += np.outer(roots, roots * (products.trace() / data.n / data.moments.weight))
    factor = Cholesky(products, alpha)
    noise = 0 if alpha else 4 * column_noise(data).max()
    if factor.rcond < LEAST_RCOND or factor.least <= noise**2 or not products.any():
        return None

    def remainder(c: Array) -> Array:
        residuals = np.empty((data.n, len(outputs)))
        data.pulls(data.combine_rows(c.T), outputs, residuals)
        if data.centred:
            residuals -= np.average(residuals, axis=0, weights=data.weights)
        return residuals.T * roots - alpha * c

    duals, accuracy = factor.solve(data.targets().T[outputs]), ACCURACY[data.dtype.itemsize]
    if accuracy * factor.rcond < 1e-16 and not factor.refine(duals, remainder, accuracy):
        return None
    R = factor.root() if data.dense and not alpha else None
    if R is not None and data.centred:
        R -= np.outer(R @ roots, roots / data.moments.weight)
    rank = int(np.count_nonzero(factor.norms)) - data.centred
    return Solution(data.combine_rows(duals.T), "cholesky", R, rank)


def _affordable_iterations(data: Squares, n_outputs: int) -> int:
    """How many of them, for each output, cost what a direct method would. Costs are rough ns."""
    (side, other), stored = sorted((data.n, data.d)), data.stored
    direct = min(stored**2 / other / 2, other * side**2 / 100) + side**2 * (22 + side / 150)
    return int(direct / n_outputs / (3e4 + stored + 2 * data.n + 4 * data.d))


def _by_iterations(
    data: Squares, alpha: float, outputs: Array, tol: float, max_iter: int | None
) -> Solution | None:
    """None, unless sparse X is so well conditioned that they beat a direct method."""
    if data.dense or data.in_blocks:
        return None
    limit = _affordable_iterations(data, len(outputs))
    if (limit := min(limit, max_iter or limit)) < _FEWEST_ITERATIONS:
        return None
    coef, counts = np.empty((len(outputs), data.d)), np.empty(len(outputs), np.int32)
    tol, unscaled = min(tol, _STRICT_TOL[data.dtype.itemsize]), 0 if alpha else limit
    for i, output in enumerate(outputs.tolist()):
        coef[i], counts[i], reached = iterate(data, alpha, output, tol, limit, unscaled)
        if not reached:
            return None
    return Solution(coef, "sparse_cg", iterations=counts)


def _solve_exactly(
    data: Squares, alpha: float, outputs: Array, tol: float, max_iter: int | None
) -> Solution | None:
    """None, if X is sparse and too large for a direct method."""
    side = data.n if data.wide else data.d
    if not data.dense and side**3 > max(1e9, 2e4 * data.stored):
        return None
    if (found := _by_iterations(data, alpha, outputs, tol, max_iter)) is not None:
        return found
    if data.wide:
        found = _by_rows(data, alpha, outputs)
    else:
        least = _ROUGH_WIDTH if data.stored < _ROUGH_VALUES else _ROUGH_WIDTH // 2
        rough = data.d >= max(least, _ROUGH_WIDTH_PER_OUTPUT * data.Y.shape[1])
        found = _by_columns(data, alpha, outputs, rough)
        if found is None and not alpha and (basic := solve_without_redundancy(data, outputs)):
            return Solution(basic[0], "cholesky", basic[1], len(basic[1]))
    if found is None and (data.dense or data.n * data.d * side <= max(1e10, 1e4 * data.stored)):
        coef, factor, rank = solve_orthogonally(data, alpha, outputs)
        return Solution(coef, "svd", factor, rank)
    return found


def solve(data: Squares, alphas: Array, tol: float, max_iter: int | None = None) -> Solution:
    """The coefficients of least norm among the best, with one penalty for each output."""
    coef, counts = np.zeros((len(alphas), data.d)), np.ones(len(alphas), np.int32)
    found = None
    for alpha in sorted(set(alphas.tolist()), reverse=True):
        outputs = np.flatnonzero(alphas == alpha)
        if (found := _solve_exactly(data, alpha, outputs, tol, max_iter)) is not None:
            coef[outputs], counts[outputs] = found.coef, found.iterations
            continue
        limit = max_iter or 10 * min(data.n, data.d)
        for output in outputs.tolist():
            coef[output], counts[output] = conjugate_gradients(data, alpha, output, tol, limit)
    return (found or Solution(coef, "sparse_cg"))._replace(coef=coef, iterations=counts)
