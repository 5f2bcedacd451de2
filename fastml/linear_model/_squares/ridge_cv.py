"""Ridge regression that chooses its own penalty."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix, as_matrix, take_rows
from fastml._core.rules import (
    ARRAY,
    BOOLEAN,
    CV,
    FINITE_NOT_NEGATIVE,
    FUNCTION,
    NONE,
    Rule,
    one_of,
)
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import serial_blas
from fastml.linear_model._squares.leave_one_out import left_out_residuals
from fastml.linear_model._squares.problem import Squares
from fastml.linear_model._squares.regression import Ridge, SquaresModel, as_penalties, read_squares
from fastml.linear_model._squares.solvers import solve

_SPARSE_TOL = 1e-6
_SCORER_NAME = Rule(
    "the name of a scikit-learn scorer",
    lambda value: isinstance(value, str) and value in get_scorer_names(),
)


class _Predictions(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made, by passing them as X."""

    def predict(self, X: Array) -> Array:
        return X


def _score(scorer: Any, model: Any, X: Matrix, y: Array, extras: dict[str, Any]) -> float:
    try:
        return scorer(model, X, y, **extras)
    except TypeError as error:
        if "unexpected keyword argument 'sample_weight'" not in str(error):
            raise
    warnings.warn("The scorer takes no sample_weight, so its scores are unweighted.", stacklevel=2)
    return scorer(model, X, y, **{key: extras[key] for key in extras.keys() - {"sample_weight"}})


