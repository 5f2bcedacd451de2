"""The errors of a regression."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from fastml._core.inputs.arrays import Array, Data, as_floats, c_ordered
from fastml._core.inputs.targets import require_finite
from fastml._core.maths.columns import column_moments
from fastml._core.rules import ARRAY, BOOLEAN, NONE, one_of
from fastml._core.runtime.threads import threads_for
from fastml._kernels.residuals import error_sums
from fastml.metrics._inputs import read_numbers, read_weights, require_rows

_MULTIOUTPUT = one_of("raw_values", "uniform_average") | ARRAY
_R2_MULTIOUTPUT = one_of("variance_weighted") | _MULTIOUTPUT | NONE


def _read_columns(values: Data, name: str) -> Array:
    values = read_numbers(values, name)
    matrix = values.reshape(len(values), -1)
    if matrix.dtype not in (np.float32, np.float64):
        return c_ordered(matrix, np.float64)
    return matrix if matrix.flags.c_contiguous and matrix.flags.aligned else c_ordered(matrix)


def _read(y_true: Data, y_pred: Data, sample_weight: Data) -> tuple[Array, Array, Array | None]:
    truth, guess = _read_columns(y_true, "y_true"), _read_columns(y_pred, "y_pred")
    require_rows(guess, "y_pred", len(truth))
    if truth.shape != guess.shape:
        raise ValueError(
            f"y_true and y_pred have different numbers of outputs: {truth.shape[1]} and "
            f"{guess.shape[1]}."
        )
    return truth, guess, read_weights(sample_weight, len(truth))


def _mean_errors(truth: Array, guess: Array, weights: Array | None, squared: bool) -> Array:
    """Of each output. The sums show any NaN or infinity, so valid input is read only once."""
    sums = error_sums(truth, guess, weights, squared, threads_for(truth.size))
    if not np.isfinite(sums).all():
        require_finite(truth, "y_true")
        require_finite(guess, "y_pred")
        if weights is not None and not weights.all():
            # An error that overflows must not spoil the sum if its row has no weight.
            return _mean_errors(truth[kept := weights > 0], guess[kept], weights[kept], squared)
    return sums / (len(truth) if weights is None else weights.sum())


def _combine(scores: Array, multioutput: Data) -> Any:
    if multioutput is None or isinstance(multioutput, str):
        return scores if multioutput == "raw_values" else float(scores.mean())
    shares = read_numbers(multioutput, "multioutput")
    require_finite(shares, "multioutput")
    if shares.shape != scores.shape or not shares.sum():
        raise ValueError(
            f"multioutput must have a weight for each of the {len(scores)} outputs, and a sum "
            f"that is not 0. Got {multioutput!r}."
        )
    return float(np.average(scores[shares != 0], weights=shares[shares != 0]))


def mean_squared_error(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, multioutput: Data = "uniform_average"
) -> Any:
    """The mean of the squared differences between targets and predictions.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `r2_score`, without "variance_weighted".

    Returns
    -------
    float, or ndarray of shape (n_outputs,) for "raw_values"

    Examples
    --------
    >>> from fastml.metrics import mean_squared_error
    >>> mean_squared_error([1, 2, 3, 4], [1, 2, 3, 6])
    1.0
    """
    _MULTIOUTPUT.check(multioutput, "multioutput", "mean_squared_error")
    return _combine(_mean_errors(*_read(y_true, y_pred, sample_weight), squared=True), multioutput)


def mean_absolute_error(
    y_true: Data, y_pred: Data, *, sample_weight: Data = None, multioutput: Data = "uniform_average"
) -> Any:
    """The mean distance between targets and predictions.

    Parameters
    ----------
    y_true, y_pred, sample_weight, multioutput
        As for `r2_score`, without "variance_weighted".

    Returns
    -------
    float, or ndarray of shape (n_outputs,) for "raw_values"

    Examples
    --------
    >>> from fastml.metrics import mean_absolute_error
    >>> mean_absolute_error([1, 2, 3, 4], [1, 2, 3, 6])
    0.5
    """
    _MULTIOUTPUT.check(multioutput, "multioutput", "mean_absolute_error")
    return _combine(_mean_errors(*_read(y_true, y_pred, sample_weight), squared=False), multioutput)


def r2_score(
    y_true: Data,
    y_pred: Data,
    *,
    sample_weight: Data = None,
    multioutput: Data = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """The share of the targets' variance that is explained: 1 at best, and 0 for their mean.

    Parameters
    ----------
    y_true, y_pred : array of shape (n,) or (n, n_outputs)
    sample_weight : array of shape (n,), default=None
    multioutput : str or array of shape (n_outputs,), default="uniform_average"
        "raw_values" scores each output. Otherwise their scores are averaged: equally, by the
        variance of each ("variance_weighted"), or with the given weights.
    force_finite : bool, default=True
        A constant target scores 1 if it is predicted exactly, and 0 if not. False gives NaN and
        minus infinity instead.

    Returns
    -------
    float, or ndarray of shape (n_outputs,) for "raw_values"
        NaN, with a warning, for a single row.

    Examples
    --------
    >>> from fastml.metrics import r2_score
    >>> r2_score([1, 2, 3, 4], [1, 2, 3, 5])
    0.8
    """
    _R2_MULTIOUTPUT.check(multioutput, "multioutput", "r2_score")
    BOOLEAN.check(force_finite, "force_finite", "r2_score")
    truth, guess, weights = _read(y_true, y_pred, sample_weight)
    errors = _mean_errors(truth, guess, weights, squared=True)
    if len(truth) < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return math.nan
    moments = column_moments(truth, weights)
    variances = moments.variance
    vanishing = (variances < np.finfo(float).tiny) & (moments.low < moments.high)
    if not np.isfinite(variances).all() or vanishing.any():
        # Raises if the squares are beyond float64.
        as_floats(truth, "y_true", whole=True)
    with np.errstate(all="ignore"):
        scores = 1 - errors / variances
    if force_finite:
        scores = np.where(variances == 0, errors == 0, scores)
    if isinstance(multioutput, str) and multioutput == "variance_weighted" and variances.any():
        with np.errstate(invalid="ignore"):
            return float(np.average(scores, weights=variances))
    return _combine(scores, multioutput)
