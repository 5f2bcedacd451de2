"""Naive Bayes with a Gaussian for each class and column."""

from typing import Any, ClassVar

import numpy as np

from fastml._core.checks import Check
from fastml._core.dask.blocks import Blocks, merged
from fastml._core.inputs.arrays import Array, Data, Matrix, as_doubles, precision_of
from fastml._core.inputs.targets import class_totals
from fastml._core.maths.columns import ColumnMoments
from fastml._core.maths.gaussians import Gaussians
from fastml._core.rules import FINITE_NOT_NEGATIVE, NONE, NUMBERS, Rule
from fastml.naive_bayes._base import Batch, NaiveBayes, Reading, as_shares

# A variance is a difference of sums, which may cancel by up to this factor.
_MOST_CANCELLED = 1 << 16


def _class_moments(
    X: Matrix, codes: Array, weights: Array | None, totals: Array, whole: bool
) -> tuple[Array, Array, Array]:
    """Each class's weight, means and variances. `totals` are the weights if X is `whole`.

    Sums are taken about a row of each class, so a constant is exact.
    """
    totals = totals if whole else class_totals(codes, weights, len(totals)).astype(np.float64)
    batch = Batch(X, codes, weights, totals, None)
    examples, rows = np.zeros(len(totals), np.intp), np.arange(len(codes))
    if weights is None:
        examples[codes] = rows
    else:
        examples[codes[weights > 0]] = rows[weights > 0]
    means, divisor = as_doubles(X[examples]), np.where(totals > 0, totals, 1)[:, None]
    means[totals == 0] = 0
    for _ in range(3):
        sums = batch.sums(Reading.GAP, 2 * X.shape[1], means)[0]
        steps, squares = sums[:, 0] / divisor, sums[:, 1] / divisor
        means, variances = means + steps, np.maximum(squares - steps**2, 0)
        if (squares <= _MOST_CANCELLED * variances).all():
            break
    return totals, means, variances


def _merged(*parts: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    """Two sets of the classes' weights, means and variances, as one."""
    unused = np.empty(0)
    a, b = (ColumnMoments(w[:, None], mean, var, unused, unused) for w, mean, var in parts)
    totals, means, variances = a.merge(b)[:3]
    return totals[:, 0], means, variances


class GaussianNB(NaiveBayes):
    """Within each class, the columns are taken to be independent and Gaussian.

    Parameters
    ----------
    priors : array of shape (n_classes,), optional
        The classes' probabilities, which sum to 1. By default, their shares of the rows.
    var_smoothing : float, default=1e-9
        This share of the largest variance of a column is added to every variance. If no column
        varies, it is added as it is.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_ : ndarray of shape (n_classes,)
        The summed weights of each class's rows.
    class_prior_ : ndarray of shape (n_classes,)
    theta_ : ndarray of shape (n_classes, n_features_in_)
        The means.
    var_ : ndarray of shape (n_classes, n_features_in_)
        The variances, with ``epsilon_`` added.
    epsilon_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[1], [3], [7], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[4], [6]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[5]])
    array([[0.5, 0.5]])
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "priors": NONE | NUMBERS,
        "var_smoothing": FINITE_NOT_NEGATIVE,
    }
    # The classes' weights, means and variances, in float64 and not smoothed.
    _moments: tuple[Array, Array, Array]

    def __init__(self, *, priors: Data = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _add(self, batch: Batch, *, first: bool) -> None:
        moments = merged(_class_moments, _merged, *batch[:4], not isinstance(batch.X, Blocks))
        totals, means, variances = self._moments = (
            moments if first else _merged(self._moments, moments)
        )
        shares = priors = totals / totals.sum()
        if self.priors is not None:
            priors = as_shares(self.priors, "priors", len(totals), "classes")
            if not np.isclose(priors.sum(), 1):
                raise ValueError(f"The sum of the priors should be 1. Got {priors.sum()}.")
        gaps = means - means[totals.argmax()]
        gaps -= np.einsum("c,cj->j", shares, gaps)
        largest = np.einsum("c,cj->j", shares, variances + gaps**2).max()
        self.epsilon_ = self.var_smoothing * float(largest or 1)
        variances = variances + self.epsilon_
        dtype = batch.dtype if first else np.result_type(batch.dtype, self.theta_)
        # Squares of float32 values may be beyond its range.
        held = variances.min(initial=1, where=variances > 0) > 1e-36 and variances.max() < 1e36
        self.theta_: Array = means.astype(dtype)
        self.var_ = variances.astype(dtype if held else np.float64)
        self.class_count_, self.class_prior_ = totals.astype(dtype), priors.astype(dtype)

    def _precision(self, X: Matrix) -> Any:
        return precision_of(X, self.theta_)

    def _scorer(self, *, joint: bool = False) -> Gaussians:
        means, variances = np.asarray(self.theta_), np.asarray(self.var_, np.float64)
        priors = np.asarray(self.class_prior_)
        if not means.shape == variances.shape == (*priors.shape, self.n_features_in_):
            raise ValueError("theta_, var_ and class_prior_ no longer have the shapes of the fit.")
        # A column that is alike in all classes tells nothing, and its terms could drown others.
        alike = ((means == means[0]) & (variances == variances[0])).all(axis=0) & (not joint)
        if not variances.all():
            variances = np.where(alike | (priors == 0)[:, None], 1, variances)
            if not variances.all():
                raise ValueError(
                    f"Column {variances.all(axis=0).argmin()} has variance 0 within a class, so "
                    "its density is infinite. Fit with var_smoothing above 0."
                )
        gaussians = Gaussians(means, 1 / np.sqrt(variances), priors)
        gaussians.whiteners[:, alike] = 0
        return gaussians

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        totals, means, variances = self._moments
        shape = len(self.classes_), self.n_features_in_
        check.numbers(shape, "theta_", "var_", means=means, variances=variances)
        check.numbers(shape[:1], "class_prior_", totals=totals)
