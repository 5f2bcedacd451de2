import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastml.model_selection import train_val_test_split


@given(st.lists(st.integers(1, 40), min_size=3, max_size=6), st.integers(0, 99), st.booleans())
def test_parts_cover_the_rows_in_proportion(counts, seed, stratified):
    y = np.repeat(list("abcdef")[: len(counts)], counts)
    options = {"stratify": y if stratified else None, "random_state": seed}
    parts = train_val_test_split(np.arange(len(y)), y, **options)
    assert sorted(np.concatenate(parts[:3])) == list(range(len(y)))
    assert len(parts[1]) == len(parts[2]) == -(-len(y) // 5)
    for rows, labels in zip(parts[:3], parts[3:], strict=True):
        assert (y[rows] == labels).all()
        for label, count in zip("abcdef", counts * stratified, strict=False):
            assert abs((labels == label).sum() - count * len(rows) / len(y)) < 2
    assert (train_val_test_split(np.arange(len(y)), **options)[0] == parts[0]).all()


def test_containers_keep_their_type_and_their_rows_together(container):
    X = container(np.arange(100.0).reshape(50, 2))
    parts = train_val_test_split(X, pd.Series(np.arange(50)), val_size=7, test_size=0.14)
    for part, rows, size in zip(parts[:3], parts[3:], (36, 7, 7), strict=True):
        assert type(part) is type(X.tocsr() if sparse.issparse(X) else X)
        values = part.toarray() if sparse.issparse(part) else np.asarray(part)
        assert len(rows) == size
        assert (values[:, 0] == 2 * rows).all()


def test_a_continuous_target_and_several_columns_stratify(rng):
    y = rng.permutation(1000) + 0.5
    assert all(abs(part.mean() - 500) < 4 for part in train_val_test_split(y, stratify=y))
    pairs = np.column_stack((np.arange(100) % 2, np.arange(100) < 50))
    for part in train_val_test_split(pairs, stratify=pairs):
        assert np.ptp(np.unique(part, axis=0, return_counts=True)[1]) == 0


@pytest.mark.parametrize(
    ("arrays", "options", "words"),
    [
        ([], {}, "at least one"),
        ([[1, 2, 3], [1, 2]], {}, "inconsistent"),
        ([[1, 2]], {}, "none of the 2 rows"),
        ([[1, 2, 3]], {"val_size": 1.5}, "val_size"),
        ([[1, 2, 3]], {"stratify": [0, 0, 1], "shuffle": False}, "needs shuffle"),
        ([[1, 2, 3]], {"stratify": [0, np.nan, 1]}, "stratify contains NaN"),
    ],
)
def test_bad_input(arrays, options, words):
    with pytest.raises(ValueError, match=words):
        train_val_test_split(*arrays, **options)
