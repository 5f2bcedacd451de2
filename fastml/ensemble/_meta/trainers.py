"""Fitting copies of one estimator to weighted or redrawn versions of one data set."""

from typing import Any

import narwhals
import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import positions_among
from fastml._core.runtime.seeds import SEED_LIMIT
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import Nursery

# The most weights that are held at once for members that are yet to be fitted.
_MOST_WEIGHTS = 1 << 24


def is_tree(estimator: Any) -> bool:
    """Whether it is one of fastml's own, and not a subclass, which may fit in its own way."""
    return type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)


def takes_weights(estimator: Any) -> bool:
    return has_fit_parameter(estimator, "sample_weight") or bool(
        get_config()["enable_metadata_routing"]
        and get_routing_for_object(estimator).consumes("fit", ["sample_weight"])
    )


def take(X: Data, rows: Array | None = None, columns: Array | None = None) -> Data:
    if rows is not None:
        X = _safe_indexing(X, rows)
    if columns is None or np.array_equal(columns, np.arange(X.shape[1])):
        return X
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[:, columns]
    # A frame's names must differ, and a column may have been drawn twice.
    frame = narwhals.from_native(X, eager_only=True)
    chosen: dict[Any, Any] = {}
    for name in (frame.columns[column] for column in columns.tolist()):
        chosen[f"{name} {len(chosen)}" if name in chosen else name] = frame.get_column(name)
    return narwhals.from_dict(chosen, backend=frame.implementation).to_native()


def repeated_rows(counts: Array) -> Array:
    return np.repeat(np.arange(len(counts)), counts.astype(np.intp))


def answers_of(member: Any, X: Data, classes: Array | None) -> Array:
    """A member's values for some rows, or its labels' positions among the `classes`."""
    answers = np.ravel(member.predict(X))
    if classes is not None:
        return positions_among(classes, answers, "The estimator must be a classifier.")
    if not np.isfinite(answers).all():
        raise ValueError(f"{type(member).__name__} predicted NaN or infinity. Check its fit.")
    return answers


def _seeded(template: Any, seed: int) -> Any:
    """A copy in which each ``random_state``, however deeply nested, has its own seed."""
    member = clone(template)
    names = sorted(name for name in member.get_params() if name.split("__")[-1] == "random_state")
    return member.set_params(**{name: (seed + i) % SEED_LIMIT for i, name in enumerate(names)})


class Trainer:
    """For any estimator. With `repeat`, weights are counts, and a member sees rows that often."""

    def __init__(
        self,
        template: Any,
        X: Data,
        y: Array,
        repeat: bool,
        n_jobs: int | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._template, self._X, self._y = template, X, y
        self._repeat, self._n_jobs, self._metadata = repeat, n_jobs, metadata or {}
        workers = effective_n_jobs(n_jobs)
        # The members to ask for at once.
        self.batch = 1 if workers == 1 else workers * max(1, _MOST_WEIGHTS // workers // len(y))

    def _fit_one(self, seed: int, weights: Array, columns: Array | None) -> Any:
        member, X = _seeded(self._template, seed), take(self._X, columns=columns)
        if not self._repeat:
            member.fit(X, self._y, sample_weight=weights.copy(), **self._metadata)
            return member
        rows = repeated_rows(weights)
        metadata = {
            name: take(value, rows) if np.shape(value)[:1] == weights.shape else value
            for name, value in self._metadata.items()
        }
        member.fit(take(X, rows), self._y[rows], **metadata)
        return member

    def fit(self, seeds: Array, weights: Array, columns: Array | None = None) -> list[Any]:
        """A member for each seed, from its row of `weights` and of `columns`."""
        chosen = [None] * len(seeds) if columns is None else columns
        tasks = zip(seeds.tolist(), weights, chosen, strict=True)
        if len(seeds) == 1:
            return [self._fit_one(*next(tasks))]
        return Parallel(self._n_jobs)(delayed(self._fit_one)(*task) for task in tasks)

    def predict(self, member: Any, classes: Array | None = None) -> Array:
        """For the training rows: values, or positions among the `classes`."""
        return answers_of(member, self._X, classes)


class TreeTrainer:
    """As `Trainer`, for fastml's trees, which share one encoding and one ranking of X."""

    def __init__(self, template: Any, X: Data, y: Array, **sizes: int | None) -> None:
        self._nursery = Nursery(template, X, y, **sizes)
        self.batch, self.schema = self._nursery.batch, self._nursery._model._schema
        self.fit = self._nursery.grow

    def predict(self, member: Any, classes: Array | None = None) -> Array:
        trees = member.tree_.trees
        answers = trees.value[:, 0] if classes is None else trees.value.argmax(axis=1)
        return answers.take(trees.apply(self._nursery.X)[:, 0])
