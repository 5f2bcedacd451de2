"""Logistic regression with its penalty chosen by cross-validation."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import (
    BOOLEAN,
    CV,
    FINITE_NOT_NEGATIVE,
    FUNCTION,
    NONE,
    POSITIVE,
    ZERO_TO_ONE,
    Rule,
    instance,
    integer,
    list_of,
    one_of,
)
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Iterations
from fastml.linear_model._logistic.base import (
    PENALTY,
    RATIO_OF_PENALTY,
    UNSET,
    LogisticModel,
    Solution,
    Training,
    inverse,
)
from fastml.linear_model._logistic.folds import Paths, fold_scorer, fold_weights


class LogisticRegressionCV(LogisticModel):
    """`LogisticRegression` with the C and L1 ratio that score best on held-out folds.

    Each fold goes through the Cs in order, and starts each fit from the one before.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The values to try, or how many to space evenly in logarithm from 1e-4 to 1e4.
    l1_ratios : list of float, optional
        The values to try. By default the penalty is L2.
    cv : int, splitter or iterable of (train, test) indices, optional
        By default, five stratified folds.
    penalty : "l2", "l1" or "elasticnet", optional
        "l2" and "l1" override `l1_ratios`.
    scoring : str or function, optional
        A scorer's name, or ``scoring(model, X, y)``. By default, accuracy. `score` uses it too.
    refit : bool, default=True
        Fit all rows with the settings of the best mean score. If False, average each fold's best
        weights and settings.
    use_legacy_attributes : bool, optional
        If False, the attributes are as below. Otherwise they are as in scikit-learn 1.9: `C_` and
        `l1_ratio_` are repeated for each row of `coef_`; `scores_` and `coefs_paths_` are dicts by
        class; `n_iter_` has a first axis of length 1; and the ratios' axis follows that of the Cs,
        or is left out if no ratios were given. By default it is True, unless `alphas` is given.
    alphas : int or list of float, optional
        In place of `Cs`, their inverses, as scikit-learn 1.10 takes them.
    fit_intercept, dual, solver, tol, max_iter, class_weight, n_jobs, verbose, intercept_scaling, \
