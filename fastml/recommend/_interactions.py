"""Who met which item, and with what value: as a list of pairs, and grouped by user or by item."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.arrays import Array, Data, as_matrix
from fastml._core.memory import require_memory
from fastml._core.targets import as_values, as_vector
from fastml._core.threads import threads_for
from fastml._kernels.grouping import group_pairs, merge_repeats, regroup, row_sums
from fastml.recommend._ids import group_ids, number_ids, pair_columns

_SLAB = 1 << 15


class Groups(NamedTuple):
    """Sparse rows. Row r has ``members[starts[r]:starts[r + 1]]``, rising, and their values."""

    starts: Array  # intp
    members: Array  # int32
    values: Array  # float32

    def sizes(self) -> Array:
        return np.diff(self.starts)

    def sums(self) -> Array:
        return row_sums(self.starts, self.values, threads_for(len(self.values)))

    def transposed(self, n_members: int) -> "Groups":
        return Groups(*regroup(*self, n_members, threads_for(4 * len(self.members))))


class Interactions(NamedTuple):
    """A row for each pair given, repeats included. `users` and `items` are int32 codes."""

    user_ids: Array
    item_ids: Array
    users: Array
    items: Array
    values: Array  # float64

    def where(self, kept: Array) -> "Interactions":
        """Some of the rows, with all of the ids."""
        return self._replace(
            users=self.users[kept], items=self.items[kept], values=self.values[kept]
        )

    def by_user(self, *, offset: float = 0, unit: float = 1, average: bool = True) -> Groups:
        """Each user's items and ``(values - offset) / unit``, with repeats averaged or added."""
        values = np.empty(len(self.values), np.float32)
        for start in range(0, len(values), _SLAB):
            some = slice(start, start + _SLAB)
            values[some] = (self.values[some] - offset) * (1 / unit)
        threads = threads_for(4 * len(values))
        by_item = Groups(*group_pairs(self.items, self.users, values, len(self.item_ids), threads))
        del values
        return Groups(*merge_repeats(*by_item.transposed(len(self.user_ids)), average, threads))


def read_interactions(X: Data, y: Data, default: float | None = None) -> Interactions:
    """Read pairs and their values, or a sparse matrix, whose ids are its row and column numbers.

    Pairs may come without values if there is a `default`.
    """
    if sparse.issparse(X):
        return _read_matrix(X, y)
    columns = pair_columns(X)
    n_pairs = len(columns[0].values)
    if y is None and default is not None:
        values = np.broadcast_to(np.float64(default), n_pairs)
    else:
        values = as_values(as_vector(y, n_pairs))
    group_ids(columns)
    user_ids, users = number_ids(columns.pop(0), "user")
    item_ids, items = number_ids(columns.pop(0), "item")
    return Interactions(user_ids, item_ids, users, items, values)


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
