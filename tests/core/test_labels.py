"""Every route from labels to their classes gives what sorting them does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastml._core.inputs.targets import as_targets, encode_classes, encode_labels

WORDS = ["oak", "ash", "", "élm", "oak tree", "a" * 21]
KINDS = {
    "bool": np.array([True, False]),
    "one class": np.array([7]),
    "signs": np.array([-1, 1], np.int8),
    "bytes": np.array([0, 127, 128, 255], np.uint8),
    "int16": np.array([-300, 5, 3000], np.int16),
    "span of the table": np.array([10, 4105], np.int32),
    "span past the table": np.array([10, 4106], np.int32),
    "top of int64": np.array([2**63 - 1, 2**63 - 3]),
    "ends of int64": np.array([2**63 - 1, -(2**63), 0]),
    "uint64": np.array([2**64 - 1, 0, 3], np.uint64),
    "big-endian": np.array([1, 256, 2], ">i4"),
    "signed zeros": np.array([0.0, -0.0, 2.0]),
    "float16": np.array([0.5, 3], np.float16),
    "dates": np.array(["2020-01-01", "1969-05-05"], "M8[D]"),
    "letters": np.array(list("bca")),
    "text": np.array(WORDS),
    "text of even width": np.array(WORDS, "U22"),
    "byte strings": np.array([b"abc", b"ab", b"b"]),
    "variable strings": np.array(WORDS, np.dtypes.StringDType()),
    "objects": np.array(WORDS, object),
    "equal objects": np.array([str(i % 3 + 10) for i in range(5000)], object),
    "thousands": np.arange(2000) * 10**6,
    "too many to hash": np.arange(10**5) * 10**6,
}


@pytest.mark.kernel
@pytest.mark.parametrize("n", [1, 300, 20_001])
@pytest.mark.parametrize("kind", KINDS)
def test_codes_are_positions_among_the_sorted_labels(kind, n, rng):
    labels = KINDS[kind][rng.integers(len(KINDS[kind]), size=2 * n)][::-2]
    classes, codes = encode_labels(labels)
    assert classes.tolist() == sorted(set(labels.tolist()))
    assert classes.dtype == (object if labels.dtype.kind == "T" else labels.dtype)
    assert codes.dtype == np.intp
    assert classes[codes].tolist() == labels.tolist()


@pytest.mark.parametrize("rare", [1, -5, 10**9])
def test_a_class_of_one_late_row_is_found(rare):
    labels = np.arange(300_000) % 2 * 2
    labels[-70_001] = rare
    classes, codes = encode_labels(labels)
    assert_array_equal(classes, sorted([0, 2, rare]))
    assert_array_equal(classes[codes], labels)


SERIES = {
    "pandas text": lambda words: pd.Series(words, dtype="string"),
    "pandas categories": lambda words: pd.Series(pd.Categorical(words, ["yew", *WORDS])),
    "polars text": pl.Series,
    "polars categories": lambda words: pl.Series(words, dtype=pl.Categorical),
    "polars enum": lambda words: pl.Series(words, dtype=pl.Enum(["yew", *WORDS])),
}


@pytest.mark.parametrize("n", [3, 300])
@pytest.mark.parametrize("kind", SERIES)
def test_a_series_is_read_by_its_values(kind, n):
    classes, codes = encode_labels(SERIES[kind](WORDS * n))
    assert classes.tolist() == sorted(WORDS)
    assert classes[codes].tolist() == WORDS * n
    series = SERIES[kind](WORDS * n)
    assert_array_equal(as_targets(series, len(series)), np.asarray(series), strict=True)
    with pytest.raises(ValueError, match="missing"):
        encode_labels(SERIES[kind]([*WORDS * n, None]))


@pytest.mark.parametrize("n", [1, 1000])
@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        (np.array([1, np.nan]), "NaN"),
        (np.array(["a", None]), "missing"),
        (np.array(["a", 1], object), "mixed types"),
        (np.array([1, 0.5]), "continuous"),
        (np.array([1, 0.5], object), "continuous"),
    ],
)
def test_bad_labels_are_refused(labels, problem, n):
    with pytest.raises(ValueError, match=problem):
        encode_classes(np.tile(labels, n))
