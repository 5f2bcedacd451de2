"""What the two random forests share."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.checks import SOME, Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, row_range
from fastml._core.inputs.targets import as_targets, as_weights, flatten_column
from fastml._core.rules import (
    BOOLEAN,
    FUNCTION,
    N_JOBS,
    NONE,
    POSITIVE,
    Rule,
    check_parameters,
    integer,
)
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.seeds import draw_seeds
from fastml._core.runtime.threads import threads_for
from fastml._kernels.bootstrap import Bootstrap
from fastml.ensemble._meta.draws import Sampling, count_draws
from fastml.tree._base import DecisionTree
from fastml.tree._format import Trees
from fastml.tree._growth import Grower
from fastml.tree._limits import GROWTH_RULES
from fastml.tree._model import TreeModel, require_moderate
from fastml.tree._view import Tree

FOREST_RULES = {
    "n_estimators": integer(1),
    "bootstrap": BOOLEAN,
    "oob_score": BOOLEAN | FUNCTION,
    "n_jobs": N_JOBS,
    "verbose": BOOLEAN | integer(0),
    "warm_start": BOOLEAN,
    "max_samples": NONE
    | Rule("a number above 0 and below 2^63", lambda n: POSITIVE.accepts(n) and float(n) < 2**63),
}
_OUT_OF_BAG_CELLS = 1 << 22
_REHEARSED_ROWS = 16
# What a forest and its trees both know of the data.
_KNOWLEDGE = "_schema", "_value_widths", "n_outputs_", "n_features_in_"


class Forest(TreeModel):
    _caches = ("_members", "_joined")
    _member_class: ClassVar[type[DecisionTree]]
    estimator_params = ("criterion", *GROWTH_RULES)

    n_estimators: int
    bootstrap: bool
    oob_score: Any
    n_jobs: int | None
    verbose: int
    warm_start: bool
    max_samples: Any
    _trees: Trees
    _joined: list[Tree]  # the members' trees, as they were when `_trees` last agreed with them
    _seeds: Array
    # Each fit's count of trees, and their parameters, which a warm start may have changed.
    _settings: list[tuple[int, dict[str, Any]]]
    _sampling: tuple[int, int, Array | None]  # rows, draws (0 without a bootstrap), weights

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree, with its default parameters."""
        return self._member_class()

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            It may have missing values, and a frame may have columns of categories or text.
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional
            A row's chance of being drawn, or its weight in every tree if there is no bootstrap.

        Returns
        -------
        self
        """
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples are only available if bootstrap=True.")
        warm = self.warm_start and self.__sklearn_is_fitted__()
        X = self._read_table(X) if warm else self._encode_features(X)
        earlier = [self._current_trees()] if warm else []
        y = flatten_column(as_targets(y, X.shape[0]))
        if warm and y.size != len(y) * self.n_outputs_:
            raise ValueError(f"A warm start needs y with {self.n_outputs_} outputs, as before.")
        y = self._encode_targets(y, warm)
        if not warm:
            self._seeds, self._settings = np.empty(0, np.uint64), []
        weights = as_weights(sample_weight, len(y))
        if not self._balances_each_sample():
            weights = self._weigh(y, weights, weights)
        require_moderate(weights)
        n_draws = count_draws(self.max_samples, len(y), weights, 5) if self.bootstrap else 0
        self._sampling = len(y), n_draws, weights
        if self.n_estimators < len(self._seeds):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {len(self._seeds)} trees "
                "already grown, when warm_start is True."
            )
        seeds = draw_seeds(self.random_state, self.n_estimators)[len(self._seeds) :]
        if len(seeds):
            trees = self._grow(X, y, seeds)
            self._trees = Trees.join([*earlier, trees]) if warm else trees
            self._seeds = np.append(self._seeds, seeds)
            self._settings = [*self._settings, (len(seeds), self._tree_parameters())]
            # Compiles the trees, which would otherwise hold up the first prediction.
            self._trees.sums(row_range(X, 0, min(len(y), _REHEARSED_ROWS)), n_jobs=self.n_jobs)
            self.estimator_ = self.estimator
            self.__dict__.pop("_members", None)
        else:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, UserWarning, stacklevel=4)
        if self.oob_score:
            self._score_out_of_bag(self._out_of_bag_means(X), y)
        return self

    def _balances_each_sample(self) -> bool:
        return self.bootstrap and getattr(self, "class_weight", None) == "balanced_subsample"

    def _grow(self, X: Matrix, y: Array, seeds: Array) -> Trees:
        grower = Grower(self, X, y, len(seeds), n_jobs=self.n_jobs)
        n_rows, n_draws, weights = self._sampling
        bootstrap, counts = Bootstrap(*self._sampling), np.empty((grower.batch, n_rows))

        def weights_of(some: slice) -> Array:
            drawn = counts[: some.stop - some.start]
            progress.advance(len(drawn))
            if self.verbose:
                print(f"Growing trees {some.start + 1} to {some.stop} of {len(seeds)}")
            if not n_draws:
                return np.ones(n_rows) if weights is None else weights
            bootstrap.count(seeds[some], drawn, grower.threads)
            if self._balances_each_sample():
                for each in drawn:
                    each[:] = self._weigh(y, each, each)
            return drawn

        with Progress(type(self).__name__, len(seeds), "tree") as progress:
            return grower.grow(seeds, weights_of)

    def _tree_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.estimator_params}

    def _template(self, parameters: dict[str, Any]) -> DecisionTree:
        """A tree that knows of the data but has no nodes."""
        tree = self._member_class(**parameters)
        for name in _KNOWLEDGE:
            setattr(tree, name, getattr(self, name))
        return tree

    def _out_of_bag_means(self, X: Matrix) -> Array:
        """Each row's mean over the trees whose samples lack it."""
        n_rows, trees, bootstrap = X.shape[0], self._trees, Bootstrap(*self._sampling)
        totals, voters = np.zeros((n_rows, trees.value.shape[1])), np.zeros((n_rows, 1))
        step = 1 + _OUT_OF_BAG_CELLS // n_rows
        for start in range(0, len(trees), step):
            some = trees[start : start + step]
            counts = np.empty((len(some), n_rows))
            threads = threads_for(4 * counts.size, self.n_jobs)
            bootstrap.count(self._seeds[start : start + step], counts, threads)
            leaves = some.apply(X, self.n_jobs).T
            for first, found, left_out in zip(some.starts, leaves, counts == 0, strict=False):
                values = some.value[first:].take(found, axis=0)
                values *= left_out[:, None]
                totals += values
                voters[:, 0] += left_out
        if not voters.all():
            warnings.warn(
                "Some inputs do not have OOB scores, because every tree drew them. They count as "
                "predictions of zero. Grow more trees.",
                UserWarning,
                stacklevel=5,
            )
        return totals / np.maximum(voters, 1)

    def _score_out_of_bag(self, means: Array, y: Array) -> None:
        raise NotImplementedError

    @property
    def estimators_(self) -> list[DecisionTree]:
        """The trees, as estimators that share this forest's arrays."""
        self._require_fitted()
        if "_members" not in vars(self):
            templates: list[DecisionTree] = []
            for count, parameters in self._settings:
                templates += [self._template(parameters)] * count
            self._members = [
                template._sibling(self._seeds[t], self._trees[t])
                for t, template in enumerate(templates)
            ]
            self._joined = [member.tree_ for member in self._members]
        return self._members

    @estimators_.setter
    def estimators_(self, members: list[DecisionTree]) -> None:
        self._members, self._joined = list(members), []
        if self._members and not self.__sklearn_is_fitted__():
            known = vars(self._members[0])
            for name in *_KNOWLEDGE, "feature_names_in_", "classes_", "n_classes_":
                if name in known:
                    self.__dict__.setdefault(name, known[name])

    def _current_trees(self) -> Trees:
        """The trees, after whatever a user has done to `estimators_`."""
        members = vars(self).get("_members")
        if members is None:
            return self._trees
        views = [getattr(member, "tree_", None) for member in members]
        if not views or views != self._joined:
            if not views or not all(map(self._can_hold, views)):
                raise ValueError(
                    f"estimators_ must hold one or more of fastml's {self._member_class.__name__}, "
                    "fitted to this forest's columns, categories, outputs and count of classes. "
                    "To add trees from other rows, fit with warm_start=True."
                )
            seeds = [member.random_state for member in members]
            self._trees = Trees.join([member.tree_.trees for member in members])
            self._seeds = np.array([x if isinstance(x, int) else 0 for x in seeds], np.uint64)
            self._settings = [(len(members), self._tree_parameters())]
            self._joined = [member.tree_ for member in members]
        return self._trees

    def _can_hold(self, tree: Any) -> bool:
        ours = self._schema.categories
        return (
            isinstance(tree, Tree)
            and tree.n_features == self.n_features_in_
            and np.array_equal(tree.n_classes, self._value_widths)
            and tree.schema.categories.keys() == ours.keys()
            and all(np.array_equal(tree.schema.categories[j], ours[j]) for j in ours)
        )

    def __getstate__(self) -> dict[str, Any]:
        if "_members" in vars(self):
            self._current_trees()
        return super().__getstate__()

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        self._check_trees(check, self._trees)
        (n_trees,) = check.array(np.uint64, (len(self._trees),), "_seeds")
        counts = np.array([count for count, _ in self._settings])
        check.indices(n_trees + 1, (SOME,), counts=counts, least=1)
        check.that(counts.sum() == n_trees, "its trees' parameters do not count them")
        for _, parameters in self._settings:
            check_parameters(type(self).__name__, parameters, GROWTH_RULES)
        if "_sampling" in self.__dict__:
            Sampling(*self._sampling).check(check)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in the order drawn."""
        self._require_fitted()
        self._current_trees()
        n_rows, n_draws, _ = self._sampling
        if not n_draws:
            return [np.arange(n_rows, dtype=np.intc) for _ in self._seeds]
        bootstrap = Bootstrap(*self._sampling)
        return [bootstrap.rows(seed) for seed in self._seeds]

    @property
    def feature_importances_(self) -> Array:
        """The mean, over the trees that split, of each column's share of the fall in impurity."""
        totals = np.sum([member.feature_importances_ for member in self.estimators_], axis=0)
        return totals / (totals.sum() or 1)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int) -> DecisionTree:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def _means(self, X: Data) -> Array:
        X = self._read_table(X)
        sums = self._current_trees().sums(X, n_jobs=self.n_jobs)
        sums /= len(self._trees)
        return sums

    def predict(self, X: Data) -> Array:
        """The most probable class, or the mean of the trees' values: (m,) or (m, n_outputs_)."""
        return self._decide(self._means(X))

    def apply(self, X: Data) -> Array:
        """The number of each row's leaf in each tree: (m, n_estimators)."""
        X = self._read_table(X)
        return self._current_trees().apply(X, self.n_jobs)

    def decision_path(self, X: Data) -> tuple[Matrix, Array]:
        """A sparse matrix with 1 where a row passes a node, and where each tree's columns start."""
        X = self._read_table(X)
        return self._current_trees().decision_path(X, self.n_jobs), self._trees.starts.copy()
