"""Ridge regression's leave-one-out residuals in closed form, in the notation of `problem`.

With Z = U S V', a row's leverage is h = sum(U^2 S^2 / (S^2 + alpha)) plus its share of the total
weight, and leaving it out divides its residual by 1 - h.
"""

import numpy as np
from scipy.linalg.blas import dger

from fastml._core.inputs.arrays import Array, as_doubles
from fastml._core.runtime.long_calls import eigh
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import map_on_threads, threads_for
from fastml._kernels.factorisation import factorise, invert_factor
from fastml.linear_model._squares.orthogonal import reduced, thin_svd
from fastml.linear_model._squares.problem import Squares
from fastml.linear_model._squares.solvers import solve

# Eigenvalues of products err by the rounding of the largest, which must be small beside the least.
_WORST_CONDITION = 1e9
_BLOCK_VALUES, _DENSE_VALUES = 1 << 16, 1 << 20
# Below this, 1 - h is mostly rounding. That takes an outlier, so few rows need a fit of their own.
_LEAST_SLACK, _MOST_REFITS = 1e-12, 32
# So few inverses cost less than the eigenvectors. Ctrl-C waits for them, so they must be brief.
_FEW_PENALTIES, _LARGEST_INVERSE = 5, 2500


def left_out_residuals(data: Squares, alphas: Array) -> Array:
    """y less its prediction from all other rows, of shape (n_alphas, n_outputs, n)."""
    if (data.n if data.weights is None else np.count_nonzero(data.weights)) < 2:
        raise ValueError("Leave-one-out needs at least 2 rows with weight, but got 1 sample.")
    require_memory(
        16 * data.Y.size * len(alphas) + 48 * min(data.n, data.d) ** 2,
        "Leave-one-out validation",
        "Pass cv=5.",
    )
    # With about as many rows as columns, 1 - h would be lost in rounding.
    return (_by_columns if data.d + 1 < data.n else _by_rows)(data, alphas)


