"""Tables of numbers, categories and text, as the one float matrix that kernels read.

A categorical column becomes each value's place among the sorted values seen in the fit. A missing
value becomes NaN, and so does a category that the fit never saw.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.checks import ANY, Check
from fastml._core.dask.block_inputs import as_blocks, filled_runs
from fastml._core.dask.blocks import Blocks, is_dask, refuse_dask
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import Array, Data, Matrix, as_float_layout, as_matrix, is_plain
from fastml._core.inputs.categories import (
    NUMBERS,
    index_of,
    look_up,
)
from fastml._core.inputs.frames import Column, few_rows, group_together, split_columns
from fastml._core.inputs.tallies import (
    are_named,
    block_tallies,
    categories_of,
    chosen_columns,
    joined_tallies,
    tallies,
)
from fastml._core.rules import ARRAY, NONE, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._core.state import Saved
from fastml._kernels.interleaving import interleave
from fastml._kernels.magnitude import has_infinity

CATEGORICAL_FEATURES = NONE | one_of("from_dtype", "all") | ARRAY
_MOST_FLOAT32_CODES = 1 << 24
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def is_by_columns(X: Matrix) -> bool:
    """Whether X is an array in Fortran order alone, as a frame's values mostly are."""
    return isinstance(X, np.ndarray) and X.flags.fnc


def _as_table(X: Matrix) -> Matrix:
    """A CSR matrix of floats, or an array of them in C or Fortran order."""
    return as_float_layout(X.T).T if is_by_columns(X) else as_float_layout(X)


class Schema(Saved):
    """What a fit learnt of a table's columns."""

    _caches = ("_indexes",)

    def __init__(self, width: int, categories: dict[int, Array]) -> None:
        self.width = width
        # Each categorical column's sorted values. A value's code is its place here.
        self.categories = categories

    def _reopen(self, check: Check) -> None:
        check.count(0, math.inf, "width")
        for column, values in self.categories.items():
            check.count(0, self.width - 1, column=column)
            check.array(np.generic, (ANY,), categories=values)

    @property
    def is_categorical(self) -> Array:
        mask = np.zeros(self.width, bool)
        mask[list(self.categories)] = True
        return mask

    @property
    def n_categories(self) -> Array:
        """Each column's count of codes: 0 for numbers, and for categories that are all missing."""
        counts = np.zeros(self.width, np.intc)
        counts[list(self.categories)] = [len(each) for each in self.categories.values()]
        return counts

    @cached_property
    def _indexes(self) -> dict[int, dict[Any, int]]:
        return {feature: index_of(values) for feature, values in self.categories.items()}

    def encode(self, X: Data) -> Matrix:
        """X as `_as_table` gives it. One of the wrong width is left as wide."""
        if is_plain(X) and not self.categories:
            return _as_table(X)
        if self.categories and sparse.issparse(X) and X.shape[-1] == self.width:
            X = X.toarray()  # as the fit's X was, since a 0 is a category like any other
        if (matrix := self._encode_few(X)) is not None:
            return matrix
        columns = split_columns(X, bool(self.categories))
        if columns is None:
            return _as_table(as_matrix(X))
        return self._encode_columns(columns)

    def _encode_few(self, X: Data) -> Array | None:
        """A short table value by value, which is quicker than taking it apart into columns."""
        rows = few_rows(X)
        if rows is None or len(rows[0]) != self.width:
            return None
        try:
            for feature, index in self._indexes.items():
                if self.categories[feature].dtype.kind in "mM":
                    return None
                for row in rows:
                    row[feature] = index.get(row[feature])
            return np.array(rows, np.float64)
        except (TypeError, ValueError):
            return None

    def _encode_columns(self, columns: list[Column]) -> Array:
        if len(columns) != self.width:
            return np.empty((0, len(columns)))
        group_together([columns[feature] for feature in self.categories])
        sources: list[Array] = []
        codes: list[Array | None] = []
        for feature, column in enumerate(columns):
            if feature in self.categories:
                values, keys = column.groups()
                sources.append(keys)
                codes.append(self._codes_of(values, feature))
            else:
                sources.append(column.numbers())
                codes.append(None)
        single = all(
            source.dtype.char == "f" or source.itemsize <= 2
            if table is None
            else len(self.categories[feature]) <= _MOST_FLOAT32_CODES
            for feature, (source, table) in enumerate(zip(sources, codes, strict=True))
        )
        shape = len(sources[0]), self.width
        require_memory(
            math.prod(shape) * (4 if single else 8), "X as a matrix", "Pass fewer rows at a time."
        )
        out = np.empty(shape, np.float32 if single else np.float64)
        interleave(sources, codes, out, threads_for(out.size))
        return out

    def _codes_of(self, values: Array, feature: int) -> Array:
        known = self.categories[feature]
        if not len(known):
            return np.full(len(values), np.nan)
        places = look_up(values, known, self._indexes[feature])
        return np.where(places < 0, np.nan, places)


