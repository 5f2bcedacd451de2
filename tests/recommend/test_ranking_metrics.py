"""Precision, recall and NDCG at k, against their definitions."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import cross_val_score

from fastml.recommend import ImplicitALS, ndcg_at_k, precision_at_k, recall_at_k

METRICS = precision_at_k, recall_at_k, ndcg_at_k
USERS, ITEMS = st.sampled_from([-1, 10**15, "u42"]), st.sampled_from([*"abcde", 7])


def by_definition(listed, relevance, k):
    gains = [0 if x in listed[:at] else relevance.get(x, 0) for at, x in enumerate(listed[:k])]
    best = sorted(relevance.values(), reverse=True)[:k]
    found, ideal = (sum(g / math.log2(2 + at) for at, g in enumerate(x)) for x in (gains, best))
    hits = np.count_nonzero(gains)
    return hits / k, hits / len(relevance), found / ideal


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(USERS, st.lists(ITEMS | st.none(), max_size=6)),
    st.dictionaries(st.tuples(USERS, ITEMS), st.integers(0, 3)).filter(lambda d: any(d.values())),
    st.integers(1, 7),
)
def test_each_user_gets_the_definition(lists, truth, k):
    relevant = {}
    for (user, item), value in truth.items():
        if value:
            relevant.setdefault(user, {})[item] = value
    for at, metric in enumerate(METRICS):
        expected = {u: by_definition(lists.get(u, []), r, k)[at] for u, r in relevant.items()}
        arguments = lists, list(truth), list(truth.values())
        assert metric(*arguments, k=k, per_user=True) == pytest.approx(expected)
        assert metric(*arguments, k=k) == pytest.approx(np.mean(list(expected.values())))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [3, 50])
def test_a_model_is_judged_as_its_lists_are(metric, k, rng):
    train, test = rng.integers((30, 20), size=(2, 200, 2))
    model = ImplicitALS(4, 1.0, random_state=0).fit(train)
    lists = dict(enumerate(model.recommend(range(30), k)[0]))
    test = np.unique(test, axis=0)
    matrix = sparse.coo_array((np.ones(len(test)), test.T))
    assert metric(model, test, k=k) == metric(lists, test, k=k) == metric(model, matrix, k=k) > 0


def test_a_metric_is_a_scorer(rng):
    pairs = rng.integers((30, 20), size=(200, 2))
    assert (cross_val_score(ImplicitALS(4, 1.0), pairs, scoring=ndcg_at_k, cv=2) > 0).all()


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ({}, {"k": 0}, "'k'"),
        ({}, {"y": [-1]}, "Relevance"),
        ({}, {"y": [0]}, "Relevance"),
        ([[1]], {}, "a dict from each user"),
    ],
)
def test_bad_input_is_named(lists, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recall_at_k(lists, [(0, 1)], **options)