def _by_columns(data: Squares, alphas: Array) -> Array:
    n, d, normal = data.n, data.d, data.normal()
    values, V = eigh(normal.products)
    along = normal.along @ V
    if values[-1] / _WORST_CONDITION > values[0] + alphas.min():
        Z, T = reduced(data)
        U, roots, Vt = thin_svd(Z)
        values, V, along = roots**2, Vt.T, T.T @ U * roots
    weight, means, _ = data.moments
    inverses = 1 / (values + alphas[:, None])
    coefs = (inverses[:, None] * along).reshape(-1, d)
    out, slacks = np.empty((len(alphas), len(along), n)), np.empty(n)
    step = max(256, _BLOCK_VALUES // max(d, len(coefs)))
    X = data.X  # which may be a copy, and must not be made by every thread

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        block = X[rows]
        rotated = V.T @ ((block if data.dense else as_doubles(block)) - means[:d]).T
        fitted = (coefs @ rotated).reshape(*out.shape[:2], -1)
        leverages = inverses @ np.square(rotated, out=rotated) + data.centred / weight
        if data.weights is not None:
            leverages *= data.weights[rows]
        np.subtract((data.Y[rows] - means[d:]).T, fitted, out=fitted)
        np.divide(fitted, (1 - leverages).clip(1e-16)[:, None], out=out[:, :, rows])
        slacks[rows] = 1 - leverages[alphas.argmin()]

    threads = threads_for(n * d * (d + len(coefs)) // 64)
    map_on_threads(fill, range(0, n, step), threads)
    outliers = np.flatnonzero(slacks < _LEAST_SLACK)
    for row in outliers[np.argsort(slacks[outliers], kind="stable")[:_MOST_REFITS]]:
        out[:, :, row] = _refit_without(data, row, alphas)
    return out


def _refit_without(data: Squares, row: int, alphas: Array) -> Array:
    """One row's residuals, of shape (n_alphas, n_outputs)."""
    weights = np.ones(data.n) if data.weights is None else data.weights.copy()
    weights[row] = 0
    rest, x = Squares(data.X, data.Y, weights, data.centred), as_doubles(data.X[[row]])[0]
    coefs = np.array([solve(rest, np.full(data.Y.shape[1], alpha), 0).coef for alpha in alphas])
    return data.Y[row] - coefs @ x - rest.intercepts(coefs)


def _condensed(data: Squares) -> Array:
    """A dense matrix whose rows have the products of X - means, without rounding them together.

    Of large sparse X the heaviest columns are kept, and the rest become a root of their products.
    """
    n, (_, means, squares) = data.n, data.moments
    kept = data.d if data.dense else min(data.d, max(n, _DENSE_VALUES // n))
    require_memory(80 * n * kept, "The singular vectors of X", "Use larger alphas, or pass cv=5.")
    if kept == data.d:
        return as_doubles(data.X) - means[:kept]
    heavy, light = map(np.sort, np.split(np.argsort(-squares[: data.d], kind="stable"), [kept]))
    rest = Squares(data.X[:, light], data.Y, data.weights, data.centred)
    values, V = eigh(rest.row_products)
    return np.c_[as_doubles(data.X[:, heavy]) - means[heavy], V * np.sqrt(values.clip(0))]


def _by_rows(data: Squares, alphas: Array) -> Array:
    """With A the inverse of Z Z' + alpha I, a row's weighted residual is (A T) / diag(A)."""
    used = np.flatnonzero(data.roots)
    unused, roots = np.flatnonzero(data.roots == 0), data.roots[used]
    # The intercept fits `roots` at no cost, so all is done in a basis of what is across it.
    mirror = roots / np.linalg.norm(roots)
    mirror[0] += 1
    mirror *= data.centred / np.sqrt(mirror[0])
    first = int(data.centred)

    def reflect(matrix: Array) -> Array:
        """In place, if the matrix is C-ordered."""
        return dger(-1.0, mirror @ matrix, mirror, a=matrix.T, overwrite_a=True).T

    def residuals(U: Array, inverses: Array, across: Array) -> Array:
        """For the A = U diag(row) U' of each row of `inverses`."""
        U = reflect(np.pad(U, ((first, 0), (0, 0))))
        along = inverses[:, None] * (data.targets()[used].T @ U)
        duals = (along.reshape(-1, U.shape[1]) @ U.T).reshape(*along.shape[:2], -1)
        out = np.empty((*duals.shape[:2], data.n))
        out[:, :, used] = duals / (inverses @ np.square(U, out=U).T * roots)[:, None]
        out[:, :, unused] = (data.Y[unused] - data.moments.means[data.d :]).T - along @ across.T
        return out

    products = data.row_products[np.ix_(used, used)] * roots * roots[:, None]
    products = reflect(reflect(products).T)[first:, first:]
    # Times U, these are the products of the rows that have no weight with the columns of Z'U.
    outside = data.row_products[np.ix_(used, unused)] * roots[:, None]
    outside = (reflect(outside) if unused.size else outside)[first:].T
    few = len(alphas) <= _FEW_PENALTIES and len(products) <= _LARGEST_INVERSE
    if few and products.trace() / _WORST_CONDITION < alphas.min():

        def by_inverse(alpha: float) -> Array:
            U = _inverse_root(products, alpha)
            return residuals(U, np.ones((1, len(U))), outside @ U)

        threads = min(threads_for(len(products) ** 3 // 256), len(alphas))
        require_memory(16 * threads * products.size, "Leave-one-out validation", "Pass cv=5.")
        return np.concatenate(map_on_threads(by_inverse, alphas, threads))
    values, U = eigh(products)
    across = outside @ U
    if values[-1] / _WORST_CONDITION > values[0] + alphas.min():
        rows = _condensed(data)
        Z, width = reflect(rows[used] * roots[:, None])[first:], rows.shape[1]
        U, singular, Vt = thin_svd(np.pad(Z, ((0, 0), (0, max(0, len(Z) - width)))))
        values, across = singular**2, rows[unused] @ Vt[:, :width].T * singular
    return residuals(U, 1 / (values.clip(0) + alphas[:, None]), across)


def _inverse_root(products: Array, alpha: float) -> Array:
    """A U for which U U' is the inverse of `products` plus alpha I."""
    matrix = products.copy()
    matrix.flat[:: len(matrix) + 1] += alpha
    factorise(matrix.T)
    invert_factor(matrix.T)
    return np.triu(matrix)
