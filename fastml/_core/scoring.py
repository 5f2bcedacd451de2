"""The mixins that make an estimator a classifier or a regressor, and give it ``score``."""

from sklearn.base import ClassifierMixin, RegressorMixin

import fastml  # which imports its metrics when they are first used
from fastml._core.dask.blocks import gathered
from fastml._core.inputs.arrays import Data


class Classifier(ClassifierMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of the rows whose labels are all predicted right.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)
        y : array of shape (m,) or (m, n_outputs)
        sample_weight : array of shape (m,), default=None

        Returns
        -------
        float
        """
        y, predicted, sample_weight = map(gathered, (y, self.predict(X), sample_weight))
        return fastml.metrics.accuracy_score(y, predicted, sample_weight=sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R², the share of the targets' variance that is explained, averaged over the outputs.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)
        y : array of shape (m,) or (m, n_outputs)
        sample_weight : array of shape (m,), default=None

        Returns
        -------
        float
        """
        y, predicted, sample_weight = map(gathered, (y, self.predict(X), sample_weight))
        return fastml.metrics.r2_score(y, predicted, sample_weight=sample_weight)
