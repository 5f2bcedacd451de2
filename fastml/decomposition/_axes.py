"""The principal axes of Z = X - mean, by the route that suits the shape of X.

Every route finds eigenpairs of the smaller of Z'Z and ZZ': from that matrix, or from products with
Z alone. Squaring blurs the small ones, so those are found again from the rows.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml._core.dask.blocks import Blocks, merged
from fastml._core.inputs.arrays import Array, Matrix, as_float_layout, as_floats
from fastml._core.maths.columns import column_moments
from fastml._core.maths.gram import Gram, gram, row_products
from fastml._core.runtime.long_calls import eigh
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas
from fastml.decomposition._lanczos import Lanczos, extend_basis
from fastml.decomposition._products import Centred, is_floats, product, row_blocks

# Products in float32 are trusted for a variance that is at least this share of what was rounded.
_ROUGH_SHARE = 1e-3
_FEWER_AXES = "Ask for a few components."


class Spectrum(NamedTuple):
    mean: Array
    squares: Array  # of the leading singular values, falling
    axes: Array  # one in each row
    rest: float  # the sum of the other squares


@dataclass(frozen=True)
class Request:
    """What is asked for. The names are those of PCA's parameters."""

    count: int  # how many axes
    svd_solver: str
    tol: float
    iterated_power: int | None
    n_oversamples: int
    rng: np.random.Generator
    single: bool  # whether float32's precision is enough

    @property
    def resolution(self) -> float:
        """The share of the largest eigenvalue below which too few digits are right."""
        return 1e-10 if self.single else 1e-6

    def search(self, size: int) -> Lanczos:
        return Lanczos(size, self.count, max(self.tol, 1e-7 if self.single else 1e-12), self.rng)


def principal_axes(X: Matrix, request: Request) -> Spectrum:
    """At least ``request.count`` axes."""
    if not is_floats(X):
        X = as_floats(X, whole=True)
    if isinstance(X, Blocks):
        return _from_columns(X, request)
    (n, d), search = X.shape, _plan_search(X, request)
    if search is None and n >= d:
        return _from_columns(X, request)
    moments = column_moments(X)
    with np.errstate(over="ignore"):
        Z, total = Centred(X, moments.mean), n * moments.variance.sum()
    # A column that is all infinity is constant, so has no variance to show it.
    is_finite = moments.weight.min() == n and np.isfinite(moments.mean).all()
    _check_values(X, total if is_finite else np.nan)
    pairs = None if search is None else _search(Z, total, search, request)
    if pairs is None and not Z.is_wide:
        return _from_columns(X, request)
    squares, vectors = pairs or _eigenpairs(row_products(X, Z.mean, _FEWER_AXES), request)
    if Z.is_wide:
        squares, vectors = _axes_of_scores(Z, squares, vectors, request)
    return Spectrum(Z.mean, squares, vectors, _rest(total, squares, min(n, d)))


def axes_of_statistics(statistics: Gram, request: Request) -> Spectrum:
    squares, axes = _eigenpairs(statistics.products, request)
    rest = _rest(statistics.products.trace(), squares, axes.shape[1])
    return Spectrum(statistics.means, squares, axes, rest)


def _check_values(X: Matrix, total: float) -> None:
    """An ordinary sum of squares shows that X is usable, which saves a pass over it."""
    if not (1e-250 < total < 1e250 or isinstance(X, Blocks)):
        as_floats(X, whole=True)


def _rest(total: float, squares: Array, size: int) -> float:
    return max(float(total - squares.sum()), 0.0) if len(squares) < size else 0.0


def _sums_in_float32(X: Matrix, request: Request) -> bool:
    """Whether float32 rows are many enough for rounding to average out, and wide enough to pay."""
    n, d = X.shape
    allowed = request.single and request.svd_solver in ("auto", "randomized")
    return allowed and n >= max(d, 8192) and d >= 256


