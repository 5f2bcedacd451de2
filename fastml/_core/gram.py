"""The weighted means and centred cross products of columns, in one pass and with no copy.

The kernel sums products about a guess of the means, and the guess's error is then taken out. If
that would cancel more than a few bits, the pass is made again about the means that it found.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._core.arrays import Array, Matrix, as_doubles, take_rows
from fastml._core.blocks import Blocks
from fastml._core.memory import require_memory
from fastml._core.threads import threads_for
from fastml._kernels import ISA
from fastml._kernels.cpu import has_spare_adders
from fastml._kernels.cross_products import cross_products

_GUESS_ROWS = 32
_MOST_SEGMENTS, _SEGMENT_BYTES = 64, 1 << 25
# A scattered product costs about as much as this many in a tile.
_SCATTER_COST = 24
# Whether float32 products should trade multiplications for additions.
_PAIRED = ISA != "baseline" and has_spare_adders()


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

    X is as `as_floats` gives it, and `weights` are float64, contiguous and not negative. `rough`
    lets dense float32 X be rounded by about 1e-4 of its columns' spread for the products, which
    then suit only a solver that refines. The means keep float32's precision. `single` lets
    such X be multiplied in float32, a few hundred rows at a time. A NaN or an infinity in a column
    shows on the diagonal.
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
        guess = _guess_means(X, Y, weights) if centred else np.zeros(size)
        recentred = False
        while True:
            shift = guess.copy()
            if scattered:
                shift[:d] = 0
            elif bits < 64:
                shift[:d] = shift[:d].astype(np.float32)
            work = X.size * (X.size // n + 8) if scattered else n * (size + 8) ** 2 // 32
            raw, exact_sums = cross_products(
                X, Y, weights, shift, bits, _PAIRED, scattered, segments, threads_for(work)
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
            if scattered:
                scattered = False
            else:
                guess, recentred = shift + errors, True
        # Rough products are centred on the means of their own, rounded, rows.
        roots = raw[-1, :-1] / np.sqrt(raw[-1, -1])
        products = np.multiply.outer(-roots, roots)
        products += raw[:-1, :-1]
        return Gram(float(weight), shift + errors, products, bits < 64)


def count_segments(X: Matrix, n_bytes: int, least: int = 1) -> int:
    """Into how many runs to cut the rows: a power of two, whose totals stay small beside X."""
    room = min(_SEGMENT_BYTES, X.size) // n_bytes
    return 1 << max(least, min(_MOST_SEGMENTS, room, X.shape[0] // 1024)).bit_length() - 1


def _guess_means(X: Matrix, Y: Array, weights: Array | None) -> Array:
    """The means of a few rows, which are exact for a column that is constant."""
    rows = np.arange(0, len(Y), len(Y) // _GUESS_ROWS + 1)
    if weights is not None:
        rows[0] = weights.argmax()
        rows = rows[weights[rows] >= 1e-3 * weights[rows[0]]]
    sample = np.concatenate([as_doubles(take_rows(X, rows)), Y[rows]], axis=1)
    return sample[0] + (sample - sample[0]).sum(axis=0) / len(rows)


def _suits_float32(squares: Array, sums: Array, shift: Array, n: int) -> bool:
    """Whether no square overflowed, and none vanished but those of constant columns."""
    varies = (sums != 0) | (squares != 0) | ((shift != 0) & (np.abs(shift) < 1e-10))
    return bool((squares < 1e38).all() and not (varies & (squares < 1e-30 * n)).any())
