"""Telling bias from variance."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.parallel import Parallel, delayed

from fastml._core import predictions, rules
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.rows import take
from fastml._core.runtime.seeds import draw_seed
from fastml.model_selection import _models as models
from fastml.model_selection._advice import advise
from fastml.model_selection._baseline import constant_error, reachable_error
from fastml.model_selection._measures import METRIC, Measure, choose_measure, mistakes
from fastml.model_selection._results import Diagnosis, Verdict
from fastml.model_selection._rows import Labelled, balanced_order, read_pairs

_SIZE = rules.SHARE | rules.integer(1)
_RULES = {
    "baseline": rules.NONE | rules.FINITE,
    "metric": METRIC,
    "tolerance": rules.BELOW_ONE,
    "fit_params": models.FIT_PARAMS,
    "random_state": rules.RANDOM_STATE,
    "n_jobs": rules.N_JOBS,
}
_VERDICTS: dict[tuple[bool, bool], Verdict] = {
    (False, False): "neither",
    (True, False): "high bias",
    (False, True): "high variance",
    (True, True): "both",
}
# A gap below this share of a constant prediction's error is never high: it may be rounding.
_NEGLIGIBLE = 1e-3
_RARE = 0.05


def diagnose(
    model: Any,
    train: tuple[Data, Data],
    validation: tuple[Data, Data],
    *,
    baseline: float | None = None,
    metric: Any = None,
    train_sizes: Sequence[float] = (0.1, 0.2, 0.35, 0.6),
    tolerance: float = 0.15,
    fit_params: Mapping[str, Any] | None = None,
    random_state: int | np.random.RandomState | None = 0,
    n_jobs: int | None = None,
) -> Diagnosis:
    """Say whether a model has high bias, high variance, both or neither, and what to try next.

    Bias is the gap from the baseline up to the training error, and variance the gap from there up
    to the validation error. A gap is high if it exceeds both `tolerance` and the sampling noise.

    Parameters
    ----------
    model : classifier, regressor, pipeline or compiled nn.Sequential
        It is left unchanged: copies are fitted to the training rows. A network that is already
        trained is judged as it stands, with no learning curve. A fitted search stands for its
        ``best_estimator_``.
    train, validation : (X, y)
    baseline : float, optional
        The error that can be hoped for, such as people's or a rival system's. By default it is
        estimated, as a random forest's out-of-bag error on up to 20,000 training rows.
    metric : str or function, optional
        "error_rate" (a classifier's default), "log_loss", "mean_squared_error" (a regressor's
        default), "mean_absolute_error", or ``metric(y, predicted)``, for which lower is better.
        Noise is allowed for only if the function returns a value for each row.
    train_sizes : list of float or int, default=(0.1, 0.2, 0.35, 0.6)
        The learning curve's shares, or counts, of the training rows. All of them come last.
    tolerance : float, default=0.15
        The share of the validation error up to which a gap is not high.
    fit_params : dict, optional
        Passed to ``fit``, such as a network's ``epochs``. Values for each row follow their rows.
    random_state : int or RandomState, default=0
        Draws the learning curve's rows and the forest.
    n_jobs : int, optional
        How many of the learning curve's fits joblib runs at once.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.model_selection import diagnose
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> y = X[:, 0] ** 2
    >>> diagnose(LinearRegression(), (X[::2], y[::2]), (X[1::2], y[1::2])).verdict
    'high bias'
    """
    rules.check_parameters("diagnose", locals(), _RULES)
    fit, held = read_pairs(train=train, validation=validation)
    model = models.winner(model)
    measure, params = choose_measure(metric, model), fit_params or {}
    models.check_fit_params(model, params)
    if measure.errors is mistakes and baseline is not None and not 0 <= baseline <= 1:
        raise ValueError(f"baseline={baseline} is not an error rate. For 5%, pass 0.05.")
    sizes = _sizes(train_sizes, fit.n_rows)

    fitted = models.winner(models.fit_copy(model, fit, params))
    train_errors, held_errors = measure.of(fitted, fit), measure.of(fitted, held)
    train_error, held_error = float(train_errors.mean()), float(held_errors.mean())
    random = check_random_state(random_state)
    classes = predictions.read_targets(model, fit.y) if predictions.classifies(model) else None
    order, notes = balanced_order(fit.n_rows, classes, random), []

    if models.is_trained_network(model):
        sizes = []
        notes.append("For a learning curve, pass the network before it is trained.")
    points = Parallel(n_jobs)(
        delayed(_curve_point)(model, fit, held, np.sort(order[:size]), measure, params)
        for size in sizes
    )
    curve = np.array([*filter(None, points), (fit.n_rows, train_error, held_error)])
    if failed := [size for size, point in zip(sizes, points, strict=True) if not point]:
        notes.append(f"The model could not be fitted to {', '.join(map(str, failed))} rows.")

    # Training error below a known baseline is not variance that anything could recover.
    start = train_error if baseline is None else max(train_error, baseline)
    if baseline is None:
        baseline = reachable_error(fitted, fit, order, measure, draw_seed(random))
        notes.append(_NO_BASELINE if baseline is None else _ESTIMATED_BASELINE)
        if (baseline or 0) > (reached := max(train_error, held_error)):
            baseline, notes[-1] = reached, _OWN_BASELINE
    baseline = float(baseline or 0)

    constant = constant_error(model, fit, held, measure)
    least = max(tolerance * abs(held_error), _NEGLIGIBLE * abs(constant))
    gaps = {"bias": train_error - baseline, "variance": held_error - start}
    for name, noise in zip(gaps, _noise(train_errors, held_errors, measure), strict=True):
        if least < gaps[name] <= noise:
            notes.append(f"With so few rows, the {name} gap may be chance.")
        if gaps[name] <= max(least, noise):
            gaps[name] = 0
    if held_error - start <= least < held_error - train_error:
        notes.append("The validation error is near the baseline, so closing the gap gains little.")
    advice = advise(fitted, gaps["bias"], gaps["variance"], curve[:, 2])
    if held_error >= (1 - _NEGLIGIBLE) * constant > 0:
        notes.append("On the validation rows, the model does no better than a constant prediction.")
        if not any(gaps.values()):
            advice = ("Find features that say more about y, and check that X and y are in step.",)
    if measure.errors is mistakes and 0 < constant < _RARE:
        notes.append(
            f"One class has {1 - constant:.1%} of the validation rows, so the error rate says "
            "little about the others. Try metric='log_loss'."
        )

    return Diagnosis(
        verdict=_VERDICTS[gaps["bias"] > 0, gaps["variance"] > 0],
        metric=measure.name,
        baseline=baseline,
        train_error=train_error,
        validation_error=held_error,
        train_sizes=curve[:, 0].astype(np.intp),
        train_errors=curve[:, 1],
        validation_errors=curve[:, 2],
        advice=advice,
        notes=tuple(notes),
    )


_ESTIMATED_BASELINE = (
    "The baseline is a random forest's error on training rows that it had not seen. If you know "
    "that less can be reached, pass baseline=."
)
_OWN_BASELINE = (
    "A random forest did worse than this model, so the baseline is the model's own error, and bias "
    "may go unseen. If you know that less can be reached, pass baseline=."
)
_NO_BASELINE = "No baseline could be estimated from these rows, so it is 0. Pass baseline=."


def _sizes(train_sizes: Sequence[float], n_rows: int) -> list[int]:
    """The distinct counts short of all the rows."""
    rules.ARRAY.check(train_sizes, "train_sizes", "diagnose")
    counts = set()
    for size in train_sizes:
        _SIZE.check(size, "train_sizes", "diagnose")
        counts.add(int(size) if isinstance(size, Integral) else max(2, round(size * n_rows)))
    return sorted(count for count in counts if count < n_rows)


def _curve_point(
    model: Any,
    train: Labelled,
    validation: Labelled,
    rows: Array,
    measure: Measure,
    fit_params: Mapping[str, Any],
) -> tuple[int, float, float] | None:
    """The size and both errors of a fit to some rows, or None if they are too few for the model."""
    part = train.take(rows)
    params = {
        name: take(value, rows) if _has_rows(value, train.n_rows) else value
        for name, value in fit_params.items()
    }
    if not predictions.is_network(model) and get_tags(model).input_tags.pairwise:
        part, validation = (
            Labelled(X.tocsr()[:, rows] if hasattr(X, "tocsr") else np.asarray(X)[:, rows], y)
            for X, y in (part, validation)
        )
    # The fit to all the rows has given any warning that is about the model and not about the size.
    with warnings.catch_warnings(action="ignore"):
        try:
            fitted = models.fit_copy(model, part, params)
            return len(rows), measure.of(fitted, part).mean(), measure.of(fitted, validation).mean()
        except models.FIT_ERRORS:
            return None


def _has_rows(value: Any, n_rows: int) -> bool:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return tuple(shape[:1]) == (n_rows,)


def _noise(train: Array, validation: Array, measure: Measure) -> tuple[float, float]:
    """How large the gaps of bias and of variance may be by the luck of the rows alone."""
    if not train.ndim:
        return 0, 0
    # Chance passes this many standard deviations about once in a hundred times.
    limit = 2.33 * math.sqrt(1 / len(train) + 1 / len(validation))
    variance = limit * np.concatenate((train, validation)).std()
    if measure.errors is not mistakes:
        # A few wild errors are just what overfitting looks like, and must not hide in their own
        # spread. So a tripled error is judged by the training errors' spread alone.
        variance = min(variance, max(2 * train.mean(), limit * train.std()))
    # One standard error is enough for bias, because the training error already leans low.
    return train.std() / math.sqrt(len(train)), variance
