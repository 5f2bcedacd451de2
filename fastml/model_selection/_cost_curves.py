"""Training a copy of a model at one learning rate, and reading its cost at each iteration."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastml._core import predictions
from fastml._core.inputs.arrays import Array
from fastml._core.inputs.categories import look_up
from fastml._core.inputs.rows import take
from fastml.model_selection import _models as models
from fastml.model_selection._measures import log_losses, squared_errors
from fastml.model_selection._rows import Labelled

# Libraries report divergence as a ValueError, which only its words tell from one for bad input.
_DIVERGED = re.compile("diverge|overflow|became NaN|non-finite parameter|weights are beyond")
_RATE_NAMES = ("learning_rate_init", "eta0", "learning_rate")

Trainer = Callable[[float], Iterator[float]]


def trainer(model: Any, data: Labelled, n_iter: int, params: Mapping[str, Any]) -> Trainer:
    """A function from a rate to its costs. Every rate gets the same start and order of rows."""
    if predictions.is_network(model):
        start = copy.deepcopy(model)
        start.predict(take(data.X, np.arange(1)))  # which makes the weights, if there are none yet
        start._generator = np.random.default_rng(0)
        return lambda rate: _network_costs(start, rate, data, n_iter, params)
    while isinstance(model, Pipeline):
        if len(model) > 1:
            data = Labelled(clone(model[:-1]).fit_transform(*data), data.y)
        model = model[-1]
    known = model.get_params()
    name = next((name for name in _RATE_NAMES if name in known), None)
    if name is None or known.get("solver") == "lbfgs":
        raise ValueError(
            f"{type(model).__name__} has no learning rate in use. Pass a model that is trained by "
            "gradient descent or boosting, such as GDRegressor or GDClassifier."
        )
    fixed: dict[str, Any] = {key: n_iter for key in ("max_iter", "n_estimators") if key in known}
    if known.get("random_state", 0) is None:
        fixed["random_state"] = 0
    if known.get("learning_rate") == "optimal":  # a schedule that has no use for eta0
        fixed["learning_rate"] = "constant"
    return lambda rate: _estimator_costs(
        clone(model).set_params(**fixed, **{name: rate}), data, n_iter, params
    )


def run(train: Trainer, rate: float) -> tuple[Array, bool]:
    """The finite costs, and whether training then blew up."""
    costs: list[float] = []
    try:
        for cost in train(rate):
            if not np.isfinite(cost):
                return np.array(costs), True
            costs.append(float(cost))
    except models.FIT_ERRORS as error:
        if not (isinstance(error, ArithmeticError) or _DIVERGED.search(str(error))):
            raise
        return np.array(costs), True
    return np.array(costs), False


def _network_costs(
    start: Any, rate: float, data: Labelled, n_iter: int, params: Mapping[str, Any]
) -> Iterator[float]:
    network = copy.deepcopy(start)
    network.optimizer._forget()
    network.optimizer.learning_rate = rate
    try:
        network.fit(*data, **{"verbose": 0, "epochs": n_iter, **params})
    except FloatingPointError:
        yield from network.history.history.get("loss", ())
        raise
    yield from network.history.history["loss"]


def _estimator_costs(
    model: Any, data: Labelled, n_iter: int, params: Mapping[str, Any]
) -> Iterator[float]:
    if "eval_set" in inspect.signature(model.fit).parameters:
        quiet = {"verbose": False} if "verbose" in inspect.signature(model.fit).parameters else {}
        model.fit(*data, **{**quiet, **params, "eval_set": [tuple(data)]})
        (log,) = model.evals_result_.values()
        yield from next(iter(log.values()))
        return
    y = predictions.read_targets(model, data.y)
    if hasattr(model, "eta0") and not type(model).__module__.startswith("fastml."):
        # scikit-learn's SGD keeps no costs, so it is taken an epoch at a time.
        classes = {"classes": np.unique(y)} if predictions.classifies(model) else {}
        for _ in range(n_iter):
            yield _present_cost(model.partial_fit(*data, **classes, **params), data, y)
        return
    try:
        model.fit(*data, **params)
    except ValueError as error:
        if hasattr(model, "_may_diverge") and _DIVERGED.search(str(error)):
            model._may_diverge = True
            yield from model.fit(*data, **params).cost_history_
        raise
    if hasattr(model, "cost_history_") or hasattr(model, "loss_curve_"):
        yield from model.cost_history_ if hasattr(model, "cost_history_") else model.loss_curve_
    elif hasattr(model, "staged_predict_proba"):
        for chances in model.staged_predict_proba(data.X):
            yield log_losses(y, (model.classes_, chances)).mean()
    elif hasattr(model, "staged_predict"):
        for predicted in model.staged_predict(data.X):
            yield squared_errors(y, predicted).mean()
    else:
        raise TypeError(
            f"{type(model).__name__} reports no costs: it has no cost_history_, loss_curve_ or "
            "staged_predict. Compare its rates with select_model."
        )


def _present_cost(model: Any, data: Labelled, y: Array) -> float:
    if not predictions.classifies(model):
        return squared_errors(y, model.predict(data.X)).mean()
    scores = model.decision_function(data.X).reshape(len(y), -1)
    # Each column tells one class from the rest. With two classes, it is the second.
    columns = np.arange(len(model.classes_))[-scores.shape[1] :]
    margins = np.where(look_up(y, model.classes_)[:, None] == columns, scores, -scores)
    costs = np.logaddexp(0, -margins) if model.loss == "log_loss" else np.maximum(1 - margins, 0)
    return costs.sum() / len(y)
