"""What every transformer promises: scikit-learn's protocol, hard inputs and threads."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastml
from fastml import preprocessing

MODELS = [
    preprocessing.MaxAbsScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.PolynomialFeatures(),
    preprocessing.PowerTransformer(),
    preprocessing.StandardScaler(),
    preprocessing.MeanNormalizer(),
    preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    preprocessing.PowerFeatures(),
]
CHECKED = [
    *MODELS,
    preprocessing.OneHotEncoder(handle_unknown="ignore"),
    preprocessing.StandardScaler(with_mean=False),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


@estimator_checks.parametrize_with_checks(CHECKED)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_names_and_frames(model, check):
    getattr(estimator_checks, check)(type(model).__name__, model)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.repeat(2, 1)[:, ::2],
        lambda X: np.broadcast_to(X, X.shape),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float16),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
        pl.DataFrame,
    ],
)
def test_any_form_gives_the_same_result(model, blobs, form):
    X, given = blobs[0], form(blobs[0].copy())
    assert_allclose(clone(model).fit_transform(given), model.fit_transform(X), atol=1e-12)
    assert_array_equal(np.asarray(given, float), X)


def test_infinity_is_refused_and_the_fit_survives(model, blobs):
    X = blobs[0]
    expected, bad = model.fit_transform(X), X.copy()
    bad[-1, -1] = -np.inf
    for method in (model.fit, model.transform):
        with pytest.raises(ValueError, match="infinity"):
            method(bad)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), expected)


def test_same_bits_at_any_thread_count(model, rng):
    X, found = rng.integers(1, 6, (150_000, 3)) ** 1.5, []
    for threads in (1, 2, 5):
        with fastml.config_context(threads=threads):
            found.append(model.fit_transform(X))
    assert all(np.array_equal(found[0], each) for each in found)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_in_a_column_transformer(rng, output):
    frame = pd.DataFrame(rng.lognormal(size=(40, 3)), columns=["a", "b", "c"])
    frame["tree"] = rng.choice(["ash", "elm", "oak"], 40)

    def run(module):
        columns = make_column_transformer(
            (make_pipeline(module.StandardScaler(), module.PolynomialFeatures()), ["a", "b"]),
            (module.PowerTransformer(), ["c"]),
            (module.OneHotEncoder(drop="first", sparse_output=False), ["tree"]),
        )
        pipeline = make_pipeline(columns, module.MinMaxScaler()).set_output(transform=output)
        return pipeline.fit(frame).transform(frame[::2])

    ours, theirs = run(preprocessing), run(sklearn.preprocessing)
    assert (type(ours), list(ours.columns)) == (type(theirs), list(theirs.columns))
    assert_allclose(ours.to_numpy(), theirs.to_numpy(), atol=1e-6)