def _plan_search(X: Matrix, request: Request) -> Lanczos | None:
    """The search by products with Z, if it is allowed and cheaper than a direct route."""
    (n, d), solver = X.shape, request.svd_solver
    short, long = sorted(X.shape)
    search = request.search(short)
    if request.count == 0 or solver in ("full", "covariance_eigh"):
        return None
    # Costs are in the time of one float64 operation of a large product.
    direct = long * short**2 + short**2 * min(8 * short, 4000 + 50 * request.count)
    if not isinstance(X, np.ndarray):
        if n >= d:
            direct -= max(n * d**2 - 24 * X.size**2 // n, 0)
        cost = (100 + request.count) * (200 * X.size + 100 * short * search.capacity)
        return search if cost < direct else None
    if _sums_in_float32(X, request):
        direct -= 0.5 * n * d**2
    if solver == "arpack":
        return search if 50 * (100 + request.count) * X.size < direct else None
    # scikit-learn is exact on these shapes, and randomised on the others.
    if solver == "auto" and (long <= 500 or d <= min(1000, n / 10)):
        return None
    steps = 6 if request.iterated_power is None else request.iterated_power + 2
    search = replace(search, block=request.count + request.n_oversamples, steps=steps)
    return search if steps * X.itemsize / 2 * X.size * (search.block + 30) < direct else None


def _search(
    Z: Centred, total: float, search: Lanczos, request: Request
) -> tuple[Array, Array] | None:
    dense = isinstance(Z.X, np.ndarray)
    if search.steps and request.single and dense and 1e-20 < total < 1e30:
        pairs = search.solve(Centred(Z.X, Z.mean, np.float32).square_times, 0)
        if pairs is None or pairs[0][-1] >= 0.1 * _ROUGH_SHARE * pairs[0][0]:
            return pairs
    return search.solve(Z.square_times, request.resolution)


def _eigenpairs(matrix: Array, request: Request) -> tuple[Array, Array]:
    """The leading values and rows of vectors. All of them, if some that matter are blurred."""
    size, count = len(matrix), request.count
    require_memory(32 * size**2, "The eigenvectors", _FEWER_AXES)
    if 0 < count <= size // 6 and size > 64:
        pairs = None
        if size >= 400 + 5 * count:
            search = replace(replace(request, tol=0).search(size), block=4 if size < 1500 else 8)
            pairs = search.solve(partial(product, matrix), 0)
        if pairs is None:
            values, vectors = linalg.eigh(
                matrix.T, subset_by_index=(size - count, size - 1), check_finite=False
            )
            pairs = values[::-1], vectors.T[::-1]
        values = pairs[0]
        # LAPACK may return too few if the last lies among equal ones.
        if len(values) == count:
            least = min(values[-1], matrix.trace() - values.sum())
            if least > request.resolution * values[0]:
                return pairs
    return _all_eigenpairs(matrix)


def _all_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    values, vectors = eigh(matrix)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])


def _from_columns(X: Matrix, request: Request) -> Spectrum:
    statistics = gram(X, single=_sums_in_float32(X, request))
    with np.errstate(over="ignore"):
        _check_values(X, statistics.products.trace())
    spectrum = axes_of_statistics(statistics, request)
    if statistics.rough and not _outweighs_rounding(spectrum, statistics, request):
        spectrum = axes_of_statistics(gram(X), request)
    _refine(Centred(X, spectrum.mean), spectrum.squares, spectrum.axes, request)
    return spectrum


def _outweighs_rounding(spectrum: Spectrum, statistics: Gram, request: Request) -> bool:
    """Each product was rounded in proportion to the spreads of its two columns."""
    squares, columns = spectrum.squares, statistics.products.diagonal()
    clear = squares >= _ROUGH_SHARE * np.einsum("ij,ij,j->i", spectrum.axes, spectrum.axes, columns)
    refined = squares < request.resolution * squares[0]
    partial = len(squares) < len(columns)
    return (clear | refined).all() and (not partial or spectrum.rest >= _ROUGH_SHARE * sum(columns))


def _refine(Z: Centred, squares: Array, axes: Array, request: Request) -> None:
    """Find the blurred pairs again, in place, from the rows' coordinates along those axes alone."""
    first, floor = 0, 1e-28 * squares[0]
    while True:
        first += int((squares[first:] >= request.resolution * squares[first]).sum())
        if first == len(squares):
            return
        blurred = axes[first:].T
        matrix = merged(_products_along, operator.add, Z.X, blurred, Z.mean)
        values, mixes = _all_eigenpairs(matrix)
        squares[first:] = np.minimum(values, squares[first - 1])
        axes[first:] = product(blurred, mixes.T).T
        if values[0] <= floor / request.resolution:
            return


def _products_along(X: Matrix, axes: Array, mean: Array) -> Array:
    """Those of the rows' coordinates along the columns of `axes`."""
    matrix = np.zeros((axes.shape[1],) * 2)
    with serial_blas():
        for rows in row_blocks(X, len(matrix)):
            matrix += gram(product(as_float_layout(rows), axes, mean), centred=False).products
    return matrix


def _axes_of_scores(
    Z: Centred, squares: Array, scores: Array, request: Request
) -> tuple[Array, Array]:
    """From the eigenvectors of ZZ' to those of Z'Z."""
    axes = Z.transposed_times(scores.T).T
    clear = np.count_nonzero(squares > request.resolution * squares[0])
    axes[:clear] /= np.sqrt(np.einsum("ij,ij->i", axes[:clear], axes[:clear]))[:, None]
    if clear < len(squares):
        axes[clear:] = extend_basis(axes[clear:].T, axes[:clear].copy(), request.rng)[0].T
        _refine(Z, squares, axes, request)
    return squares, axes
