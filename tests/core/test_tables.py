"""Tables of numbers, categories and text, in every container and by both routes."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastml
from fastml._core.inputs.tables import learn_table, refuse_infinity

nan = np.nan
CONTAINERS = {
    "pandas": pd.DataFrame,
    "objects": lambda data: pd.DataFrame(data, dtype=object),
    "category": lambda data: pd.DataFrame(data).astype(
        {"tree": pd.CategoricalDtype(["yew", "oak", "fir", "elm", "ash"])}
    ),
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "arrow": lambda data: pd.DataFrame(data).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
    "polars categorical": lambda data: pl.DataFrame(data).cast({"tree": pl.Categorical}),
    "polars enum": lambda data: pl.DataFrame(data).cast(
        {"tree": pl.Enum(["yew", "oak", "fir", "elm", "ash"])}
    ),
    "list": lambda data: [list(row) for row in zip(*data.values(), strict=True)],
    "array": lambda data: np.array(list(data.values()), object).T,
}


def table(container, copies, **columns):
    return CONTAINERS[container]({name: values * copies for name, values in columns.items()})


@pytest.mark.parametrize("copies", [1, 700])
@pytest.mark.parametrize("container", CONTAINERS)
def test_categories_are_matched_by_value(container, copies):
    known = {"size": [0.1, None, 3.0, 4.0], "tree": ["oak", "ash", None, "elm"], "old": [True] * 4}
    schema, matrix = learn_table(table(container, copies, **known))
    assert {j: list(each) for j, each in schema.categories.items()} == {1: ["ash", "elm", "oak"]}
    assert schema.is_categorical.tolist() == [False, True, False]
    assert schema.n_categories.tolist() == [0, 3, 0]
    assert_array_equal(matrix, [[0.1, 2, 1], [nan, 0, 1], [3, nan, 1], [4, 1, 1]] * copies)
    asked = {"size": [None, 2, 1], "tree": ["oak", "yew", None], "old": [False, None, True]}
    for other in CONTAINERS:
        found = pickle.loads(pickle.dumps(schema)).encode(table(other, copies, **asked))
        assert_array_equal(found, [[nan, 2, 0], [2, nan, nan], [1, nan, 1]] * copies)


@pytest.mark.parametrize(
    "given", [[1], np.array([1], np.uint8), [False, True], ["b"], pd.Index(["b"])]
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_each_form_of_categorical_features(frame, given):
    schema, matrix = learn_table(frame({"a": [5, 6, 7], "b": [30, -1, 30]}), given)
    assert_array_equal(matrix, [[5, 1], [6, 0], [7, 1]])
    for copies in (1, 50):
        asked = np.array([[1, 30], [2, 30.5], [3, nan]] * copies)
        assert_array_equal(schema.encode(asked), [[1, 1], [2, nan], [3, nan]] * copies)
        assert_array_equal(schema.encode(sparse.csr_array(asked)), schema.encode(asked))


@pytest.mark.parametrize(
    ("X", "given", "message"),
    [
        ([[1, 2]], [2], r"must be in \[0, 1\]"),
        ([[1, 2]], [True], "boolean mask"),
        ([[1, 2]], [0.5], "bool, int or str"),
        ([[1, 2]], ["a"], "'a', which is not a column"),
        (sparse.eye_array(2), [0], "Sparse"),
        (pd.DataFrame({"a": ["x"], "b": [1]}), None, "Column 'a' of X is read as numbers"),
        (pd.DataFrame({"a": ["x", 1]}), "from_dtype", "Column 'a' of X mixes types"),
        (pd.DataFrame({"a": [1j], "b": [1]}), "from_dtype", "Complex"),
        (pd.DataFrame({"a": pd.Series([], dtype="str")}), "from_dtype", "0 sample"),
        (pl.DataFrame({"a": []}, {"a": pl.String}), "from_dtype", "0 sample"),
    ],
)
def test_bad_input_is_named(X, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn_table(X, given)


def test_all_none_and_the_rarest_categories():
    X = pd.DataFrame({"a": pd.Categorical([7, 7, 8, 9, 9]), "b": [nan] * 5})
    assert learn_table(X, None)[1][:, 0].tolist() == [7, 7, 8, 9, 9]
    schema, matrix = learn_table(X, "all", most_categories=2)
    assert_array_equal(matrix.T, [[0, 0, nan, 1, 1], [nan] * 5])
    assert_array_equal(schema.encode(X), matrix)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("copies", [1, 50])
def test_times_are_seconds_and_decimals_are_numbers(frame, copies):
    day = dt.datetime(1970, 1, 2)
    columns = {
        "when": [day, None],
        "date": [day.date(), None],
        "zoned": [day.replace(tzinfo=dt.UTC), None],
        "long": [dt.timedelta(minutes=1), None],
        "price": [Decimal("1.5"), None],
    }
    X = frame({name: values * copies for name, values in columns.items()})
    schema, matrix = learn_table(X)
    assert_array_equal(matrix, [[86400, 86400, 86400, 60, 1.5], [nan] * 5] * copies)
    assert_array_equal(schema.encode(X), matrix)
    schema, matrix = learn_table(X, "all")
    assert_array_equal(matrix, [[0] * 5, [nan] * 5] * copies)
    assert_array_equal(schema.encode(X), matrix)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_every_dtype_is_read_exactly_into_the_narrower_float(rng, threads):
    values = rng.integers(100, size=40_000)
    for dtypes, expected in [("f4 f2 i1 u1 i2 u2", np.float32), ("f8 i4 u4 i8 u8", np.float64)]:
        X = pd.DataFrame({dtype: values.astype(dtype) for dtype in dtypes.split()})[::-1]
        with fastml.config_context(threads=threads):
            matrix = learn_table(X)[1]
        assert matrix.dtype == expected
        assert (matrix == values[::-1, None]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_a_plain_matrix_is_not_copied_and_infinity_is_found(dtype, order):
    X = np.full((300, 301), nan, dtype, order)
    schema, matrix = learn_table(X)
    assert matrix.ctypes.data == schema.encode(X).ctypes.data == X.ctypes.data
    refuse_infinity(X)
    X[-1, -1] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        refuse_infinity(X)
