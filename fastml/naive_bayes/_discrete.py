"""What the models of counts share: smoothing, priors, and scoring rows against a table."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data, Matrix, empty_result
from fastml._core.rules import BOOLEAN, FINITE_NOT_NEGATIVE, NONE, NUMBERS, Rule
from fastml._core.runtime.threads import threads_for
from fastml._kernels.evidence import fill_evidence
from fastml.naive_bayes._base import Batch, NaiveBayes, Reading, as_shares

# Stands for log 0 in a score. So an impossible event counts only where it occurs, and a row that
# is impossible in every class goes to those in which it has the fewest such events.
IMPOSSIBLE = -1e6
_LEAST_ALPHA = 1e-10
_LABEL, _LOG_JOINT, _LOG_POSTERIOR, _POSTERIOR = range(4)


def refuse_negative(owner: str) -> NoReturn:
    raise ValueError(
        f"Negative values in data passed to {owner} (input X). It takes counts or codes from 0: "
        "for other numbers use GaussianNB."
    )


def log_shares(parts: Array, wholes: Array) -> Array:
    """``log(parts / wholes)``, over `parts`. A share of nothing is 0."""
    parts /= np.where(wholes > 0, wholes, 1)
    with np.errstate(divide="ignore"):
        return np.log(parts, out=parts)


@dataclass(frozen=True)
class Table:
    """A score is a class's constant, plus the entries of `logs` that a row selects or weights."""

    logs: Array  # with a column for each class
    constants: Array
    reading: Reading
    guide: Any = None

    def labels(self, X: Matrix) -> Array:
        labels = self._fill(X, _LABEL, np.empty(X.shape[0], np.intp))
        # The kernel takes a lone score for that of the second of two classes.
        return labels if len(self.constants) > 1 else np.zeros_like(labels)

    def log_joint(self, X: Matrix, dtype: Any) -> Array:
        return self._scores(X, _LOG_JOINT, dtype)

    def log_posteriors(self, X: Matrix, dtype: Any) -> Array:
        return self._scores(X, _LOG_POSTERIOR, dtype)

    def posteriors(self, X: Matrix, dtype: Any) -> Array:
        return self._scores(X, _POSTERIOR, dtype)

    def _scores(self, X: Matrix, answer: int, dtype: Any) -> Array:
        out = empty_result((X.shape[0], len(self.constants)), np.float64, "Pass X in slices.")
        return self._fill(X, answer, out).astype(dtype, copy=False)

    def _fill(self, X: Matrix, answer: int, out: Array) -> Array:
        logs, constants = (np.ascontiguousarray(a, np.float64) for a in (self.logs, self.constants))
        height = self.guide[X.shape[1]] + 1 if self.reading == Reading.CATEGORY else X.shape[1]
        if logs.shape != (height, *constants.shape):
            raise ValueError("The fitted probabilities no longer have the shapes of the fit.")
        threads = threads_for((X.size // 2 + 16 * len(out)) * (len(constants) // 8 + 1))
        if fill_evidence(
            X, self.reading, self.guide, logs, IMPOSSIBLE, constants, answer, out, threads
        ):
            refuse_negative("CategoricalNB")
        return out


class DiscreteBayes(NaiveBayes):
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": FINITE_NOT_NEGATIVE | NUMBERS,
        "force_alpha": BOOLEAN,
        "fit_prior": BOOLEAN,
        "class_prior": NONE | NUMBERS,
    }

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.poor_score = True
        return tags

    def _count(self, batch: Batch, alpha: Array, *, first: bool) -> None:
        """Add to the counts, and work out the log probabilities from them."""
        raise NotImplementedError

    def _add(self, batch: Batch, *, first: bool) -> None:
        totals = self.class_count_ = batch.class_weights + (0 if first else self.class_count_)
        if self.class_prior is not None:
            priors, whole = (
                as_shares(self.class_prior, "priors", len(totals), "classes"),
                np.ones(1),
            )
        else:
            priors = totals.copy() if self.fit_prior else np.ones(len(totals))
            whole = priors.sum()
        self.class_log_prior_ = log_shares(priors, whole)
        self._count(batch, self._smoothing(), first=first)

    def _smoothing(self) -> Array:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"alpha must be a number, or have one for each of the {self.n_features_in_} "
                f"features. Got shape {alpha.shape}."
            )
        if not (np.isfinite(alpha) & (alpha >= 0)).all():
            raise ValueError("All values in alpha must be finite and at least 0.")
        if self.force_alpha or alpha.min() >= _LEAST_ALPHA:
            return alpha
        message = f"alpha too small: raised to {_LEAST_ALPHA}. Pass force_alpha=True to keep it."
        warnings.warn(message, stacklevel=7)
        return np.maximum(alpha, _LEAST_ALPHA)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        count, width = len(self.classes_), self.n_features_in_
        check.numbers((count,), "class_log_prior_")
        self._check_tables(check, count, width)

    def _check_tables(self, check: Check, count: int, width: int) -> None:
        check.numbers((count, width), "feature_log_prob_", "feature_count_")
