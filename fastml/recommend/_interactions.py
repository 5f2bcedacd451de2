"""Who met which item, and with what value: as a list of pairs, and grouped by user or by item."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, as_matrix
from fastml._core.inputs.targets import as_values, as_vector, as_weights
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.grouping import group_pairs, merge_repeats, regroup, row_sums
from fastml.recommend._ids import group_ids, number_ids, pair_columns, renumber

_SLAB = 1 << 15


class Groups(NamedTuple):
    """Sparse rows. Row r has ``members[starts[r]:starts[r + 1]]``, rising, and their values."""

    starts: Array  # intp
    members: Array  # int32
    values: Array  # float32
    weights: Array | None = None  # float32

    def sizes(self) -> Array:
        return np.diff(self.starts)

    def total_weights(self, power: int = 1) -> Array:
        return self.sizes() if self.weights is None else self._row_sums(self.weights**power)

    def sums(self) -> Array:
        return self._row_sums(self.values if self.weights is None else self.values * self.weights)

    def _row_sums(self, values: Array) -> Array:
        return row_sums(self.starts, values, threads_for(len(values)))

    def transposed(self, n_members: int) -> "Groups":
        def moved(values: Array) -> tuple[Array, Array, Array]:
            return regroup(self.starts, self.members, values, n_members, threads)

        threads = threads_for(4 * len(self.members))
        weights = None if self.weights is None else moved(self.weights)[2]
        return Groups(*moved(self.values), weights)


class Interactions(NamedTuple):
    """A row for each pair given, repeats included. `users` and `items` are int32 codes."""

    user_ids: Array
    item_ids: Array
    users: Array
    items: Array
    values: Array  # float64
    weights: Array | None = None  # float64, positive

    def where(self, kept: Array) -> "Interactions":
        """Some of the rows, with all of the ids."""
        weights = None if self.weights is None else self.weights[kept]
        rows = self.users[kept], self.items[kept], self.values[kept], weights
        return Interactions(self.user_ids, self.item_ids, *rows)

    def by_user(self, *, offset: float = 0, unit: float = 1, average: bool = True) -> Groups:
        """Each user's items and ``(values - offset) / unit``, with repeats averaged or added.

        With weights, a repeated pair has its weighted mean value, and its mean or total weight.
        """
        if self.weights is None:
            return self._grouped(self.values, average, offset, unit)
        weights = self._grouped(self.weights, average).values
        groups = self._grouped((self.values - offset) * self.weights, average, 0, unit)
        return groups._replace(values=groups.values / weights, weights=weights)

    def _grouped(self, given: Array, average: bool, offset: float = 0, unit: float = 1) -> Groups:
        values = np.empty(len(given), np.float32)
        for start in range(0, len(values), _SLAB):
            some = slice(start, start + _SLAB)
            values[some] = (given[some] - offset) * (1 / unit)
        threads = threads_for(4 * len(values))
        by_item = group_pairs(self.items, self.users, values, len(self.item_ids), threads)
        del values
        by_user = regroup(*by_item, len(self.user_ids), threads)
        return Groups(*merge_repeats(*by_user, average, threads))


def moments(values: Array, weights: Array | None) -> tuple[float, float]:
    """The mean and the standard deviation, with no copy of the values."""
    origin, sums = float(values[0] if weights is None else values[weights.argmax()]), np.zeros(3)
    for start in range(0, len(values), _SLAB):
        some = slice(start, start + _SLAB)
        shifted = np.subtract(values[some], origin, dtype=np.float64)
        weighted = shifted if weights is None else shifted * weights[some]
        total = len(shifted) if weights is None else weights[some].sum(dtype=np.float64)
        sums += total, weighted.sum(), np.einsum("i,i", weighted, shifted)
    mean, square = (sums[1:] / sums[0]).tolist()
    return origin + mean, max(square - mean**2, 0) ** 0.5


def read_interactions(
    X: Data, y: Data, default: float | None = None, sample_weight: Data = None
) -> Interactions:
    """Read pairs and their values, or a sparse matrix, whose ids are its row and column numbers.

    Pairs may come without values if there is a `default`. Those of zero weight are left out, and so
    are the ids that only they have.
    """
    if sparse.issparse(X):
        if sample_weight is not None:
            raise ValueError("sample_weight needs pairs of ids, and not a sparse matrix.")
        return _read_matrix(X, y)
    columns = pair_columns(X)
    n_pairs = len(columns[0].values)
    if y is None and default is not None:
        values = np.broadcast_to(np.float64(default), n_pairs)
    else:
        values = as_values(as_vector(y, n_pairs))
    weights = as_weights(sample_weight, n_pairs)
    group_ids(columns)
    user_ids, users = number_ids(columns.pop(0), "user")
    item_ids, items = number_ids(columns.pop(0), "item")
    if weights is not None and not (kept := weights > 0).all():
        user_ids, users = _still_used(user_ids, users[kept])
        item_ids, items = _still_used(item_ids, items[kept])
        values, weights = values[kept], weights[kept]
    return Interactions(user_ids, item_ids, users, items, values, weights)


def _still_used(ids: Array, codes: Array) -> tuple[Array, Array]:
    used = np.zeros(len(ids), bool)
    used[codes] = True
    return ids[used], renumber(codes, used.cumsum() - 1)


def _read_matrix(X: Data, y: Data) -> Interactions:
    if y is not None:
        raise ValueError("A sparse matrix holds its own values. Leave the second argument out.")
    cure = "Its row and column numbers are the ids. Pass pairs of ids instead."
    require_memory(64 * sum(X.shape), f"A model of a matrix of shape {X.shape}", cure)
    X = as_matrix(X)
    if not X.nnz:
        raise ValueError("The sparse matrix has no stored values. At least one is needed.")
    n_users, n_items = X.shape
    users = np.repeat(np.arange(n_users, dtype=np.intc), np.diff(X.indptr))
    items = np.ascontiguousarray(X.indices[: X.nnz], np.intc)
    values = as_values(X.data[: X.nnz])
    return Interactions(np.arange(n_users), np.arange(n_items), users, items, values)
