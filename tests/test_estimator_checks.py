"""scikit-learn's own checks of its estimator protocol."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml.cluster import DBSCAN, BisectingKMeans, DPMeans, KMeans, MiniBatchKMeans
from fastml.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
)

CHECKED = [
    KMeans(2),
    KMeans(2, init="random", n_init=2, empty_clusters="drop"),
    MiniBatchKMeans(2, max_iter=5),
    BisectingKMeans(2),
    DPMeans(),
    DPMeans(3.5),
    DBSCAN(),
    NearestNeighbors(),
    NearestNeighbors(metric="precomputed"),
    KNeighborsClassifier(),
    KNeighborsClassifier(weights="distance", metric="manhattan"),
    KNeighborsClassifier(metric="precomputed"),
    KNeighborsRegressor(),
    KNeighborsRegressor(weights="distance"),
    KNeighborsRegressor(metric="precomputed"),
    KNeighborsClassifierCV(3, cv=2),
]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def expected_failures(estimator):
    if isinstance(estimator, (KMeans, MiniBatchKMeans, BisectingKMeans)):
        reason = (
            "The check shuffles the weighted rows, so one seed draws other starts than it does "
            "from the repeated rows. tests/cluster compares the two from given centres."
        )
        return dict.fromkeys(WEIGHT_CHECKS, reason)
    if isinstance(estimator, DPMeans) and estimator.penalty == "auto":
        reason = "It looks for at most half as many clusters as rows, and repeats are more rows."
        return dict.fromkeys(WEIGHT_CHECKS, reason)
    if getattr(estimator, "metric", None) == "precomputed" and hasattr(estimator, "predict"):
        return {
            "check_estimators_nan_inf": "The check's query has NaN and also the wrong width, and "
            "the width is reported first. tests/neighbors gives NaN at the right width."
        }
    return {}


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@parametrize_with_checks(CHECKED, expected_failed_checks=expected_failures, xfail_strict=True)
def test_scikit_learn_check(estimator, check):
    check(estimator)
