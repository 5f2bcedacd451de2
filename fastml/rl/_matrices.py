"""Matrices of probabilities, dense or CSR: reading them, checking them, and drawing from them."""

from bisect import bisect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.checks import Check
from fastml._core.inputs.arrays import LARGEST, Array, Data, Matrix, as_matrix, refuse_masked
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.chains import running_sums
from fastml._kernels.strides import row_totals

# A row that is further than this from a sum of 1 is refused. It admits float32's rounding.
_SLACK = 1e-5
# A row that is nearer than this is left as it is.
ROUNDING = 1e-13


def as_numbers(values: Data, name: str) -> Array:
    """A C-ordered float64 array, which may be the user's own."""
    if type(values) is np.ndarray and values.dtype == np.float64 and values.flags.carray:
        return values
    refuse_masked(values, name)
    try:
        if (array := np.asarray(values)).dtype.kind == "c":
            raise TypeError("It is complex.")
        require_memory(8 * array.size * (array.dtype != np.float64), name, "Make it sparse.")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers. {error}") from None


def as_sparse(matrix: Data, name: str) -> Matrix:
    """A float64 CSR copy, with no repeated entries and no stored zeros."""
    copy = as_matrix(matrix, name).astype(np.float64, copy=True)
    if not copy.data.all():
        copy.eliminate_zeros()
    return copy


def read_square(P: Data) -> Matrix:
    P = as_sparse(P, "P") if sparse.issparse(P) else as_numbers(P, "P")
    if P.ndim != 2 or P.shape[0] != P.shape[1] or not P.shape[0]:
        raise ValueError(f"P must be square, with a row for each state. Its shape is {P.shape}.")
    return P


def read_transitions(P: Data) -> Matrix:
    """A matrix with the row ``state * n_actions + action``."""
    if sparse.issparse(P) and P.ndim == 3:
        P = P.reshape(-1, P.shape[2]) if P.shape[0] == P.shape[2] else P.toarray()
    P = as_sparse(P, "P") if sparse.issparse(P) else as_numbers(P, "P")
    if P.ndim == 3 and P.shape[0] == P.shape[2] and P.size:
        return P.reshape(-1, P.shape[2])
    if P.ndim == 2 and all(P.shape) and P.shape[0] % P.shape[1] == 0:
        return P
    raise ValueError(
        "P must have the shape (states, actions, states), or (states * actions, states). "
        f"Its shape is {P.shape}." + " If actions come first, swap the axes." * (P.ndim == 3)
    )


def stored(P: Matrix) -> Array:
    return P if isinstance(P, np.ndarray) else P.data


def row_sums(P: Matrix) -> Array:
    return P.sum(axis=1) if isinstance(P, np.ndarray) else P @ np.ones(P.shape[1])


def scaled_rows(P: Matrix, factors: Array) -> Matrix:
    """A copy with each row times its factor. A factor of 0 empties a row, even of NaN."""
    if isinstance(P, np.ndarray):
        require_memory(P.nbytes, "A copy of P", "Make it sparse.")
        return np.multiply(P, factors[:, None], np.zeros(P.shape), where=factors[:, None] != 0)
    P, factors = P.copy(), np.repeat(factors, np.diff(P.indptr))
    P.data[factors == 0] = 0
    P.data *= factors
    P.eliminate_zeros()
    return P


def without_rows(P: Matrix, dropped: Array) -> Matrix:
    """P with the `dropped` rows empty. A sparse P, which is never the user's own, is changed."""
    if not len(rows := dropped.nonzero()[0]):
        return P
    if isinstance(P, np.ndarray):
        return scaled_rows(P, ~dropped) if P[rows].any() else P
    starts, lengths = P.indptr[rows], P.indptr[rows + 1] - P.indptr[rows]
    if count := lengths.sum():
        P.data[np.arange(count) + np.repeat(starts + lengths - lengths.cumsum(), lengths)] = 0
        P.eliminate_zeros()
    return P


def normalised(P: Matrix, describe: Callable[[int], str], empty: Array | None = None) -> Matrix:
    """Check that each row, but for the `empty` ones, is a distribution, and remove its rounding."""
    if isinstance(P, np.ndarray):
        sums = row_totals(as_numbers(P, "P"), threads_for(P.size))
    else:
        sums = row_sums(P) if P.data.min(initial=0) >= 0 else np.full(P.shape[0], np.nan)
    if empty is not None:
        sums[empty & (sums >= 0)] = 1
    if np.abs(sums - 1).max() <= ROUNDING:
        return P
    if not sums.min() >= 0:
        entries = sparse.coo_array(P)
        first = np.argmin(entries.data >= 0)
        raise ValueError(
            f"A probability of {describe(entries.row[first])} is {entries.data[first]}. "
            "Each must be a number from 0 to 1."
        )
    if (wrong := np.abs(sums - 1) > _SLACK).any():
        row = int(wrong.argmax())
        cure = "Divide them by their sum."
        if sums[row] == 0 and empty is not None:
            cure = "If nothing follows, make the state terminal or forbid the action."
        raise ValueError(
            f"The probabilities of {describe(row)} sum to {sums[row]:.8g}, and must sum to one. "
            + cure
        )
    return scaled_rows(P, 1 / sums)


def thinned(P: Matrix) -> Matrix:
    """P as CSR if it is large and mostly zeros, judging by some of its rows."""
    if isinstance(P, np.ndarray) and P.size > 1 << 12:
        sample = P[:: len(P) // 61 | 1]
        if np.count_nonzero(sample) < sample.size / 8:
            return as_csr(P)
    return P


def as_csr(P: Matrix) -> Matrix:
    if not isinstance(P, np.ndarray):
        return P
    present = P != 0
    require_memory(28 * int(np.count_nonzero(present)), "A sparse copy of P", "Use fewer states.")
    places = np.flatnonzero(present)
    starts = places.searchsorted(np.arange(len(P) + 1) * P.shape[1])
    return sparse.csr_array((P.ravel()[places], places % P.shape[1], starts), P.shape)


def entry_rows(P: Matrix) -> Array:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(P.shape[0]), np.diff(P.indptr))


def check_rewards(rewards: Array) -> None:
    if not np.abs(rewards).max(initial=0) <= LARGEST:
        wrong = rewards.flat[np.argmin(np.abs(rewards) <= LARGEST)]
        raise ValueError(
            f"R holds {wrong}. Rewards must be finite, and at most {LARGEST:g} in size."
        )


class Lottery(NamedTuple):
    """Rows to draw from: each entry's running sum of probabilities, and the state that it gives."""

    starts: Array
    sums: Array
    targets: Array

    @classmethod
    def of(cls, P: Matrix) -> "Lottery":
        P = as_csr(P)
        starts = P.indptr.astype(np.intp)
        return cls(starts, running_sums(P.data, starts), P.indices.astype(np.intc, copy=False))

    def pick(self, row: int, chance: float) -> int:
        return bisect(self.sums, chance, self.starts[row], self.starts[row + 1] - 1)


def check_matrix(check: Check, shape: tuple[int, int], **given: Matrix) -> None:
    """Check that a loaded matrix is as `as_numbers` or `as_sparse` leaves one."""
    ((name, matrix),) = given.items()
    check.instance(np.ndarray | sparse.csr_array, **given)
    check.numbers(shape, **given)
    check.that(matrix.dtype == np.float64, f"{name} is not float64")
    # SciPy's graph searches never end on a matrix with repeated entries.
    check.that(getattr(matrix, "has_canonical_format", True), f"{name} has entries out of order")
