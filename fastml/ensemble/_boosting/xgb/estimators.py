"""XGBClassifier and XGBRegressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.targets import as_values, flatten_column
from fastml._core.scoring import Classifier, Regressor
from fastml.ensemble._boosting.xgb.base import XGBModel
from fastml.ensemble._boosting.xgb.objectives import KINDS, kind_of
from fastml.ensemble._scores import chances, flat, likeliest


class XGBRegressor(Regressor, XGBModel):
    """Histogram gradient boosting under the names and defaults of ``xgboost.XGBRegressor``.

    As there, None stands for a parameter's default. X may have missing values, and columns of
    categories or text. Each column of y has its own trees.

    Parameters
    ----------
    objective : str or function, default="reg:squarederror"
        Or "reg:absoluteerror", "reg:quantileerror", "reg:pseudohubererror", "reg:gamma",
        "reg:tweedie", "reg:squaredlogerror", "reg:logistic", "count:poisson", or a "binary:" one.
        A function ``objective(y, scores)`` returns all rows' gradients and Hessians.
    n_estimators : int, default=100
        The most rounds.
    learning_rate : float, default=0.3
    max_depth, max_leaves : int, default=6 and 0
        0 is no limit.
    grow_policy : "depthwise" or "lossguide", default="depthwise"
        Split the shallowest leaf next, or the one that gains most.
    max_bin : int, default=256
        At most 255 are used for a column's values.
    gamma : float, default=0
        What a split must gain.
    min_child_weight : float, default=1
        The least sum of Hessians in a leaf.
    max_delta_step : float, default=0
        The largest size of a leaf's value, before the learning rate. 0 is no limit.
    reg_alpha, reg_lambda : float, default=0 and 1
        The L1 and L2 penalties on a leaf's value.
    subsample, colsample_bytree, colsample_bylevel, colsample_bynode : float, default=1
        The shares of the rows, and of the columns that the step before leaves, that are drawn.
    scale_pos_weight : float, default=1
        Multiplies the weight of the rows whose target is 1.
    base_score : float or array, optional
        The prediction before any tree. By default, the best constant.
    monotone_constraints : tuple, dict or str, optional
        1, -1 or 0 for each column: the prediction must rise with it, must fall, or is free.
    interaction_constraints : list of lists of columns, or str, optional
        A branch splits on the columns of one group, or on one column that is in none.
    eval_metric : str, function or list of them, optional
        What is recorded for ``fit``'s `eval_set`. The last decides early stopping.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a new best.
    callbacks : list, optional
        Objects with the methods of ``xgboost.callback.TrainingCallback``.
    missing : float, default=nan
        A value that is missing, as NaN always is.
    feature_types : list of str, optional
        "c" marks a categorical column. By default, a frame's dtypes do.
    max_cat_to_onehot : int, default=4
        A column with fewer categories is split one against the rest.
    importance_type : str, default="gain"
        Or "weight", "cover", "total_gain" or "total_cover".
    random_state : int, default=0
    n_jobs : int, optional
    verbosity, validate_parameters
        If either is 0, an unknown keyword gives no warning.
    tree_method, device, enable_categorical
        Accepted for XGBoost's sake. Trees always grow on bins, on the CPU, and take categories.
    booster, sampling_method, num_parallel_tree, multi_strategy, max_cat_threshold, feature_weights
        Only XGBoost's defaults are accepted.
    **kwargs
        `quantile_alpha`, `huber_slope`, `tweedie_variance_power`, `num_class`,
        `disable_default_eval_metric`, and other names such as `eta` and `seed`.

    Attributes
    ----------
    best_iteration, best_score
        Only with early stopping.
    evals_result_ : dict
        Only after a fit with an `eval_set`.
    intercept_ : ndarray of shape (n_scores,)
    feature_importances_ : ndarray of shape (n_features_in_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only after a fit on a frame with text column names.

    Examples
    --------
    >>> from fastml.ensemble import XGBRegressor
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 8, 8]
    >>> model = XGBRegressor(early_stopping_rounds=2)
    >>> model = model.fit(X, y, eval_set=[([[3]], [6])], verbose=False)
    >>> model.best_iteration, model.predict([[3]]).round(2)
    (2, array([5.95]))
    """

    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Array, known: bool) -> Array:
        return as_values(flat(y) if y.ndim == 2 else y)

    def _objective_name(self, values: dict[str, Any]) -> str:
        name = values["objective"] if isinstance(values["objective"], str) else "reg:squarederror"
        if kind_of(name).loss == "softmax":
            raise ValueError(f"objective={name!r} needs classes. Use XGBClassifier.")
        return name

    def predict(
        self,
        X: Data,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: Sequence[int] | None = None,
    ) -> Array:
        """Each row's value.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (m, n_features_in_)
        output_margin : bool, default=False
            Return the raw scores, without the objective's exponential or sigmoid.
        validate_features : bool, default=True
            Check a frame's column names.
        base_margin : array of shape (m,) or (m, n_scores), optional
            Each row's starting scores, in place of `base_score`.
        iteration_range : (start, stop), optional
            The rounds to use. By default, all of them, or those up to `best_iteration`.

        Returns
        -------
        ndarray of shape (m,) or (m, n_outputs)
        """
        scores = self._scores(X, validate_features, base_margin, iteration_range)
        return flat(scores if output_margin else KINDS[self._objective].link(scores))


class XGBClassifier(Classifier, XGBModel):
    """Histogram gradient boosting under the names and defaults of ``xgboost.XGBClassifier``.

    Labels are any sortable values. A matrix of 0 and 1 gives each row several labels.

    Parameters
    ----------
    objective : str or function, default="binary:logistic"
        More than two classes always share a softmax. As in XGBoost, y decides `num_class`.
    **kwargs
        The parameters of `XGBRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes_,)
    n_classes_ : int
    best_iteration, best_score, evals_result_, intercept_, feature_importances_, n_features_in_, \
feature_names_in_
        As for `XGBRegressor`.

    Examples
    --------
    >>> from fastml.ensemble import XGBClassifier
    >>> X, y = [[0], [1], [2]] * 20, ["ash", "elm", "oak"] * 20
    >>> XGBClassifier(n_estimators=10).fit(X, y).predict([[2], [0]]).tolist()
    ['oak', 'ash']
    """

    def __init__(self, *, objective: Any = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _targets(self, y: Array, known: bool) -> Array:
        if (y := flatten_column(y)).ndim == 2 and not np.isin(y, (0, 1)).all():
            raise ValueError("A y of several columns must hold only 0 and 1.")
        codes = self._match_classes(y.ravel()) if known else self._learn_classes(y.ravel())
        self.n_classes_ = len(self.classes_)
        return codes.reshape(y.shape)

    def _objective_name(self, values: dict[str, Any]) -> str:
        name = values["objective"] if isinstance(values["objective"], str) else "binary:logistic"
        softmax = kind_of(name).loss == "softmax"
        return name if softmax or self.n_classes_ == 2 else "multi:softprob"

    def _probabilities(self, scores: Array) -> Array:
        kind = KINDS[self._objective]
        if kind.loss == "softmax" or (kind.loss == "logistic" and scores.shape[1] == 1):
            return chances(scores)
        positive = (KINDS["binary:logistic"] if kind.loss == "logistic" else kind).link(scores)
        return positive if scores.shape[1] > 1 else np.hstack([1 - positive, positive])

    def predict(
        self,
        X: Data,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: Sequence[int] | None = None,
    ) -> Array:
        """Each row's likeliest class. The parameters are those of `XGBRegressor.predict`."""
        scores = self._scores(X, validate_features, base_margin, iteration_range)
        if output_margin:
            return flat(scores)
        kind = KINDS[self._objective]
        if kind.loss == "softmax" or (kind.loss == "logistic" and scores.shape[1] == 1):
            return likeliest(self.classes_, scores)
        positive = scores > 0 if kind.loss == "logistic" else kind.link(scores) > 0.5
        return self.classes_.take(flat(positive))

    def predict_proba(
        self,
        X: Data,
        validate_features: bool = True,
        base_margin: Data = None,
        iteration_range: Sequence[int] | None = None,
    ) -> Array:
        """Each class's, or label's, probability, with the parameters of `XGBRegressor.predict`."""
        return self._probabilities(self._scores(X, validate_features, base_margin, iteration_range))
