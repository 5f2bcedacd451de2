"""What to try next, in terms of the parameters that the model has."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

from fastml._core.inputs.arrays import Array
from fastml._core.predictions import is_network
from fastml.model_selection._display import show

# Parameters, each with whether raising it lets the model fit the training rows more closely.
_PENALTIES = {"alpha": False, "reg_lambda": False, "l2_regularization": False, "C": True}
_SIZES = {
    "degree": True,
    "max_depth": True,
    "max_leaf_nodes": True,
    "min_samples_leaf": False,
    "n_neighbors": False,
    "hidden_layer_sizes": True,
    "n_estimators": True,
    "max_iter": True,
}
# The least values, which there is no use in telling anyone to lower.
_FLOORS = dict.fromkeys(_SIZES, 1) | {"max_leaf_nodes": 2}


def _governs_fit(name: str, siblings: dict[str, Any]) -> bool:
    """Some names also belong to imputers, to solvers, and to kernels and losses not in use."""
    if name in ("alpha", "C") and siblings.keys() >= {"alpha", "C"}:
        # Each is the other's inverse, and only one may be set.
        return name == ("alpha" if siblings["alpha"] != 1 or siblings["C"] == "deprecated" else "C")
    if name == "degree":
        return siblings.get("kernel", "poly") == "poly"
    if name == "alpha":
        return "subsample" not in siblings
    if name in ("n_estimators", "max_iter"):  # a booster's rounds
        return "learning_rate" in siblings and (name != "max_iter" or "max_bins" in siblings)
    return "missing_values" not in siblings


def _changes(model: Any, parameters: dict[str, bool], closer: bool) -> str:
    """Such as "lower alpha (now 10) or raise degree (now 1)"."""
    known, changes = model.get_params(), []
    for full, value in known.items():
        name = full.rpartition("__")[2]
        if name not in parameters:
            continue
        step = known[full.removesuffix(f"__{name}")] if "__" in full else model
        if not _governs_fit(name, step.get_params(deep=False)):
            continue
        up = parameters[name] == closer
        if value is None:
            if not up and name == "max_depth":
                changes.append("set max_depth")
        elif up or not isinstance(value, Real) or float(value) > _FLOORS.get(name, 0):
            changes.append(f"{'raise' if up else 'lower'} {name} (now {show(value)})")
    return ", or ".join(changes)


def _against_bias(model: Any) -> Iterator[str]:
    yield "Add features: new columns, or powers and products of the present ones."
    if is_network(model):
        yield "Use a larger network: more units, or more layers."
        yield "Train for more epochs, at a rate from compare_learning_rates."
        yield "Regularise less: lower any L2 penalty or dropout."
        return
    sizes = _changes(model, _SIZES, closer=True)
    yield f"Use a more flexible model: {sizes or 'boosted trees, a kernel or a network'}."
    if penalties := _changes(model, _PENALTIES, closer=True):
        yield f"Regularise less: {penalties}."


def _against_variance(model: Any, validation_errors: Array) -> Iterator[str]:
    levelled = len(validation_errors) > 2 and validation_errors[-1] > 0.98 * validation_errors[-3]
    if not levelled:
        falling = ": the validation error is still falling" * (len(validation_errors) > 2)
        yield f"Get more training data{falling}."
    if is_network(model):
        yield "Regularise more: an L2 penalty, dropout, augmentation or early stopping."
    else:
        penalties, sizes = (_changes(model, names, closer=False) for names in (_PENALTIES, _SIZES))
        if penalties:
            yield f"Regularise more: {penalties}."
        if sizes:
            yield f"Use a simpler model: {sizes}."
        if not penalties and not any(name.endswith("n_estimators") for name in model.get_params()):
            yield "Regularise: use a model with a penalty, or one that averages many fits."
    yield "Use fewer features."
    if levelled:
        yield "Get more training data, though the latest rows did not lower the validation error."


def advise(model: Any, bias: float, variance: float, validation_errors: Array) -> tuple[str, ...]:
    """`bias` and `variance` are the gaps, or 0 for one that is not high."""
    if not bias and not variance:
        return (
            "See which rows go wrong, with error_analysis.",
            "If this is good enough, measure it once on the test rows.",
        )
    if not variance:
        return (*_against_bias(model), "More training data alone will not help.")
    if not bias:
        return tuple(_against_variance(model, validation_errors))
    # The usual cures for each make the other worse.
    first = "bias" if bias >= variance else "variance"
    cures = _against_bias(model) if first == "bias" else _against_variance(model, validation_errors)
    return (
        "Try better features, or another kind of model: this one fits noise and misses signal.",
        *cures,
        f"These cures are for the {first}, which is the larger gap. Diagnose again after each.",
    )
