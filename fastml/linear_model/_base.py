"""What a fitted linear model does with its ``coef_`` and ``intercept_``."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._core.checks import SOME, Check
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_floats,
    csr_class,
    empty_result,
    precision_of,
)
from fastml._core.inputs.targets import as_vector, encode_classes, require_two_classes
from fastml._core.runtime.threads import serial_blas, threads_for
from fastml._core.scoring import Classifier, Regressor
from fastml._kernels.scores import fill_scores

# From so many rows, columns and outputs, BLAS takes the scores.
_BLAS_ROWS, _BLAS_COLUMNS, _BLAS_OUTPUTS = 64, 65, 24


def _suits_blas(X: Array, coef: Array, out: Array) -> bool:
    large = len(X) >= _BLAS_ROWS and X.shape[1] >= _BLAS_COLUMNS
    # Sums in float32 will do for labels, which are settled in float64, and for float32 results.
    precise = out.ndim == 1 or out.itemsize <= X.itemsize
    return large and precise and X.dtype == coef.dtype and X.flags.c_contiguous


def _fill(out: Array, X: Matrix, coef: Matrix, intercept: Any, **link: bool) -> Array:
    """`fill_scores` on any checked matrix, refusing NaN and infinity in X."""
    given, outputs = X, coef.shape[0]
    if not isinstance(coef, np.ndarray):
        # Only the columns that have a weight need be dense, and the kernel needs at least one.
        used = np.union1d(coef.nonzero()[1], [0])
        X, coef = as_floats(X)[:, used], coef[:, used].toarray()
    dense = isinstance(X, np.ndarray)
    if not (X.dtype.char in "fd" and X.dtype.isnative) or (
        dense and not (X.flags.forc and X.flags.aligned)
    ):
        X = as_floats(X)
    if not (coef.dtype.char in "fd" and coef.dtype.isnative):
        coef = coef.astype(np.float64)
    offsets = np.empty(outputs)
    offsets[:] = intercept
    threads = threads_for((X.size // (4 if dense else 1) + 4 * len(out)) * outputs)
    if dense and outputs >= _BLAS_OUTPUTS and _suits_blas(X, coef, out):
        with serial_blas():
            if fill_scores(X, coef, offsets, out, threads, by_blas=True, **link):
                return out
    if not fill_scores(X, coef, offsets, out, threads, **link):
        as_floats(given)
        raise ValueError("The scores are not finite. Rescale X, or check coef_ and intercept_.")
    return out


def linear_scores(X: Matrix, coef: Matrix, intercept: Any, dtype: Any = np.float64) -> Array:
    """``X @ coef.T + intercept`` for `coef` of shape (k, d), refusing NaN and infinity in X."""
    out = empty_result((X.shape[0], coef.shape[0]), dtype, "Pass X in slices.")
    return _fill(out, X, coef, intercept)


def linear_probabilities(
    X: Matrix, coef: Matrix, intercept: Any, dtype: Any = np.float64, **link: bool
) -> Array:
    """The classes' probabilities from those scores. `link` is as for `fill_scores`."""
    out = empty_result((X.shape[0], max(coef.shape[0], 2)), dtype, "Pass X in slices.")
    return _fill(out, X, coef, intercept, probabilities=True, **link)


class LinearModel(Estimator):
    """A model with ``coef_`` of shape (d,) or (k, d), and ``intercept_`` for each of its rows."""

    coef_: Any
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # Weights that were assigned by hand serve without a fit, as they do in scikit-learn.
    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__ or super().__sklearn_is_fitted__()

    def _check_width(self, width: int) -> None:
        if "n_features_in_" in self.__dict__:
            super()._check_width(width)

    def _coef_matrix(self) -> Matrix:
        coef = self.coef_
        if type(coef) is not np.ndarray and not sparse.issparse(coef):
            coef = np.asarray(coef)
        return coef if coef.ndim == 2 else coef.reshape(1, -1)

    def _precision(self, X: Matrix, coef: Matrix) -> type[np.floating]:
        wide = isinstance(self.intercept_, np.ndarray) and self.intercept_.dtype.char == "d"
        return np.float64 if wide else precision_of(X, coef)

    def _operands(self, X: Data) -> tuple[Matrix, Matrix]:
        """X, and ``coef_`` as a matrix."""
        X, coef = self._read(X), self._coef_matrix()
        if coef.shape[1] != X.shape[1]:
            raise ValueError(f"coef_ has {coef.shape[1]} columns, and X has {X.shape[1]}.")
        return X, coef

    def _scores(self, X: Data) -> Array:
        """The scores, of shape (m, k), with k = 1 if ``coef_`` is a vector."""
        X, coef = self._operands(X)
        return linear_scores(X, coef, self.intercept_, self._precision(X, coef))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        width = getattr(self, "n_features_in_", SOME)
        count, _ = check.numbers((SOME, width), coef_=self._coef_matrix())
        if np.size(self.intercept_) != 1:
            check.numbers((count,), "intercept_")


class LinearRegressor(Regressor, LinearModel):
    # Whether predictions are a vector even when `sparsify` has made ``coef_`` a matrix.
    _one_output: ClassVar[bool] = False

    def predict(self, X: Data) -> Array:
        """``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,), or (m, n_outputs) if ``coef_`` is a matrix
        """
        scores = self._scores(X)
        return scores[:, 0] if np.ndim(self.coef_) == 1 or self._one_output else scores


class LinearClassifier(Classifier, LinearModel):
    """Two classes have one score, which is positive for the second. More have one each."""

    classes_: Array

    def _read_classes(self, y: Data, n_rows: int) -> Array:
        """Set ``classes_``, and return each row's position in it."""
        return self._learn_classes(as_vector(y, n_rows))

    def _learn_classes(self, y: Array) -> Array:
        self.classes_, codes = encode_classes(y)
        require_two_classes(self.classes_, self)
        return codes

    def decision_function(self, X: Data) -> Array:
        """Each row's scores, ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,) for two classes, and otherwise (m, n_classes)
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Data) -> Array:
        """The class with the highest score.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,)
        """
        X, coef = self._operands(X)
        codes = _fill(np.empty(X.shape[0], np.intp), X, coef, self.intercept_)
        return np.asarray(self.classes_).take(codes)

    def _probabilities(self, X: Data, *, one_vs_rest: bool = False, log: bool = False) -> Array:
        """The softmax of the scores, or each class's own sigmoid scaled so that they sum to 1."""
        X, coef = self._operands(X)
        return linear_probabilities(
            X, coef, self.intercept_, self._precision(X, coef), one_vs_rest=one_vs_rest, logs=log
        )

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        count = max(self._coef_matrix().shape[0], 2)
        check.that(check.labels("classes_") == count, "classes_ does not match coef_")


class SparseCoefficients(LinearModel):
    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which saves memory if most of it is zero.

        Returns
        -------
        self
        """
        self._require_fitted()
        self.coef_ = csr_class()(self._coef_matrix())
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again.

        Returns
        -------
        self
        """
        self._require_fitted()
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
