"""Case-based reasoning: retrieve, reuse, revise and retain."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.categories import is_missing
from fastml._core.inputs.frames import split_columns
from fastml._core.inputs.tables import CATEGORICAL_FEATURES, TableEstimator, learn_table
from fastml._core.rules import (
    ARRAY,
    FINITE_NOT_NEGATIVE,
    FUNCTION,
    N_JOBS,
    NONE,
    Rule,
    integer,
    one_of,
)
from fastml._core.runtime.memory import require_memory
from fastml._core.scoring import Classifier, Regressor
from fastml.neighbors._case_store import CaseStore, as_fields, widened
from fastml.neighbors._solutions import Labels, Solutions, Values, stacked


class Retrieval(NamedTuple):
    """What `CaseBase.retrieve` finds for m queries, most similar first."""

    cases: Array  # (m, k): the cases' numbers, in the order in which they were stored
    similarities: Array  # (m, k): from 0 to 1
    shares: Array  # (m, k, n_fields): what each field adds to the similarity
    solutions: Array  # (m, k), or (m, k, n_outputs)


class CaseBase(TableEstimator):
    """Solve a new problem from the most similar stored cases, and keep learning new ones.

    Similarity is the weighted mean of the fields' own. Two categories have 1 if they are equal. Two
    numbers have ``1 - |a - b| / span``, down to 0. A missing value has 0 with everything.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many cases to retrieve, or all if there are fewer.
    reuse : "vote", "mean" or function, default="vote"
        "vote" makes a classifier and "mean" a regressor. A function adapts the retrieved solutions:
        ``reuse(query, cases, solutions, similarities)`` returns one query's solution. `query` maps
        each field's name, or position, to its value, and `cases` maps it to the cases' values.
    weights : "similarity" or "uniform", default="similarity"
        What a case counts for in a vote or a mean.
    field_weights : array of shape (n_fields,) or dict, optional
        A dict is by name or position, and gives 1 to the fields that it leaves out.
    spans : array of shape (n_fields,) or dict, optional
        The difference at which two numbers have nothing in common. By default it is the field's
        range, or four standard deviations if that is less, over all the cases so far.
    categorical_features : "from_dtype", "all", None, mask or list, default="from_dtype"
        By default, the columns of categories or text.
    n_jobs : int, optional
        A limit on the threads.

    Attributes
    ----------
    n_cases_ : int
    solutions_ : ndarray of shape (n_cases_,) or (n_cases_, n_outputs)
    classes_ : ndarray
        Only with ``reuse="vote"``.
    field_weights_, spans_ : ndarray of shape (n_features_in_,)
        The weights sum to 1. A span of 0, which categories have, asks for equality.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.neighbors import CaseBase
    >>> base = CaseBase(1).fit([["hum", 40], ["click", 80]], ["fan", "disk"])
    >>> found = base.retrieve([["click", 70]])
    >>> found.solutions.tolist(), found.shares.tolist()
    ([['disk']], [[[0.5, 0.375]]])
    >>> base.retain([["beep", 70]], ["memory"]).predict([["beep", None]]).tolist()
    ['memory']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": integer(1),
        "reuse": one_of("vote", "mean") | FUNCTION,
        "weights": one_of("similarity", "uniform"),
        "field_weights": NONE | ARRAY,
        "spans": NONE | ARRAY,
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
    }

    _caches = ("_store", "_solutions")
    _contents: tuple[Array, Array, Array]  # the store, in a saved state only

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        reuse: str | Callable[..., Any] = "vote",
        weights: str = "similarity",
        field_weights: Any = None,
        spans: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.reuse = reuse
        self.weights = weights
        self.field_weights = field_weights
        self.spans = spans
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _votes(self) -> bool:
        return isinstance(self.reuse, str) and self.reuse == "vote"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        if self._votes():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif isinstance(self.reuse, str):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        return tags

    @fitting
    def fit(self, X: Data, y: Data) -> Self:
        """Store these cases, in place of any others.

        Parameters
        ----------
        X : array or frame of shape (n, n_fields)
            The problems: numbers, categories or text, any of which may be missing.
        y : array of shape (n,), or (n, n_outputs) unless `reuse` is "vote"
            Their solutions.

        Returns
        -------
        self
        """
        X = as_fields(self._start_table(X, self.categorical_features))
        kind = Solutions if callable(self.reuse) else Labels if self._votes() else Values
        solutions, weights = kind(kind.read(y, len(X))), self._by_field("field_weights", 1.0)
        if not weights.any():
            raise ValueError("Every one of field_weights is zero. Raise one above zero.")
        weights /= weights.max()
        spans = self._by_field("spans", np.nan)
        self._store, self._reuse = (
            CaseStore(self._schema, X, weights / weights.sum(), spans),
            self.reuse,
        )
        return self._publish(solutions)

    def _publish(self, solutions: Solutions) -> Self:
        self._solutions, self._schema = solutions, self._store.schema
        self.n_cases_, self.solutions_ = len(self._store), solutions.values
        self.field_weights_, self.spans_ = self._store.weights, self._store.spans
        if isinstance(solutions, Labels):
            self.classes_ = solutions.classes
        return self

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _by_field(self, parameter: str, default: float) -> Array:
        given, width = getattr(self, parameter), self.n_features_in_
        values = np.full(width, default)
        if given is None:
            return values
        if not (isinstance(given, Mapping) or hasattr(given, "iloc")):
            if np.shape(given) != (width,):
                raise ValueError(f"{parameter} needs a value for each of the {width} fields.")
            given = dict(enumerate(given))
        places = {key: j for j, name in enumerate(self._names()) for key in (j, name)}
        for key, value in given.items():
            if key not in places:
                raise ValueError(f"{parameter} names {key!r}, which is not a column of X.")
            FINITE_NOT_NEGATIVE.check(value, f"{parameter}[{key!r}]", type(self).__name__)
            values[places[key]] = value
        return values

    def _search(self, X: Data, n_neighbors: int | None = None) -> tuple[Array, Array, Array]:
        Q, k = (
            as_fields(self._read_table(X)),
            self.n_neighbors if n_neighbors is None else n_neighbors,
        )
        self._rules["n_neighbors"].check(k, "n_neighbors", type(self).__name__)
        return Q, *self._store.nearest(Q, min(int(k), self.n_cases_), self.n_jobs)

    def retrieve(self, X: Data, n_neighbors: int | None = None) -> Retrieval:
        """Find each query's most similar cases, the earlier among equals, and show why.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)
        n_neighbors : int, optional
            By default, the estimator's.

        Returns
        -------
        Retrieval
            A named tuple of `cases`, `similarities`, the fields' `shares`, and `solutions`.
        """
        Q, cases, similarities = self._search(X, n_neighbors)
        return Retrieval(cases, similarities, self._store.shares(Q, cases), self.solutions_[cases])

    def _numbers(self, cases: Data) -> Array:
        self._require_fitted()
        cases = np.atleast_1d(cases)
        if cases.dtype.kind not in "iu" or ((cases < 0) | (cases >= self.n_cases_)).any():
            raise ValueError(f"cases must be whole numbers from 0 to {self.n_cases_ - 1}.")
        return cases

    def problems(self, cases: Data) -> dict[Any, Array]:
        """The stored fields of the cases with these numbers, as a dict that makes a frame.

        Numbers are floats, and times are seconds. A missing category is None.
        """
        cases = self._numbers(cases)
        return dict(zip(self._names(), self._store.fields(cases), strict=True))

    def _weighted(self, X: Data) -> tuple[Array, Array]:
        """Each query's cases, and their parts in its answer, which sum to 1."""
        _, cases, parts = self._search(X)
        parts[slice(None) if self.weights == "uniform" else parts[:, 0] == 0] = 1
        return cases, parts / parts.sum(axis=1, keepdims=True)

    def predict(self, X: Data) -> Array:
        """Retrieve each query's cases, and reuse their solutions.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        ndarray of shape (m,) or (m, n_outputs)
        """
        self._require_fitted()
        if isinstance(self._solutions, (Labels, Values)):
            return self._solutions.combine(*self._weighted(X))
        Q, cases, similarities = self._search(X)
        require_memory(24 * cases.size * Q.shape[1], "The retrieved cases", "Pass X in slices.")
        queries, found = list(Q.T), self.problems(cases)
        # Categories come from X itself, because one that no case has is not in Q.
        for field, column in enumerate(split_columns(X, True) or ()):
            if field in self._schema.categories:
                values, keys = column.groups()
                present = [None if is_missing(value) else value for value in values]
                queries[field] = np.array([*present, None], object)[keys]
        adapt: Any = self._reuse
        return stacked([
            adapt(
                {name: values[i] for name, values in zip(found, queries, strict=True)},
                {name: values[i] for name, values in found.items()},
                self.solutions_[cases[i]],
                similarities[i],
            )
            for i in range(len(Q))
        ])  # fmt: skip

    @available_if(_votes)
    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the vote, of shape (m, n_classes)."""
        cases, parts = self._weighted(X)
        if not isinstance(self._solutions, Labels):
            raise ValueError("This CaseBase was not fitted with reuse='vote'. Fit it again.")
        return self._solutions.tally(cases, parts)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R² for a mean, or if a function's solutions are floats, and otherwise accuracy."""
        self._require_fitted()
        numeric = self.solutions_.dtype.kind == "f" and not isinstance(self._solutions, Labels)
        mixin: Any = Regressor if numeric else Classifier
        return mixin.score(self, X, y, sample_weight)

    def revise(self, cases: Data, y: Data) -> Self:
        """Correct the solutions of stored cases.

        Parameters
        ----------
        cases : array of shape (m,)
            Their numbers, as `retrieve` gives them.
        y : array of shape (m,) or (m, n_outputs)

        Returns
        -------
        self
        """
        cases = self._numbers(cases).ravel()
        return self._publish(self._solutions.with_new(y, cases))

    def retain(self, X: Data, y: Data) -> Self:
        """Store more cases, with the result of a fit on all, but without moving the old ones.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)
        y : array of shape (m,) or (m, n_outputs)
            Both may hold categories that are new. The cases are numbered from ``n_cases_`` on.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        rows, schema = as_fields(self._read_table(X)), self._schema
        if (unknown := np.isnan(rows).any(axis=0) & schema.is_categorical).any():
            found = learn_table(X, list(schema.categories))[0].categories
            schema = widened(schema, {field: found[field] for field in found if unknown[field]})
            rows = as_fields(schema.encode(X))
        solutions = self._solutions.with_new(y, np.arange(len(rows)) + self.n_cases_)
        self._store.extend(schema, rows)
        return self._publish(solutions)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_contents": self._store.contents()} if "_store" in vars(self) else state

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        (cases, spans, moments), width = self._contents, self.n_features_in_
        count, _ = check.array(np.float64, (len(self.solutions_), width), cases=cases)
        check.array(np.float64, (width,), "field_weights_", spans=spans)
        check.array(np.float64, (5, width), moments=moments)
        as_sum = self.field_weights_.min() >= 0 and abs(self.field_weights_.sum() - 1) < 1e-6
        check.that(count and as_sum, "it has no cases, or its fields' weights do not sum to 1")
        del self._contents
        cases = as_fields(cases)
        self._store = CaseStore(self._schema, cases, self.field_weights_, spans, moments)
        if "classes_" in vars(self):
            self._publish(Labels(self.solutions_, self.classes_))
        else:
            self._publish((Solutions if callable(self._reuse) else Values)(self.solutions_))
