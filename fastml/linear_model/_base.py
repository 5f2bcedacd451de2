"""What a fitted linear model does with its ``coef_`` and ``intercept_``."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn import get_config
from sklearn.exceptions import DataConversionWarning

from fastml._core.arrays import Array, Data, Matrix, as_floats, precision_of
from fastml._core.estimator import Estimator
from fastml._core.memory import require_memory
from fastml._core.scoring import Classifier, Regressor
from fastml._core.targets import as_targets, encode_classes
from fastml._core.threads import threads_for
from fastml._kernels.scores import fill_scores


def linear_scores(X: Matrix, coef: Matrix, intercept: Any, dtype: Any = np.float64) -> Array:
    """``X @ coef.T + intercept`` for `coef` of shape (k, d), refusing NaN and infinity in X."""
    outputs = coef.shape[0]
    require_memory(8 * X.shape[0] * outputs, "The scores", "Pass X in slices.")
    if not isinstance(coef, np.ndarray):
        product = as_floats(X) @ coef.T
        return np.asarray(
            (product.toarray() if sparse.issparse(product) else product) + intercept, dtype
        )
    dense = isinstance(X, np.ndarray)
    if not (X.dtype.char in "fd" and X.dtype.isnative) or (
        dense and not (X.flags.c_contiguous and X.flags.aligned)
    ):
        X = as_floats(X)
    if coef.dtype.char not in "fd":
        coef = coef.astype(np.float64)
    scores, offsets = np.empty((X.shape[0], outputs), dtype), np.empty(outputs)
    offsets[:] = intercept
    if not fill_scores(X, coef, offsets, scores, threads_for(X.size * outputs // 4)):
        as_floats(X)
        raise ValueError("The scores are not finite. Rescale X, or check coef_ and intercept_.")
    return scores


def as_vector(y: Data, n_rows: int) -> Array:
    """The targets of a model that has one output."""
    y = as_targets(y, n_rows)
    if y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        return y.ravel()
    if y.ndim == 2:
        raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    return y


class LinearModel(Estimator):
    """A model with ``coef_`` of shape (d,) or (k, d), and ``intercept_`` for each of its rows."""

    coef_: Any
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _scores(self, X: Data) -> Array:
        """The scores, of shape (m, k), with k = 1 if ``coef_`` is a vector."""
        X = self._read(X)
        coef = self.coef_ if self.coef_.ndim == 2 else self.coef_[None]
        if coef.shape[1] != X.shape[1]:
            raise ValueError(f"coef_ has {coef.shape[1]} columns, and X has {X.shape[1]}.")
        return linear_scores(X, coef, self.intercept_, precision_of(X, coef))


class LinearRegressor(Regressor, LinearModel):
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
        return scores if self.coef_.ndim == 2 else scores[:, 0]


class LinearClassifier(Classifier, LinearModel):
    """Two classes have one score, which is positive for the second. More have one each."""

    classes_: Array

    def _read_classes(self, y: Data, n_rows: int) -> Array:
        """Set ``classes_``, and return each row's position in it."""
        self.classes_, codes = encode_classes(as_vector(y, n_rows))
        if len(self.classes_) < 2:
            raise ValueError(
                f"{type(self).__name__} needs rows of at least 2 classes, but y has only one "
                f"class: {self.classes_.tolist()[0]!r}."
            )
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
        scores = self._scores(X)
        return self.classes_.take(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(1))

    def _probabilities(self, X: Data, *, one_vs_rest: bool = False, log: bool = False) -> Array:
        """The softmax of the scores, or each class's own sigmoid scaled so that they sum to 1."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            both = np.concatenate((-scores, scores), axis=1)
            return (special.log_expit if log else special.expit)(both, out=both)
        if one_vs_rest:
            special.log_expit(scores, out=scores)
        return (special.log_softmax if log else special.softmax)(scores, axis=1)


class SparseCoefficients(LinearModel):
    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which saves memory if most of it is zero.

        Returns
        -------
        self
        """
        self._require_fitted()
        wants_array = get_config()["sparse_interface"] == "sparray"
        rows = self.coef_ if self.coef_.ndim == 2 else self.coef_[None]
        self.coef_ = (sparse.csr_array if wants_array else sparse.csr_matrix)(rows)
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
