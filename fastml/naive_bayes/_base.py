"""What the naive Bayes classifiers share: a fit is sums over each class's rows, which can grow."""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fastml._core.checks import Check
from fastml._core.dask.blocks import add_each, mapped, merged
from fastml._core.estimator import Estimator, fitting
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_floats,
    is_dense,
    precision_of,
    require_dense,
)
from fastml._core.inputs.targets import (
    class_totals,
    encode_classes,
    positions_among,
    stated_classes,
    vector_for,
    weights_for,
)
from fastml._core.maths.gram import count_segments
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import threads_for
from fastml._core.scoring import Classifier
from fastml._kernels.class_sums import sum_by_class


class Reading(IntEnum):
    """How the kernels read a value: see ``readings.pxd``."""

    AMOUNT = 0
    PRESENCE = 1
    CATEGORY = 2
    GAP = 3


class Batch(NamedTuple):
    X: Matrix
    codes: Array  # each row's position in ``classes_``
    weights: Array | None
    class_weights: Array  # each class's total
    dtype: Any  # of results from these rows

    def sums(self, reading: Reading, width: int, guide: Any = None) -> tuple[Array, bool]:
        """`width` sums for each class, and whether an amount was negative."""
        return merged(_sums, add_each, *self[:3], len(self.class_weights), reading, width, guide)


def _sums(
    X: Matrix, codes: Array, weights: Array | None, k: int, reading: Reading, width: int, guide: Any
) -> tuple[Array, bool]:
    segments = count_segments(X, 8 * k * (width + 16))
    require_memory(
        8 * k * width * (segments + 4),
        f"{width:,} statistics for each of {k:,} classes",
        "Use fewer classes or columns, and number any categories from 0 without gaps.",
    )
    return sum_by_class(X, codes, weights, k, reading, guide, segments, threads_for(X.size // 2))


class Scorer(Protocol):
    """The classes' priors and likelihoods, ready for rows from `as_floats`."""

    def labels(self, X: Matrix) -> Array: ...
    def log_joint(self, X: Matrix, dtype: Any) -> Array: ...
    def log_posteriors(self, X: Matrix, dtype: Any) -> Array: ...
    def posteriors(self, X: Matrix, dtype: Any) -> Array: ...


def as_shares(values: Data, name: str, count: int, things: str) -> Array:
    """A parameter that gives a weight to each of `count` things."""
    shares = np.array(values, np.float64)
    if shares.shape != (count,):
        raise ValueError(
            f"Number of {name} must match number of {things}, {count}. Got shape {shares.shape}."
        )
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
        raise ValueError(f"{name.capitalize()} must be non-negative and finite, and not all zero.")
    return shares


class NaiveBayes(Classifier, Estimator):
    _fits_blocks = True

    classes_: Array
    class_count_: Array

    def _add(self, batch: Batch, *, first: bool) -> None:
        """Take in rows, and replace the fitted attributes."""
        raise NotImplementedError

    def _scorer(self, *, joint: bool = False) -> Scorer:
        """Unless `joint`, its scores may leave out terms that are the same for every class."""
        raise NotImplementedError

    def _precision(self, X: Matrix) -> Any:
        return np.float64

    def _floats(self, X: Matrix, *, whole: bool = False) -> Matrix:
        if not is_dense(X) and not self.__sklearn_tags__().input_tags.sparse:
            require_dense(X, type(self).__name__)
        return as_floats(X, whole=whole)

    def _learn(self, X: Matrix, codes: Array, sample_weight: Data, *, first: bool) -> Self:
        codes, weights = mapped(np.asarray, codes, np.intp), weights_for(X, sample_weight)
        totals = class_totals(codes, weights, len(self.classes_)).astype(np.float64)
        batch = Batch(self._floats(X, whole=first), codes, weights, totals, precision_of(X))
        self._add(batch, first=first)
        return self

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn each class's prior, and its distribution of each column.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            For MultinomialNB and BernoulliNB it may be sparse.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        X = self._start_fit(X)
        self.classes_, codes = encode_classes(vector_for(X, y))
        return self._learn(X, codes, sample_weight, first=True)

    @fitting
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Add rows. The model is the one that ``fit`` gives on all the rows so far.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            For MultinomialNB and BernoulliNB it may be sparse.
        y : array of shape (n,)
        classes : array of shape (n_classes,)
            Every label that will come. The first call needs it.
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        first = not self.__sklearn_is_fitted__()
        X = self._start_fit(X) if first else self._read(X)
        self.classes_ = stated_classes(classes, None if first else self.classes_)
        codes = positions_among(self.classes_, vector_for(X, y))
        return self._learn(X, codes, sample_weight, first=first)

    def predict(self, X: Data) -> Array:
        """The most probable class, the first among equals.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,)
        """
        X = self._floats(self._read(X))
        return self.classes_.take(self._scorer().labels(X))

    def predict_proba(self, X: Data) -> Array:
        """P(class | row).

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        X = self._read(X)
        return self._scorer().posteriors(self._floats(X), self._precision(X))

    def predict_log_proba(self, X: Data) -> Array:
        """log P(class | row).

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        X = self._read(X)
        return self._scorer().log_posteriors(self._floats(X), self._precision(X))

    def predict_joint_log_proba(self, X: Data) -> Array:
        """log P(class) + log P(row | class).

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        X = self._read(X)
        return self._scorer(joint=True).log_joint(self._floats(X), self._precision(X))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.numbers((check.labels("classes_"),), "class_count_")
