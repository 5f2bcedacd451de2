"""Scores of predicted numbers."""

import numpy as np
import pandas as pd
import pytest

from fastml import metrics

NAMES = ["mean_squared_error", "mean_absolute_error", "r2_score"]


@pytest.mark.kernel
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(1,), (5,), (70_001,), (400, 3), (300, 300)], ids=str)
def test_errors_are_scikit_learns(name, shape, rng, agrees, weigh):
    truth = rng.normal(size=shape)
    guess, weights = np.asfortranarray(rng.normal(truth)), weigh(shape[0])
    choices = ["raw_values", "uniform_average"] + ["variance_weighted"] * (name == "r2_score")
    for multioutput in choices + [np.arange(shape[-1])] * (len(shape) == 2):
        agrees(name, truth, guess, sample_weight=weights, multioutput=multioutput)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f4", "f8"), (">f8", "f4"), ("u1", "u1")])
def test_any_type_gives_what_float64_does(name, dtypes, rng):
    y = rng.integers(256, size=(2, 1000)).astype(float)
    typed = [values.astype(dtype) for values, dtype in zip(y, dtypes, strict=True)]
    score = getattr(metrics, name)
    assert score(*typed) == pytest.approx(score(*y), rel=1e-14)
    assert score(pd.Series(y[0], dtype="Int64"), y[1][:, None]) == score(*y)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2**23), (np.float64, 1.7e15)])
def test_r2_is_exact_at_a_large_offset(dtype, offset):
    truth, guess = (np.tile(y, 50_000).astype(dtype) + offset for y in ([1, 2, 3, 4], [1, 2, 3, 5]))
    assert metrics.r2_score(truth, guess) == pytest.approx(0.8, rel=1e-12)


@pytest.mark.parametrize("force_finite", [True, False])
@pytest.mark.parametrize("multioutput", ["raw_values", "uniform_average", "variance_weighted"])
def test_constant_targets(force_finite, multioutput, agrees):
    truth, guess = np.array([[2, 2, 1], [2, 2, 3]]), np.array([[2, 2, 1], [2, 3, 4]])
    for width in 1, 2, 3:
        options = {"force_finite": force_finite, "multioutput": multioutput}
        agrees("r2_score", truth[:, :width], guess[:, :width], **options)


def test_a_constant_whose_mean_rounds_is_still_constant():
    assert metrics.r2_score(np.full(777, 0.1), np.full(777, 0.2)) == 0


def test_squares_beyond_float64():
    assert metrics.mean_squared_error([0, 1], [1e200, 3]) == np.inf
    assert metrics.mean_squared_error([0, 1], [1e200, 3], sample_weight=[0, 1]) == 4
    for scale in 1e200, 1e-160, 1e-200:
        with pytest.raises(ValueError, match="Rescale y_true"):
            metrics.r2_score([0, scale], [scale, 0])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("truth", "guess", "options", "problem"),
    [
        ([0, np.nan], [0, 1], {"sample_weight": [1, 0]}, "y_true contains NaN"),
        ([0, 1], [0, np.inf], {}, "y_pred contains NaN or infinity"),
        (["a", "b"], [0, 1], {}, "real numbers"),
        ([0, pd.NA], [0, 1], {}, "none missing"),
        ([0, 1], [0], {}, "inconsistent numbers"),
        ([0, 1], np.eye(2), {}, "numbers of outputs"),
        (np.eye(2), np.eye(2), {"multioutput": [1]}, "each of the 2 outputs"),
        ([0, 1], [0, 1], {"multioutput": "mean"}, "multioutput"),
    ],
)
def test_bad_input_is_named(name, truth, guess, options, problem):
    with pytest.raises(ValueError, match=problem):
        getattr(metrics, name)(truth, guess, **options)


@pytest.mark.parametrize("name", NAMES)
def test_numbers_read_as_text_are_converted(name, agrees):
    agrees(name, ["0", "1.5", "2e1"], [0, 1, 19])
