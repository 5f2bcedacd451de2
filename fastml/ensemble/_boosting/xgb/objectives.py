"""XGBoost's objectives, as the engine's losses and the links from scores to predictions."""

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from fastml._core.inputs.arrays import Array
from fastml._core.rules import FRACTION
from fastml.ensemble._boosting.base import Rows, check_domain, means_from_logs
from fastml.ensemble._boosting.engine.objective import Objective
from fastml.ensemble._scores import chances


def _hinge(y: Array, scores: Array) -> tuple[Array, Array]:
    signs = 2.0 * y - 1
    inside = signs * scores < 1
    return -signs * inside, np.where(inside, 1, 1e-16)


def _squared_log(y: Array, scores: Array) -> tuple[Array, Array]:
    shifted = np.maximum(scores + 1, 1e-6)
    error = np.log(shifted) - np.log1p(y)
    return error / shifted, np.maximum((1 - error) / shifted**2, 1e-6)


def _same(scores: Array) -> Array:
    return scores


def _sigmoid(scores: Array) -> Array:
    return chances(scores.reshape(-1, 1))[:, 1].reshape(scores.shape)


class Kind(NamedTuple):
    loss: Any
    metric: str
    link: Callable[[Array], Array] = _same
    # From ``base_score`` to a score, unless it is one.
    unlink: Callable[[Array], Array] | None = None
    parameter: str | None = None


KINDS = {
    "reg:squarederror": Kind("squared_error", "rmse"),
    "reg:linear": Kind("squared_error", "rmse"),
    "reg:squaredlogerror": Kind(_squared_log, "rmsle"),
    "reg:absoluteerror": Kind("absolute_error", "mae"),
    "reg:quantileerror": Kind("quantile", "quantile", parameter="quantile_alpha"),
    "reg:pseudohubererror": Kind("pseudo_huber", "mphe", parameter="huber_slope"),
    "reg:logistic": Kind("logistic", "rmse", _sigmoid, logit),
    "reg:gamma": Kind("gamma", "gamma-deviance", means_from_logs, np.log),
    "reg:tweedie": Kind(
        "tweedie", "tweedie-nloglik", means_from_logs, np.log, "tweedie_variance_power"
    ),
    "count:poisson": Kind("poisson", "poisson-nloglik", means_from_logs, np.log),
    "binary:logistic": Kind("logistic", "logloss", _sigmoid, logit),
    "binary:logitraw": Kind("logistic", "logloss"),
    "binary:hinge": Kind(_hinge, "error", lambda scores: (scores > 0) * 1.0),
    "multi:softprob": Kind("softmax", "mlogloss", chances),
    "multi:softmax": Kind("softmax", "mlogloss", chances),
}


class Output(NamedTuple):
    """What one of a model's boosters is fitted to."""

    y: Array
    weights: Array | None
    objective: Objective

    def baseline(self) -> Array:
        # The loss has no gradient at a score of -1, so it starts from its own best constant.
        if self.objective.loss is _squared_log:
            return np.expm1([np.average(np.log1p(self.y), weights=self.weights)])
        return self.objective.baseline(self.y, self.weights)


def kind_of(name: str) -> Kind:
    if name not in KINDS:
        raise ValueError(
            f"fastml has no objective {name!r}. Give a function, or one of {', '.join(KINDS)}."
        )
    return KINDS[name]


def _custom(function: Any, rows: Rows, n_scores: int) -> Output:
    """A function that takes ``sample_weight`` applies the weights itself."""
    if rows.weights is not None and "sample_weight" in inspect.signature(function).parameters:
        loss = partial(function, sample_weight=rows.weights)
        return Output(rows.y, None, Objective(loss, n_scores))
    return Output(rows.y, rows.weights, Objective(function, n_scores))


def _quantiles(values: dict[str, Any], y: Array) -> list[float]:
    levels = np.ravel(values["quantile_alpha"]).tolist()
    if not (levels and all(map(FRACTION.accepts, levels))) or y.ndim > 1:
        raise ValueError(
            "reg:quantileerror needs a y of one column, and a quantile_alpha: one or more "
            "numbers between 0 and 1."
        )
    return levels


def outputs_of(kind: Kind, values: dict[str, Any], rows: Rows, n_classes: int) -> list[Output]:
    """A booster for each column of y or each quantile. All the classes of a softmax share one."""
    _, y, weights = rows
    if kind.loss == "softmax" and y.ndim > 1:
        raise ValueError("A softmax needs a y of one column. Use objective='binary:logistic'.")
    scales = kind.loss in ("logistic", "squared_error") and not callable(values["objective"])
    if values["scale_pos_weight"] != 1 and not scales and values["verbosity"]:
        message = "This objective does not use scale_pos_weight. Pass sample_weight to fit."
        warnings.warn(message, stacklevel=6)
    if callable(values["objective"]):
        n_scores = n_classes if kind.loss == "softmax" else y[0].size
        return [_custom(values["objective"], rows, n_scores)]
    if kind.loss == "softmax":
        return [Output(y, weights, Objective("softmax", n_classes, hessian_factor=2.0))]
    if kind.loss == "quantile":
        return [Output(y, weights, Objective("quantile", 1, q)) for q in _quantiles(values, y)]
    if kind.loss is _squared_log and y.min() <= -1:
        raise ValueError("reg:squaredlogerror requires y to be above -1.")
    objective = Objective(kind.loss)
    if kind.parameter:
        objective = replace(objective, parameter=float(values[kind.parameter]))
    if kind.loss == "tweedie" and objective.parameter == 1:
        objective = Objective("poisson")
    if kind.loss == "poisson":
        objective = replace(objective, hessian_factor=math.exp(values["max_delta_step"]))
    outputs = []
    for column in map(np.ascontiguousarray, y.reshape(len(y), -1).T):
        check_domain(kind.loss, column)
        scaled = weights
        if values["scale_pos_weight"] != 1 and scales:
            factors = np.where(column == 1, float(values["scale_pos_weight"]), 1)
            scaled = factors if weights is None else factors * weights
        outputs.append(Output(column, scaled, objective))
    return outputs


def baseline_of(kind: Kind, values: dict[str, Any], outputs: list[Output]) -> Array:
    given, width = values["base_score"], sum(each.objective.n_scores for each in outputs)
    if given is None and not callable(values["objective"]):
        return np.concatenate([each.baseline() for each in outputs])
    with np.errstate(all="ignore"):
        scores = (kind.unlink or _same)(
            np.array(0.5 if given is None else given, np.float64).ravel()
        )
    if len(scores) not in (1, width) or not np.isfinite(scores).all():
        raise ValueError(
            f"base_score={given!r} must be a value that the objective can predict, or {width} of "
            "them. Leave it out to have it estimated."
        )
    return np.resize(scores, width)
