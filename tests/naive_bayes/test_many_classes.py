"""Wide rows and many classes are scored against packed panels, to the same bits in any batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes as theirs

from fastml import naive_bayes as ours


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
@pytest.mark.parametrize(("width", "k"), [(33, 9), (301, 53)])
def test_scores_match_scikit_learn_and_single_rows(rng, name, width, k):
    X, y = rng.poisson(1, (193, width)).astype(np.float32), np.arange(193) % k
    model, oracle = (getattr(module, name)().fit(X, y) for module in (ours, theirs))
    scores = model.predict_joint_log_proba(X)
    assert_allclose(scores, oracle.predict_joint_log_proba(X), rtol=1e-12)
    for rows in slice(5, 6), slice(7, 10):
        assert_array_equal(model.predict_joint_log_proba(X[rows]), scores[rows])
