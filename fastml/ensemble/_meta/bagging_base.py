"""The fit of a bag, and the mean of its members' answers."""

import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, as_float_layout, take_rows
from fastml._core.inputs.targets import as_weights
from fastml._core.rules import BOOLEAN, N_JOBS, NONE, SHARE, Rule, integer
from fastml._core.runtime.progress import Progress
from fastml.ensemble._meta.base import MetaEstimator
from fastml.ensemble._meta.draws import Sampling, count_draws, draw_columns
from fastml.ensemble._meta.trainers import Trainer, TreeTrainer, is_tree, take, takes_weights


class Bagging(MetaEstimator):
    _rules: ClassVar[dict[str, Rule]] = MetaEstimator._rules | {
        "max_samples": NONE | integer(1) | SHARE,
        "max_features": integer(1) | SHARE,
        **dict.fromkeys(["bootstrap", "bootstrap_features", "oob_score", "warm_start"], BOOLEAN),
        "n_jobs": N_JOBS,
        "verbose": BOOLEAN | integer(0),
    }
    estimators_features_: list[Array]
    _origins: list[tuple[int, tuple[Any, ...]]]  # of each member's rows

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _targets(self, y: Data, n_rows: int, warm: bool) -> Array:
        """y as the members are given it."""
        raise NotImplementedError

    def _callees(self) -> dict[str, str]:
        """For each method that predicts, the members' method that it calls."""
        raise NotImplementedError

    def _answer(self, member: Any, method: str, X: Data, **metadata: Any) -> Array:
        """What a member adds to the mean that a method of the bag returns."""
        return getattr(member, method)(X, **metadata)

    def _score_out_of_bag(self, means: Array, y: Array) -> None:
        raise NotImplementedError

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **fit_params: Any) -> Self:
        """Fit each member to its own draw of the rows and columns.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            Anything that the estimator takes.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            A row's chance of being drawn is in proportion to it.
        **fit_params
            For the members' ``fit``, under scikit-learn's metadata routing.

        Returns
        -------
        self
        """
        if self.oob_score and (self.warm_start or not self.bootstrap):
            raise ValueError("oob_score is only available if bootstrap=True and warm_start=False.")
        warm = bool(self.warm_start) and self.__sklearn_is_fitted__()
        X = self._read(X) if warm else self._start_fit(X)
        y = self._targets(y, X.shape[0], warm)
        sampling = self._sampling(len(y), as_weights(sample_weight, len(y)))
        if not warm:
            self.estimators_, self.estimators_features_, self._origins = [], [], []
        if self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(self)} when warm_start is True."
            )
        self.estimator_ = self._template()
        if len(seeds := self._seeds()[len(self) :]):
            self._add_members(X, y, seeds, sampling, self._routed("fit", "fit", fit_params))
        else:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, UserWarning, stacklevel=4)
        for name in "oob_score_", "oob_decision_function_", "oob_prediction_":
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(self._out_of_bag_means(X), y)
        return self

    def _sampling(self, n_rows: int, weights: Array | None) -> Sampling:
        n_draws = count_draws(self.max_samples, n_rows, weights, 6)
        if not self.bootstrap:
            available = n_rows if weights is None else int(np.count_nonzero(weights))
            n_draws = available if self.max_samples is None else n_draws
            if n_draws > available:
                raise ValueError(
                    f"max_samples comes to {n_draws}, and there are {available} rows to draw "
                    "without replacement. Lower it, or set bootstrap=True."
                )
            if weights is not None:
                message = "Without bootstrap=True, sample_weight only decides which rows are drawn."
                warnings.warn(message, UserWarning, stacklevel=5)
        return Sampling(n_rows, n_draws, weights, bool(self.bootstrap))

    def _add_members(
        self, X: Data, y: Array, seeds: Array, sampling: Sampling, metadata: dict[str, Any]
    ) -> None:
        template, width, given = self.estimator_, self.n_features_in_, self.max_features
        count = int(given) if isinstance(given, Integral) else max(1, int(given * width))
        if count > width:
            raise ValueError(f"max_features must be at most the {width} columns of X. Got {count}.")
        columns = np.array(
            [draw_columns(seed, width, count, self.bootstrap_features) for seed in seeds.tolist()]
        )
        whole = count == width and not self.bootstrap_features
        trainer: Trainer | TreeTrainer
        # A tree's constraints are by position, among its own columns.
        if is_tree(template) and not metadata and (whole or template.monotonic_cst is None):
            sizes = {"n_trees": len(seeds), "n_columns": count, "n_jobs": self.n_jobs}
            trainer = TreeTrainer(template, X, y, **sizes)
        else:
            trainer = Trainer(template, X, y, not takes_weights(template), self.n_jobs, metadata)
        members = list(self.estimators_)
        with Progress(type(self).__name__, len(seeds), "member") as progress:
            for start in range(0, len(seeds), trainer.batch):
                some = slice(start, start + trainer.batch)
                counts = sampling.counts(seeds[some])
                members += trainer.fit(seeds[some], counts, None if whole else columns[some])
                progress.advance(len(counts))
                if self.verbose:
                    print(f"Fitted {len(members)} of {self.n_estimators} members")
        self.estimators_ = members
        self.estimators_features_ = [*self.estimators_features_, *columns]
        self._origins = self._origins + [(seed, tuple(sampling)) for seed in seeds.tolist()]
        self._note(trainer)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member drew, drawn again."""
        self._require_fitted()
        return [Sampling(*sampling).rows(seed) for seed, sampling in self._origins]

    def _columns(self) -> list[Array]:
        return self.estimators_features_

    def _out_of_bag_means(self, X: Data) -> Array:
        """Each row's mean answer from the members that did not draw it, or NaN."""
        method, totals, voters = self._callees()["predict"], None, np.zeros(X.shape[0])
        if (forest := self._forest()) is not None:
            X = as_float_layout(self._schema.encode(X))
        for t, (seed, sampling) in enumerate(self._origins):
            left_out = np.flatnonzero(
                Sampling(*sampling).counts(np.array([seed], np.uint64))[0] == 0
            )
            if len(left_out):
                if forest is None:
                    answers = self._answer(self[t], method, take(X, left_out, self._columns()[t]))
                else:
                    answers = forest[t].sums(take_rows(X, left_out), n_jobs=self.n_jobs)
                totals = np.zeros((len(voters), *answers.shape[1:])) if totals is None else totals
                totals[left_out] += answers
                voters[left_out] += 1
        if totals is None:
            raise ValueError("Every member drew every row. Lower max_samples, or drop oob_score.")
        if not voters.all():
            warnings.warn(
                "Some inputs do not have OOB scores, because every member drew them. Raise "
                "n_estimators.",
                UserWarning,
                stacklevel=5,
            )
        return (totals.T / np.where(voters, voters, np.nan)).T

    def _answers(self, caller: str, X: Data, params: dict[str, Any]) -> Iterator[Array]:
        """Each member's, in order."""
        X, method = self._read(X), self._callees()[caller]
        metadata = self._routed(caller, method, params)

        def answer(member: Any, columns: Array) -> Array:
            return self._answer(member, method, take(X, columns=columns), **metadata)

        if self.n_jobs in (None, 1):
            return map(answer, self, self._columns())
        run = Parallel(self.n_jobs, prefer="threads", return_as="generator")
        return run(map(delayed(answer), self, self._columns()))

    def _mean(self, caller: str, X: Data, params: dict[str, Any]) -> Array:
        """The mean of the members' answers, as a matrix if they are trees."""
        if (forest := self._forest()) is not None and not params:
            total = forest.sums(self._read_table(X), n_jobs=self.n_jobs)
        else:
            total = np.asarray(sum(self._answers(caller, X, params)))
        return total / len(self)

    def _routed(self, caller: str, callee: str, params: dict[str, Any]) -> dict[str, Any]:
        if not params:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"{type(self).__name__}.{caller} passes {sorted(params)} to its members only "
                "after sklearn.set_config(enable_metadata_routing=True)."
            )
        return process_routing(self, caller, **params).estimator[callee]

    def get_metadata_routing(self) -> MetadataRouter:
        """Which of the members' methods receive the further keywords of the bag's."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        for caller, callee in self._callees().items():
            mapping.add(caller=caller, callee=callee)
        return MetadataRouter(owner=self).add(estimator=self._template(), method_mapping=mapping)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        for columns in self.estimators_features_:
            check.indices(self.n_features_in_, (SOME,), estimators_features_=np.asarray(columns))
        check.that(len(self.estimators_features_) >= len(self), "a member has no columns")
        for seed, sampling in self._origins:
            check.seed(seed=seed)
            Sampling(*sampling).check(check)
