"""The comparison with scikit-learn that the tests of the scores share."""

import warnings

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose

import fastml.metrics


def _outcome(function, args, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args, **options)
    return result, {warning.category for warning in caught} - {RuntimeWarning}


@pytest.fixture(scope="session")
def agrees():
    """``agrees(name, *args, **options)``: assert scikit-learn's values, shapes and warnings."""

    def check(name, *args, rtol=1e-11, **options):
        ours, our_warnings = _outcome(getattr(fastml.metrics, name), args, options)
        theirs, their_warnings = _outcome(getattr(sklearn.metrics, name), args, options)
        assert our_warnings == their_warnings
        pairs = zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]
        for found, expected in pairs:
            if expected is None:
                assert found is None
            else:
                assert type(found) is (np.ndarray if np.ndim(expected) else float)
                assert np.shape(found) == np.shape(expected)
                assert_allclose(found, expected, rtol=rtol, atol=1e-14)
        return ours, theirs

    return check


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def weigh(request, rng):
    """``weigh(n)``: None, or uneven weights with some zeros."""
    return lambda n: rng.random(n) * (np.arange(n) % 7 != 3) if request.param else None
