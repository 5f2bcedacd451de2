"""The Bayes optimal classifier: the vote of hypotheses, weighted by their posteriors."""

from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import has_fit_parameter, validate_data

from fastml._core.checks import Check
from fastml._core.estimator import Estimator, fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_vector, as_weights, encode_classes, positions_among
from fastml._core.rules import BELOW_ONE, BOOLEAN, CV, NONE, NUMBERS, Rule, one_of
from fastml._core.runtime.progress import Progress
from fastml._core.scoring import Classifier
from fastml.naive_bayes._base import as_shares

_HYPOTHESES = Rule(
    "a list of one or more classifiers",
    lambda value: (
        isinstance(value, (list, tuple))
        and len(value) > 0
        and all(hasattr(each, "predict") for each in value)
    ),
)


def _trained(hypothesis: Any, X: Data, y: Array, weights: Array | None) -> Any:
    if weights is None:
        return clone(hypothesis).fit(X, y)
    if not has_fit_parameter(hypothesis, "sample_weight"):
        raise ValueError(
            f"{type(hypothesis).__name__}.fit takes no sample_weight. Fit it yourself, and pass "
            "prefit=True."
        )
    return clone(hypothesis).fit(X, y, sample_weight=weights)


class BayesOptimalClassifier(Classifier, Estimator):
    """P(class | x) is the sum over the hypotheses h of P(class | x, h) P(h | data).

    A hypothesis's posterior is given, or is its prior times the likelihood of labels that it was
    not fitted to. X goes to the hypotheses as it is, so it may be anything that they take.

    Parameters
    ----------
    estimators : list of classifiers
        The hypotheses. If ``prefit``, they need only ``predict``.
    posteriors : array of shape (n_estimators,), optional
        P(h | data), up to a factor. If given, no likelihood is computed.
    priors : array of shape (n_estimators,), optional
        P(h), up to a factor. By default all are equal.
    prefit : bool, default=False
        Use the hypotheses as they are, and take the rows given to ``fit`` as held out. Otherwise
        copies of them are fitted to all the rows, and the likelihood is cross-validated.
    cv : int, splitter or iterable of (train, test) positions, default=5
    voting : "soft" or "hard", default="soft"
        Whether P(class | x, h) comes from ``predict_proba``, where h has it, or is 1 for the
        class that h predicts.
    noise : float, default=0.001
        In the likelihood, the chance that a label was drawn at random. At 0, one label that a
        hypothesis holds impossible rules it out.

    Attributes
    ----------
    estimators_ : list of classifiers
    posteriors_ : ndarray of shape (n_estimators,)
    log_likelihoods_ : ndarray of shape (n_estimators,)
        Only if ``posteriors`` is not given.
    classes_ : ndarray of shape (n_classes,)
        Those of y, and of the hypotheses' own ``classes_``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    The likeliest hypothesis says "+", but the likeliest class is "-".

    >>> from sklearn.dummy import DummyClassifier
    >>> from fastml.naive_bayes import BayesOptimalClassifier
    >>> hypotheses = [DummyClassifier(strategy="constant", constant=vote) for vote in "+--"]
    >>> model = BayesOptimalClassifier(hypotheses, posteriors=[0.4, 0.3, 0.3])
    >>> model.fit([[0], [1]], ["+", "-"]).predict([[2]]).tolist(), model.predict_proba([[2]])
    (['-'], array([[0.4, 0.6]]))
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "estimators": _HYPOTHESES,
        "posteriors": NONE | NUMBERS,
        "priors": NONE | NUMBERS,
        "prefit": BOOLEAN,
        "cv": CV,
        "voting": one_of("soft", "hard"),
        "noise": BELOW_ONE,
    }

    def __init__(
        self,
        estimators: list[Any],
        *,
        posteriors: Data = None,
        priors: Data = None,
        prefit: bool = False,
        cv: Any = 5,
        voting: str = "soft",
        noise: float = 0.001,
    ) -> None:
        self.estimators = estimators
        self.posteriors = posteriors
        self.priors = priors
        self.prefit = prefit
        self.cv = cv
        self.voting = voting
        self.noise = noise

    def __sklearn_is_fitted__(self) -> bool:
        return "posteriors_" in self.__dict__

    def __sklearn_clone__(self) -> Self:
        """Fitted hypotheses stay fitted, so that searches and cross-validation can use them."""
        shared: dict[str, Any] = {"estimators": self.estimators} if self.prefit else {}
        others = {name: value for name, value in self.get_params().items() if name not in shared}
        return type(self)(**shared, **clone(others, safe=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if _HYPOTHESES.accepts(self.estimators):
            known = (each for each in self.estimators if hasattr(each, "__sklearn_tags__"))
            theirs = [get_tags(each).input_tags for each in known]
            tags.input_tags.sparse = all(each.sparse for each in theirs)
            tags.input_tags.allow_nan = all(each.allow_nan for each in theirs)
        return tags

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Weigh the hypotheses, and fit them unless ``prefit``.

        Parameters
        ----------
        X : n rows, in any form that the hypotheses take
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            How many times each row counts, in the fits and in the likelihood.

        Returns
        -------
        self
        """
        if self.posteriors is not None and self.priors is not None:
            raise ValueError("Given posteriors leave priors no part. Pass only one of the two.")
        self._forget_fit()
        (X,) = indexable(X)
        if isinstance(X, (list, tuple)) and not X:
            raise ValueError("X has 0 samples, while a minimum of 1 is required.")
        validate_data(self, X, skip_check_array=True)
        y = as_vector(y, n_rows := X.shape[0] if sparse.issparse(X) else len(X))
        weights = as_weights(sample_weight, n_rows)
        self.estimators_ = [
            each if self.prefit else _trained(each, X, y, weights) for each in self.estimators
        ]
        theirs = [each.classes_ for each in self.estimators_ if hasattr(each, "classes_")]
        self.classes_ = np.unique(np.concatenate([encode_classes(y)[0], *theirs]))
        count = len(self.estimators)
        if self.posteriors is not None:
            posteriors = as_shares(self.posteriors, "posteriors", count, "estimators")
            self.posteriors_ = posteriors / posteriors.sum()
            return self
        given = np.ones(count) if self.priors is None else self.priors
        priors = as_shares(given, "priors", count, "estimators")
        self.log_likelihoods_ = self._held_out_likelihoods(X, y, weights)
        with np.errstate(divide="ignore"):
            logs = np.log(priors) + self.log_likelihoods_
        if logs.max() == -np.inf:
            raise ValueError("Every hypothesis holds some label impossible. Set noise above 0.")
        self.posteriors_ = softmax(logs)
        return self

    def _held_out_likelihoods(self, X: Data, y: Array, weights: Array | None) -> Array:
        if self.prefit:
            return np.array([self._log_likelihood(h, X, y, weights) for h in self.estimators])
        from sklearn.model_selection import check_cv  # which the naive models do without

        codes = positions_among(self.classes_, y)  # labels of any type are then stratified
        folds = list(check_cv(self.cv, codes, classifier=True).split(X, codes))
        totals = np.zeros(len(self.estimators))
        with Progress(type(self).__name__, len(folds) * len(totals), "fit") as progress:
            for fold in folds:
                train, test = (
                    (_safe_indexing(X, rows), y[rows], None if weights is None else weights[rows])
                    for rows in fold
                )
                for i, hypothesis in enumerate(self.estimators):
                    totals[i] += self._log_likelihood(_trained(hypothesis, *train), *test)
                    progress.advance(1)
        return totals

    def _log_likelihood(self, hypothesis: Any, X: Data, y: Array, weights: Array | None) -> float:
        chances = self._vote(hypothesis, X)[np.arange(len(y)), positions_among(self.classes_, y)]
        chances = (1 - self.noise) * chances + self.noise / len(self.classes_)
        with np.errstate(divide="ignore"):
            logs = np.log(chances)
        return logs.sum() if weights is None else (weights[weights > 0] * logs[weights > 0]).sum()

    def _vote(self, hypothesis: Any, X: Data) -> Array:
        """P(class | x, h), for all of ``classes_``."""
        cure = "Fit on labels that include all that the hypotheses predict."
        if self.voting == "hard" or not hasattr(hypothesis, "predict_proba"):
            codes = positions_among(self.classes_, np.ravel(hypothesis.predict(X)), cure)
            return (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        theirs = hypothesis.predict_proba(X)
        if not np.isfinite(theirs).all():
            raise ValueError(f"{hypothesis!r} gave probabilities that are NaN or infinite.")
        votes = np.zeros((len(theirs), len(self.classes_)))
        their_classes = np.asarray(getattr(hypothesis, "classes_", self.classes_))
        votes[:, positions_among(self.classes_, their_classes, cure)] = theirs
        return votes

    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the weighted vote.

        Parameters
        ----------
        X : m rows, in any form that the hypotheses take

        Returns
        -------
        ndarray of shape (m, n_classes)
        """
        self._require_fitted()
        self._check_names(X)
        pairs = zip(self.posteriors_, self.estimators_, strict=True)
        votes = (weight * self._vote(hypothesis, X) for weight, hypothesis in pairs if weight)
        return reduce(np.add, votes)

    def predict(self, X: Data) -> Array:
        """The class with the largest share of the vote, the first among equals.

        Parameters
        ----------
        X : m rows, in any form that the hypotheses take

        Returns
        -------
        ndarray of shape (m,)
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(codes)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.labels("classes_")
        check.members("estimators_")
        check.numbers((len(self.estimators_),), "posteriors_")
        as_shares(self.posteriors_, "posteriors_", len(self.estimators_), "estimators")
