"""Least squares by orthogonal factorisations, for collinear and badly conditioned columns."""

import numpy as np
from scipy import linalg

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import eigvalsh, interruptible, matmul, svd
from fastml.linear_model._squares.problem import Squares

_EPSILON = np.finfo(np.float64).eps
# As a share of the largest singular value. NumPy 2.5's LAPACK gives up to 19 epsilons for a zero.
SVD_ERROR = 64 * _EPSILON
_qr = interruptible(linalg.qr)


def column_noise(data: Squares) -> Array:
    """How much of each centred column's norm may be rounding, with a margin.

    Values were rounded before they were centred, so an offset makes the share larger. It is
    capped, so that a column is never dropped for its offset alone.
    """
    weight, means, squares = data.moments
    epsilon, spreads = float(np.finfo(data.dtype).eps), np.sqrt(squares[: data.d] / weight)
    offsets = np.abs(means[: data.d] + data.offsets) / np.where(spreads > 0, spreads, np.inf)
    arithmetic = _EPSILON * (8 + data.n**0.5 / 16)
    return 2 * np.minimum(epsilon * (1 + offsets), epsilon**0.5) + arithmetic


def reduced(data: Squares) -> tuple[Array, Array]:
    """Z and T, rotated together into at most d rows."""
    return (data.whole(), data.targets()) if data.wide else data.factors


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    try:
        return svd(matrix, full_matrices=False)
    except linalg.LinAlgError:  # The quicker driver can fail to converge.
        return linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def singular_values(matrix: Array) -> Array:
    """From eigenvalues, which take a third of the time, unless that loses the small ones."""
    if len(matrix) > 64:
        squares = eigvalsh(matmul(matrix, matrix.T))[::-1]
        if squares[-1] > 1e-7 * squares[0]:
            return np.sqrt(squares)
    return svd(matrix, compute_uv=False)


def solve_orthogonally(data: Squares, alpha: float, outputs: Array) -> tuple[Array, Array, int]:
    """The coefficients, a matrix with the singular values of Z, and its rank."""
    Z, T = reduced(data)
    coef, norms = np.zeros((len(outputs), data.d)), np.sqrt(data.moments.squares[: data.d])
    if not (varying := norms > 0).any():
        return coef, Z, 0
    # In these units every column's noise is 1, so smaller singular values tell nothing.
    units = (norms * column_noise(data))[varying]
    U, values, Vt = thin_svd(Z[:, varying] / units)
    cutoff = max(1, SVD_ERROR * values[0])
    rank = int(np.count_nonzero(values > cutoff))
    # What is left to fit: Vt[:rank] @ (units * w) = goals, each row weighted by its value.
    values, goals = values[:rank, None], U[:, :rank].T @ T[:, outputs] / values[:rank, None]
    if len(Vt) < len(units):
        basis, rows = _orthonormal(Vt[:rank].T * units[:, None])
        w = basis @ _ridge(values * rows.T, values * goals, alpha)
    else:
        if alpha:
            w = _ridge(values * Vt[:rank] * units, values * goals, alpha)
        else:
            w = Vt[:rank].T @ goals / units[:, None]
        # Rounding must not tie a tiny column, whose coefficient is huge, to the collinear ones.
        null = np.where(np.abs(Vt[rank:]) * values[0] > 8 * cutoff, Vt[rank:], 0)
        if len(null):
            w = orthogonal_part(w, null.T / units[:, None])
    coef[:, varying] = w.T
    return coef, Z, rank


def orthogonal_part(w: Array, directions: Array) -> Array:
    """The columns of `w`, less their projections on the span of the columns of `directions`."""
    basis = _orthonormal(directions)[0]
    return w - basis @ (basis.T @ w)


def _orthonormal(matrix: Array) -> tuple[Array, Array]:
    """Q and Q' @ matrix. Sorting and pivoting keep rows of very different sizes accurate."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, pivots = _qr(matrix[order], mode="economic", pivoting=True, check_finite=False)
    return Q[np.argsort(order)], R[:, np.argsort(pivots)]


def _ridge(Z: Array, T: Array, alpha: float) -> Array:
    """The penalty becomes extra rows of a problem that has full rank."""
    size = Z.shape[1]
    rows = np.block([[Z, T], [alpha**0.5 * np.eye(size), np.zeros((size, T.shape[1]))]])
    R = _qr(rows, mode="r", check_finite=False)[0]
    return linalg.solve_triangular(R[:size, :size], R[:size, size:], check_finite=False)


def solve_truncated(data: Squares, rank: int) -> Array:
    """The coefficients within the first `rank` singular directions of Z, unscaled."""
    Z, T = reduced(data)
    U, values, Vt = thin_svd(Z)
    return (T.T @ U[:, :rank] / values[:rank]) @ Vt[:rank]
