"""The fit that the classifier and the regressor share."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastml._core import rules
from fastml._core.checks import Check
from fastml._core.dask.blocks import Blocks, mapped, refuse_dask, refuse_option
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, c_ordered, columns_of, is_dense
from fastml._core.inputs.holdout import split_rows
from fastml._core.inputs.tables import CATEGORICAL_FEATURES, is_by_columns
from fastml._core.inputs.targets import as_vector, as_weights
from fastml._core.routing import SINCE_1_10
from fastml._core.rules import BOOLEAN, FINITE_NOT_NEGATIVE, NONE, SHARE, Rule, integer, one_of
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.seeds import draw_seed
from fastml.ensemble._boosting.base import MOST_CATEGORIES, BoostedTrees, Rows
from fastml.ensemble._boosting.engine.binning import Binned
from fastml.ensemble._boosting.engine.blocks import BlockBooster
from fastml.ensemble._boosting.engine.booster import Booster
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._boosting.engine.settings import Settings
from fastml.ensemble._boosting.hist.stopping import Held, Monitor, raw_scores
from fastml.tree._format import Trees

USER_LOSS = Rule(
    "a function of a target and a score",
    lambda value: callable(value) and not type(value).__module__.startswith("sklearn."),
)
# Above this many rows, "auto" stops early.
_MANY_ROWS = 10_000
# The held-out rows of an X of more bytes stay in it with no weight, which is slower than a copy.
_MOST_COPIED = 1 << 28


class HistModel(BoostedTrees):
    _rules: ClassVar[dict[str, Rule]] = {
        "learning_rate": rules.FINITE_POSITIVE,
        "max_iter": integer(1),
        "max_leaf_nodes": NONE | integer(2),
        "max_depth": NONE | integer(1),
        "min_samples_leaf": integer(1),
        "l2_regularization": FINITE_NOT_NEGATIVE,
        "max_features": SHARE,
        "max_bins": integer(2, 255),
        "categorical_features": CATEGORICAL_FEATURES,
        "monotonic_cst": NONE | rules.ARRAY,
        "interaction_cst": NONE | one_of("pairwise", "no_interactions") | rules.ARRAY,
        "warm_start": BOOLEAN,
        "early_stopping": one_of("auto") | BOOLEAN,
        "scoring": NONE | rules.instance("a scorer's name", str) | rules.FUNCTION,
        "validation_fraction": NONE | integer(1) | rules.FRACTION,
        "n_iter_no_change": integer(1),
        "tol": FINITE_NOT_NEGATIVE,
        "verbose": integer(0) | BOOLEAN,
        "random_state": rules.RANDOM_STATE,
        "l1_regularization": FINITE_NOT_NEGATIVE,
        "subsample": SHARE,
        "colsample_bytree": SHARE,
        "grow_policy": one_of("lossguide", "depthwise"),
    }
    _fits_infinity = _fits_blocks = True

    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l1_regularization: float
    l2_regularization: float
    max_features: float
    subsample: float
    colsample_bytree: float

    def _targets(self, y: Array, known: bool) -> Array:
        """y as the loss reads it. If the classes are not `known`, it sets them."""
        raise NotImplementedError

    def _codes(self, targets: Array) -> Array | None:
        """Each row's position among the classes, if there are any."""
        return None

    def _labels(self, targets: Array) -> Array:
        """The inverse of `_targets`."""
        return targets

    def _weigh(self, targets: Array, weights: Array | None) -> Array | None:
        return weights

    def _objective(self, y: Array) -> Objective:
        raise NotImplementedError

    def get_metadata_routing(self) -> Any:
        """What ``fit`` asks routers for. Since scikit-learn 1.10 that is the validation set too."""
        requests = BaseEstimator.get_metadata_routing(self)
        if SINCE_1_10:
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
    ) -> Self:
        """Add rounds of trees until there are `max_iter`, or until the score stops rising.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            It may have missing values, and columns of categories or text.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
        X_val, y_val, sample_weight_val : optional
            The rows that early stopping is judged on, in place of a share of X.

        Returns
        -------
        self
        """
        resumed = bool(self.warm_start) and self.__sklearn_is_fitted__()
        train = self._rows(
            self._resume(X) if resumed else self._begin(X), y, sample_weight, resumed
        )
        train = train._replace(weights=self._weigh(train.y, train.weights))
        train, held = self._hold_out(train, self._given_rows(X_val, y_val, sample_weight_val))
        objective = self._objective(train.y)
        if isinstance(train.X, Blocks) or (held and isinstance(held.rows.X, Blocks)):
            self._require_sums(objective)
        if not resumed:
            self._baseline = objective.baseline(train.y, train.weights)
            self.n_trees_per_iteration_ = len(self._baseline)
        binned = Binned(
            train.X,
            train.weights,
            max_bins=int(self.max_bins),
            categorical=self.is_categorical_,
            seed=self._seed,
            min_samples_leaf=int(self.min_samples_leaf),
        )
        start = self._raw(train.X) if resumed else self._baseline
        booster = (BlockBooster if isinstance(train.X, Blocks) else Booster)(
            binned, *train[1:], objective, self._settings(), start, self._seed, self.n_iter_
        )
        monitor = None
        if self.do_early_stopping_:
            monitor = Monitor(self, booster, objective, train, held)
        with Iterations(self, X, y, train.weights, self.max_iter - self.n_iter_) as hook:
            self._boost(booster, monitor, hook)
        return self

    def _require_sums(self, objective: Objective) -> None:
        """Refuse what needs more of the rows than sums over their blocks."""
        if not isinstance(objective.loss, str):
            raise refuse_option(self, "a function as loss", "Use one of the named losses.")
        if self.do_early_stopping_ and self.scoring != "loss":
            raise refuse_option(self, f"scoring={self.scoring!r}", "Use scoring='loss'.")

    def _begin(self, X: Data) -> Matrix:
        matrix = self._start_table(X, self.categorical_features, MOST_CATEGORIES)
        self.is_categorical_ = self._schema.is_categorical if self._schema.categories else None
        self._seed = draw_seed(self.random_state)
        self.n_iter_, self.train_score_, self.validation_score_ = 0, np.zeros(0), np.zeros(0)
        return matrix

    def _resume(self, X: Data) -> Matrix:
        if self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={self.n_iter_} when warm_start=True."
            )
        return self._read_table(X)

    def _rows(self, X: Matrix, y: Data, weights: Data, known: bool) -> Rows:
        targets = self._targets(as_vector(y, X.shape[0]), known)
        return Rows(X, targets, as_weights(weights, X.shape[0]))

    def _given_rows(self, X: Data, y: Data, weights: Data) -> Held | None:
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("Only one of X_val and y_val was provided. Pass both.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while early_stopping is False. Set it to True."
            )
        return Held(self._rows(self._read_table(X), y, weights, known=True))

    def _hold_out(self, rows: Rows, given: Held | None) -> tuple[Rows, Held | None]:
        """Decide on early stopping, and return the rows to train on and those to judge by."""
        suits = given is not None or len(rows.y) > _MANY_ROWS
        auto = self.early_stopping == "auto"
        self.do_early_stopping_ = suits if auto else bool(self.early_stopping)
        if given is not None or not self.do_early_stopping_ or self.validation_fraction is None:
            return rows, given
        kept, held = self._split(rows, self.validation_fraction)
        if rows.X.size * rows.X.dtype.itemsize <= _MOST_COPIED:
            if is_by_columns(rows.X):
                rows = rows._replace(X=c_ordered(rows.X))
            return rows.take(kept), Held(rows.take(held))
        dtype = np.uint8 if is_dense(rows.X) else np.float64
        weights = np.ones(len(rows.y), dtype) if rows.weights is None else rows.weights.copy()
        weights[held] = 0
        # Only a scorer reads the rows themselves.
        wanted = rows._replace(X=columns_of(rows.X, [])) if self.scoring == "loss" else rows
        return rows._replace(weights=weights), Held(wanted.take(held), held)

    def _split(self, rows: Rows, amount: float) -> tuple[Array, Array]:
        return split_rows(rows.weighty(), self._codes(rows.y), amount, self._seed)

    def _settings(self) -> Settings:
        monotonic = self._directions(self.monotonic_cst, "monotonic_cst")
        if monotonic is not None and len(self._baseline) > 1:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification. Leave "
                "out monotonic_cst."
            )
        # scikit-learn rounds the columns of a node up, and the engine rounds them down.
        width = max(1, int(self.colsample_bytree * self.n_features_in_))
        return Settings(
            learning_rate=float(self.learning_rate),
            max_leaves=self.max_leaf_nodes,
            max_depth=self.max_depth,
            depthwise=self.grow_policy == "depthwise",
            min_samples_leaf=int(self.min_samples_leaf),
            l1=float(self.l1_regularization),
            l2=float(self.l2_regularization),
            subsample=float(self.subsample),
            colsample_bytree=float(self.colsample_bytree),
            colsample_bynode=min(1.0, (math.ceil(self.max_features * width) + 0.5) / width),
            monotonic=monotonic,
            interactions=self._interactions(),
        )

    def _interactions(self) -> list[Any] | None:
        if self.interaction_cst is None:
            return None
        if isinstance(self.interaction_cst, str):
            size = min(2 if self.interaction_cst == "pairwise" else 1, self.n_features_in_)
            return list(itertools.combinations(range(self.n_features_in_), size))
        groups, others = self._groups(self.interaction_cst, "interaction_cst")
        return [*groups, others] if others else groups

    def _boost(self, booster: Booster, monitor: Monitor | None, hook: Iterations) -> None:
        earlier = [self._trees] if self.n_iter_ else []
        for _ in range(hook.limit):
            hook.begin()
            booster.add_round()
            self.n_iter_ += 1
            # The user's code may predict with the model as it stands.
            if hook.watched or callable(self.scoring):
                self._trees = Trees.join([*earlier, booster.trees()])
            stalled = monitor is not None and monitor.review()
            if hook.end(booster.mean_loss() if self.verbose else math.nan) or stalled:
                break
        if hook.limit:
            self._trees = Trees.join([*earlier, booster.trees()])
        if monitor is not None:
            self.train_score_ = np.array(monitor.training)
            self.validation_score_ = np.array(monitor.validation)

    def _raw(self, X: Matrix) -> Array:
        """The scores of rows that are already encoded."""
        return mapped(raw_scores, X, self._trees if self.n_iter_ else None, self._baseline)

    def _scores(self, X: Data) -> Array:
        return self._raw(self._read_table(X))

    def _staged_scores(self, X: Data) -> Iterator[Array]:
        refuse_dask(X, "A staged prediction")
        X, scores = self._read_table(X), self._baseline
        for done in range(self.n_iter_):
            scores = self._rounds(done, done + 1).sums(X, scores)
            yield scores.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        self._require_fitted()
        gains = self._split_totals(self._trees.gain)
        return gains / (gains.sum() or 1)

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        self._check_rounds(check, self.n_iter_)
        check.seed("_seed")
        if self.is_categorical_ is not None:
            check.array(np.bool_, (self.n_features_in_,), "is_categorical_")
