"""The weighted means and centred cross products of columns, in one pass and with no copy.

The kernel sums products about a guess of the means, and the guess's error is then taken out. If
that would cancel more than a few bits, the pass is made again about the means that it found.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._core.dask.blocks import Blocks
from fastml._core.inputs.arrays import Array, Matrix, as_doubles, c_ordered
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.cross_products import cross_products

_GUESS_ROWS, _SLAB_VALUES = 32, 1 << 21
_MOST_SEGMENTS, _SEGMENT_BYTES = 64, 1 << 25
# A scattered product costs about as much as this many in a tile.
_SCATTER_COST = 24


class Gram(NamedTuple):
    """Statistics of the columns of Z = [X, Y], in float64."""

    weight: float
    means: Array  # zeros, if not centred
    products: Array  # (Z - means)' W (Z - means), exactly symmetric
    rough: bool  # whether the products were taken in less than float64

    def merge(self, other: "Gram") -> "Gram":
        """The statistics of the rows of both."""
        light, heavy = (self, other) if self.weight < other.weight else (other, self)
        if not light.weight:
            return heavy
        weight = light.weight + heavy.weight
        with np.errstate(all="ignore"):
            # Stepping from the heavier means keeps their digits.
            gap, share = light.means - heavy.means, light.weight / weight
            roots = gap * np.sqrt(share * heavy.weight)
            products = np.multiply.outer(roots, roots)
            products += heavy.products
            products += light.products
            return Gram(weight, heavy.means + share * gap, products, self.rough or other.rough)


def gram(
    X: Matrix,
    weights: Array | None = None,
    Y: Array | None = None,
    *,
    centred: bool = True,
    rough: bool = False,
    single: bool = False,
) -> Gram:
    """The statistics of X, and of the C-ordered float matrix Y beside it.

    X is as `as_floats` gives it, or the same in Fortran order. `weights` are float64, contiguous
    and not negative. `rough` lets dense float32 X be rounded by about 1e-4 of its columns' spread
    for the products, which then suit only a solver that refines. The means keep float32's
    precision. `single` lets such X be multiplied in float32, a few hundred rows at a time. A NaN
    or an infinity in a column shows on the diagonal.
    """
    if isinstance(X, Blocks):
        return X.reduce(
            partial(gram, centred=centred, rough=rough, single=single), Gram.merge, weights, Y
        )
    n, d = X.shape
    Y = np.empty((n, 0)) if Y is None else Y
    size, dense = d + Y.shape[1], isinstance(X, np.ndarray)
    segments = count_segments(X, 8 * (size + 16) ** 2)
    require_memory(
        8 * (segments + 2) * size**2, f"The products of {size:,} columns", "Use fewer columns."
    )
    bits = (16 if rough else 32 if single else 64) if dense and X.itemsize == 4 else 64
    scattered = not dense and _SCATTER_COST * (X.size / n + size - d) ** 2 < size**2
    with np.errstate(all="ignore"):
        # Sparse columns seldom have means beyond their spread, so zero is tried first.
        guess, guessed, recentred = np.zeros(size), dense, False
        if centred and dense:
            guess = _guess_means([X, Y], weights)
        elif centred and size > d:
            guess[d:] = _guess_means([Y], weights)
        while True:
            shift = guess.copy()
            if bits < 64:
                shift[:d] = shift[:d].astype(np.float32)
            work = X.size * (X.size // n + 8) if scattered else n * (size + 8) ** 2 // 128
            raw, exact_sums = cross_products(
                X, Y, weights, shift, bits, scattered, segments, threads_for(work)
            )
            weight, sums, squares = exact_sums[-1], exact_sums[:-1], raw.diagonal()[:-1]
            if bits < 64 and not _suits_float32(squares, sums, shift, n):
                bits = 64
                continue
            if not centred or weight == 0:
                return Gram(float(weight), shift, raw[:-1, :-1], bits < 64)
            errors = sums / weight
            if recentred or not (errors * sums > (0.9 if bits < 64 else 0.99) * squares).any():
                break
            if guessed:
                guess, recentred = shift + errors, True
            else:
                guess, guessed, scattered = _guess_means([X, Y], weights), True, False
        # Rough products are centred on the means of their own, rounded, rows.
        roots = raw[-1, :-1] / np.sqrt(raw[-1, -1])
        products = np.multiply.outer(-roots, roots)
        products += raw[:-1, :-1]
        return Gram(float(weight), shift + errors, products, bits < 64)


def row_products(X: Matrix, means: Array, cure: str) -> Array:
    """``(X - means) @ (X - means).T``, for X as `gram` takes it. Call it in `serial_blas`."""
    n, dense = X.shape[0], isinstance(X, np.ndarray)
    require_memory(40 * n**2, f"The products of {n:,} rows", cure)
    columns, total = X.T if dense else X.T.tocsr(), np.zeros((n, n))
    if not dense:
        # Centring afterwards cancels few digits of a column that is mostly zeros.
        full = np.diff(columns.indptr) > n // 2
        rest, centre = (columns[~full], means[~full]) if full.any() else (columns, means)
        if len(centre):
            along = centre @ rest - centre @ centre / 2
            total = gram(rest, centred=False).products - along - along[:, None]
        columns, means = columns[full] if full.any() else None, means[full]
    step = max(n, _SLAB_VALUES // n)
    for start in range(0, len(means), step):
        slab = columns[start : start + step]
        slab = c_ordered(slab, np.float64) if dense else as_doubles(slab)
        slab -= means[start : start + step, None]
        total += gram(slab, centred=False).products
    return total


def count_segments(X: Matrix, n_bytes: int, least: int = 1) -> int:
    """Into how many runs to cut the rows: a power of two, whose totals stay small beside X."""
    room = min(_SEGMENT_BYTES, X.size) // n_bytes
    return 1 << max(least, min(_MOST_SEGMENTS, room, X.shape[0] // 1024)).bit_length() - 1


def _guess_means(parts: list[Matrix], weights: Array | None) -> Array:
    """The means of a few rows, which are exact for a column that is constant."""
    n = parts[0].shape[0]
    rows = np.arange(0, n, n // _GUESS_ROWS + 1)
    if weights is not None:
        rows[0] = weights.argmax()
        rows = rows[weights[rows] >= 1e-3 * weights[rows[0]]]
    sample = np.concatenate([as_doubles(part[rows]) for part in parts], axis=1)
    return sample[0] + (sample - sample[0]).sum(axis=0) / len(rows)


def _suits_float32(squares: Array, sums: Array, shift: Array, n: int) -> bool:
    """Whether no square overflowed, and none vanished but those of constant columns."""
    varies = (sums != 0) | (squares != 0) | ((shift != 0) & (np.abs(shift) < 1e-10))
    return bool((squares < 1e38).all() and not (varies & (squares < 1e-30 * n)).any())
