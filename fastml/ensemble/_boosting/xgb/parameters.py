"""XGBoost's parameters: their rules, defaults and other names, and the engine's settings."""

import json
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastml._core.rules import (
    ARRAY,
    BOOLEAN,
    FINITE_NOT_NEGATIVE,
    FINITE_POSITIVE,
    FRACTION,
    FUNCTION,
    NONE,
    NUMBERS,
    SHARE,
    Rule,
    instance,
    integer,
    one_of,
)
from fastml.ensemble._boosting.engine.settings import Settings

_TEXT, _WHOLE = instance("a string", str), instance("an integer", Integral)
_NUMBER, _SWITCH = instance("a number", Real), BOOLEAN | integer(0)
_DEVICE = Rule(
    "a device, such as 'cpu' or 'cuda:0'",
    lambda value: isinstance(value, str) and value.startswith(("cpu", "cuda", "gpu", "sycl")),
)
_CALLBACKS = Rule(
    "a list of XGBoost's training callbacks",
    lambda value: ARRAY.accepts(value) and all(hasattr(each, "before_training") for each in value),
)
# XGBoost splits only where the gain is above this.
_LEAST_GAIN = 1e-6


def _only(value: Any, lacking: str) -> Rule:
    return Rule(
        f"{value!r}, because fastml has no {lacking}",
        lambda given: np.ndim(given) == 0 and given == value,
    )


# Each parameter's rule, and the value for which None stands.
_NAMED: dict[str, tuple[Rule, Any]] = {
    "objective": (_TEXT | FUNCTION, None),
    "max_depth": (integer(0), 6),
    "max_leaves": (integer(0), 0),
    "max_bin": (integer(2), 256),
    "grow_policy": (one_of("depthwise", "lossguide"), "depthwise"),
    "learning_rate": (FINITE_NOT_NEGATIVE, 0.3),
    "n_estimators": (integer(1), 100),
    "verbosity": (integer(0), 1),
    "booster": (_only("gbtree", "linear or dropout booster"), None),
    "tree_method": (one_of("auto", "hist", "approx", "exact", "gpu_hist"), None),
    "n_jobs": (_WHOLE, 0),
    "gamma": (FINITE_NOT_NEGATIVE, 0),
    "min_child_weight": (FINITE_NOT_NEGATIVE, 1),
    "max_delta_step": (FINITE_NOT_NEGATIVE, None),
    "subsample": (SHARE, 1),
    "sampling_method": (_only("uniform", "sampling by gradient"), None),
    "colsample_bytree": (SHARE, 1),
    "colsample_bylevel": (SHARE, 1),
    "colsample_bynode": (SHARE, 1),
    "reg_alpha": (FINITE_NOT_NEGATIVE, 0),
    "reg_lambda": (FINITE_NOT_NEGATIVE, 1),
    "scale_pos_weight": (FINITE_POSITIVE, 1),
    "base_score": (_NUMBER | NUMBERS, None),
    "random_state": (
        _WHOLE | instance("a generator", np.random.RandomState, np.random.Generator),
        0,
    ),
    "missing": (_NUMBER, np.nan),
    "num_parallel_tree": (_only(1, "boosted forests"), None),
    "monotone_constraints": (_TEXT | ARRAY, None),
    "interaction_constraints": (_TEXT | ARRAY, None),
    "importance_type": (one_of("gain", "weight", "cover", "total_gain", "total_cover"), "gain"),
    "device": (_DEVICE, None),
    "validate_parameters": (_SWITCH, True),
    "enable_categorical": (_SWITCH, False),
    "feature_types": (ARRAY, None),
    "feature_weights": (
        Rule("unset: fastml draws columns evenly", NONE.accepts),
        None,
    ),
    "max_cat_to_onehot": (integer(1), 4),
    "max_cat_threshold": (_only(64, "limit on the categories that a split separates"), None),
    "multi_strategy": (_only("one_output_per_tree", "trees with vectors in their leaves"), None),
    "eval_metric": (_TEXT | FUNCTION | ARRAY, None),
    "early_stopping_rounds": (integer(0), 0),
    "callbacks": (_CALLBACKS, ()),
}
# Those that XGBoost takes as further keywords.
_FURTHER: dict[str, tuple[Rule, Any]] = {
    "num_class": (integer(0), None),
    "huber_slope": (FINITE_POSITIVE, 1.0),
    "quantile_alpha": (FRACTION | ARRAY, None),
    "tweedie_variance_power": (
        Rule("a number from 1 to below 2", lambda v: FINITE_POSITIVE.accepts(v) and 1 <= v < 2),
        1.5,
    ),
    "disable_default_eval_metric": (_SWITCH, False),
}
_ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "alpha": "reg_alpha",
    "lambda": "reg_lambda",
    "seed": "random_state",
    "nthread": "n_jobs",
}
_OF_NO_EFFECT = ("use_label_encoder", "silent", "predictor", "gpu_id")