class RidgeCV(SquaresModel):
    """`Ridge`, with the penalty that does best in cross-validation.

    By default each row is left out in turn, in closed form, at about the cost of one fit.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. Zero is allowed only with `cv`. The first of the best is kept.
    fit_intercept : bool, default=True
    scoring : str or function, optional
        A scikit-learn scorer. The default is the negative mean of the weighted squared errors for
        leave-one-out, and R² with `cv`.
    cv : int, splitter or iterable of splits, optional
    gcv_mode : "auto", "svd" or "eigen", optional
        All name the same result, and fastml picks its method from the data.
    store_cv_results : bool, default=False
        Keep ``cv_results_``. Only without `cv`.
    alpha_per_target : bool, default=False
        Choose a penalty for each output. Only without `cv`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,) or (n_outputs, n_features_in_)
    intercept_ : float or ndarray of shape (n_outputs,)
    alpha_, best_score_ : float or ndarray of shape (n_outputs,)
    cv_results_ : ndarray of shape (n, n_alphas) or (n, n_outputs, n_alphas)
        Each row's weighted squared error when it is left out, or with `scoring` its prediction.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.linear_model import RidgeCV
    >>> RidgeCV([0.1, 10]).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
    0.1
    """

    _rules: ClassVar[dict[str, Rule]] = SquaresModel._rules | {
        "alphas": ARRAY | FINITE_NOT_NEGATIVE,
        "scoring": NONE | FUNCTION | _SCORER_NAME,
        "cv": CV,
        "gcv_mode": NONE | one_of("auto", "svd", "eigen"),
        "store_cv_results": BOOLEAN,
        "alpha_per_target": BOOLEAN,
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty, and find the coefficients on all rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional
        **params
            For the splitter and the scorer, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        self
        """
        alphas = as_penalties(self.alphas, "alphas")
        if self.cv is None and not alphas.all():
            raise ValueError("Leave-one-out needs alphas above 0. Drop the zero, or pass cv=5.")
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"{name}=True needs leave-one-out validation. Pass cv=None.")
        given = X, y
        data, y = self._read_training(X, y, sample_weight)
        for_splitter, for_scorer = self._route(data.weights, params)
        with serial_blas():
            if self.cv is None:
                scores = self._score_left_out(data, y, alphas, for_scorer)
            else:
                X = data.X if data.dense else as_matrix(X)
                scores = self._score_folds(
                    given, X, y, data.weights, alphas, for_splitter, for_scorer
                )
            # If no penalty could be scored, as by R² on folds of one row, the first is kept.
            best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
            chosen = np.broadcast_to(alphas[best], data.Y.shape[1])
            self._keep(data, solve(data, chosen, _SPARSE_TOL).coef, y)
        self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
        self.best_score_ = np.fmax.reduce(scores, axis=0)
        return self

    def _score_left_out(
        self, data: Squares, y: Array, alphas: Array, for_scorer: dict[str, Any]
    ) -> Array:
        """A score for each penalty, or a row of them if each output chooses its own."""
        results = left_out_residuals(data, alphas)
        apart = self.alpha_per_target and data.Y.shape[1] > 1
        if self.scoring is None:
            np.square(results, out=results)
            if data.weights is not None:
                results *= data.weights
            scores = -results.mean(axis=2 if apart else (1, 2))
        else:
            np.subtract(data.Y.T, results, out=results)
            scorer = self._scorer()

            def score(predictions: Array, truth: Array) -> float:
                return _score(scorer, _Predictions(), predictions, truth, for_scorer)

            scores = np.array(
                [list(map(score, each, data.Y.T)) for each in results]
                if apart
                else [score(each.T.reshape(y.shape), data.Y.reshape(y.shape)) for each in results]
            )
        if self.store_cv_results:
            self.cv_results_ = np.ascontiguousarray(results.T, data.dtype).reshape(*y.shape, -1)
        return scores

    def _score_folds(
        self,
        given: tuple[Data, Data],
        X: Matrix,
        y: Array,
        weights: Array | None,
        alphas: Array,
        for_splitter: dict[str, Any],
        for_scorer: dict[str, Any],
    ) -> Array:
        """The mean score of each penalty. Those of one fold share its products.

        The user's own splitter and scorer see frames as they were `given`, with their labels.
        """
        framed = hasattr(given[0], "columns")
        splits = list(check_cv(self.cv).split(*(given if framed else (X, y)), **for_splitter))
        if not splits:
            raise ValueError("cv gave no splits. An iterator is used up by one fit: pass a list.")
        scorer, scores = self._scorer(), np.empty((len(splits), len(alphas)))
        with Progress("RidgeCV", scores.size, "fit") as progress:
            for fold, split in enumerate(splits):
                train, test = (np.arange(len(y))[rows] for rows in split)
                part = None if weights is None else weights[train]
                data = read_squares(take_rows(X, train), y[train], part, self.fit_intercept)
                model = Ridge(fit_intercept=self.fit_intercept)
                if framed and callable(self.scoring):
                    held_out = [_safe_indexing(each, test) for each in given]
                else:
                    held_out = [take_rows(X, test), y[test]]
                model._start_fit(held_out[0])
                extras = {
                    name: np.asarray(value)[test] if np.shape(value)[:1] == y.shape[:1] else value
                    for name, value in for_scorer.items()
                }
                for column, alpha in enumerate(alphas):
                    model.alpha = alpha
                    coef = solve(data, np.full(data.Y.shape[1], alpha), _SPARSE_TOL).coef
                    model._keep(data, coef, y)
                    scores[fold, column] = _score(scorer, model, held_out[0], held_out[1], extras)
                    progress.advance(1)
        return scores.mean(axis=0)

    def _scorer(self) -> Any:
        if self.scoring is None and get_config()["enable_metadata_routing"]:
            return check_scoring(Ridge().set_score_request(sample_weight=True))
        return check_scoring(Ridge(), self.scoring)

    def _route(
        self, weights: Array | None, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords for the splitter, and those for the scorer."""
        weighted = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params, **weighted)
            return routed.splitter.split, routed.scorer.score
        if params:
            raise ValueError(
                f"Passing {', '.join(params)} to fit needs "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return {}, weighted

    def get_metadata_routing(self) -> MetadataRouter:
        """Where ``fit`` sends its keywords, when scikit-learn's metadata routing is enabled."""
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(
            scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score")
        )
        return router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
