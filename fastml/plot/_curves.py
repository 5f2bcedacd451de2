"""Training against validation, as the rows or a parameter vary."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn import model_selection

from fastml._core.arrays import Array, Data
from fastml._core.drawing import pyplot
from fastml.model_selection import Diagnosis, Selection
from fastml.plot._style import (
    GREY,
    axes,
    fit_scale,
    legend,
    line_style,
    mark,
    name_ticks,
    note,
    point_style,
    sentence,
    short,
    whole_ticks,
)

_NAMES = "Training", "Validation"


def _score_name(options: dict[str, Any]) -> str:
    scoring = options.get("scoring")
    return scoring.replace("_", " ").capitalize() if isinstance(scoring, str) else "Score"


def _draw_pair(ax: Any, x: Array, training: Array, validation: Array, *, joined: bool) -> None:
    """Two curves, from a value at each place or from one for each fold, which gives a band."""
    if len(x) < 2:
        raise ValueError("A curve needs two or more points, but only one was tried.")
    training, validation = (np.reshape(each, (len(x), -1)) for each in (training, validation))
    display = model_selection.LearningCurveDisplay(
        train_sizes=x, train_scores=training, test_scores=validation, score_name=ax.get_ylabel()
    )
    # scikit-learn's display writes both labels, and picks a scale.
    labels = ax.get_xlabel(), ax.get_ylabel()
    banded = joined and training.shape[1] > 1
    display.plot(ax, std_display_style="fill_between" if banded else None)
    axes(ax, *labels).set_xscale("linear")
    for index, (line, name) in enumerate(zip(display.lines_, _NAMES, strict=True)):
        line.set(label=name, markersize=5, **line_style(index) | point_style(index))
        if not joined:
            line.set(linestyle="none", markersize=7)
        if banded:
            display.fill_between_[index].set(color=line.get_color(), alpha=0.2, linewidth=0)
    if x.dtype.kind in "iu":
        whole_ticks(ax.xaxis)


def learning_curve(
    model: Any, X: Data = None, y: Data = None, *, ax: Any = None, **options: Any
) -> Any:
    """Draw the training and validation results against the number of training rows.

    Parameters
    ----------
    model : result of `fastml.model_selection.diagnose`, or estimator or pipeline
        A diagnosis is drawn with its baseline. An estimator is cloned and cross-validated, and a
        band shows one standard deviation over the folds.
    X, y : arrays, optional
        For an estimator.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.
    **options
        For ``sklearn.model_selection.learning_curve``, such as `cv`, `scoring` and `train_sizes`.
        Rows are shuffled with a fixed seed, unless these say otherwise.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import naive_bayes, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> plot.learning_curve(naive_bayes.GaussianNB(), X, y, scoring="accuracy").get_ylabel()
    'Accuracy'
    """
    if isinstance(model, Diagnosis):
        _refuse_extras("diagnose", X, y, options)
        ax = axes(ax, "Training rows", sentence(model.metric))
        errors = model.train_errors, model.validation_errors
        _draw_pair(ax, np.asarray(model.train_sizes), *errors, joined=True)
        ax.axhline(model.baseline, color=GREY, linestyle=":", label="Baseline")
        _fit_errors(ax, model.validation_errors)
        note(ax, f"Diagnosis: {model.verdict}")
    else:
        _require_data("learning_curve", "diagnose", model, X)
        options = {"shuffle": True, "random_state": 0} | options
        sizes, *scores = model_selection.learning_curve(model, X, y, **options)[:3]
        ax = axes(ax, "Training rows", _score_name(options))
        _draw_pair(ax, sizes, *scores, joined=True)
    legend(ax)
    return ax


def _fit_errors(ax: Any, validation: Array) -> None:
    """An exact fit to the training rows must not stretch a logarithmic axis down to rounding."""
    fit_scale(ax, validation)
    if ax.get_yscale() == "log":
        least = min(np.nanmin(line.get_ydata()) for line in ax.lines)
        if least < (floor := np.nanmin(validation) / 100):
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(floor)))
            ax.set_ylim(-floor / 4, 2 * validation[np.isfinite(validation)].max())


def _refuse_extras(source: str, X: Data, y: Data, options: dict[str, Any]) -> None:
    if X is not None or y is not None or options:
        raise TypeError(f"The result of {source} is drawn as it is. Pass nothing else but ax.")


def _require_data(plot: str, source: str, model: Any, X: Data) -> None:
    if not hasattr(model, "fit") or X is None:
        raise TypeError(f"{plot} needs the result of {source}, or an estimator with X and y.")
    # A missing Matplotlib is better known before the fits than after.
    pyplot()


def _draw_candidates(ax: Any, candidates: Any, training: Array, validation: Array) -> Array:
    """Draw numbers in order on a scale that suits them, and others by name. Return their places."""
    numeric = all(isinstance(each, Real) and not isinstance(each, bool) for each in candidates)
    places = np.array(candidates) if numeric else np.zeros(0)
    if len(np.unique(places[np.isfinite(places)])) < len(candidates):
        places = np.arange(len(candidates))
        _draw_pair(ax, places, training, validation, joined=False)
        name_ticks(ax.xaxis, places, candidates, size="small")
        ax.set_xlim(-0.5, len(places) - 0.5)
        return places
    order = places.argsort()
    _draw_pair(ax, places[order], training[order], validation[order], joined=True)
    gaps = np.diff(places[order])
    if places.min() > 0 and gaps[-1] > 5 * gaps[0]:
        ax.set_xscale("log")
    elif places.min() == 0 and gaps[-1] > 5 * gaps[0]:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(gaps[0])))
    ax.autoscale(axis="x")
    return places


def validation_curve(
    model: Any, X: Data = None, y: Data = None, *, ax: Any = None, **options: Any
) -> Any:
    """Draw the training and validation results for each candidate, and ring the best.

    Parameters
    ----------
    model : result of `fastml.model_selection.select_model`, or estimator or pipeline
        An estimator is cloned and cross-validated, and a band shows one standard deviation over
        the folds.
    X, y : arrays, optional
        For an estimator.
    ax : matplotlib.axes.Axes, optional
        By default those of a new figure.
    **options
        For ``sklearn.model_selection.validation_curve``: `param_name` and `param_range`, and
        optionally others such as `cv` and `scoring`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import plot, svm
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.validation_curve(svm.SVC(), X, y, param_name="C", param_range=[0.01, 0.1, 1])
    >>> ax.get_xscale(), ax.get_legend_handles_labels()[1]
    ('log', ['Training', 'Validation', 'Best: 1'])
    """
    if isinstance(model, Selection):
        _refuse_extras("select_model", X, y, options)
        candidates, best, validation = model.candidates, model.best_index, model.validation_errors
        ax = axes(ax, model.parameter, sentence(model.metric))
        places = _draw_candidates(ax, candidates, model.train_errors, validation)
        _fit_errors(ax, validation)
    else:
        _require_data("validation_curve", "select_model", model, X)
        training, folds = model_selection.validation_curve(model, X, y, **options)
        candidates, validation = list(options["param_range"]), folds.mean(axis=1)
        best = int(np.nan_to_num(validation, nan=-np.inf).argmax())
        ax = axes(ax, options["param_name"], _score_name(options))
        places = _draw_candidates(ax, candidates, training, folds)
    winner = candidates[best]
    name = f"{winner:.4g}" if isinstance(winner, (float, np.floating)) else short(winner)
    mark(ax, places[best], validation[best], f"Best: {name}")
    legend(ax)
    return ax
