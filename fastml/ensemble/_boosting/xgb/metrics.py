"""XGBoost's evaluation metrics, by its names and with its constants."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from fastml._core.inputs.arrays import Array
from fastml.metrics import roc_auc_score
from fastml.metrics._curves import trace

_TINY = 1e-16


class Metric(NamedTuple):
    """``measure(y, predictions, weights)``, where a classifier's predictions are probabilities."""

    name: str
    measure: Callable[[Array, Array, Array | None], float]
    # Whether it reads raw scores, as a function does in XGBoost if the objective is one too.
    raw: bool = False

    @property
    def rises(self) -> bool:
        """Whether higher is better. As in XGBoost, the name decides, a function's too."""
        return self.name != "mape" and self.name.startswith(("auc", "map", "ndcg", "pre"))


def _log(values: Array) -> Array:
    return np.log(np.maximum(values, _TINY))


def _log_loss(y: Array, p: Array) -> Array:
    if ((y == 0) | (y == 1)).all():
        return -_log(np.abs(1 - y - p))
    return -y * _log(p) - (1 - y) * _log(1 - p)


def _gamma_deviance(y: Array, p: Array) -> Array:
    ratio = (y + 1e-6) / (p + 1e-6)
    return 2 * (ratio - np.log(ratio) - 1)


def _pinball(y: Array, p: Array, level: Any) -> Array:
    return np.maximum(level * (y - p), (level - 1) * (y - p))


# Each row's term of a mean. The third argument is what follows "@", or the objective's parameter.
_TERMS: dict[str, Callable[[Array, Array, Any], Array]] = {
    "rmse": lambda y, p, _: (y - p) ** 2,
    "rmsle": lambda y, p, _: (np.log1p(y) - np.log1p(p)) ** 2,
    "mae": lambda y, p, _: np.abs(y - p),
    "mape": lambda y, p, _: np.abs((y - p) / y),
    "mphe": lambda y, p, slope: slope**2 * (np.sqrt(1 + ((y - p) / slope) ** 2) - 1),
    "quantile": _pinball,
    "logloss": lambda y, p, _: _log_loss(y, p),
    "error": lambda y, p, level: np.abs((p > level) - y),
    "mlogloss": lambda y, p, _: -_log(p[np.arange(len(y)), y.astype(np.intp)]),
    "merror": lambda y, p, _: p.argmax(axis=1) != y,
    "poisson-nloglik": lambda y, p, _: gammaln(y + 1) + p - y * _log(p),
    "gamma-nloglik": lambda y, p, _: y / p + _log(p),
    "gamma-deviance": lambda y, p, _: _gamma_deviance(y, p),
    "tweedie-nloglik": lambda y, p, r: p ** (2 - r) / (2 - r) - y * p ** (1 - r) / (1 - r),
}


def _mean(kind: str, parameter: Any, y: Array, predictions: Array, weights: Array | None) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.average(_TERMS[kind](y, predictions, parameter), axis=0, weights=weights).mean()
    return float(np.sqrt(mean) if kind.startswith("rms") else mean)


def _precision_area(positive: Array, scores: Array, weights: Array | None) -> float:
    """The integral of precision over recall, with both counts linear between thresholds."""
    _, hits, alarms = trace(positive, np.ascontiguousarray(scores), weights)
    if not (hits[-1] and alarms[-1]):
        return np.nan
    hits, flagged = np.append(0, hits), np.append(0, hits + alarms)
    gained, added = np.diff(hits), np.diff(flagged)
    share = np.divide(gained, added, out=np.zeros(len(added)), where=added > 0)
    growth = np.log1p(added / np.where(flagged[:-1], flagged[:-1], np.inf))
    return float((share * (gained + (hits[:-1] - share * flagged[:-1]) * growth)).sum() / hits[-1])


def _area(kind: str, y: Array, predictions: Array, weights: Array | None) -> float:
    """With several columns, the mean of each one's area."""
    if predictions.ndim == 2:
        truths = y.T if y.ndim == 2 else y == np.arange(predictions.shape[1])[:, None]
        areas = [_area(kind, *pair, weights) for pair in zip(truths, predictions.T, strict=True)]
        by_size = kind == "auc" and y.ndim == 1
        sizes = np.average(truths, axis=1, weights=weights) if by_size else None
        return float(np.average(areas, weights=sizes))
    if kind == "auc":
        return float(roc_auc_score(y > 0.5, predictions, sample_weight=weights))
    return _precision_area(y > 0.5, predictions, weights)


def _users(function: Any, y: Array, predictions: Array, weights: Array | None) -> float:
    return float(function(y, predictions, **{} if weights is None else {"sample_weight": weights}))


def _named(name: str, settings: dict[str, Any], multiclass: bool) -> Metric:
    kind, _, given = name.partition("@")
    if kind in ("auc", "aucpr") and not given:
        return Metric(name, partial(_area, kind))
    if kind not in _TERMS or (given and kind not in ("error", "tweedie-nloglik")):
        raise ValueError(
            f"fastml has no eval_metric {name!r}. Give a function, or one of auc, aucpr, "
            f"{', '.join(_TERMS)}."
        )
    if multiclass != (kind in ("mlogloss", "merror")):
        raise ValueError(
            f"eval_metric={name!r} does not suit this objective. The metrics for more than two "
            "classes, and only for those, are 'mlogloss' and 'merror'."
        )
    if kind == "quantile" and settings["quantile_alpha"] is None:
        raise ValueError("eval_metric='quantile' needs a quantile_alpha between 0 and 1.")
    defaults = {
        "error": 0.5,
        "mphe": settings["huber_slope"],
        "quantile": np.ravel(settings["quantile_alpha"]),
        "tweedie-nloglik": settings["tweedie_variance_power"],
    }
    return Metric(name, partial(_mean, kind, float(given) if given else defaults.get(kind)))


def read_metrics(default: str, settings: dict[str, Any], multiclass: bool) -> list[Metric]:
    """The metrics that ``eval_metric`` asks for, with functions last. The last decides stopping."""
    asked = settings["eval_metric"] or []
    asked = [asked] if isinstance(asked, str) or callable(asked) else list(asked)
    names = [each for each in asked if not callable(each)]
    if not names and not (asked and settings["disable_default_eval_metric"]):
        names = [default]
    raw = callable(settings["objective"])
    return [_named(str(name), settings, multiclass) for name in dict.fromkeys(names)] + [
        Metric(getattr(each, "__name__", type(each).__name__), partial(_users, each), raw)
        for each in asked
        if callable(each)
    ]