RULES = {name: NONE | rule for name, (rule, _) in _NAMED.items()}


def resolve(given: dict[str, Any], owner: str) -> dict[str, Any]:
    """Every parameter's value under its main name, with defaults in place of None."""
    table = _NAMED | _FURTHER
    values = {name: default for name, (_, default) in table.items()}
    unused = []
    # An alias comes first, so that the main name wins.
    for key in sorted(given, key=lambda key: key not in _ALIASES):
        if (name := _ALIASES.get(key, key)) not in table:
            unused += [] if key in _OF_NO_EFFECT else [key]
        elif given[key] is not None:
            table[name][0].check(given[key], key, owner)
            values[name] = given[key]
    if unused and values["verbosity"] and values["validate_parameters"]:
        warnings.warn(f"{owner} does not use {unused}. Check the spelling.", stacklevel=5)
    if values["max_delta_step"] is None:
        values["max_delta_step"] = 0.7 if values["objective"] == "count:poisson" else 0
    seed = values["random_state"]
    values["random_state"] = int(seed if isinstance(seed, Integral) else seed.choice(2**31)) % 2**63
    return values


def _parsed(value: Any, name: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(f"[{value.strip('() ,')}]" if "[" not in value else value)
    except ValueError:
        raise ValueError(f"Cannot read {name}={value!r}. Give a list.") from None


def settings_of(model: Any, values: dict[str, Any], n_rows: int) -> Settings:
    monotonic, groups = (
        _parsed(values[name], name) for name in ("monotone_constraints", "interaction_constraints")
    )
    if monotonic is not None and not isinstance(monotonic, Mapping):
        monotonic = [*monotonic, *[0] * (model.n_features_in_ - len(monotonic))]
    interactions = None
    if groups is not None and len(groups):
        interactions, others = model._groups(groups, "interaction_constraints")
        interactions += [{column} for column in sorted(others)]
    return Settings(
        learning_rate=float(values["learning_rate"]),
        max_leaves=int(values["max_leaves"]) or None,
        max_depth=int(values["max_depth"]) or None,
        depthwise=values["grow_policy"] == "depthwise",
        min_samples_leaf=1,
        linear_merit=False,
        min_child_weight=float(values["min_child_weight"]),
        min_gain=max(float(values["gamma"]), _LEAST_GAIN),
        l1=float(values["reg_alpha"]),
        l2=float(values["reg_lambda"]),
        max_step=float(values["max_delta_step"]) or None,
        subsample=float(values["subsample"]),
        colsample_bytree=float(values["colsample_bytree"]),
        colsample_bylevel=float(values["colsample_bylevel"]),
        colsample_bynode=float(values["colsample_bynode"]),
        monotonic=model._directions(monotonic, "monotone_constraints"),
        interactions=interactions,
        # Rare categories overfit, but in a small table every category is rare.
        category_smoothing=min(Settings.category_smoothing, n_rows / 1000),
        one_hot_below=int(values["max_cat_to_onehot"]),
    )
