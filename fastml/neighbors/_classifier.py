"""Classification by the neighbours' vote."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_targets, encode_classes, flatten_column
from fastml._core.runtime.memory import require_memory
from fastml._core.scoring import Classifier
from fastml.neighbors._predictor import NeighborsPredictor


def tally_votes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """Each query's total vote for each class, from the classes of its neighbours."""
    cells = codes + np.arange(0, len(codes) * n_classes, n_classes)[:, None]
    flat_weights = None if weights is None else weights.ravel()
    return np.bincount(cells.ravel(), flat_weights, len(codes) * n_classes).reshape(-1, n_classes)


class KNeighborsClassifier(Classifier, NeighborsPredictor):
    """Predict the commonest class among the nearest training rows.

    A tied vote goes to the class that comes first in ``classes_``.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : "uniform", "distance" or function, default="uniform"
        "distance" weighs a neighbour by 1 / distance; neighbours at distance 0 then take all the
        weight. A function maps an array of distances to weights of the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
    outputs_2d_ : bool
        Whether y had several columns.
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [7]]).tolist()
    ['low', 'high']
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Keep the rows and their labels. A C-ordered float X is not copied, so do not change it.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d), or (n, n) if precomputed
        y : array of shape (n,) or (n, n_outputs)

        Returns
        -------
        self
        """
        self._store_rows(X)
        self._store_labels(y)
        return self

    def _store_labels(self, y: Data) -> Array:
        y = flatten_column(as_targets(y, self.n_samples_fit_))
        classes, codes = zip(*map(encode_classes, y.reshape(len(y), -1).T), strict=True)
        self.outputs_2d_ = y.ndim == 2
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._codes = np.array(codes, np.min_scalar_type(-max(map(len, classes))))
        return y

    def _classes(self) -> list[Array]:
        self._require_fitted()
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _votes(self, X: Data) -> tuple[int, Iterator[tuple[slice, int, Array]]]:
        """The number of queries, and the tallies of each batch of them for each output."""
        sizes = [len(classes) for classes in self._classes()]
        count, batches = self._weighted_neighbours(X, 1, max(sizes))
        return count, (
            (part, output, tally_votes(self._codes[output].take(indices), weights, size))
            for part, indices, weights in batches
            for output, size in enumerate(sizes)
        )

    def predict(self, X: Data) -> Array:
        """The class with the largest vote among each row's neighbours.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_), or None
            None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (m,) or (m, n_outputs)
        """
        classes, (count, tallies) = self._classes(), self._votes(X)
        labels = np.empty((count, len(classes)), classes[0].dtype)
        for part, output, votes in tallies:
            labels[part, output] = classes[output].take(votes.argmax(axis=1))
        return labels if self.outputs_2d_ else labels.ravel()

    def predict_proba(self, X: Data) -> Any:
        """Each class's share of the vote.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_), or None
            None predicts each training row from the others.

        Returns
        -------
        ndarray of shape (m, n_classes), or a list with one for each output
        """
        sizes, (count, tallies) = list(map(len, self._classes())), self._votes(X)
        require_memory(8 * count * sum(sizes), "The probabilities", "Pass X in slices.")
        shares = [np.empty((count, size)) for size in sizes]
        for part, output, votes in tallies:
            np.divide(votes, np.einsum("qc->q", votes)[:, None], out=shares[output][part])
        return shares if self.outputs_2d_ else shares[0]

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        classes = self._classes()
        check.array(np.signedinteger, (len(classes), self.n_samples_fit_), "_codes")
        for labels, codes in zip(classes, self._codes, strict=True):
            check.indices(check.labels(classes_=labels), codes.shape, codes=codes)
