"""FOIL, against a plain search and against its own printed rules."""

import operator

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastml
from fastml.rules import FOIL

OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">": operator.gt,
    "is missing": lambda values, _: pd.isna(values),
    "is not missing": lambda values, _: ~pd.isna(values),
}


def passing(X, conditions):
    rows = np.ones(len(X), bool)
    for column, name, value in conditions:
        rows &= OPERATORS[name](X[column].to_numpy(), value)
    return rows


def mixed_table(seed, n_rows=700):
    """Three noisy classes, from columns with few and with many levels and with missing values."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "tree": rng.choice(["ash", "elm", "oak"], n_rows),
            "plot": rng.integers(80, size=n_rows).astype(str),
            "age": rng.integers(6, size=n_rows),
            "girth": rng.integers(200, size=n_rows) / 7,
        }
    )
    X = X.mask(rng.random(X.shape) < 0.08)
    y = 1 * ((X.tree != "oak") & (X.girth > 12)) + 1 * (X.age.isna() | (X.age <= 1))
    return X, np.where(rng.random(n_rows) < 0.1, rng.integers(3, size=n_rows), y)


@pytest.mark.kernel
@pytest.mark.parametrize("weighted", [False, True])
def test_each_rule_of_one_test_has_the_highest_gain(weighted):
    X, y = mixed_table(0)
    weights = np.random.default_rng(0).random(len(y)) if weighted else np.ones(len(y))
    tests = [(column, name, None) for column in X for name in ("is missing", "is not missing")]
    for column in X:
        names = ("<=", ">") if column in ("age", "girth") else ("==", "!=")
        tests += [(column, name, value) for name in names for value in X[column].dropna().unique()]
    candidates = np.array([passing(X, [test]) for test in tests])
    checked = 0
    for order in [0, 1, 2], [1, 2, 0], [2, 0, 1]:
        model = FOIL(max_rule_length=1, class_order=order)
        left = weights
        for rule in model.fit(X, y, weights if weighted else None).rules_[:-1]:
            rows = np.vstack([passing(X, rule.conditions), candidates])
            p, covered = rows @ (left * (y == rule.label)), rows @ left
            with np.errstate(all="ignore"):
                gains = p * np.log(p / covered * left.sum() / left[y == rule.label].sum())
            big_enough = p >= 0.005 * weights[y == rule.label].sum()
            assert gains[0] == pytest.approx(gains[big_enough].max())
            left, checked = left * ~rows[0], checked + 1
    assert checked >= 3


@pytest.mark.kernel
@pytest.mark.parametrize("max_thresholds", [1, 9, 255])
def test_the_published_rules_give_the_predictions_coverage_and_precision(max_thresholds):
    X, y = mixed_table(1)
    model = FOIL(max_thresholds=max_thresholds, max_rule_length=4, min_coverage=3).fit(X, y)
    for table in mixed_table(2)[0], X[:1], X:
        deciding = np.argmax([passing(table, rule.conditions) for rule in model.rules_], axis=0)
        assert_array_equal(model.apply(table), deciding)
    for place, rule in enumerate(model.rules_):
        right = y[deciding == place] == rule.label
        assert (rule.coverage, rule.precision) == (len(right), right.mean())
        assert len(rule.conditions) <= 4
        assert not rule.conditions or (right.sum() >= 3 and right.mean() > 0.5)


@pytest.mark.parametrize(("low", "high"), [(3.3, np.inf), (0.5, 0.503)])
def test_a_rare_class_between_two_even_thresholds_is_found(rng, low, high):
    X = rng.normal(size=(20_000, 3))
    y = (low < X[:, 1]) & (X[:, 1] < high)
    model = FOIL().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert len(model.rules_) <= 3


def test_a_column_of_identifiers_is_not_memorised(rng):
    x = rng.normal(size=4000)
    X, y = np.c_[x, np.arange(4000)], x + rng.normal(size=4000) > 0
    rules = FOIL(categorical_features=[1]).fit(X, y).rules_
    assert {test.column for rule in rules for test in rule.conditions} == {"x0"}


def test_rules_are_as_precise_as_asked():
    rules = FOIL(min_precision=0.9).fit(*mixed_table(0)).rules_
    assert min(rule.precision for rule in rules[:-1]) >= 0.9


def test_whole_weights_are_repeats(rng):
    X, y = mixed_table(3)
    weights = rng.integers(3, size=len(y))
    rows = np.arange(len(y)).repeat(weights)
    assert FOIL().fit(X, y, weights).rules_ == FOIL().fit(X.iloc[rows], y[rows]).rules_


def test_any_thread_count_gives_the_same_rules():
    X, y = mixed_table(4, 40_000)
    found = set()
    for threads in 1, 2, 5:
        with fastml.config_context(threads=threads):
            model = FOIL().fit(X, y)
            found.add((model.export_text(), model.apply(X).tobytes()))
    assert len(found) == 1


@pytest.mark.parametrize(
    "pair",
    [
        [2e-9, 6e-9],
        [1.7e9, 1.7e9 + 1],
        [-1.7e308, 1.7e308],
        [0, 5e-324],
        [1, np.nextafter(1, 2)],
        np.array([4096, 4096.0005], np.float32),
    ],
)
@pytest.mark.parametrize("y", [[0, 1], [1, 0]])
def test_any_two_values_are_split_by_the_published_threshold(pair, y):
    X = np.reshape(pair, (2, 1))
    model = FOIL().fit(X, y)
    assert model.predict(X).tolist() == y
    assert float(X[0, 0]) <= model.rules_[0].conditions[0].value < float(X[1, 0])


def test_categories_match_by_value_and_a_new_one_is_missing():
    X = pd.DataFrame({"tree": ["ash", "elm", "oak", "oak", None], "empty": np.nan})
    model = FOIL().fit(X, [0, 1, 1, 1, 2])
    trees = pd.Categorical(["oak", "ash", "yew"], ["oak", "ash", "yew"])
    assert model.predict(pd.DataFrame({"tree": trees, "empty": 1.0})).tolist() == [1, 0, 2]


def test_a_rule_prints_on_one_line_whatever_its_text():
    model = FOIL().fit(pd.DataFrame({"a\nb": ["c\nd", "e", "e"]}), ["f\ng", "h", "h"])
    assert model.export_text().splitlines() == [
        r"if 'a\nb' == 'c\nd' then 'f\ng'  (covers 1, precision 1.000)",
        "otherwise 'h'  (covers 2, precision 1.000)",
    ]


def test_rows_that_cannot_be_told_apart_get_no_rule():
    model = FOIL().fit(np.full((4, 1), 4), [0, 1, 1, 1])
    assert model.predict_proba([[4]]).tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize("order", [[0], [0, 0, 1], [0, 2]])
def test_the_order_must_have_each_class_once(order):
    with pytest.raises(ValueError, match="class_order must list each"):
        FOIL(class_order=order).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("name", "least"), [("mushroom", 0.995), ("tic_tac_toe", 0.97)])
def test_held_out_accuracy(data_file, name, least):
    X = pd.read_parquet(data_file(f"{name}.parquet"))
    y, folds = X.pop("class"), StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(FOIL(), X, y, cv=folds).mean() >= least


def test_threads_that_share_the_rows_find_the_planted_rule(rng):
    X = rng.integers(100, size=(140_000, 2))
    y = (X[:, 0] > 69) & (X[:, 1] <= 19)
    with fastml.config_context(threads=2):
        model = FOIL(class_order="rarest").fit(X, y)
    assert len(model.rules_) == 2
    assert (model.predict(X) == y).all()
