"""Metadata reaches estimators and callbacks as it does with scikit-learn's own."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import ensemble, linear_model, preprocessing
from sklearn.callback import FitCallback, ScoringMonitor
from sklearn.pipeline import make_pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from fastml._core.routing import SINCE_1_10
from fastml.cluster import KMeans
from fastml.ensemble import HistGradientBoostingRegressor
from fastml.linear_model import LogisticRegression, Ridge
from fastml.preprocessing import StandardScaler


@pytest.fixture(autouse=True)
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Ridge, linear_model.Ridge),
        (LogisticRegression, linear_model.LogisticRegression),
        (StandardScaler, preprocessing.StandardScaler),
        (HistGradientBoostingRegressor, ensemble.HistGradientBoostingRegressor),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit", "score"])
def test_the_default_requests_are_scikit_learns(ours, theirs, method):
    offered = ["sample_weight", "X_val", "y_val", "sample_weight_val"]
    found = [get_routing_for_object(kind()).consumes(method, offered) for kind in (ours, theirs)]
    assert found[0] == found[1]


@pytest.mark.parametrize("kind", [KMeans, LogisticRegression, StandardScaler])
def test_a_callback_need_not_take_the_weights(kind, blobs):
    class Idle(FitCallback):
        def on_fit_task_end(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

    kind().set_callbacks(Idle()).fit(*blobs, sample_weight=np.ones(120))


@pytest.mark.parametrize("kind", [LogisticRegression, StandardScaler])
def test_a_keyword_that_no_callback_requests_is_refused(kind, blobs):
    with pytest.raises(TypeError, match=r"unexpected keywords \['sample_weights'\]"):
        kind().fit(*blobs, sample_weights=np.ones(120))


@pytest.mark.skipif(not SINCE_1_10, reason="needs scikit-learn 1.10")
def test_a_monitor_gets_the_weights_and_the_validation_set_through_a_pipeline(rng):
    X, y, weights = rng.random((80, 2)), rng.integers(2, size=80), rng.random(60)
    monitor = ScoringMonitor(scoring_train="accuracy", scoring_val="accuracy")
    model = make_pipeline(StandardScaler(), LogisticRegression().set_callbacks(monitor))
    model.fit(X[:60], y[:60], sample_weight=weights, X_val=X[60:], y_val=y[60:])
    logs = monitor.get_logs()
    assert_allclose(
        [logs.train_scores[-1]["accuracy"], logs.val_scores[-1]["accuracy"]],
        [model.score(X[:60], y[:60], sample_weight=weights), model.score(X[60:], y[60:])],
    )
