"""The metrics that the kernels compute: a sum, or a maximum, of one term for each column."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from fastml._core.inputs.arrays import Array, Matrix, row_range
from fastml._distance.space import Space, dense_for_metric
from fastml._distance.stored import HeavyColumns, StoredEntries, heavy_columns
from fastml._distance.terms import NO_POWER, Term, square_root
from fastml._kernels import dense
from fastml._kernels.magnitude import largest_magnitude

# Packing the rows for `dense.fill_tiles` is repaid from this many queries.
_FEW_QUERIES = 6
_CHUNK_SIZE = 1 << 16


class CompiledSpace(Space):
    """A metric given by its term, with an optional last step and change of coordinates."""

    def __init__(
        self,
        X: Matrix,
        term: Term,
        finish: Callable[[Array], Array] | None = None,
        *,
        power: Array = NO_POWER,
        coordinates: Callable[[Array], Array] | None = None,
    ) -> None:
        self.term, self.power, self._finish, self._coordinates = term, power, finish, coordinates
        super().__init__(self.convert(X))

    def convert(self, Q: Matrix) -> Matrix:
        if self._coordinates is None:
            return Q
        step = 1 + _CHUNK_SIZE // dense_for_metric(Q).shape[1]
        converted = np.empty((len(Q), self._coordinates(Q[:1]).shape[1]))
        for start in range(0, len(Q), step):
            converted[start : start + step] = self._coordinates(Q[start : start + step])
        return converted

    def finish(self, reduced: Array) -> Array:
        return reduced if self._finish is None else self._finish(reduced)

    @cached_property
    def _stored(self) -> StoredEntries:
        return StoredEntries(self.rows, self.term, self.power[0])

    @cached_property
    def _split(self) -> StoredEntries | HeavyColumns:
        heavy = heavy_columns(self.rows, self.term)
        return HeavyColumns(self.rows, heavy, self.term) if len(heavy) else self._stored

    def _run(self, Q: Matrix, start: int, out: Array, root: bool, threads: int) -> None:
        if self.needs_whole_rows(Q):
            # A few queries of dense rows would not repay the look for heavy columns.
            few = isinstance(self.rows, np.ndarray) and Q.shape[0] < _FEW_QUERIES
            Q = csr_array(Q) if isinstance(Q, np.ndarray) else Q
            (self._stored if few else self._split).fill(Q, out, root, threads)
        else:
            rows = row_range(self.rows, start, start + out.shape[1])
            dense.fill_tiles(Q, rows, out, self.term, self.power, root, threads)

    def _has_pair_kernel(self, Q: Matrix) -> bool:
        return self.term in (Term.SQUARE, Term.PRODUCT) and not self.needs_whole_rows(Q)

    def fill(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        # Where the tiles round otherwise than the indexes do, ties would depend on the route.
        if self._has_pair_kernel(Q) and (
            self.term == Term.PRODUCT or Q.shape[1] > dense.NARROW_WIDTH or len(Q) < _FEW_QUERIES
        ):
            rows = self.rows[start : start + out.shape[1]]
            dense.fill_pairs(Q, rows, out, self.term == Term.PRODUCT, threads)
        else:
            self._run(Q, start, out, False, threads)

    def _finishes_in_kernel(self, Q: Matrix) -> bool:
        few = Q.shape[0] < _FEW_QUERIES and self._has_pair_kernel(Q)
        return self._finish in (None, square_root) and not few

    def fill_distances(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        if self._finishes_in_kernel(Q):
            self._run(Q, start, out, self._finish is square_root, threads)
        else:
            super().fill_distances(Q, start, out, threads)

    def matrix(self, Q: Matrix, dtype: type[np.floating], threads: int) -> Array:
        if dtype != np.float64 and not self._finishes_in_kernel(Q):
            return super().matrix(Q, dtype, threads)
        out = np.empty((Q.shape[0], self.count), dtype)
        self.fill_distances(Q, 0, out, threads)
        return out


class PowerSpace(CompiledSpace):
    """A Minkowski metric with any power, and with or without a weight for each column."""

    def __init__(self, X: Matrix, p: float, weights: Array | None) -> None:
        self._weighted = weights is not None
        power = np.append(p, np.ones(X.shape[1]) if weights is None else weights)
        # The magnitude of a value, in bits, past which the sum of powers could overflow.
        self._most_bits = (980 - math.log2(max(power[1:].max(), 1))) / p - 1
        super().__init__(X, Term.POWER, power=power, finish=self._root)

    def _root(self, reduced: Array) -> Array:
        p = self.power[0]
        return square_root(reduced) if p == 2 else np.power(reduced, 1 / p, out=reduced)

    def convert(self, Q: Matrix) -> Matrix:
        if math.frexp(largest := largest_magnitude(Q, 1))[1] > self._most_bits:
            raise ValueError(
                f"A value of {largest:.3g} overflows when it is raised to the power "
                f"p={self.power[0]:g} and weighted. Rescale the data, or lower p."
            )
        return dense_for_metric(Q) if self._weighted else Q
