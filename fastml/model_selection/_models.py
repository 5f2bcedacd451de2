"""Fitting copies of a model, be it an estimator, a pipeline or a network."""

import copy
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from fastml._core.predictions import is_network
from fastml._core.rules import NONE, instance
from fastml.model_selection._rows import Labelled

FIT_PARAMS = NONE | instance("a dict", Mapping)
# What a fit raises when its data or parameters do not suit it.
FIT_ERRORS = (ValueError, ArithmeticError)


def is_trained_network(model: Any) -> bool:
    """Such a model cannot be fitted afresh, because its first weights are gone."""
    return is_network(model) and bool(hasattr(model, "history") or model.optimizer.iterations)


def winner(model: Any) -> Any:
    """What a fitted search chose. The search's own parameters are those from before it ran."""
    return getattr(model, "best_estimator_", model)


def fit_copy(model: Any, train: Labelled, fit_params: Mapping[str, Any]) -> Any:
    """A copy that has learnt from `train` alone. A trained network is returned as it stands."""
    if not is_network(model):
        fitted = clone(model)
        fitted.fit(*train, **fit_params)
        return fitted
    if is_trained_network(model):
        return model
    fitted = copy.deepcopy(model)
    fitted.fit(*train, **{"verbose": 0, **fit_params})
    return fitted


def check_fit_params(model: Any, fit_params: Mapping[str, Any]) -> None:
    if is_trained_network(model):
        if fit_params:
            raise ValueError(
                "This network is already trained, so it is judged as it stands. Leave out "
                "fit_params, or pass a newly built network."
            )
    elif is_network(model) and "epochs" not in fit_params:
        raise ValueError("Say how long to train the network, as in fit_params={'epochs': 50}.")


def parameters_named(model: Any, name: str) -> list[str]:
    """The full names, such as "ridge__alpha", for which `name` may stand."""
    known = model.get_params() if hasattr(model, "get_params") else {}
    return [name] if name in known else [full for full in known if full.endswith(f"__{name}")]
