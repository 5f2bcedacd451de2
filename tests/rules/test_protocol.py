"""scikit-learn's checks and awkward input, for each rule learner."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml.rules import FOIL, CandidateElimination, FindS

LEARNERS = [FOIL, FindS, CandidateElimination]


# The checks' labels are no conjunction of their values, which is an error by default.
@parametrize_with_checks([FOIL(), FindS(), CandidateElimination(on_conflict="skip")])
def test_scikit_learn_check(estimator, check):
    check(estimator)


FORMS = {
    "fortran": np.asfortranarray,
    "reversed": lambda X: np.flip(np.flip(X).copy()),
    "read_only": lambda X: np.broadcast_to(X, X.shape),
    "list": np.ndarray.tolist,
    "offset": lambda X: X + 1.7e9,
    "tiny": lambda X: X * 1e-9,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X).astype("int64[pyarrow]"),
    "category": lambda X: pd.DataFrame(X).astype("category"),
    "times": lambda X: pd.DataFrame(X.astype("M8[D]").astype("M8[ns]")),
    "polars": lambda X: pl.DataFrame(X).cast(pl.String),
    "text": lambda X: np.array(["ash", "elm", "oak"])[X],
    **{dtype: lambda X, to=dtype: X.astype(to) for dtype in [">f8", "uint8", "float16", "object"]},
}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("form", FORMS)
def test_a_conjunction_is_learnt_from_any_kind_of_table(learner, form, rng):
    X = rng.integers(3, size=(200, 4))
    y = np.where((X[:, 1] == 2) & (X[:, 3] == 0), "yes", "no")
    model = learner().fit(FORMS[form](X), pd.Categorical(y))
    assert "'no'" not in model.export_text().splitlines()[0]
    for rows in slice(None), slice(9):
        assert_array_equal(model.predict(FORMS[form](X[rows])), y[rows])


@pytest.mark.parametrize("learner", LEARNERS)
def test_swapped_columns_are_named(learner):
    X = pd.DataFrame({"ash": ["a", "b"], "elm": ["b", "a"]})
    with pytest.raises(ValueError, match="elm is where ash was"):
        learner().fit(X, [0, 1]).predict(X[["elm", "ash"]])


@pytest.mark.parametrize("learner", LEARNERS)
def test_sparse_rows_are_refused_with_the_cure(learner):
    with pytest.raises(TypeError, match=rf"{learner.__name__} does not take sparse X.*toarray"):
        learner().fit(sparse.csr_array(np.eye(4)), [0, 0, 0, 1])
