"""Entropy and information gain."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score

from fastml.metrics import entropy, information_gain


def test_quinlans_weather_table():
    play = list("NNPPPNPNPPPPPN")
    outlook, windy = list("ssorrrossrsoor"), [c == "t" for c in "ftfffttfffttft"]
    assert entropy(play) == pytest.approx(0.940, abs=1e-3)
    for frame in pd.DataFrame, pl.DataFrame:
        gains = information_gain(play, frame({"outlook": outlook, "windy": windy}))
        assert_allclose(gains, [0.246, 0.048], atol=1e-3)


@pytest.mark.parametrize("n_branches", [2, 30, 2000])
def test_gain_is_mutual_information_and_weights_are_repeats(n_branches, rng):
    y, weights = rng.integers(5, size=1000), rng.integers(3, size=1000)
    split = (y + rng.integers(n_branches, size=1000)) // 2
    expected = mutual_info_score(y.repeat(weights), split.repeat(weights))
    assert information_gain(y, split, sample_weight=weights, base=math.e) == pytest.approx(expected)
    expected = stats.entropy(np.bincount(y, weights), base=3)
    assert entropy(y, sample_weight=weights, base=3) == pytest.approx(expected)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_matrix])
def test_each_column_is_a_split(form, rng):
    y = rng.integers(3, size=50)
    splits = np.column_stack([y, np.zeros(50)])
    assert_allclose(information_gain(y, form(splits)), [entropy(y), 0], atol=1e-15)
    assert information_gain(y, form(splits[:, :1])).shape == (1,)


def test_pure_and_empty_nodes_have_no_entropy():
    assert str(entropy(["a", "a"])) == str(entropy([])) == "0.0"


def test_continuous_values_are_refused_with_the_cure():
    with pytest.raises(ValueError, match="sample_weight=p"):
        entropy([0.5, 0.5])
    with pytest.raises(ValueError, match="threshold"):
        information_gain([0, 1], [0.5, 1.5])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        information_gain([0, 1], [0])


@pytest.mark.parametrize("weight", [0, 1e-200, 5e-324])
def test_a_vanishing_weight_adds_no_gain(weight):
    gain = information_gain([0, 1, 2], [0, 1, 2], sample_weight=[1, 1, weight])
    assert gain == pytest.approx(1)


def test_sparse_vectors_are_splits_and_masked_values_are_not():
    assert information_gain([0, 1], sparse.coo_array(np.array([0, 1]))) == 1
    with pytest.raises(ValueError, match="masked"):
        information_gain([0, 1], np.ma.masked_equal([[0, 1], [2, 1]], 2))
