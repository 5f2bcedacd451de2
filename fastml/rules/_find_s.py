"""Find-S: the most specific conjunction that covers the positive examples."""

from typing import Any, Self

import numpy as np

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml.rules._concepts import ConceptLearner, hypotheses_of


class FindS(ConceptLearner):
    """The most specific conjunction of attribute values that covers every positive example.

    Every column is read as categories. A missing value matches no value.

    Parameters
    ----------
    pos_label : label, default=None
        The class that is the concept. By default the greater of the two.

    Attributes
    ----------
    hypothesis_ : dict
        The value that each column must have. A column that may have any is left out.
    coverage_ : int
        How many of the training rows it covers.
    precision_ : float
        The positive share of those. Below 1, no conjunction fits the examples.
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.rules import FindS
    >>> X = [["sun", "warm", "dry"], ["sun", "warm", "humid"], ["rain", "cold", "humid"]]
    >>> FindS().fit(X, ["yes", "yes", "no"]).hypothesis_
    {'x0': 'sun', 'x1': 'warm'}
    """

    def __init__(self, *, pos_label: Any = None) -> None:
        self.pos_label = pos_label

    @fitting
    def fit(self, X: Data, y: Data, classes: Data = None) -> Self:
        """Generalise from the positive examples.

        Parameters
        ----------
        X : array or frame of shape (n, n_features)
        y : array of shape (n,)
        classes : array of shape (2,), default=None
            Both labels, for a `y` that has only the positive one.

        Returns
        -------
        self
        """
        X, positive = self._start_concept(X, y, classes)
        seed = X[positive.argmax()]
        shared = (seed == X)[positive].all(axis=0)
        self._specific = hypotheses_of(seed, [np.flatnonzero(shared)])
        self.coverage_ = int(np.count_nonzero(self._specific.cover(X)))
        self.precision_ = int(np.count_nonzero(positive)) / self.coverage_
        return self

    @property
    def hypothesis_(self) -> dict[str, Any]:
        self._require_fitted()
        return self._as_dicts(self._specific)[0]

    def predict(self, X: Data) -> Array:
        """The positive class where the hypothesis covers a row, and elsewhere the other.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        array of shape (m,)
        """
        X = self._dense(self._read_table(X))
        return self._label(self._specific.cover(X))

    def export_text(self) -> str:
        """The hypothesis, with its coverage and precision.

        Returns
        -------
        str
        """
        self._require_fitted()
        line = self._as_lines("S", self._specific)[0]
        return f"{line}  (covers {self.coverage_}, precision {self.precision_:.3f})"
