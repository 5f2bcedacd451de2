"""OneHotEncoder, against scikit-learn."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.preprocessing
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml.preprocessing import OneHotEncoder

WORDS = np.array(["oak", "ash", "elm", "a very long name for a tree", "yew", "", "fir"])


def with_missing(codes, values, missing):
    return np.where(codes == 1, missing, np.array(values, object)[codes])


FORMS = {
    "int": lambda codes: codes - 2,
    "uint8": lambda codes: codes.astype(np.uint8),
    "bool": lambda codes: codes > 1,
    "float": lambda codes: np.where(codes == 1, np.nan, np.float32(codes) / 3),
    "text": lambda codes: WORDS[codes],
    "bytes": lambda codes: WORDS[codes].astype("S"),
    "none": lambda codes: with_missing(codes, WORDS, None),
    "nan": lambda codes: with_missing(codes, WORDS, np.nan),
    "list": lambda codes: [[str(WORDS[a]), int(b)] for a, b in codes],
    "pandas": lambda codes: pd.DataFrame({"a": FORMS["none"](codes[:, 0]), "b": codes[:, 1]}),
    "category": lambda codes: FORMS["pandas"](codes).astype("category"),
    "nullable": lambda codes: pd.DataFrame(with_missing(codes, range(7), None)).astype("Int64"),
    "polars": lambda codes: pl.DataFrame(
        {"a": FORMS["none"](codes[:, 0]).tolist(), "b": codes[:, 1]}, {"a": str, "b": int}
    ),
}
OPTIONS = st.fixed_dictionaries(
    {
        "drop": st.sampled_from([None, "first", "if_binary"]),
        "sparse_output": st.booleans(),
        "dtype": st.sampled_from([np.float64, np.float32, np.int8]),
        "handle_unknown": st.sampled_from(["error", "ignore", "infrequent_if_exist", "warn"]),
        "min_frequency": st.sampled_from([None, 3, 0.3]),
        "max_categories": st.sampled_from([None, None, 1, 2, 4]),
    }
)


def text(values):
    return None if values is None else [str(value) for value in np.ravel(values).tolist()]


def outcome(model, X, Q):
    """All that an encoder says, in a form that ``==`` compares."""
    said = [model.fit_transform(X), [text(each) for each in model.categories_]]
    said += [text(model.drop_idx_), text(model.get_feature_names_out())]
    said += [text(each) for each in getattr(model, "infrequent_categories_", ["absent"])]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            said += [encoded := model.transform(Q), len(caught)]
        except ValueError as error:
            said += ["unknown categories" in str(error)]
        else:
            # With both, scikit-learn inverts zeros to the wrong category.
            grouped_and_dropped = model.drop and hasattr(model, "infrequent_categories_")
            if not grouped_and_dropped:
                said += [text(model.inverse_transform(encoded))]
    return [
        (type(each), each.dtype, sparse.csr_array(each).toarray().tolist())
        if hasattr(each, "shape")
        else each
        for each in said
    ]


@pytest.mark.parametrize("form", FORMS)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(OPTIONS, st.integers(0, 999), st.sampled_from([2, 7]))
def test_matches_scikit_learn(form, options, seed, reach):
    rng = np.random.default_rng(seed)
    seen = np.r_[[[0, 0], [1, 1]], rng.integers([6, 2], size=(15, 2))]
    X, Q = FORMS[form](seen), FORMS[form](np.r_[seen, rng.integers(reach, size=(5, 2))])
    theirs = sklearn.preprocessing.OneHotEncoder(**options)
    assert outcome(OneHotEncoder(**options), X, Q) == outcome(theirs, X, Q)


@pytest.mark.parametrize(
    ("options", "X"),
    [
        ({"categories": [["z", "a", "q"]], "drop": ["a"]}, [["a"], ["z"]]),
        ({"categories": [[1, 2, np.nan]], "drop": [np.nan]}, [[2.0], [np.nan]]),
        ({"categories": [[1, 5]], "handle_unknown": "ignore", "min_frequency": 1}, [[1], [2]]),
        ({"drop": [3], "min_frequency": 2}, [[1], [2], [3], [3], [4], [4]]),
        ({"feature_name_combiner": lambda name, label: f"{label}@{name}"}, [[True], [False]]),
        ({}, np.array([["a"], [None], [np.nan], [float("nan")]], object)),
        ({}, np.array([["2020-01-02"], ["2019-01-01"]], "M8[D]")),
    ],
)
def test_special_cases_match_scikit_learn(options, X):
    theirs = sklearn.preprocessing.OneHotEncoder(**options)
    assert outcome(OneHotEncoder(**options), X, X) == outcome(theirs, X, X)


@pytest.mark.parametrize("form", [np.int64, np.float32, "U9", object])
def test_many_categories(rng, form):
    X = rng.integers(20_000, size=(30_000, 1)).astype(form)
    found = OneHotEncoder().fit_transform(X)
    assert_array_equal(found.indices, np.unique(X[:, 0], return_inverse=True)[1])


def test_categories_are_matched_by_value():
    model = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    model.fit(pd.DataFrame({"tree": ["ash", "elm", None]}, dtype="string"))
    queries = ["elm", "yew", None, "ash"]
    for Q in (
        pd.DataFrame({"tree": pd.Categorical(queries, ["yew", "elm", "ash"])}),
        pd.DataFrame({"tree": queries}, dtype="string[python]"),
    ):
        assert model.transform(Q).tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 1], [1, 0, 0]]
    assert model.fit([[0.0], [-0.0], [2]]).transform([[0], [2]]).tolist() == [[1, 0], [0, 1]]
    ids = pd.DataFrame({"id": [2**60, None, 2**60 + 1]}, dtype="Int64")
    assert model.fit_transform(ids).argmax(1).tolist() == [0, 2, 1]
    assert not model.fit([[1], [2]]).transform([[1.5], [np.nan]]).any()


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, np.array([["a"], [1]], object), "uniformly strings or numbers"),
        ({"categories": [[2, 1]]}, [[1]], "Unsorted"),
        ({"categories": [[1, 1]]}, [[1]], "duplicate"),
        ({"categories": [[np.nan, 1]]}, [[1.0]], "last element"),
        ({"categories": [[1], [2]]}, [[1]], "Shape mismatch"),
        ({"categories": [[1.5]]}, [[1]], r"unknown categories \[1\]"),
        ({"drop": ["b"]}, [["a"]], "not found"),
        ({"drop": ["a"], "min_frequency": 2}, [["a"]], "is infrequent"),
        ({"dtype": str}, [["a"]], "number type"),
    ],
)
def test_bad_input_is_explained(options, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        OneHotEncoder(**options).fit_transform(X)


def test_zeros_invert_to_the_dropped_category():
    X = [["a"], ["b"], ["b"], ["c"], ["c"]]
    model = OneHotEncoder(drop="first", min_frequency=2, handle_unknown="ignore")
    found = model.inverse_transform(model.fit_transform(X))
    assert found.tolist() == [["infrequent_sklearn"], *X[1:]]


def test_long_polars_columns(rng):
    words = with_missing(rng.integers(7, size=3000), WORDS, None)
    expected = OneHotEncoder().fit_transform(words[:, None]).indices
    for dtype in (pl.String, pl.Categorical, pl.Enum(WORDS)):
        frame = pl.DataFrame({"tree": words.tolist()}, {"tree": dtype})
        assert_array_equal(OneHotEncoder().fit_transform(frame).indices, expected)


def test_inverse_of_scores_and_of_zeros():
    model = OneHotEncoder().fit([["a"], ["b"], ["c"]])
    for form in (np.array, sparse.csr_array):
        assert model.inverse_transform(form([[0.2, 0.7, 0.1], [-1, -2, 0]])).tolist() == [
            ["b"],
            ["c"],
        ]
        with pytest.raises(ValueError, match="all zeros"):
            model.inverse_transform(form([[0, 0, 0]]))


@pytest.mark.parametrize("other", [[1, 2], ["a", "b"]])
def test_times_beside_other_columns(other):
    days = pd.to_datetime(["2020-01-01", "2021-01-01"]).as_unit("ns")
    frame, model = pd.DataFrame({"day": days, "other": other}), OneHotEncoder()
    for drop in (None, [days[0], other[1]]):
        found = model.inverse_transform(model.set_params(drop=drop).fit_transform(frame))
        assert found.tolist() == frame.to_numpy().tolist()


def test_numbers_are_matched_across_types():
    assert OneHotEncoder(drop=[0.2]).fit(np.float32([[0.1], [0.2]])).drop_idx_ == [1]
    model = OneHotEncoder().fit([[2**60], [2**60 + 1]])
    assert model.transform(np.uint64([[2**60 + 1]])).indices == [1]
    model.fit(pd.DataFrame({"a": pd.arrays.SparseArray([0, 1])}))
    assert model.get_feature_names_out().tolist() == ["a_0", "a_1"]


@pytest.mark.parametrize("order", "CF")
def test_columns_of_any_variety_are_numbered_together(rng, order):
    X = np.asarray(rng.integers(0, [2, 9000, 70, 600, 1], (20_000, 5)), order=order)
    encoder = OneHotEncoder().fit(X)
    for column, categories in zip(X.T, encoder.categories_, strict=True):
        np.testing.assert_array_equal(categories, np.unique(column))
    np.testing.assert_array_equal(encoder.inverse_transform(encoder.transform(X)), X)
