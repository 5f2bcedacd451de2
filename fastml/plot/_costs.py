"""The cost as a fit went on."""

from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml.model_selection import RateComparison
from fastml.plot._models import step_with
from fastml.plot._style import axes, entry, fit_scale, legend, next_line_style, short, whole_ticks

_RECORDS = "history evals_result_ cost_history_ loss_curve_ lower_bounds_ train_score_"
# Each value of a curve this short gets a dot.
_FEW = 25
# A cost that diverges leaves the plot at this multiple of where the others lie.
_HEADROOM = 1.5

Curves = dict[str, Any]


def _records(model: Any) -> tuple[str, str, Curves]:
    """What is counted, what is measured, and the curves, whatever the model calls them."""
    if hasattr(model, "history"):
        logs = getattr(model.history, "history", model.history)
        named = {"Training": "loss", "Validation": "val_loss"}
        return "Epoch", "Loss", {name: logs[key] for name, key in named.items() if key in logs}
    if sets := getattr(model, "evals_result_", None):
        # The last metric is the one that stops a fit.
        *_, metric = next(iter(sets.values()))
        return "Round", metric, {name: log[metric] for name, log in sets.items()}
    if hasattr(model, "validation_score_"):
        curves = {"Training": -model.train_score_, "Validation": -model.validation_score_}
        return "Round", "Loss" if model.scoring == "loss" else "Negative score", curves
    if hasattr(model, "train_score_"):
        return "Round", "Loss", {"Training": model.train_score_}
    if hasattr(model, "returns_"):
        curves = {"Training": model.cost_history_}
        return "Thousands of steps of learning", "Mean squared error of the updates", curves
    costs = getattr(model, "cost_history_", getattr(model, "loss_curve_", None))
    if costs is None:
        costs = np.negative(getattr(model, "lower_bounds_", ()))
    if len(costs) and np.ndim(costs[0]):
        return "Iteration", "Cost", {f"Output {i}": each for i, each in enumerate(costs)}
    return "Iteration", "Cost", {"Training": costs}


def _rate_curves(result: RateComparison) -> Curves:
    return {
        f"{rate:.4g}: {outcome}{' (best)' if rate == result.best_rate else ''}": costs
        for rate, costs, outcome in zip(result.rates, result.costs, result.outcomes, strict=True)
    }


def _frame_rates(ax: Any, result: RateComparison) -> None:
    """Keep a cost that explodes from flattening the rest, and point to one that is out of sight."""
    pairs = zip(result.costs, result.outcomes, strict=True)
    tame = np.concatenate([[], *(costs for costs, outcome in pairs if outcome != "diverges")])
    if not len(tame := tame[np.isfinite(tame)]) or not np.ptp(tame):
        return
    low, high = tame.min(), tame.max()
    reach = _HEADROOM if "diverges" in result.outcomes else 1.05
    fit_scale(ax, tame)
    bottom = low / 1.3 if ax.get_yscale() == "log" else low - 0.05 * (high - low)
    top = ax.set_ylim(bottom, low + reach * (high - low))[1]
    for place, line in enumerate(ax.lines[-len(result.rates) :][::-1]):
        if np.all(line.get_ydata() > top):
            look = {"color": line.get_color(), "transform": ax.transAxes, "marker": "^"}
            ax.scatter(0.04 * (1 + place), 0.98, **look)


def cost_history(model: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw the cost at each iteration, on a logarithmic axis if it falls a hundredfold.

    Parameters
    ----------
    model : fitted iterative model or pipeline, or a result
        A model with ``cost_history_``, a network, a booster that was given validation rows, or
        scikit-learn's perceptrons, mixtures and boosters. A result is a network's `History`, or
        that of `fastml.model_selection.compare_learning_rates`.
    label : str, optional
        The model's name in the legend, for when several share the axes.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastml import linear_model, plot
    >>> model = linear_model.GDRegressor(max_iter=30, tol=None).fit([[0], [1], [2]], [1, 3, 4])
    >>> len(plot.cost_history(model).lines[0].get_ydata())
    30
    """
    if compares := isinstance(model, RateComparison):
        step, measure, curves = "Iteration", "Cost", _rate_curves(model)
    else:
        model = step_with(model, _RECORDS, "a fitted model that records its cost").model
        step, measure, curves = _records(model)
        if not (curves := {name: costs for name, costs in curves.items() if len(costs)}):
            raise ValueError(
                f"This {type(model).__name__} recorded no costs. A booster records them only "
                "with early_stopping=True or an eval_set, and a DQN only after learning_starts."
            )

    ax = axes(ax, step, measure)
    # A histogram booster also records the cost before its first round.
    first = 0 if hasattr(model, "validation_score_") else 1
    for name, costs in curves.items():
        if label is not None:
            name = label if len(curves) == 1 else f"{short(label, 20)}: {name}"
        style = next_line_style(ax) | {"marker": "." if len(costs) <= _FEW else ""}
        ax.plot(first + np.arange(len(costs)), _drawable(costs), label=entry(name), **style)
    fit_scale(ax, np.concatenate([line.get_ydata() for line in ax.lines]))
    whole_ticks(ax.xaxis)
    if compares:
        _frame_rates(ax, model)
        legend(ax, "Learning rate", beside=True)
    elif label is not None or len(ax.lines) > 1:
        legend(ax, loc="upper right")
    return ax


def _drawable(costs: Any) -> Array:
    """Matplotlib's own arithmetic overflows on a cost that has all but done so."""
    return np.clip(np.asarray(costs, np.float64), -1e100, 1e100)
