"""Every model answers lazily for Dask rows."""

import inspect

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastml
from fastml._core.dask.lazy import ROW_METHODS
from fastml._core.estimator import Estimator
from fastml.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, XGBRegressor
from fastml.linear_model import Ridge
from fastml.nn import Conv2D, Flatten, Sequential
from fastml.preprocessing import OneHotEncoder, StandardScaler


def _unreadable(block):
    raise AssertionError("A block was computed.")


def _dense(values):
    return values.toarray() if sparse.issparse(values) else values


def _assert_lazy(model, X):
    blocks = da.from_array(X, ((70, 0, len(X) - 70), 3))
    names = [name for name in (*ROW_METHODS, "transform") if hasattr(model, name)]
    assert names
    for name in set(names) - {"inverse_transform"}:
        method = getattr(model, name)
        method(blocks.map_blocks(_unreadable, meta=X[:0]))
        found, expected = method(blocks), method(X)
        if not isinstance(expected, (list, tuple)):
            found, expected = [found], [expected]
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(_dense(ours.compute()), _dense(theirs), atol=1e-9)


def test_each_estimator(estimator, blobs):
    _assert_lazy(estimator.fit(*blobs), blobs[0])


@pytest.mark.parametrize(
    "model",
    [HistGradientBoostingClassifier(max_iter=3), XGBRegressor(n_estimators=3)],
    ids=["hist", "xgb"],
)
def test_boosters(model, blobs):
    _assert_lazy(model.fit(*blobs), blobs[0])


def test_a_method_that_has_a_condition_keeps_it():
    assert hasattr(HistGradientBoostingClassifier(), "predict_proba")
    assert not hasattr(HistGradientBoostingClassifier(loss=abs), "predict_proba")


@pytest.mark.parametrize("family", [name for name in fastml._FAMILIES if name != "plot"])
def test_no_public_model_is_left_out(family):
    module = getattr(fastml, family)
    for cls in (getattr(module, name) for name in getattr(module, "__all__", ())):
        if isinstance(cls, type) and issubclass(cls, Estimator):
            for name in (*ROW_METHODS, "transform", "fit_transform"):
                method = inspect.getattr_static(cls, name, None)
                if inspect.isfunction(method):
                    assert method.__code__.co_name == "in_memory_or_lazily", (cls, name)


def test_a_users_override_runs_once(blobs):
    class Shifted(Ridge):
        def predict(self, X):
            return super().predict(X) + 100

    model = Shifted().fit(*blobs)
    np.testing.assert_allclose(model.predict(da.from_array(blobs[0], 50)), model.predict(blobs[0]))


def test_several_outputs(blobs):
    X, y = blobs
    _assert_lazy(RandomForestClassifier(3).fit(X, np.column_stack([y, y > 0])), X)


def test_a_network_on_images(rng):
    images, network = rng.random((9, 5, 5, 1), np.float32), Sequential([Conv2D(2, 3), Flatten()])
    expected = network.predict(images)
    np.testing.assert_allclose(network.predict(x=da.from_array(images, 4)), expected, atol=1e-6)


def test_answers_are_those_of_the_model_when_it_was_asked(blobs):
    X, y = blobs
    model = Ridge().fit(X, y)
    lazily, expected = model.predict(da.from_array(X, 50)), model.predict(X)
    model.fit(X, -y)
    np.testing.assert_allclose(lazily, expected)


def test_blocks_are_never_overwritten(blobs):
    blocks = da.from_array(blobs[0], (50, 4)).persist()
    scaler = StandardScaler(copy=False)
    np.testing.assert_allclose(
        scaler.inverse_transform(scaler.fit_transform(blocks)), blobs[0], atol=1e-9
    )
    np.testing.assert_array_equal(blocks, blobs[0])


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_frames_keep_their_names_and_index(output, blobs):
    frame = pd.DataFrame(blobs[0], columns=list("abcd"), index=np.arange(120) * 2)
    blocks = dd.from_pandas(frame, 3)
    with fastml.config_context(transform_output=output):
        scaler = StandardScaler()
        found, expected = scaler.fit_transform(blocks), scaler.transform(frame)
        from_array = StandardScaler().fit_transform(da.from_array(blobs[0], 50))
    assert type(found) is type(from_array) is (dd.DataFrame if output == "pandas" else da.Array)
    pd.testing.assert_frame_equal(pd.DataFrame(found.compute()), pd.DataFrame(expected))
    np.testing.assert_allclose(from_array.compute(), expected)
    with pytest.raises(ValueError, match="b is where a was"):
        scaler.transform(blocks[list("bacd")])


def test_an_encoder_that_refuses_a_made_up_row():
    frame = pd.DataFrame({"tree": ["ash", "elm", "oak", "elm"]})
    encoder, blocks = OneHotEncoder().fit(frame), dd.from_pandas(frame, 2)
    found = encoder.transform(blocks.loc[2:]).compute()
    assert sparse.issparse(found)
    np.testing.assert_array_equal(found.toarray(), [[0, 0, 1], [0, 1, 0]])


def test_mistakes_show_at_once(blobs):
    with pytest.raises(NotFittedError):
        Ridge().predict(da.ones((4, 4)))
    with pytest.raises(ValueError, match="X has 3 features"):
        Ridge().fit(*blobs).predict(da.ones((4, 3)))


def test_margins_for_each_row_need_the_rows_in_memory(rng):
    X = rng.normal(size=(60, 3))
    model = XGBRegressor(n_estimators=2).fit(X, X[:, 0])
    with pytest.raises(TypeError, match=r"base_margin.*compute"):
        model.predict(da.from_array(X, 20), base_margin=np.zeros(60))
