"""scikit-learn's Pipeline, ColumnTransformer and SimpleImputer, by their public attributes.

The last two also have private fitted attributes, which change between releases. So each is first
fitted to a row or two of made-up data, which has the installed scikit-learn set those its own
way. Then it is given the saved parameters and public attributes.
"""

import inspect
from typing import Any

import numpy as np

from fastml._core.checks import ANY, SOME, Check

State = dict[str, Any]
_FITTED = (
    *("n_features_in_", "feature_names_in_", "statistics_"),
    *("transformers_", "sparse_output_", "output_indices_"),
)


def without_cache(parameters: State) -> State:
    return parameters | {"memory": None} if "memory" in parameters else parameters


def refuse_cache(check: Check, parameters: State) -> None:
    """A file must not choose a folder whose pickles a later fit would read."""
    check.that(parameters.get("memory") is None, "it names a cache")


def estimator_state(model: Any) -> State:
    known, parameters = vars(model), without_cache(model.get_params(deep=False))
    if parameters.get("transform_input") == ("X_val",):
        # This is scikit-learn 1.10's default, with which 1.9 refuses to fit.
        del parameters["transform_input"]
    return {
        "parameters": parameters,
        "fitted": {name: known[name] for name in _FITTED if name in known},
        # set_output has no public getter.
        "output": known.get("_sklearn_output_config", {}).get("transform"),
    }


def _check_steps(check: Check, steps: list[Any], method: str) -> None:
    for step in steps:
        is_step = step is None or isinstance(step, str) or hasattr(step, method)
        check.that(is_step, f"it has a step that cannot {method}")


def _finish(model: Any, state: State) -> Any:
    if (names := state["fitted"].get("feature_names_in_")) is not None:
        Check(model).array(np.generic, (state["fitted"]["n_features_in_"],), feature_names=names)
    if state["output"] is not None:
        # Before the steps are in place, since it would reach them, and they have their own.
        model.set_output(transform=state["output"])
    vars(model).update(_parameters(type(model), state))
    vars(model).update({name: state["fitted"][name] for name in _FITTED if name in state["fitted"]})
    return model


def _parameters(cls: type, state: State) -> State:
    """Those that this scikit-learn has. One that it has added keeps its default."""
    taken = inspect.signature(cls).parameters
    return {name: value for name, value in state["parameters"].items() if name in taken}


def build_estimator(cls: type, state: State) -> Any:
    parameters = _parameters(cls, state)
    model = cls(**parameters)
    refuse_cache(Check(model), parameters)
    return _finish(model, state)


def build_pipeline(cls: type, state: State) -> Any:
    model = build_estimator(cls, state)
    *steps, last = (step for _, step in model.steps)
    _check_steps(Check(model), steps, "transform")
    _check_steps(Check(model), [last], "fit")
    return model


def _plain_columns(transformers: Any) -> list[Any]:
    """With a list for a pandas Index or Series."""
    return [
        (name, step, list(columns) if hasattr(columns, "to_numpy") else columns)
        for name, step, columns in transformers
    ]


def _positions(columns: Any, names: list[str], width: int) -> Any:
    def place(column: Any, past: int = 0) -> Any:
        return names.index(column) + past if isinstance(column, str) else column

    if isinstance(columns, slice):
        return np.arange(width)[place(columns.start) : place(columns.stop, 1) : columns.step]
    chosen = [place(column) for column in np.ravel(columns).tolist()]
    return np.arange(width)[chosen]


def columns_state(model: Any) -> State:
    state = estimator_state(model)
    state["parameters"]["transformers"] = _plain_columns(model.transformers)
    if fitted := state["fitted"]:
        fitted["transformers_"] = steps = _plain_columns(model.transformers_)
        names, width = list(fitted.get("feature_names_in_", ())), model.n_features_in_
        state["positions"] = {name: _positions(each, names, width) for name, _, each in steps}
    return state


def build_columns(cls: type, state: State) -> Any:
    model = cls([])
    if state["fitted"]:
        check, width, positions = (
            Check(model),
            state["fitted"]["n_features_in_"],
            state["positions"],
        )
        _check_steps(check, [step for _, step, _ in state["fitted"]["transformers_"]], "transform")
        # Each column goes to a transformer or to the remainder.
        check.count(1, sum(map(len, positions.values())), n_features_in_=width)
        for each in positions.values():
            check.indices(width, (ANY,), positions=each)
        for name, step, _ in state["fitted"]["transformers_"]:
            # "passthrough" is held as a FunctionTransformer with no function.
            if getattr(step, "func", step) is None and (count := len(positions[name])):
                check.count(count, count, passed_through=getattr(step, "n_features_in_", 0))
        steps = [(name, "drop", each) for name, each in positions.items() if name != "remainder"]
        model = cls(steps).set_output(transform="default").fit(np.zeros((1, width)))
        vars(model).pop("_sklearn_output_config", None)
    return _finish(model, state)


def imputer_state(model: Any) -> State:
    state = estimator_state(model)
    if state["fitted"]:
        # Statistics are cast to the dtype of the fit's X, which no public attribute gives.
        state["dtype"] = getattr(model, "_fill_dtype", model.statistics_.dtype)
        state["indicated"] = None if model.indicator_ is None else model.indicator_.features_
    return state


def build_imputer(cls: type, state: State) -> Any:
    model = cls()
    if fitted := state["fitted"]:
        check, dtype, indicated = Check(model), state["dtype"], state["indicated"]
        (width,) = check.array(np.generic, (SOME,), statistics_=fitted["statistics_"])
        check.count(width, width, n_features_in_=fitted["n_features_in_"])
        check.that(dtype.kind in "fiuO", f"its dtype is {dtype}")
        rows = np.ones((2, width), dtype)
        if indicated is not None:
            check.indices(width, (ANY,), indicated=indicated)
            rows[1, indicated] = 0
        model.set_params(missing_values=0, strategy="constant", fill_value=rows[0, 0])
        model.set_params(add_indicator=indicated is not None).fit(rows)
        if indicated is not None:
            model.indicator_.set_params(missing_values=state["parameters"]["missing_values"])
    return _finish(model, state)