random_state
        As for `LogisticRegression`. "balanced" class weights come from all the rows.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As for `LogisticRegression`.
    C_, alpha_, l1_ratio_ : float
    Cs_, alphas_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_ratios, n_Cs, len(coef_), n_weights)
        The last weight is the intercept, if there is one.
    cost_history_ : ndarray
        Of the final fit, and empty if there is none.

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegressionCV
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LogisticRegressionCV(Cs=[0.01, 10], use_legacy_attributes=False).fit(X, y)
    >>> model.C_, model.score(X, y)
    (10.0, 0.98)
    """

    _rules: ClassVar[dict[str, Rule]] = LogisticModel._rules | {
        "Cs": integer(1, 2**31) | list_of(POSITIVE) | UNSET,
        "cv": CV,
        "alphas": NONE | integer(1, 2**31) | list_of(FINITE_NOT_NEGATIVE),
        "l1_ratios": one_of("warn") | NONE | list_of(ZERO_TO_ONE),
        "penalty": PENALTY,
        "scoring": instance("a scorer's name", str) | FUNCTION | NONE,
        "refit": BOOLEAN,
        "use_legacy_attributes": BOOLEAN | one_of("warn") | UNSET,
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = "warn",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: str | Callable[..., float] | None = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
        use_legacy_attributes: bool | str = "warn",
        alphas: Any = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.alphas = alphas

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Score every setting on every fold, and keep the best.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Weighs the fits and the scores.
        **params
            For the splitter and the scorer, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        self
        """
        ratios, data = self._ratios(), self._read_training(X, y, sample_weight)
        for_splitter, for_scorer = self._route("fit", data.sample_weight, params)
        # The codes split as the labels do, but a user's own splitter may read the labels.
        labels = self.classes_.take(data.codes) if hasattr(self.cv, "split") else data.codes
        splitter = check_cv(self.cv, data.codes, classifier=True)
        if not (folds := list(splitter.split(data.X, labels, **for_splitter))):
            raise ValueError("cv gave no folds. A generator of folds can be used only once.")
        self.Cs_, self.alphas_ = self._strengths()
        whole = self._objective(data, data.weights)
        grid = (len(folds), len(ratios), len(self.Cs_))
        require_memory(16 * math.prod(grid + whole.shape), "coefs_paths_", "Try fewer settings.")
        paths = Paths.empty(grid, whole.shape[::-1])
        with self._solving(data, y, math.prod(grid) + self.refit) as hook:
            for fold, (train, test) in enumerate(folds):
                score = fold_scorer(self._scorer(), self.classes_, data, test, for_scorer)
                self._follow_paths(data, train, score, ratios, paths.of_fold(fold), hook)
            weights, r, c = paths.best(in_each_fold=not self.refit)
            ratio, C = float(ratios[r].mean()), float(self.Cs_[c].mean())
            self.alpha_ = float(self.alphas_[c].mean())
            theta = whole.from_model(weights[:, : whole.width], weights[:, -1])
            final = Solution(theta, [], True)
            if self.refit:
                whole.penalise(C, ratio)
                final = self._minimise(whole, theta, hook)
            self._keep(whole, final.theta, np.float64)
            self.cost_history_ = np.array(final.costs)
            self._publish(paths, ratios, ratio, C)
        if not (final.finished and paths.finished.all()):
            self._warn_unconverged()
        return self

    def _follow_paths(
        self, data: Training, train: Array, score: Any, ratios: Array, out: Paths, hook: Iterations
    ) -> None:
        objective = self._objective(data, fold_weights(data, train))
        for r, ratio in enumerate(ratios):
            theta = None
            for c, C in enumerate(self.Cs_):
                objective.penalise(C, ratio)
                theta, costs, out.finished[r, c] = self._minimise(objective, theta, hook)
                self._keep(objective, theta, np.float64)
                out.weights[r, c] = np.c_[self.coef_, self.intercept_][:, : len(theta)]
                out.scores[r, c] = score(self.coef_, self.intercept_, C, ratio)
                out.iterations[r, c] = len(costs)

    def _strengths(self) -> tuple[Array, Array]:
        """The Cs to try, and their inverses."""
        given = 10 if UNSET.accepts(self.Cs) else self.Cs
        if self.alphas is not None:
            if not (isinstance(given, Integral) and given == 10):
                raise ValueError("Set Cs or alphas, which are their inverses, but not both.")
            if not isinstance(given := self.alphas, Integral):
                return inverse(given), np.array(given, np.float64)
        Cs = np.logspace(-4, 4, int(given)) if isinstance(given, Integral) else np.array(given)
        return Cs, inverse(Cs)

    def _has_ratios(self) -> bool:
        return self.l1_ratios is not None and not isinstance(self.l1_ratios, str)

    def _ratios(self) -> Array:
        if self.penalty == "elasticnet" and not self._has_ratios():
            raise ValueError("penalty='elasticnet' needs l1_ratios, a list of numbers from 0 to 1.")
        fixed = RATIO_OF_PENALTY.get(self.penalty)
        ratios = np.array(self.l1_ratios if self._has_ratios() else [fixed or 0], np.float64)
        if fixed is not None and (ratios != fixed).any():
            warnings.warn(f"penalty={self.penalty!r} overrides l1_ratios.", stacklevel=5)
            ratios[:] = fixed
        return ratios

    def _publish(self, paths: Paths, ratios: Array, ratio: float, C: float) -> None:
        self.l1_ratios_ = ratios if self._has_ratios() else np.array([None])
        self.C_: Any = C
        self.l1_ratio_: Any = ratio
        self.coefs_paths_: Any = paths.weights
        self.scores_: Any = paths.scores
        self.n_iter_ = paths.iterations
        legacy = self.use_legacy_attributes
        if isinstance(legacy, str):
            legacy = legacy == "warn" and self.alphas is None
        if not legacy:
            return

        def by_C(values: Array) -> Array:
            return values.swapaxes(1, 2) if self._has_ratios() else values[:, 0]

        labels = self.classes_[-len(self.coef_) :]
        self.C_ = np.full(len(labels), C)
        self.l1_ratio_ = np.full(
            len(labels), ratio if self._has_ratios() or not self.refit else None
        )
        self.scores_ = {label: by_C(paths.scores).copy() for label in labels}
        self.coefs_paths_ = dict(zip(labels, np.moveaxis(by_C(paths.weights), -2, 0), strict=True))
        self.n_iter_ = by_C(paths.iterations)[None]

    def _scorer(self) -> Any:
        return "accuracy" if self.scoring in (None, "warn") else self.scoring

    def _route(self, method: str, sample_weight: Data, params: dict[str, Any]) -> tuple[dict, dict]:
        """The keyword arguments of the splitter and of the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"{method} takes {sorted(params)} only with metadata routing. Call "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            return {}, weights
        routed = process_routing(self, method, **weights, **params)
        return routed.splitter.split if method == "fit" else {}, routed.scorer.score

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` and `score` send their extra arguments: to the splitter and the scorer."""
        to_score = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=self)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(
                scorer=get_scorer(self._scorer()),
                method_mapping=to_score.add(caller="score", callee="score"),
            )
        )

    def score(self, X: Data, y: Data, sample_weight: Data = None, **score_params: Any) -> float:
        """The score that `scoring` names.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)
        y : array of shape (m,)
        sample_weight : array of shape (m,), optional
        **score_params
            For the scorer, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        float
        """
        _, for_scorer = self._route("score", sample_weight, score_params)
        if self._scorer() == "accuracy":
            return super().score(X, y, **for_scorer)
        return get_scorer(self._scorer())(self, X, y, **for_scorer)
