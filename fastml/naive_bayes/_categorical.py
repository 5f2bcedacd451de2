"""Naive Bayes for columns of categories."""

from typing import Any, ClassVar

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.maths.columns import column_moments
from fastml._core.rules import ARRAY, FINITE_NOT_NEGATIVE, NONE, Rule, integer
from fastml.naive_bayes._base import Batch, Reading
from fastml.naive_bayes._discrete import DiscreteBayes, Table, log_shares, refuse_negative

_MOST_CATEGORIES = 1 << 31


def _starts(sizes: Data) -> Array:
    """Where each column's categories start in one table of them all, and where the last end."""
    return np.cumsum([0, *sizes], dtype=np.intp)


class CategoricalNB(DiscreteBayes):
    """Within each class, each column independently takes one of its categories: 0, 1, 2, ...

    A category beyond those of the fit gives no evidence.

    Parameters
    ----------
    alpha : float, default=1
        Added to each count.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If False, the classes are equally probable beforehand.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, which then are not learned.
    min_categories : int or array of shape (n_features,), optional
        The fewest categories that a column has, whether or not they were seen.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_categories_ : ndarray of shape (n_features_in_,)
    category_count_, feature_log_prob_ : list of ndarray
        For each column j, an array of shape (n_classes, n_categories_[j]).
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.naive_bayes import CategoricalNB
    >>> model = CategoricalNB().fit([[0], [0], [1], [1]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1], [7]])
    array([[0.25, 0.75],
           [0.5 , 0.5 ]])
    """

    _rules: ClassVar[dict[str, Rule]] = DiscreteBayes._rules | {
        "alpha": FINITE_NOT_NEGATIVE,
        "min_categories": NONE | integer(1) | ARRAY,
    }
    n_categories_: Array
    category_count_: list[Array]

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
        min_categories: Data = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.min_categories = min_categories

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        tags.input_tags.sparse = False
        return tags

    def _sizes(self, batch: Batch) -> Array:
        """How many categories each column needs for these rows."""
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu":
            raise ValueError(f"'min_categories' should have integral type. Got {least.dtype}.")
        if least.shape not in ((), (1,), shape := (self.n_features_in_,)):
            raise ValueError(f"'min_categories' should have shape {shape}. Got {least.shape}.")
        moments = column_moments(batch.X, batch.weights)
        if moments.low.min() < 0:
            refuse_negative("CategoricalNB")
        if (sizes := np.maximum(moments.high + 1, least)).max() > _MOST_CATEGORIES:
            raise ValueError(
                f"Column {sizes.argmax()} would have {sizes.max():.3g} categories. Number them "
                "from 0, with sklearn.preprocessing.OrdinalEncoder."
            )
        return sizes.astype(np.int64)

    def _count(self, batch: Batch, alpha: Array, *, first: bool) -> None:
        sizes = self._sizes(batch) if first else np.maximum(self._sizes(batch), self.n_categories_)
        starts = _starts(sizes)
        counts = batch.sums(Reading.CATEGORY, int(starts[-1]), starts)[0]
        for start, earlier in zip(starts, [] if first else self.category_count_, strict=False):
            counts[:, start : start + earlier.shape[1]] += earlier
        wholes = (self.class_count_[:, None] + alpha * sizes).repeat(sizes, axis=1)
        self.n_categories_, self.category_count_ = sizes, np.hsplit(counts, starts[1:-1])
        self.feature_log_prob_ = np.hsplit(log_shares(counts + alpha, wholes), starts[1:-1])

    def _scorer(self, *, joint: bool = False) -> Table:
        tables = self.feature_log_prob_
        logs = np.concatenate([*tables, np.zeros((len(self.classes_), 1))], axis=1)
        starts = _starts(table.shape[1] for table in tables)
        return Table(logs.T, self.class_log_prior_, Reading.CATEGORY, starts)

    def _check_tables(self, check: Check, count: int, width: int) -> None:
        tables = self.feature_log_prob_, self.category_count_
        check.array(np.signedinteger, (width,), "n_categories_")
        check.indices(_MOST_CATEGORIES + 1, (width,), "n_categories_", least=1)
        check.that(len(tables[0]) == len(tables[1]) == width, "a column has no table")
        for size, logs, counts in zip(self.n_categories_, *tables, strict=True):
            check.numbers((count, size), feature_log_prob_=logs, category_count_=counts)
