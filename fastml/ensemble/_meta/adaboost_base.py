"""AdaBoost's loop: each member is fitted with more weight on the rows that the last got wrong."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_vector, as_weights
from fastml._core.rules import BOOLEAN, FINITE_POSITIVE, Rule
from fastml._core.runtime.progress import Iterations
from fastml.ensemble._meta.base import MetaEstimator
from fastml.ensemble._meta.draws import Sampling
from fastml.ensemble._meta.trainers import Trainer, TreeTrainer, is_tree, takes_weights
from fastml.metrics import accuracy_score, r2_score

# A row that has any weight keeps this much, so that it can recover.
_LEAST_WEIGHT = np.finfo(np.float64).eps


class AdaBoost(CallbackSupportMixin, MetaEstimator):
    _rules: ClassVar[dict[str, Rule]] = MetaEstimator._rules | {
        "learning_rate": FINITE_POSITIVE,
        "resample": BOOLEAN,
    }
    learning_rate: float
    resample: bool
    estimator_weights_: Array

    def _read_targets(self, y: Array) -> tuple[Array, Array]:
        """y as the members are given it, and as their answers are compared with it."""
        raise NotImplementedError

    def _losses(self, answers: Array, truth: Array, weights: Array) -> Array:
        """Each row's loss, from 0 to 1."""
        raise NotImplementedError

    def _chance_odds(self) -> float:
        """The odds of error at which a member is of no use."""
        raise NotImplementedError

    def _settle(self, useless: Any) -> None:
        """Deal with a fit in which no member was of use."""
        raise NotImplementedError

    def staged_predict(self, X: Data) -> Iterator[Array]:
        raise NotImplementedError

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add members until there are `n_estimators`, or one is perfect or of no use.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            Anything that the estimator takes.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            The rows' weights for the first member.

        Returns
        -------
        self
        """
        X = self._start_fit(X)
        y, truth = self._read_targets(as_vector(y, X.shape[0]))
        weights = as_weights(sample_weight, len(y))
        self.estimator_, self.estimators_ = self._template(), []
        self.estimator_weights_ = np.zeros(int(self.n_estimators))
        self.estimator_errors_ = np.ones(int(self.n_estimators))
        self._note(trainer := self._trainer(X, y))
        with Iterations(self, X, y, weights, self.n_estimators) as hook:
            start = np.ones(len(y)) if weights is None else weights / weights.max()
            self._boost(trainer, truth, start, hook)
        return self

    def _trainer(self, X: Data, y: Array) -> Trainer | TreeTrainer:
        template = self.estimator_
        if not (self.resample or takes_weights(template)):
            raise ValueError(
                f"{type(template).__name__} doesn't support sample_weight. Set resample=True."
            )
        # A weight stands for repeated rows unless the tree counts its rows.
        if is_tree(template) and not (
            self.resample
            and (
                (template.min_samples_leaf, template.min_samples_split) != (1, 2)
                or getattr(template, "class_weight", None) == "balanced"
            )
        ):
            return TreeTrainer(template, X, y)
        return Trainer(template, X, y, self.resample, n_jobs=1)

    def _boost(
        self, trainer: Trainer | TreeTrainer, truth: Array, weights: Array, hook: Iterations
    ) -> None:
        floor = np.where(weights > 0, _LEAST_WEIGHT, 0)
        n_draws, classes = int(np.count_nonzero(weights)), getattr(self, "classes_", None)
        for seed in self._seeds()[:, None]:
            hook.begin()
            weights = np.maximum(weights / weights.sum(), floor)
            given = weights[None]
            if self.resample:
                given = Sampling(len(weights), n_draws, weights).counts(seed)
            (member,) = trainer.fit(seed, given)
            losses = self._losses(trainer.predict(member, classes), truth, weights)
            error = float(np.einsum("i,i", losses, weights) / weights.sum())
            odds = self._chance_odds()
            if error and error >= odds / (odds + 1):
                # A classifier's next draw may do better. The same weights would not.
                if hook.end(error) or not (self.resample and is_classifier(self)):
                    break
                continue
            say = self.learning_rate * np.log(odds * (1 - error) / error) if error else 1.0
            self.estimator_weights_[len(self)], self.estimator_errors_[len(self)] = say, error
            self.estimators_.append(member)
            if hook.end(error) or not error:
                break
            # The easy rows lose weight. If the hard ones gained it, it could overflow.
            weights *= np.exp(say * (losses - losses.max(where=floor > 0, initial=0)).clip(max=0))
        if not self.estimators_:
            self._settle(member)

    def _makeup(self) -> list[Any]:
        return [*self.estimators_, np.asarray(self.estimator_weights_).tobytes()]

    def _says(self) -> Array:
        """Each member's weight. A lone member of no use still answers."""
        says = np.array(self.estimator_weights_[: len(self)], np.float64)
        return says if says.any() else np.ones(len(says))

    def staged_score(self, X: Data, y: Data, sample_weight: Data = None) -> Iterator[float]:
        """Yield `score` as it stood after each member."""
        score = accuracy_score if is_classifier(self) else r2_score
        for predictions in self.staged_predict(X):
            yield score(y, predictions, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> Array:
        """The weighted mean of the members' own."""
        self._require_fitted()
        each = [member.feature_importances_ for member in self]
        return np.average(each, axis=0, weights=self._says())

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        (count,) = check.numbers((SOME,), "estimator_weights_")
        check.that(count >= len(self), "a member has no weight")
        check.moderate("estimator_weights_", least=0)