def learn_table(
    X: Data, categorical_features: Any = "from_dtype", most_categories: int | None = None
) -> tuple[Schema, Matrix]:
    """Find the categories of X, and encode it.

    `categorical_features` is "from_dtype" (the columns of categories or text), "all", None, a
    mask, or a list of positions or names. Of more than `most_categories` in a column, the rarest
    are treated as missing.
    """
    if is_dask(X):
        return _learn_blocks(X, categorical_features, most_categories)
    columns = split_columns(X, named := are_named(categorical_features))
    if columns is None:
        matrix = _as_table(as_matrix(X))
        if named and chosen_columns(categorical_features, [None] * matrix.shape[1]):
            raise ValueError("Sparse X cannot have categorical features. Pass it as an array.")
        return Schema(matrix.shape[1], {}), matrix
    found = tallies(columns, categorical_features)
    categories = {j: categories_of(*tally, most_categories) for j, tally in found.items()}
    schema = Schema(len(columns), categories)
    if is_plain(X) and not categories:
        return schema, _as_table(X)
    return schema, schema._encode_columns(columns)


def _learn_blocks(X: Data, categorical_features: Any, most: int | None) -> tuple[Schema, Blocks]:
    runs, found = filled_runs(X), {}
    if are_named(categorical_features) or hasattr(X, "columns") or X.dtype.kind not in NUMBERS:
        found = runs.reduce(block_tallies, joined_tallies, categorical_features)
    categories = {j: categories_of(*found[j], most) for j in sorted(found)}
    schema = Schema(math.prod(runs.row_shape), categories)
    return schema, as_blocks(runs, schema.encode).cache()


def refuse_infinity(X: Matrix) -> None:
    if has_infinity(X.T if is_by_columns(X) else X, threads_for(X.size // 4)):
        raise ValueError("Input X contains infinity. Drop or clip those values.")


class TableEstimator(Estimator):
    """An estimator whose X may have missing values, and columns of categories or text."""

    # Whether a fit, and a prediction, may be given infinite values.
    _fits_infinity = _reads_infinity = False
    _schema: Schema

    def _start_table(
        self, X: Data, categorical_features: Any = "from_dtype", most_categories: int | None = None
    ) -> Matrix:
        """As ``_start_fit``, but X comes back as `learn_table` encodes it, ready for a kernel."""
        self._forget_fit()
        if not self._fits_blocks:
            refuse_dask(X, type(self).__name__)
        self._schema, matrix = learn_table(X, categorical_features, most_categories)
        if not self._fits_infinity:
            refuse_infinity(matrix)
        self._record_columns(X, matrix)
        return matrix

    def _read_table(self, X: Data) -> Matrix:
        """As ``_read``, but X comes back encoded as it was in the fit, ready for a kernel."""
        if not self._is_ready(X):
            self._require_fitted()
            if not is_plain(X) or "feature_names_in_" in self.__dict__:
                self._check_names(X)
            X = self._as_rows(X, self._schema.encode)
            self._check_width(X.shape[1])
        if not self._reads_infinity:
            refuse_infinity(X)
        return X

    def _is_ready(self, X: Data) -> bool:
        """Whether X needs no encoding. Finding that out the long way would slow a one-row call."""
        state = self.__dict__
        return (
            type(X) is np.ndarray
            and X.shape[1:] == (state.get("n_features_in_"),)
            and (X.dtype is _FLOAT32 or X.dtype is _FLOAT64)
            and (flags := X.flags).c_contiguous
            and flags.aligned
            and len(X) > 0
            and "feature_names_in_" not in state
            and not self._schema.categories
        )

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        if "_schema" in self.__dict__:
            check.instance(Schema, "_schema")
            check.that(self._schema.width == self.n_features_in_, "its schema has another width")
