"""Comparing learning rates by their cost curves."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core import rules
from fastml._core.inputs.arrays import Array, Data
from fastml._core.predictions import classifies
from fastml._core.runtime.progress import Progress
from fastml.model_selection._cost_curves import run, trainer
from fastml.model_selection._models import FIT_PARAMS
from fastml.model_selection._results import Outcome, RateComparison
from fastml.model_selection._rows import read_pairs

_RULES = {
    "rates": rules.list_of(rules.FINITE_POSITIVE),
    "n_iter": rules.integer(2),
    "fit_params": FIT_PARAMS,
}
# Stochastic steps jitter. A rise of up to this share of the whole fall still counts as steady.
_JITTER = 0.02


def compare_learning_rates(
    model: Any,
    X: Data,
    y: Data,
    rates: Sequence[float] = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    *,
    n_iter: int = 50,
    fit_params: Mapping[str, Any] | None = None,
) -> RateComparison:
    """Train briefly at each rate, and find the fastest at which the cost falls steadily.

    The fastest has the least area under its curve. Every rate gets the same starting weights and
    the same order of rows.

    Parameters
    ----------
    model : estimator, pipeline or compiled nn.Sequential
        One that is trained by gradient descent or boosting. It is left unchanged. The rate is its
        `learning_rate_init`, `eta0` or `learning_rate`, or its optimiser's. SGD's "optimal"
        schedule has no rate, so "constant" is used in its place.
    X, y : array, sparse matrix or frame
        The training rows.
    rates : list of float, default=(0.0001, 0.0003, ..., 0.3, 1.0)
    n_iter : int, default=50
        The most iterations, epochs or trees at each rate.
    fit_params : dict, optional
        Passed to the ``fit`` of the model, or of a pipeline's last step.

    Returns
    -------
    RateComparison

    Examples
    --------
    >>> from fastml.linear_model import GDRegressor
    >>> from fastml.model_selection import compare_learning_rates
    >>> X, y = [[-1], [0], [1]], [1, 3, 5]
    >>> result = compare_learning_rates(GDRegressor(), X, y, [0.01, 0.1, 1, 10])
    >>> result.best_rate, result.outcomes[-1]
    (1.0, 'diverges')
    """
    rules.check_parameters("compare_learning_rates", locals(), _RULES)
    classifies(model)
    (data,) = read_pairs(data=(X, y))
    train, tried = trainer(model, data, n_iter, fit_params or {}), np.unique(np.array(rates, float))
    runs = []
    with (
        Progress("compare_learning_rates", len(tried), "rate") as progress,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        np.errstate(all="ignore"),
    ):
        for rate in tried.tolist():
            runs.append(run(train, rate))
            progress.advance(1)

    curves = [costs for costs, _ in runs]
    # Models report no cost before their first step. The smallest rate's first is the nearest.
    start = next((costs[0] for costs in curves if len(costs)), 0)
    fall = start - min(costs.min(initial=start) for costs in curves)
    outcomes = ["diverges" if failed else _outcome(costs, start, fall) for costs, failed in runs]
    longest = max(map(len, curves))
    areas = {
        float(rate): costs.sum() + costs[-1] * (longest - len(costs))
        for rate, costs, outcome in zip(tried, curves, outcomes, strict=True)
        if outcome == "falls steadily"
    }
    best = min(areas, key=areas.__getitem__, default=None)
    notes = []
    if best is None:
        size = "larger" if outcomes[-1] == "does not fall" else "smaller"
        notes.append(f"Try {size} rates, and standardise the columns.")
    elif len(tried) > 1 and best == tried[-1]:
        notes.append("That is the largest rate tried. A larger one may be faster still.")
    return RateComparison(tried, tuple(curves), tuple(outcomes), best, tuple(notes))


def _outcome(costs: Array, start: float, fall: float) -> Outcome:
    if not len(costs) or costs[-1] - min(start, costs[0]) > abs(start):
        return "diverges"
    rises = costs - np.minimum.accumulate(np.minimum(costs, start))
    if rises.max() > _JITTER * fall + 1e-9 * abs(start):
        return "oscillates"
    return "falls steadily" if costs[-1] < start else "does not fall"
