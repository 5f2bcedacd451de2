"""The Bayes optimal classifier, against Bayes' rule worked out directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml.naive_bayes import BayesOptimalClassifier, GaussianNB
from fastml.neighbors import KNeighborsClassifier

X, y = np.array([[1], [2], [5], [6]]), ["-", "-", "+", "+"]


class Above:
    def __init__(self, threshold):
        self.threshold = threshold

    def predict(self, X):
        return np.where(np.ravel(X) > self.threshold, "+", "-")


def thresholds(*values, **parameters):
    return BayesOptimalClassifier(list(map(Above, values)), prefit=True, **parameters)


@parametrize_with_checks(
    [
        BayesOptimalClassifier([GaussianNB(), GaussianNB(var_smoothing=1)], **parameters)
        for parameters in ({"cv": 2}, {"posteriors": [2, 1]})
    ]
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_the_vote_overrules_the_likeliest_hypothesis():
    model = thresholds(0, 9, 9, posteriors=[0.4, 0.3, 0.3]).fit(X, y)
    assert model.predict([[3]]).tolist() == ["-"]
    assert_allclose(model.predict_proba([[3]]), [[0.4, 0.6]])


def test_without_noise_the_consistent_hypotheses_share_the_vote():
    model = thresholds(1.5, 2.5, 3.5, 4.5, noise=0, priors=[9, 1, 1, 2]).fit(X, y)
    assert_allclose(model.posteriors_, [0, 0.25, 0.25, 0.5])
    assert_allclose(model.predict_proba([[3], [4]])[:, 0], [0.25, 0.5])


def test_each_mistake_costs_the_odds_of_noise():
    model = thresholds(1.5, 3, noise=0.2)
    for weight in 0, 1, 3:
        wrong, right = model.fit(X, y, [1, weight, 1, 1]).posteriors_
        assert right / wrong == pytest.approx(9**weight)
    assert_array_equal(cross_val_score(thresholds(3), X, y, cv=2), 1)


def test_the_likelihood_is_cross_validated(rng):
    labels = rng.integers(3, size=90)
    rows = rng.normal(labels[:, None], size=(90, 2))
    hypotheses = [GaussianNB(), GaussianNB(var_smoothing=0.2)]
    model = BayesOptimalClassifier(hypotheses, noise=0).fit(rows, labels)
    held_out = [cross_val_predict(h, rows, labels, method="predict_proba") for h in hypotheses]
    likelihoods = np.exp([-log_loss(labels, each, normalize=False) for each in held_out])
    assert_allclose(model.posteriors_, likelihoods / likelihoods.sum())
    votes = [h.fit(rows, labels).predict_proba(rows) for h in hypotheses]
    assert_allclose(model.predict_proba(rows), np.tensordot(model.posteriors_, votes, 1))


def test_hypotheses_may_know_different_classes():
    hypotheses = [GaussianNB().fit([[0], [9]], list(labels)) for labels in ("ac", "cb")]
    model = BayesOptimalClassifier(hypotheses, posteriors=[3, 1], prefit=True, voting="hard")
    assert_allclose(model.fit([[0]], ["a"]).predict_proba([[1]]), [[0.75, 0, 0.25]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (thresholds(0, 9, noise=0), "noise above 0"),
        (thresholds(0, 9, posteriors=[1]), "Number of posteriors"),
        (thresholds(0, posteriors=[1], priors=[1]), "only one"),
        (thresholds(), "one or more"),
        (BayesOptimalClassifier([KNeighborsClassifier(1)]), "takes no sample_weight"),
    ],
)
def test_unusable_input_is_explained(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y, np.ones(4))
