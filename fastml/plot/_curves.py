"""Training against validation, as the rows or a parameter vary."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier, is_regressor

from fastml._core.drawing import pyplot
from fastml._core.inputs.arrays import Array, Data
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
    whole_ticks,
)

_NAMES = "Training", "Validation"
_MOST_NAMES = 40


def _score_name(scoring: Any, model: Any) -> str:
    if scoring is None and (is_classifier(model) or is_regressor(model)):
        return "Accuracy" if is_classifier(model) else "R²"
    return scoring.replace("_", " ").capitalize() if isinstance(scoring, str) else "Score"


def _draw_pair(ax: Any, x: Array, training: Array, validation: Array, *, joined: bool) -> None:
    """Two curves, from a value at each place or from one for each fold, which gives a band."""
    training, validation = (np.reshape(each, (len(x), -1)) for each in (training, validation))
    bands: list[Any] = []
    if joined := joined and len(x) > 1:
        display = model_selection.LearningCurveDisplay(
            train_sizes=x, train_scores=training, test_scores=validation
        )
        # scikit-learn's display writes both labels, and picks a scale.
        labels = ax.get_xlabel(), ax.get_ylabel()
        display.plot(ax, std_display_style="fill_between" if validation.shape[1] > 1 else None)
        axes(ax, *labels).set_xscale("linear")
        lines, bands = display.lines_, display.fill_between_ or []
    else:
        lines = ax.plot(x, training.mean(axis=1), x, validation.mean(axis=1))
    for index, (line, name) in enumerate(zip(lines, _NAMES, strict=True)):
        line.set(label=name, markersize=5, **line_style(index) | point_style(index))
        if not joined:
            line.set(linestyle="none", markersize=7)
        if np.isnan(line.get_ydata()).all():
            line.remove()
    for band, line in zip(bands, lines, strict=False):
        band.set(color=line.get_color(), alpha=0.2, linewidth=0)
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
        note(ax, model.headline)
    else:
        _require_data("learning_curve", "diagnose", model, X)
        options = {"shuffle": True, "random_state": 0} | options
        sizes, *scores = model_selection.learning_curve(model, X, y, **options)[:3]
        ax = axes(ax, "Training rows", _score_name(options.get("scoring"), model))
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
            ax.set_ylim(-floor, 2 * validation[np.isfinite(validation)].max())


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
        named = slice(None, None, -(-len(places) // _MOST_NAMES))
        name_ticks(ax.xaxis, places[named], map(_text, candidates[named]), size="small")
        ax.set_xlim(-0.5, len(places) - 0.5)
        return places
    order = places.argsort()
    _draw_pair(ax, places[order], training[order], validation[order], joined=True)
    gaps = np.diff(places[order])
    widens = len(gaps) and gaps[-1] > 5 * gaps[0]
    if widens and places.min() > 0:
        ax.set_xscale("log")
    elif widens and places.min() == 0:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(gaps[0])))
    ax.autoscale(axis="x")
    return places


class _Trials(NamedTuple):
    """What was varied, its values, and for each a result, or one for each fold."""

    name: str
    candidates: Sequence[Any]
    training: Array
    validation: Array


def _highest(folds: Array) -> int:
    return int(np.nan_to_num(folds.mean(axis=1), nan=-np.inf).argmax())


def _searched(search: Any) -> tuple[_Trials, str, int]:
    """A search's trials, the name of the score that decided, and the winner."""
    results, scoring, key = search.cv_results_, search.scoring, "score"
    if "mean_test_score" not in results:
        first = next(name for name in results if name.startswith("mean_test_"))
        key = search.refit if isinstance(search.refit, str) else first.removeprefix("mean_test_")
        scoring = key
    absent, splits = np.full(len(results["params"]), np.nan), range(search.n_splits_)
    training, validation = (
        np.column_stack([results.get(f"split{split}_{part}_{key}", absent) for split in splits])
        for part in ("train", "test")
    )
    trials = _Trials("parameters", results["params"], training, validation)
    best = getattr(search, "best_index_", _highest(validation))
    return trials, _score_name(scoring, search), best


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, (float, np.floating)) else str(value)


def _spelt_out(trials: _Trials) -> tuple[str, Sequence[Any]]:
    """Sets of parameters as their values alone, under the names of those that vary."""
    if trials.name != "parameters":
        return trials.name, trials.candidates
    sets = trials.candidates
    keys = list(dict.fromkeys(key for each in sets for key in each))
    keys = [key for key in keys if len({repr(each.get(key)) for each in sets}) > 1] or keys
    name = ", ".join(key.rpartition("__")[2] for key in keys)
    if len(keys) == 1:
        return name, [each.get(keys[0], "-") for each in sets]
    return name, [", ".join(_text(each.get(key, "-")) for key in keys) for each in sets]


def validation_curve(
    model: Any, X: Data = None, y: Data = None, *, ax: Any = None, **options: Any
) -> Any:
    """Draw the training and validation results for each candidate, and ring the best.

    Parameters
    ----------
    model : result of `fastml.model_selection.select_model`, fitted search, estimator or pipeline
        A search has training scores if it was made with ``return_train_score=True``. An estimator
        is cloned and cross-validated. A band shows one standard deviation over the folds.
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
        trials = _Trials(
            model.parameter, model.candidates, model.train_errors, model.validation_errors
        )
        measure, best = sentence(model.metric), model.best_index
    elif hasattr(model, "cv_results_") and X is None:
        _refuse_extras("a search", X, y, options)
        trials, measure, best = _searched(model)
    else:
        _require_data("validation_curve", "select_model or a search", model, X)
        folds = model_selection.validation_curve(model, X, y, **options)
        trials = _Trials(options["param_name"], tuple(options["param_range"]), *folds)
        measure, best = _score_name(options.get("scoring"), model), _highest(trials.validation)
    name, candidates = _spelt_out(trials)

    ax = axes(ax, name, measure)
    places = _draw_candidates(ax, candidates, trials.training, trials.validation)
    if isinstance(model, Selection):
        _fit_errors(ax, trials.validation)
    mark(ax, places[best], trials.validation[best].mean(), f"Best: {_text(candidates[best])}")
    legend(ax)
    return ax
