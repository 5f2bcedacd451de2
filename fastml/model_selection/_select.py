"""Choosing among models on the validation rows."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from fastml._core import predictions, rules
from fastml._core.inputs.arrays import Data
from fastml._core.runtime.progress import Progress
from fastml.model_selection import _models as models
from fastml.model_selection._display import show
from fastml.model_selection._measures import METRIC, Measure, choose_measure
from fastml.model_selection._results import Selection
from fastml.model_selection._rows import Labelled, read_pairs

_RULES = {
    "grid": rules.NONE | rules.instance("a dict from parameter to values", Mapping),
    "metric": METRIC,
    "fit_params": models.FIT_PARAMS,
    "n_jobs": rules.N_JOBS,
}


def select_model(
    model: Any,
    train: tuple[Data, Data],
    validation: tuple[Data, Data],
    test: tuple[Data, Data] | None = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    metric: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Selection:
    """Fit each candidate to `train`, choose by `validation`, and report on `test` for the winner.

    The winner's validation error flatters it, since it was chosen for that. Its test error does
    not. Of candidates that tie, the first wins, so put the simpler ones first.

    Parameters
    ----------
    model : a model, or a list or dict of models
        Classifiers, regressors, pipelines or compiled networks. They are left unchanged: copies
        are fitted. A network that is already trained is judged as it stands.
    train, validation : (X, y)
    test : (X, y), optional
    grid : dict, optional
        From parameter to values, of which every combination is tried. In a pipeline "degree" will
        do for "polynomialfeatures__degree", if only one step has it.
    metric : str or function, optional
        As for `diagnose`.
    fit_params : dict, optional
        Passed to every ``fit``.
    n_jobs : int, optional
        How many fits joblib runs at once.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.model_selection import select_model
    >>> from fastml.preprocessing import PolynomialFeatures
    >>> X = np.linspace(-1, 1, 30)[:, None]
    >>> train, validation, test = ((X[i::3], X[i::3, 0] ** 3) for i in range(3))
    >>> model = make_pipeline(PolynomialFeatures(), LinearRegression())
    >>> select_model(model, train, validation, test, grid={"degree": [1, 2, 3]}).best
    3
    """
    rules.check_parameters("select_model", locals(), _RULES)
    last = {} if test is None else {"test": test}
    fit, held, *tests = read_pairs(train=train, validation=validation, **last)
    parameter, labels, candidates = _candidates(model, grid or {})
    if len({predictions.classifies(candidate) for candidate in candidates}) > 1:
        raise ValueError("The candidates mix classifiers and regressors. Pass one kind.")
    measure, params = choose_measure(metric, candidates[0]), fit_params or {}
    for candidate in candidates:
        models.check_fit_params(candidate, params)

    errors, failures = np.full((2, len(candidates)), np.nan), {}
    best, winner = 0, None
    trials = Parallel(n_jobs, return_as="generator")(
        delayed(_try)(candidate, fit, held, measure, params) for candidate in candidates
    )
    with Progress("select_model", len(candidates), "fit") as progress:
        for place, trial in enumerate(trials):
            if isinstance(trial, Exception):
                failures[place] = trial
            else:
                errors[:, place] = trial[1:]
                if winner is None or errors[1, place] < errors[1, best]:
                    best, winner = place, trial[0]
            progress.advance(1)
    if winner is None:
        failures[0].add_note("Every candidate failed. This was the first one's error.")
        raise failures[0]

    notes = [f"{show(labels[place])} failed: {error}" for place, error in failures.items()]
    if _is_open_end(labels[best], labels):
        notes.append(f"The best {parameter} is at an end of the range. Try values beyond it.")
    return Selection(
        parameter=parameter,
        candidates=tuple(labels),
        metric=measure.name,
        train_errors=errors[0],
        validation_errors=errors[1],
        best_index=best,
        best_model=winner,
        test_error=float(measure.of(winner, tests[0]).mean()) if tests else None,
        notes=tuple(notes),
    )


def _is_open_end(value: Any, tried: list[Any]) -> bool:
    if len(tried) < 3 or not all(isinstance(each, Real) for each in tried):
        return False
    # Below 0, below a count of 1, and above infinity, there is nothing to try.
    floor = 1 if all(map(rules.integer(1).accepts, tried)) else 0
    return np.inf != value == max(tried) or floor != value == min(tried)


def _try(
    model: Any, train: Labelled, validation: Labelled, measure: Measure, params: Mapping[str, Any]
) -> tuple[Any, float, float] | Exception:
    try:
        fitted = models.fit_copy(model, train, params)
        return fitted, measure.of(fitted, train).mean(), measure.of(fitted, validation).mean()
    except models.FIT_ERRORS as error:
        return error


def _candidates(model: Any, grid: Mapping[str, Any]) -> tuple[str, list[Any], list[Any]]:
    """What varies, and each candidate's label and unfitted model."""
    several = isinstance(model, (Mapping, list, tuple))
    named = dict(model) if isinstance(model, Mapping) else _named(model if several else [model])
    if not named or not (several or grid):
        raise ValueError(
            "There is nothing to choose among. Pass a list or dict of models, or values to try, "
            "as in grid={'alpha': [0.1, 1, 10]}."
        )
    for name, values in grid.items():
        if not rules.ARRAY.accepts(values) or not len(values):
            raise ValueError(f"grid[{name!r}] must be a non-empty list of values. Got {values!r}.")
    columns = [v.tolist() if isinstance(v, np.ndarray) else v for v in grid.values()]
    labels, candidates = [], []
    for (name, each), *values in itertools.product(named.items(), *columns):
        predictions.classifies(each)
        setting = dict(zip(grid, values, strict=True))
        labels.append({"model": name, **setting} if several else setting)
        full = {_full_name(each, key): clone(value, safe=False) for key, value in setting.items()}
        candidates.append(clone(each).set_params(**full) if full else each)
    if len(labels[0]) > 1:
        return "parameters", labels, candidates
    (parameter,) = labels[0]
    return parameter, [label[parameter] for label in labels], candidates


def _named(candidates: Sequence[Any]) -> dict[str, Any]:
    """Each model by its class, with its place in the list where two share one."""
    names = [type(each[-1] if isinstance(each, Pipeline) else each).__name__ for each in candidates]
    counts = Counter(names)
    return {
        f"{name} [{place}]" if counts[name] > 1 else name: each
        for place, (name, each) in enumerate(zip(names, candidates, strict=True))
    }


def _full_name(model: Any, name: str) -> str:
    matches = models.parameters_named(model, name)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"{name!r} could mean any of {matches}. Give the full name.")
    if predictions.is_network(model):
        cure = "Build a network for each value, and pass a dict of them."
    elif name == "degree":
        cure = "Pass make_pipeline(PolynomialFeatures(), StandardScaler(), model)."
    else:
        cure = f"It has {sorted(model.get_params())}."
    raise ValueError(f"{type(model).__name__} has no parameter {name!r}. {cure}")
