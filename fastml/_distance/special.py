"""The metrics that are not a plain sum over columns, and distances that the user supplies."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fastml._core.inputs.arrays import Array, Matrix
from fastml._core.runtime.threads import serial_blas
from fastml._distance.space import Space, dense_for_metric
from fastml._distance.terms import NO_POWER, Term, square_root
from fastml._kernels import dense


class _DenseSpace(Space):
    def __init__(self, X: Matrix) -> None:
        super().__init__(self.convert(X))

    def convert(self, Q: Matrix) -> Matrix:
        return dense_for_metric(Q)

    def fill(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        self._measure(Q, self.rows[start : start + out.shape[1]], out, threads)

    @abstractmethod
    def _measure(self, Q: Array, rows: Array, out: Array, threads: int) -> None: ...


# A numerator and a denominator, from the numbers of columns that are true in both rows, true in
# the first alone, true in the second alone, and in all.
BOOLEAN_METRICS: dict[str, Callable[[Array, Array, Array, int], tuple[Any, Any]]] = {
    "dice": lambda both, a, b, n: (a + b, 2 * both + a + b),
    "jaccard": lambda both, a, b, n: (a + b, both + a + b),
    "rogerstanimoto": lambda both, a, b, n: (2 * (a + b), n + a + b),
    "russellrao": lambda both, a, b, n: (n - both, n),
    "sokalsneath": lambda both, a, b, n: (2 * (a + b), both + 2 * (a + b)),
    "yule": lambda both, a, b, n: (2 * a * b, both * (n - both - a - b) + a * b),
}


class BooleanSpace(_DenseSpace):
    """Rows as sets of their non-zero columns."""

    def __init__(self, X: Matrix, name: str) -> None:
        self._fraction = BOOLEAN_METRICS[name]
        super().__init__(X)

    def convert(self, Q: Matrix) -> Matrix:
        return (super().convert(Q) != 0).astype(np.float32)

    def _measure(self, Q: Array, rows: Array, out: Array, threads: int) -> None:
        dense.fill_tiles(Q, rows, out, Term.ABSOLUTE, NO_POWER, False, threads)
        sizes = rows.sum(axis=1, dtype=np.float64)
        step = 1 + (1 << 13) // len(rows)  # so that the temporaries stay in cache
        for first in range(0, len(Q), step):
            part = out[first : first + step]
            own = Q[first : first + step].sum(axis=1, dtype=np.float64, keepdims=True)
            both = (own + sizes - part) / 2
            above, below = self._fraction(both, own - both, sizes - both, Q.shape[1])
            np.divide(above, np.maximum(below, 1), out=part)


class SciPySpace(_DenseSpace):
    """A metric of `scipy.spatial.distance.cdist`."""

    def __init__(self, X: Matrix, name: str, params: dict[str, Any]) -> None:
        self._name, self._params = name, params
        super().__init__(X)

    def convert(self, Q: Matrix) -> Matrix:
        Q = super().convert(Q)
        return Q.astype(bool) if self._name in BOOLEAN_METRICS else Q

    def _measure(self, Q: Array, rows: Array, out: Array, threads: int) -> None:
        # A few queries at a time, because SciPy does not stop for Ctrl-C.
        step = 1 + (1 << 26) // rows.size
        for first in range(0, len(Q), step):
            part = slice(first, first + step)
            cdist(Q[part], rows, self._name, out=out[part], **self._params)
        # Two rows of zeros give 0 / 0. They are equal, so their distance is 0.
        if self._name != "russellrao":
            out[np.ix_(~Q.any(axis=1), ~rows.any(axis=1))] = 0


class SteepMinkowskiSpace(_DenseSpace):
    """A Minkowski power that would overflow or vanish unless each pair is scaled by itself."""

    def __init__(self, X: Matrix, power: float, scales: Array) -> None:
        self._power, self._scales = power, scales
        super().__init__(X)

    def _measure(self, Q: Array, rows: Array, out: Array, threads: int) -> None:
        for query, distances in zip(Q.astype(np.float64), out, strict=True):
            gaps = np.abs(rows - query) * self._scales
            largest = gaps.max(axis=1)
            gaps /= np.where(largest > 0, largest, 1)[:, None]
            distances[:] = largest * (gaps**self._power).sum(axis=1) ** (1 / self._power)


class NanEuclideanSpace(_DenseSpace):
    """Euclidean over the columns that both rows have, scaled up to all. NaN if they share none."""

    def __init__(self, X: Matrix, missing_values: float, squared: bool) -> None:
        self._missing, self._squared = missing_values, squared
        super().__init__(X)

    def convert(self, Q: Matrix) -> Matrix:
        Q = super().convert(Q)
        return Q if np.isnan(self._missing) else np.where(self._missing == Q, np.nan, Q)

    def _measure(self, Q: Array, rows: Array, out: Array, threads: int) -> None:
        dense.fill_tiles(Q, rows, out, Term.PRESENT_SQUARE, NO_POWER, False, threads)
        with serial_blas(), np.errstate(invalid="ignore"):
            shared = np.isfinite(Q).astype(np.float32) @ np.isfinite(rows).astype(np.float32).T
            out *= Q.shape[1]
            out /= shared

    def finish(self, reduced: Array) -> Array:
        return reduced if self._squared else square_root(reduced)


class PrecomputedSpace(Space):
    """A query is its own row of distances. In a sparse one, only stored entries are neighbours."""

    def __init__(self, X: Matrix) -> None:
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Got shape {X.shape}: pass the distances "
                "between the training rows."
            )
        super().__init__(self.convert(X))

    def convert(self, Q: Matrix) -> Matrix:
        return require_distances(Q)

    def fill(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        out[:] = Q[:, start : start + out.shape[1]]

    def work(self, Q: Matrix) -> int:
        return Q.size

    def blocks(
        self, Q: Matrix, threads: int, *, finished: bool = False, since: int = 0
    ) -> Iterator[tuple[int, int, Matrix]]:
        yield 0, 0, Q


def require_distances(X: Matrix) -> Matrix:
    if X.size and (X if isinstance(X, np.ndarray) else X.data).min() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")
    return X
