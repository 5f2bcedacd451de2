"""What the recommenders share that know users or items by their features."""

from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_polars_dataframe
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, as_matrix, row_range
from fastml._core.inputs.frames import Column, split_columns
from fastml._core.maths.columns import column_moments
from fastml._core.runtime.memory import require_memory
from fastml.recommend._base import Recommender
from fastml.recommend._ids import IdIndex, as_ids, number_ids, renumber
from fastml.recommend._interactions import Interactions

_VALUES_PER_BLOCK = 1 << 17


class Features(NamedTuple):
    """A table of features. Row r of `values` describes ``ids[codes[r]]``."""

    side: str  # "user" or "item"
    ids: Array
    codes: Array
    values: Matrix
    columns: list[Any] | None  # their names, if it was a frame

    @property
    def rows(self) -> Array:
        """Each id's row."""
        rows = np.empty_like(self.codes)
        rows[self.codes] = np.arange(len(rows))
        return rows

    def codes_of(self, ids: Array, codes: Array) -> Array:
        """Codes among `ids` as codes among this table's, which must have every one in use."""
        found = renumber(codes, IdIndex(self.ids).codes(ids))
        if found.min() < 0:
            absent = ids[np.unique(codes[found < 0])]
            raise ValueError(
                f"{self.side}_features has no row for {len(absent):,} of the pairs' {self.side}s, "
                f"such as {absent[:5].tolist()}. Its ids start {self.ids[:5].tolist()}. Index a "
                "pandas frame by id, or put the ids in a Polars frame's first column. An array's "
                "ids are its row numbers."
            )
        return found

    def require_columns(self, width: int, columns: list[Any] | None) -> None:
        if None not in (columns, self.columns) and columns != self.columns:
            raise ValueError(
                f"{self.side}_features had the columns {columns} in the fit. Got {self.columns}."
            )
        if self.values.shape[1] != width:
            raise ValueError(
                f"{self.side}_features had {width} columns in the fit. Got {self.values.shape[1]}."
            )


def read_features(table: Data, side: str) -> Features:
    name, ids = f"{side}_features", None
    if table is None:
        raise ValueError(f"{name} is required: a frame of numbers, indexed by the {side}s' ids.")
    if is_polars_dataframe(table):
        ids, table = table[:, 0].to_numpy(), table[:, 1:]
    elif hasattr(table, "iloc"):
        ids, table = table.index.to_numpy(), table if table.ndim == 2 else table.to_frame()
    if ids is not None:
        for column in split_columns(table, even_plain=False) or ():
            if column.is_labels:
                raise ValueError(
                    f"Column {column.name!r} of {name} holds text or categories. Drop it, or turn "
                    "it into numbers, as pandas.get_dummies does."
                )
    values = as_floats(as_matrix(table, name), name)
    if ids is None:
        count = values.shape[0]
        return Features(side, np.arange(count), np.arange(count, dtype=np.intc), values, None)
    distinct, codes = number_ids(Column(as_ids(ids), 0), side)
    if len(distinct) < len(codes):
        repeated = distinct[np.bincount(codes) > 1][:5].tolist()
        raise ValueError(f"{name} has several rows for the ids {repeated}. Keep one for each.")
    return Features(side, distinct, codes, values, list(table.columns))


def mean_by(codes: Array, values: Array, count: int, default: Array | float) -> Array:
    """The mean of each code's values, or `default` where it has none."""
    counts = np.bincount(codes, minlength=count)
    return np.where(counts, np.bincount(codes, values, count) / counts.clip(1), default)


def find_scaling(X: Matrix) -> Array:
    """Two rows, a shift and a scale, that bring each column's values to about 1.

    Zeros stay zeros. The scale is the mean magnitude, weighted by itself: so flags stay 0 and 1
    however rare they are, where a standard deviation would blow them up.
    """
    moments = column_moments(X)
    shift = np.where((moments.low > 0) | (moments.high < 0), moments.mean, 0)
    scaling = np.stack([shift, np.ones_like(shift)])
    magnitudes = sum(abs(block).sum(axis=0) for block in _scaled_blocks(X, scaling)) / X.shape[0]
    squares = moments.variance + (moments.mean - shift) ** 2
    # A constant column has taught nothing, so no other value of it may count.
    scaling[1] = np.divide(squares, magnitudes, np.full_like(shift, np.inf), where=squares > 0)
    return scaling


def scaled(X: Matrix, scaling: Array, name: str) -> Matrix:
    """``(X - shift) / scale`` in float32, worked out in float64."""
    require_memory(8 * X.size, f"A scaled copy of {name}", "Use fewer columns.")
    with np.errstate(over="ignore"):
        blocks = [block.astype(np.float32) for block in _scaled_blocks(X, scaling)]
    return sparse.vstack(blocks, "csr") if sparse.issparse(X) else np.concatenate(blocks)


def _scaled_blocks(X: Matrix, scaling: Array) -> Any:
    shift, scale = scaling
    step = max(_VALUES_PER_BLOCK * X.shape[0] // max(X.size, 1), 1)
    for start in range(0, X.shape[0], step):
        block = row_range(X, start, start + step)
        if sparse.issparse(X):
            # Only columns that had no zeros are shifted, so it stays as sparse.
            ones = sparse.csr_array(np.ones((block.shape[0], 1)))
            block = block - ones @ sparse.csr_array(shift[None])
            block.data /= scale[block.indices]
            yield block
        else:
            yield (block - shift) / scale


class FeatureRecommender(Recommender):
    def _admit(self, new: Features, **rows: Array) -> None:
        """Add or replace users or items. `rows` has their values of some fitted attributes."""
        old_ids = getattr(self, f"{new.side}_ids_")
        both = [old_ids, new.ids]
        if old_ids.dtype.kind != new.ids.dtype.kind:
            both = [ids.astype(object) for ids in both]
        ids, codes = number_ids(Column(np.concatenate(both), 0), new.side)
        moved, added = np.split(codes, [len(old_ids)])
        for name, values in rows.items():
            merged = np.empty((len(ids), *values.shape[1:]), values.dtype)
            merged[moved] = getattr(self, name)
            merged[added[new.codes]] = values
            setattr(self, name, merged)
        setattr(self, f"{new.side}_ids_", ids)
        users, items = seen_pairs(self)
        users, items = (moved[users], items) if new.side == "user" else (users, moved[items])
        remember_seen(self, users, items)
        self.__dict__.pop("_derived", None)


def seen_pairs(model: Recommender) -> tuple[Array, Array]:
    counts = np.diff(model._seen_starts)
    return np.repeat(np.arange(len(counts), dtype=np.intc), counts), model._seen_items


def remember_seen(model: Recommender, users: Array, items: Array) -> None:
    nothing = np.broadcast_to(0.0, len(users))
    seen = Interactions(model.user_ids_, model.item_ids_, users, items, nothing).by_user()
    model._seen_starts, model._seen_items = seen.starts, seen.members
