"""Naive Bayes for counts of events, and for their presence or absence."""

from typing import Any, ClassVar

import numpy as np

from fastml._core.inputs.arrays import Array, Data, c_ordered
from fastml._core.rules import NONE, NOT_NEGATIVE, Rule
from fastml.naive_bayes._base import Batch, Reading
from fastml.naive_bayes._discrete import (
    IMPOSSIBLE,
    DiscreteBayes,
    Table,
    log_shares,
    refuse_negative,
)


def _by_columns(values: Array) -> Array:
    """A Fortran-ordered copy, whose transpose the kernel reads in place."""
    return c_ordered(values.T).T


class MultinomialNB(DiscreteBayes):
    """Within each class, a row counts independent draws of the columns, as of words in a text.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1
        Added to each count.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        If False, the classes are equally probable beforehand.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, which then are not learned.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_ : ndarray of shape (n_classes, n_features_in_)
        The weighted sums of each class's rows.
    feature_log_prob_ : ndarray of shape (n_classes, n_features_in_)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.naive_bayes import MultinomialNB
    >>> model = MultinomialNB().fit([[2, 0], [0, 2]], ["ham", "spam"])
    >>> model.predict_proba([[1, 3]])
    array([[0.1, 0.9]])
    """

    feature_count_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _count(self, batch: Batch, alpha: Array, *, first: bool) -> None:
        counts, negative = batch.sums(Reading.AMOUNT, self.n_features_in_)
        if negative:
            refuse_negative("MultinomialNB")
        if not first:
            counts += self.feature_count_
        self.feature_count_, smoothed = counts, counts + alpha
        self.feature_log_prob_ = _by_columns(log_shares(smoothed, smoothed.sum(axis=1)[:, None]))

    def _scorer(self, *, joint: bool = False) -> Table:
        return Table(self.feature_log_prob_.T, self.class_log_prior_, Reading.AMOUNT)


class BernoulliNB(DiscreteBayes):
    """Within each class, each column is independently present or absent. Absence is evidence too.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1
        Added to each count of presences, and of absences.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0
        A value above this is present. With None, X must already be from 0 to 1.
    fit_prior : bool, default=True
        If False, the classes are equally probable beforehand.
    class_prior : array of shape (n_classes,), optional
        The classes' probabilities, which then are not learned.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_ : ndarray of shape (n_classes, n_features_in_)
        The summed weights of the rows in which each column is present.
    feature_log_prob_ : ndarray of shape (n_classes, n_features_in_)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.naive_bayes import BernoulliNB
    >>> model = BernoulliNB().fit([[2, 0], [0, 2]], ["ham", "spam"])
    >>> model.predict_proba([[0, 3]])
    array([[0.2, 0.8]])
    """

    _rules: ClassVar[dict[str, Rule]] = DiscreteBayes._rules | {"binarize": NONE | NOT_NEGATIVE}
    _caches = ("_odds",)
    # Once asked for: the feature_log_prob_ they came from, the log odds, and log P(all absent).
    _odds: list[Array]
    feature_count_: Array

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    @property
    def _reading(self) -> Reading:
        return Reading.AMOUNT if self.binarize is None else Reading.PRESENCE

    def _count(self, batch: Batch, alpha: Array, *, first: bool) -> None:
        counts, negative = batch.sums(self._reading, self.n_features_in_, self.binarize)
        if self.binarize is None and (
            negative or (counts.max(axis=1) > (1 + 1e-9) * batch.class_weights).any()
        ):
            raise ValueError("With binarize=None, X must be from 0 to 1. Give a threshold.")
        if not first:
            counts += self.feature_count_
        self.feature_count_, self._odds = counts, []
        self.feature_log_prob_ = log_shares(counts + alpha, self.class_count_[:, None] + 2 * alpha)

    def _scorer(self, *, joint: bool = False) -> Table:
        present, kept = self.feature_log_prob_, self.__dict__.setdefault("_odds", [])
        if not kept or kept[0] is not present:
            absent = np.maximum(1 - np.exp(present), 0)
            absent = np.maximum(log_shares(absent, np.ones(1)), IMPOSSIBLE, out=absent)
            kept[:] = present, _by_columns(present - absent), absent.sum(axis=1)
        _, odds, none_present = kept
        return Table(odds.T, self.class_log_prior_ + none_present, self._reading, self.binarize)
