"""What fitted principal axes do: project, reconstruct, and give a Gaussian density."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from fastml._core.dask.lazy import Transforming
from fastml._core.estimator import Estimator
from fastml._core.inputs.arrays import (
    Array,
    Data,
    Matrix,
    as_doubles,
    as_floats,
    as_matrix,
    precision_of,
)
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.threads import serial_blas
from fastml.decomposition._products import is_floats, product, row_blocks

# A variance that is this share of the largest is rounding's, and gives a meaningless density.
_ROUNDING_SHARE = 1e-25


def _blas_for(work: int) -> AbstractContextManager[None]:
    """BLAS keeps a small product on one thread, and limiting it would cost more than that does."""
    return serial_blas() if work > 1 << 13 else nullcontext()


def _operand(X: Matrix) -> Matrix:
    """X as `product` reads it. That finds any NaN in dense X, with no pass of its own."""
    return X if is_floats(X) else as_floats(X)


class AxesModel(ClassNamePrefixFeaturesOutMixin, Transforming, Estimator):
    whiten: bool
    mean_: Array
    components_: Array
    explained_variance_: Array
    noise_variance_: float

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _deviations(self) -> Array:
        """What whitening divides by. An axis with no variance but rounding's is not blown up."""
        deviations = np.sqrt(self.explained_variance_, dtype=np.float64)[:, None]
        floor = np.finfo(self.components_.dtype).eps * min(deviations.max(initial=0) or 1, 1)
        return np.maximum(deviations, floor)

    def transform(self, X: Data) -> Array:
        """The rows' coordinates along the axes, in units of their deviations if ``whiten``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m, n_components_)
        """
        X, axes = self._read(X), self.components_
        dtype = precision_of(X, axes)
        # Whichever is smaller is scaled: the axes, or the result.
        scales_result = self.whiten and X.shape[0] < X.shape[1]
        if self.whiten and not scales_result:
            axes = axes / self._deviations()
        with _blas_for(X.shape[0] * axes.size):
            scores = product(_operand(X), axes.T, self.mean_, dtype=dtype)
        if scales_result:
            scores /= self._deviations().T
        return scores

    def inverse_transform(self, X: Data) -> Array:
        """The points that have these coordinates: the reconstruction of transformed rows.

        Parameters
        ----------
        X : array or frame of shape (m, n_components_)

        Returns
        -------
        ndarray of shape (m, n_features_in_)
        """
        self._require_fitted()
        X, axes = as_matrix(X), self.components_
        if X.shape[1] != len(axes):
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {len(axes)} components. "
                "Pass what transform returns."
            )
        dtype = precision_of(X, axes)
        if self.whiten:
            axes = axes * self._deviations()
        X = _operand(X if isinstance(X, np.ndarray) else X.toarray())
        with _blas_for(len(X) * axes.size):
            return product(X, axes, offset=self.mean_, dtype=dtype)

    def _variances(self, *, invertible: bool) -> tuple[Array, float]:
        """The Gaussian's variance along each axis, and in the other directions if there are any."""
        self._require_fitted()
        noise, (count, width) = float(self.noise_variance_), self.components_.shape
        along = np.maximum(self.explained_variance_, noise, dtype=np.float64)
        least = noise if count < width else along.min()
        if invertible and least <= _ROUNDING_SHARE * along.max(initial=0):
            raise np.linalg.LinAlgError(
                "The fitted covariance is singular: the rows do not vary in some direction. "
                "Lower n_components, or drop constant and redundant columns."
            )
        return along, noise

    def _matrix_with(self, along: Array, across: float) -> Array:
        """The symmetric matrix with these eigenvalues along the axes, and across them."""
        axes = as_doubles(self.components_)
        with serial_blas():
            matrix = product(axes.T, (along - across)[:, None] * axes)
        matrix[np.diag_indices_from(matrix)] += across
        return matrix

    def get_covariance(self) -> Array:
        """The covariance of the rows under the probabilistic PCA model.

        Returns
        -------
        ndarray of shape (n_features_in_, n_features_in_)
        """
        matrix = self._matrix_with(*self._variances(invertible=False))
        return matrix.astype(self.explained_variance_.dtype, copy=False)

    def get_precision(self) -> Array:
        """The inverse of that covariance.

        Returns
        -------
        ndarray of shape (n_features_in_, n_features_in_)
        """
        along, noise = self._variances(invertible=True)
        matrix = self._matrix_with(1 / along, 1 / noise if noise else 0)
        return matrix.astype(self.explained_variance_.dtype, copy=False)

    def score_samples(self, X: Data) -> Array:
        """Each row's log density under the probabilistic PCA model.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,)
        """
        X = self._read(X)
        (along, noise), dtype = self._variances(invertible=True), precision_of(X, self.components_)
        axes, width = as_doubles(self.components_), X.shape[1]
        require_memory(16 * min(X.shape[0], 256) * width, "A block of rows", "Pass fewer rows.")
        constant = width * np.log(2 * np.pi) + np.log(along).sum()
        constant += (width - len(axes)) * np.log(noise or 1)
        distances = []
        with serial_blas():
            for rows in row_blocks(as_floats(X), width):
                scores = product(rows, axes.T, self.mean_)
                distances.append(np.square(scores) @ (1 / along))
                if len(axes) < width:
                    residuals = product(scores, axes, offset=self.mean_)
                    residuals -= rows if isinstance(rows, np.ndarray) else rows.toarray()
                    distances[-1] += np.einsum("ij,ij->i", residuals, residuals) / noise
        return (-0.5 * (constant + np.concatenate(distances))).astype(dtype, copy=False)

    def score(self, X: Data, y: Data = None) -> float:
        """The rows' mean log density.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean(dtype=np.float64))
