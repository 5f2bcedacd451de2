"""The interface between a metric and the searches, matrices and scores that use it."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from fastml._core.inputs.arrays import Array, Matrix, require_dense, row_range

# A block of 8 MB stays in the last-level cache between being filled and being read.
_BLOCK_SIZE = 1 << 20
_BLOCK_HEIGHT = 512
_INFINITY_BITS = int(np.float64(np.inf).view(np.int64))


def dense_for_metric(X: Matrix) -> Array:
    return require_dense(X, "This metric")


class Space(ABC):
    """The rows of a matrix under a metric.

    Work is done on *reduced* distances, which have the distances' order and cost less: the
    squared Euclidean distance, for one.
    """

    def __init__(self, rows: Matrix) -> None:
        self.rows, self.count = rows, rows.shape[0]
        self._last_radius = (-1.0, -1.0)

    def convert(self, Q: Matrix) -> Matrix:
        """Queries in the coordinates of `rows`."""
        return Q

    @abstractmethod
    def fill(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        """Write the reduced distances from converted queries to the rows from `start` on."""

    def finish(self, reduced: Array) -> Array:
        """Turn reduced distances into distances, in place."""
        return reduced

    def fill_distances(self, Q: Matrix, start: int, out: Array, threads: int) -> None:
        """As `fill`, but finished, and into either precision."""
        reduced = out if out.dtype == np.float64 else np.empty(out.shape)
        self.fill(Q, start, reduced, threads)
        self.finish(reduced)
        if reduced is not out:
            out[:] = reduced

    def reduce(self, radius: float) -> float:
        """The largest reduced distance that is reported as at most `radius`."""
        last_radius, reduced = self._last_radius
        if radius != last_radius:
            # Non-negative floats are ordered as their bits are.
            with np.errstate(all="ignore"):
                bits = bisect.bisect_right(
                    range(_INFINITY_BITS + 1),
                    radius,
                    key=lambda bits: self.finish(np.array([bits], np.int64).view(np.float64))[0],
                )
            reduced = float(np.int64(bits - 1).view(np.float64))
            self._last_radius = (radius, reduced)
        return reduced

    def work(self, Q: Matrix) -> int:
        """About how many operations it takes to measure these queries against every row."""
        return Q.shape[0] * (self.rows.size // 4 + self.count)

    def needs_whole_rows(self, Q: Matrix) -> bool:
        """Whether a block must span all the rows."""
        return not (isinstance(Q, np.ndarray) and isinstance(self.rows, np.ndarray))

    def blocks(
        self, Q: Matrix, threads: int, *, finished: bool = False, since: int = 0
    ) -> Iterator[tuple[int, int, Matrix]]:
        """Yield the first query, first row and distances of each block, in one reused buffer.

        Where a block need not span all the rows, those before `since` may be left out.
        """
        n_queries = Q.shape[0]
        if self.needs_whole_rows(Q):
            width = self.count
        else:
            width = min(self.count - since, _BLOCK_SIZE // min(n_queries, _BLOCK_HEIGHT))
        height = min(n_queries, max(_BLOCK_SIZE // width, 2 * threads))
        buffer = np.empty(height * width)
        fill = self.fill_distances if finished else self.fill
        for first in range(0, n_queries, height):
            queries = row_range(Q, first, first + height)
            for start in range(since, self.count, width):
                shape = queries.shape[0], min(width, self.count - start)
                block = buffer[: shape[0] * shape[1]].reshape(shape)
                fill(queries, start, block, threads)
                yield first, start, block

    def matrix(self, Q: Matrix, dtype: type[np.floating], threads: int) -> Array:
        """All the distances from converted queries."""
        out = np.empty((Q.shape[0], self.count), dtype)
        for first, start, block in self.blocks(Q, threads, finished=True):
            out[first : first + len(block), start : start + block.shape[1]] = block
        return out
