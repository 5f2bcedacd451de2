"""Least squares with columns that are combinations of others, such as a full one-hot code.

Pivoting on the products picks a basis among the columns. Products cannot tell a redundant column
from one that is nearly so, so a pass over X checks that the basis leaves only rounding of each.
The fit on the basis is then moved along the null space, to the least norm.
"""

import numpy as np
from scipy.linalg import lapack

from fastml._core.inputs.arrays import Array
from fastml.linear_model._squares.cholesky import ACCURACY, LEAST_RCOND, Cholesky
from fastml.linear_model._squares.orthogonal import SVD_ERROR, column_noise, orthogonal_part
from fastml.linear_model._squares.problem import Squares

# The pivoted factorisation holds the GIL, so it must end well within a second.
_WIDEST = 3000


def solve_without_redundancy(data: Squares, outputs: Array) -> tuple[Array, Array] | None:
    """The coefficients, and an R with R'R = Z'Z and a row for each column of the basis.

    None, unless every column is either clearly needed or clearly redundant.
    """
    if data.d > _WIDEST:
        return None
    normal, noise = data.normal(), column_noise(data)
    norms, least = np.sqrt(normal.moments.squares[: data.d]), (4 * noise.max()) ** 2
    basis, redundant = _split_columns(normal.products, norms, max(least, LEAST_RCOND))
    if not (len(basis) and len(redundant)):
        return None
    products = normal.products[:, basis]
    factor = Cholesky(products[basis], 0)
    if factor.rcond < LEAST_RCOND or factor.least < least:
        return None

    def widened(rows: Array) -> Array:
        whole = np.zeros((len(rows), data.d))
        whole[:, basis] = rows
        return whole

    null = widened(-factor.solve(products[redundant]))
    null[np.arange(len(redundant)), redundant] = 1
    pulls, squares = data.pulls(null, None)
    correction = factor.solve(pulls[:, basis])
    null[:, basis] += correction
    # In these units every column's rounding is at most 1.
    sizes = np.abs(null) * (norms * noise)
    rounding = np.linalg.norm(sizes, axis=1)
    if not (squares - (correction * pulls[:, basis]).sum(axis=1) <= rounding**2).all():
        return None

    coef, accuracy = factor.solve(normal.along[outputs][:, basis]), ACCURACY[data.dtype.itemsize]
    if accuracy * factor.rcond < 1e-16 and not factor.refine(
        coef, lambda w: data.pulls(widened(w), outputs)[0][:, basis], accuracy
    ):
        return None
    R = widened(root := factor.root())
    R[:, redundant] = -root @ null[:, basis].T
    # Rounding must not tie a tiny column, whose coefficient is huge, to the redundant ones.
    null[sizes < 8 * max(noise.min(), SVD_ERROR) * rounding[:, None]] = 0
    return orthogonal_part(widened(coef).T, null.T).T, R


def _split_columns(products: Array, norms: Array, least_pivot: float) -> tuple[Array, Array]:
    """A basis, and the other columns that vary."""
    scale = 1 / np.where(norms > 0, norms, np.inf)
    unit = products * scale
    unit *= scale[:, None]
    _, order, rank, _ = lapack.dpstrf(unit.T, tol=least_pivot, overwrite_a=True)
    basis, others = np.sort(order[:rank] - 1), np.sort(order[rank:] - 1)
    return basis, others[norms[others] > 0]
