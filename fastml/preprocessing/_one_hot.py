"""One-hot encoding."""

import contextlib
import warnings
from collections.abc import Mapping, Set
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_floats, csr_class
from fastml._core.inputs.categories import NUMBERS, as_objects, index_of, look_up, sorted_categories
from fastml._core.rules import ARRAY, BOOLEAN, FRACTION, FUNCTION, NONE, Rule, integer, one_of
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._kernels.one_hot import mark_dense, mark_sparse, strongest
from fastml.preprocessing._base import Transformer
from fastml.preprocessing._categories import Table, given_categories, read_table

_INFREQUENT = "infrequent_sklearn"


def _is_number_type(value: Any) -> bool:
    try:
        return np.dtype(value).kind in NUMBERS + "c"
    except (TypeError, ValueError):
        return False


class OneHotEncoder(Transformer):
    """Give each category of each feature a column, which is 1 in the rows that have it.

    None and NaN are categories like any other.

    Parameters
    ----------
    categories : "auto" or list of lists, default="auto"
        Each feature's categories, with numbers in rising order. "auto" sorts those seen.
    drop : "first", "if_binary" or list, optional
        The category of each feature that gets no column.
    sparse_output : bool, default=True
        Whether the result is CSR.
    dtype : number type, default=np.float64
    handle_unknown : "error", "ignore", "infrequent_if_exist" or "warn", default="error"
        A new category is refused; is all zeros; joins the infrequent ones, if there are any; or
        does that with a warning.
    min_frequency : int or float, optional
        Categories with fewer rows, or a smaller share of them, are infrequent, and share their
        feature's last column.
    max_categories : int, optional
        The most columns for a feature, before `drop`. The rarest categories become infrequent.
    feature_name_combiner : "concat" or function, default="concat"
        Makes a column's name from the feature's name and the category.

    Attributes
    ----------
    categories_ : list of ndarray
    drop_idx_ : ndarray of shape (n_features_in_,) or None
        The place of each feature's dropped category, or None.
    infrequent_categories_ : list of ndarray or None
        Only with `min_frequency` or `max_categories`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.preprocessing import OneHotEncoder
    >>> encoder = OneHotEncoder(sparse_output=False).fit([["oak"], ["ash"], ["elm"]])
    >>> encoder.transform([["elm"]])
    array([[0., 1., 0.]])
    >>> encoder.get_feature_names_out(["tree"]).tolist()
    ['tree_ash', 'tree_elm', 'tree_oak']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "categories": one_of("auto") | ARRAY,
        "drop": NONE | one_of("first", "if_binary") | ARRAY,
        "sparse_output": BOOLEAN,
        "dtype": Rule("a number type", _is_number_type),
        "handle_unknown": one_of("error", "ignore", "infrequent_if_exist", "warn"),
        "min_frequency": NONE | integer(1) | FRACTION,
        "max_categories": NONE | integer(1),
        "feature_name_combiner": one_of("concat") | FUNCTION,
    }

    _caches = ("_indexes", "_columns", "_edges")

    def __init__(
        self,
        *,
        categories: Any = "auto",
        drop: Any = None,
        sparse_output: bool = True,
        dtype: Any = np.float64,
        handle_unknown: str = "error",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        feature_name_combiner: Any = "concat",
    ) -> None:
        self.categories = categories
        self.drop = drop
        self.sparse_output = sparse_output
        self.dtype = dtype
        self.handle_unknown = handle_unknown
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.feature_name_combiner = feature_name_combiner

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical, tags.transformer_tags.preserves_dtype = True, ["float64"]
        return tags

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find each feature's categories. `y` is ignored."""
        self._learn(X, self.min_frequency is not None or self.max_categories is not None)
        return self

    def fit_transform(self, X: Data, y: Data = None, **fit_params: Any) -> Matrix:
        """``fit`` and then ``transform``, reading X once."""
        return self._encode(self._learn(X, True, **fit_params))

    def transform(self, X: Data) -> Matrix:
        """The indicator columns of X."""
        self._require_fitted()
        table = read_table(X)
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__:
            self._check_names(X)
        self._check_width(len(table.values))
        return self._encode(table)

    def inverse_transform(self, X: Data) -> Array:
        """The category of each feature's largest column.

        All zeros give the dropped category, or None if unknown categories are encoded so.
        """
        self._require_fitted()
        X = as_floats(self._read_result(X, self._edges[-1]))
        if not isinstance(X, np.ndarray) and X.nnz and X.data.min() < 0:
            X = X.toarray()  # Scores, among which a zero that is not stored may be the largest.
        features, kinds = [], {each.dtype.kind for each in self.categories_}
        for j, places in enumerate(strongest(X, self._edges, threads_for(X.size))):
            labels, dropped = self._labels(j)
            # Times share an array only with their own kind, and not with None.
            if kinds & set("mM") and (len(kinds) > 1 or (places.min() < 0 and not len(dropped))):
                labels, dropped = as_objects(labels), as_objects(dropped)
            if len(dropped) or places.min() < 0:
                labels = np.append(labels, dropped if len(dropped) else self._unknown(j, places))
            features.append(labels.take(places))
        out = np.empty((X.shape[0], len(features)), np.result_type(*features))
        for j, feature in enumerate(features):
            out[:, j] = as_objects(feature) if out.dtype == object else feature
        return out

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Names such as "tree_oak", from the given names of the inputs or those seen in ``fit``."""
        combine = self.feature_name_combiner
        if isinstance(combine, str):
            combine = "{}_{!s}".format
        inputs = enumerate(self._input_names(input_features))
        names = [combine(name, label) for j, name in inputs for label in self._labels(j)[0]]
        if not all(isinstance(name, str) for name in names):
            raise TypeError("A feature_name_combiner should return a Python string.")
        return np.array(names, object)

    @fitting
    def _learn(self, X: Data, coded: bool) -> Table:
        table = read_table(X, coded=coded)
        self._forget_fit()
        self._record_names(X)
        self.n_features_in_ = width = len(table.values)
        for name, given in (("categories", self.categories), ("drop", self.drop)):
            if isinstance(given, Mapping | Set):
                raise TypeError(f"`{name}` must be a list, with an entry for each feature.")
            if not isinstance(given, str | None) and len(given) != width:
                raise ValueError(
                    f"Shape mismatch: `{name}` should have length equal to the number of features "
                    f"({width}), got {len(given)}."
                )
        self.categories_ = [self._categories(j, values) for j, values in enumerate(table.values)]
        self._index_categories()
        self._rare = [self._find_rare(j, table) for j in range(width)]
        if self.min_frequency is not None or self.max_categories is not None:
            self.infrequent_categories_ = [
                categories[rare] if rare.any() else None
                for categories, rare in zip(self.categories_, self._rare, strict=True)
            ]
        dropped = [self._find_dropped(j) for j in range(width)]
        self.drop_idx_ = None if self.drop is None else np.array(dropped, object)
        self._lay_out(dropped)
        return table

    def _index_categories(self) -> None:
        self._indexes = [
            None if each.dtype.kind in NUMBERS else index_of(each) for each in self.categories_
        ]

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = self.n_features_in_
        dropped = [None] * len(self._rare) if self.drop_idx_ is None else list(self.drop_idx_)
        check.that(len(self.categories_) == len(dropped) == width, "a column has no categories")
        for categories, rare, place in zip(self.categories_, self._rare, dropped, strict=True):
            (count,) = check.array(np.bool_, (check.labels(categories_=categories),), rare=rare)
            check.count(0, count - 1, drop_idx_=place or 0)
        self._index_categories()
        self._lay_out(dropped)

    def _categories(self, j: int, values: Array) -> Array:
        if isinstance(self.categories, str):
            return sorted_categories(values)
        categories = given_categories(self.categories[j], values, j)
        if self.handle_unknown == "error" and (unknown := look_up(values, categories) < 0).any():
            raise _unknown_error(values[unknown], j, "fit")
        return categories

    def _find_rare(self, j: int, table: Table) -> Array:
        """Which of a feature's categories are infrequent."""
        size, least = len(self.categories_[j]), self.min_frequency or 0
        if not least and self.max_categories is None:
            return np.zeros(size, bool)
        places = look_up(table.values[j], self.categories_[j], self._indexes[j])
        counts = np.bincount(places + 1, np.bincount(table.codes[j]), size + 1)[1:]
        rare = counts < (least if isinstance(least, Integral) else least * table.codes.shape[1])
        if self.max_categories is not None and size - rare.sum() >= self.max_categories:
            rare[counts.argsort(kind="stable")[: size - self.max_categories + 1]] = True
        return rare

    def _find_dropped(self, j: int) -> int | None:
        rare = self._rare[j]
        if self.drop is None:
            return None
        if isinstance(self.drop, str):
            binary = (~rare).sum() + rare.any() == 2
            return int(rare.argmin()) if self.drop == "first" or binary else None
        wanted = np.array(self.drop, object)[j : j + 1]
        if self.categories_[j].dtype.kind in "fmM" and wanted[0] is not None:
            with contextlib.suppress(TypeError, ValueError):  # It is then reported as not found.
                wanted = wanted.astype(self.categories_[j].dtype)
        (place,) = look_up(wanted, self.categories_[j], self._indexes[j])
        if place < 0 or rare[place]:
            why = "was not found in the training data" if place < 0 else "is infrequent"
            raise ValueError(
                f"Unable to drop category {wanted[0]!r} from feature {j} because it {why}."
            )
        return int(place)

    def _lay_out(self, dropped: list[int | None]) -> None:
        """Find the edges of each feature's columns, and each category's column, or -1 for none.

        One more entry, after a feature's categories, has the column of its infrequent ones.
        """
        self._columns, edges = [], [0]
        for rare, place in zip(self._rare, dropped, strict=True):
            groups, n_rare = np.arange(len(rare) + 1), np.count_nonzero(rare)
            groups[-1] = len(rare) - n_rare if n_rare else -1
            if n_rare:
                groups[:-1] = np.where(rare, groups[-1], np.cumsum(~rare) - 1)
            if place is not None:
                groups = np.where(groups == groups[place], -1, groups - (groups > groups[place]))
            self._columns.append(np.where(groups < 0, -1, groups + edges[-1]).astype(np.intc))
            edges.append(edges[-1] + groups.max() + 1)
        self._edges = np.array(edges, np.intp)

    def _labels(self, j: int) -> tuple[Array, Array]:
        """The label of each of a feature's columns, and the dropped label if there is one."""
        labels, rare = self.categories_[j], self._rare[j]
        kept = self._columns[j] >= 0
        if not rare.any():
            return labels[kept[:-1]], labels[~kept[:-1]]
        labels = np.append(as_objects(labels[~rare]), np.array(_INFREQUENT, object))
        kept = kept[np.append(~rare, True)]
        return labels[kept], labels[~kept]

    def _unknown(self, j: int, places: Array) -> Array:
        """The label of all zeros, for a feature with no dropped category."""
        if self.handle_unknown == "error" or (
            self.handle_unknown != "ignore" and self._rare[j].any()
        ):
            raise ValueError(
                f"Samples {np.flatnonzero(places < 0)} can not be inverted: feature {j} is all "
                "zeros, which no category gives. Use handle_unknown='ignore' to get None."
            )
        return np.array([None])

    def _encode(self, table: Table) -> Matrix:
        columns, with_unknown = [], []
        for j, values in enumerate(table.values):
            places = look_up(values, self.categories_[j], self._indexes[j])
            columns.append(self._columns[j][places])
            if (unknown := places < 0).any():
                with_unknown.append(j)
                if self.handle_unknown == "error":
                    raise _unknown_error(values[unknown], j, "transform")
                if self.handle_unknown == "ignore":
                    columns[j][unknown] = -1
        if with_unknown and (self.handle_unknown == "warn" or self.drop is not None):
            fate = "all zeros" if self.handle_unknown == "ignore" else "the infrequent category"
            warnings.warn(
                f"Found unknown categories in columns {with_unknown} during transform. These "
                f"unknown categories will be encoded as {fate}.",
                stacklevel=5,
            )
        offsets = np.cumsum([0, *map(len, columns)], dtype=np.intp)
        return self._indicators(table.codes, np.concatenate(columns), offsets)

    def _indicators(self, codes: Array, columns: Array, offsets: Array) -> Matrix:
        shape, dtype = (codes.shape[1], int(self._edges[-1])), np.dtype(self.dtype)
        if self.sparse_output:
            require_memory(codes.size * (4 + dtype.itemsize), "The result", "Encode fewer rows.")
            indices, starts = mark_sparse(codes, columns, offsets)
            starts = starts if len(indices) >> 31 else starts.astype(np.intc)
            return csr_class()((np.ones(len(indices), dtype), indices, starts), shape=shape)
        require_memory(
            shape[0] * shape[1] * dtype.itemsize,
            f"A dense result of {shape[1]:,} columns",
            "Use sparse_output=True, or set max_categories.",
        )
        out = np.zeros(shape, dtype)
        mark_dense(codes, columns, offsets, out, threads_for(out.size // 4))
        return out


def _unknown_error(values: Array, feature: int, method: str) -> ValueError:
    return ValueError(
        f"Found unknown categories {values[:10].tolist()} in column {feature} during {method}. "
        "Add them to `categories`, or set handle_unknown='ignore'."
    )
