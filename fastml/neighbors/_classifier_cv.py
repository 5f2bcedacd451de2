"""Choosing the number of neighbours by cross-validation."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing  # public, despite its name

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import CV, FUNCTION, NONE, Rule, instance, integer, list_of
from fastml._core.runtime.progress import Progress
from fastml.neighbors._classifier import KNeighborsClassifier

_DEFAULT_MOST = 30


class _FoldModel(KNeighborsClassifier):
    """Answers for the held-out rows, at any `n_neighbors`, from one search."""

    def hold_out(self, X: Data, most: int) -> None:
        self._held_out, self._found = X, super().kneighbors(X, most)

    def kneighbors(
        self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        if X is self._held_out and n_neighbors is None and return_distance:
            return tuple(found[:, : self.n_neighbors].copy() for found in self._found)
        return super().kneighbors(X, n_neighbors, return_distance)


def _accuracy(model: KNeighborsClassifier, X: Matrix, y: Array) -> float:
    return float((model.predict(X) == y).reshape(len(y), -1).all(axis=1).mean())


class KNeighborsClassifierCV(KNeighborsClassifier):
    """A `KNeighborsClassifier` that picks its number of neighbours by cross-validation.

    Each fold is searched once, for the largest candidate, and all are scored from that search.
    The scores are those of a grid search. Among equal scores the earliest candidate wins.

    Parameters
    ----------
    n_neighbors : sequence of int, or int, optional
        The candidates. An int n means 1 to n. By default 1 to 30, as far as the folds allow.
    cv : int, splitter or iterable of splits, default=5
        An int means that many stratified folds.
    scoring : str or function, optional
        As in scikit-learn. Accuracy by default.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The candidate with the best mean score, which predictions use.
    best_score_ : float
    cv_results_ : dict of ndarray
        "param_n_neighbors", "mean_test_score", "std_test_score" and "split<i>_test_score", each
        with an entry for each candidate.
    classes_, outputs_2d_, n_samples_fit_, n_features_in_, feature_names_in_
        As for `KNeighborsClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.neighbors import KNeighborsClassifierCV
    >>> model = KNeighborsClassifierCV([1, 7, 75]).fit(*load_iris(return_X_y=True))
    >>> model.n_neighbors_, round(model.best_score_, 2)
    (7, 0.98)
    """

    _rules: ClassVar[dict[str, Rule]] = KNeighborsClassifier._rules | {
        "n_neighbors": NONE | integer(1) | list_of(integer(1)),
        "cv": CV,
        "scoring": NONE | instance("a scorer's name", str) | FUNCTION,
    }

    def __init__(
        self,
        n_neighbors: Sequence[int] | Array | int | None = None,
        *,
        cv: Any = 5,
        scoring: str | Callable[..., float] | None = None,
        weights: str | Callable[[Array], Array] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.n_neighbors = n_neighbors
        self.cv = cv
        self.scoring = scoring

    @fitting
    def fit(self, X: Data, y: Data, groups: Data = None) -> Self:
        """Score the candidates, and keep all the rows for the best.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d), or (n, n) if precomputed
        y : array of shape (n,) or (n, n_outputs)
        groups : array of shape (n,), optional
            Passed to the splitter.

        Returns
        -------
        self
        """
        self._store_rows(X)
        y = self._store_labels(y)
        codes = self._codes.T if self.outputs_2d_ else self._codes[0]
        splitter = check_cv(self.cv, codes, classifier=True)
        rows = np.arange(len(y))
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, codes, groups)]
        if not splits:
            raise ValueError("cv gave no splits. If it is a generator, pass a list instead.")
        candidates = self._candidates(min(len(train) for train, _ in splits))
        # A scorer may read a frame's columns by name.
        keep_frame = callable(self.scoring) and hasattr(self, "feature_names_in_")
        source = X if keep_frame else self._fit_X
        scores = np.empty((len(splits), len(candidates)))
        with Progress(type(self).__name__, len(splits), "fold") as progress:
            for fold, (train, test) in enumerate(splits):
                labels = codes if self.scoring is None else y
                scores[fold] = self._score_fold(source, labels, train, test, candidates)
                progress.advance(1)
        means = scores.mean(axis=0)
        if np.isnan(means).all():
            raise ValueError(f"Every score is NaN: {self.scoring!r} is undefined on some fold.")
        best = np.nanargmax(means)
        self.n_neighbors_, self.best_score_ = int(candidates[best]), float(means[best])
        self.cv_results_ = {
            "param_n_neighbors": candidates,
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        }
        return self

    def _candidates(self, smallest_fold: int) -> Array:
        given = min(_DEFAULT_MOST, smallest_fold) if self.n_neighbors is None else self.n_neighbors
        if not 0 < np.max(given) <= smallest_fold:
            raise ValueError(
                f"n_neighbors goes up to {np.max(given)}, but a fold trains on only "
                f"{smallest_fold} rows. Use smaller candidates."
            )
        return np.arange(1, int(given) + 1) if np.ndim(given) == 0 else np.array(given)

    def _score_fold(
        self, X: Data, y: Array, train: Array, test: Array, candidates: Array
    ) -> list[float]:
        known, held_out = _safe_indexing(X, train), _safe_indexing(X, test)
        if self.metric == "precomputed":
            known, held_out = (_safe_indexing(part, train, axis=1) for part in (known, held_out))
        model = _FoldModel(
            weights=self.weights,
            metric=self.effective_metric_,
            p=None,
            metric_params=self.effective_metric_params_,
            n_jobs=self.n_jobs,
        )
        model.fit(known, y[train]).hold_out(held_out, candidates.max())
        scorer = _accuracy if self.scoring is None else check_scoring(model, self.scoring)
        truth, scores = y[test], []
        for model.n_neighbors in candidates.tolist():
            scores.append(scorer(model, held_out, truth))
        return scores

    def _default_k(self) -> Any:
        return self.n_neighbors_
