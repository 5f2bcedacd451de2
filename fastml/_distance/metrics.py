"""The metrics by name. Each is a function from rows and the metric's parameters to a `Space`."""

import inspect
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.rules import FUNCTION, POSITIVE, ParameterError, one_of
from fastml._core.runtime.long_calls import eigh
from fastml._core.runtime.threads import serial_blas
from fastml._distance.compiled import CompiledSpace, PowerSpace
from fastml._distance.function import FunctionSpace
from fastml._distance.space import Space, dense_for_metric
from fastml._distance.special import (
    BOOLEAN_METRICS,
    BooleanSpace,
    NanEuclideanSpace,
    PrecomputedSpace,
    SciPySpace,
    SteepMinkowskiSpace,
)
from fastml._distance.terms import Term, square_root
from fastml._kernels.magnitude import largest_magnitude


def _per_column(values: Data, name: str, shape: tuple[int, ...]) -> Array:
    values = np.asarray(values, np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"The metric's {name!r} must be finite and have shape {shape}.")
    return values


def _euclidean(
    X: Matrix, squared: bool = False, X_norm_squared: Data = None, Y_norm_squared: Data = None
) -> Space:
    """The norms only save scikit-learn some work."""
    return CompiledSpace(X, Term.SQUARE, None if squared else square_root)


def _minkowski(X: Matrix, p: float = 2, w: Data = None) -> Space:
    POSITIVE.check(p, "p", "the Minkowski metric")
    if w is not None and (w := _per_column(w, "w", X.shape[1:])).min() < 0:
        raise ValueError("The metric's weights 'w' must not be negative.")
    if p == math.inf:
        return CompiledSpace(
            X, Term.MAXIMUM, coordinates=None if w is None else lambda Q: Q * (w > 0)
        )
    if w is None and p in (1, 2):
        return CompiledSpace(X, Term.ABSOLUTE) if p == 1 else _euclidean(X)
    # Gaps from 2^-60 to 2^60 times the data's magnitude must survive being raised to the power.
    if p > 2 and p * (abs(math.frexp(largest_magnitude(X, 1))[1]) + 60) > 960:
        return SteepMinkowskiSpace(X, p, np.ones(1) if w is None else w ** (1 / p))
    return PowerSpace(X, p, w)


def _fixed_power(p: float, X: Matrix, w: Data = None) -> Space:
    return _minkowski(X, p, w)


def _hamming(X: Matrix) -> Space:
    return CompiledSpace(X, Term.UNEQUAL, lambda count: np.divide(count, X.shape[1], out=count))


def _standardised(X: Matrix, V: Data = None) -> Space:
    if V is None:
        V = dense_for_metric(X).var(axis=0, ddof=min(1, len(X) - 1), dtype=np.float64)
    if (V := _per_column(V, "V", X.shape[1:])).min() <= 0:
        raise ValueError("seuclidean needs variances 'V' above 0. Drop the constant columns.")
    return PowerSpace(X, 2, 1 / V)


_INDEFINITE = "mahalanobis needs a positive definite covariance. Drop dependent columns."


def _square_root_of(VI: Array) -> Array:
    """A matrix F with F F' = VI."""
    diagonal = np.abs(VI.diagonal())
    # A unit diagonal keeps the precision of columns of very different scales. It also magnifies
    # the noise that a pseudo-inverse has for a constant column, which shows as a negative value.
    for scales, noise in (np.sqrt(diagonal) + (diagonal == 0), 1e-10), (np.ones(len(VI)), 1e-6):
        values, vectors = eigh((VI + VI.T) / 2 / np.outer(scales, scales))
        if values[0] >= -noise * values[-1]:
            return scales[:, None] * vectors * np.sqrt(values.clip(0))
    raise ValueError(_INDEFINITE)


def _mahalanobis(X: Matrix, VI: Data = None, V: Data = None) -> Space:
    shape, X = X.shape[1:] * 2, dense_for_metric(X)
    if VI is None and V is None and X.shape[0] <= X.shape[1]:
        raise ValueError(_INDEFINITE)
    with serial_blas():
        if VI is not None:
            factors = _square_root_of(_per_column(VI, "VI", shape))
        else:
            V = _per_column(np.atleast_2d(np.cov(X.T)) if V is None else V, "V", shape)
            try:
                factors = np.linalg.inv(np.linalg.cholesky(V)).T
            except np.linalg.LinAlgError as error:
                raise ValueError(_INDEFINITE) from error
    # Subtracting a typical row first keeps the precision of large offsets.
    origin = np.quantile(X[:: 1 + len(X) // 256], 0.5, axis=0, method="lower").astype(np.float64)

    def whitened(Q: Array) -> Array:
        with serial_blas():
            return (Q - origin) @ factors

    return CompiledSpace(X, Term.SQUARE, square_root, coordinates=whitened)


def _centred(Q: Array) -> Array:
    # Subtracting a value first leaves a constant row exactly zero.
    offsets = Q - Q[:, :1].astype(np.float64)
    return np.subtract(offsets, offsets.mean(axis=1, keepdims=True), out=offsets)


def _correlation(X: Matrix) -> Space:
    return CompiledSpace(X, Term.PRODUCT, coordinates=_centred)


def _on_sphere(Q: Array) -> Array:
    if Q.shape[1] != 2:
        raise ValueError("haversine needs two columns: latitude and longitude, in radians.")
    latitude, longitude = Q.astype(np.float64).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _arc(squared_chord: Array) -> Array:
    squared_chord[:] = 2 * np.arcsin(np.minimum(np.sqrt(squared_chord) / 2, 1))
    return squared_chord


def _nan_euclidean(X: Matrix, missing_values: float = math.nan, squared: bool = False) -> Space:
    return NanEuclideanSpace(X, missing_values, squared)


def _from_scipy(name: str, X: Matrix, w: Data = None) -> Space:
    return SciPySpace(X, name, {} if w is None else {"w": w})


def _or_weighted(name: str, plain: Callable[[Matrix], Space], X: Matrix, w: Data = None) -> Space:
    return plain(X) if w is None else _from_scipy(name, X, w)


def _boolean(name: str) -> Callable[..., Space]:
    return partial(_or_weighted, name, partial(BooleanSpace, name=name))


_METRICS: dict[str, Callable[..., Space]] = {
    **dict.fromkeys(["euclidean", "l2"], _euclidean),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], partial(_fixed_power, 1)),
    **dict.fromkeys(["chebyshev", "infinity"], partial(_fixed_power, math.inf)),
    **dict.fromkeys(["minkowski", "p"], _minkowski),
    **dict.fromkeys(["hamming", "matching"], partial(_or_weighted, "hamming", _hamming)),
    "sqeuclidean": partial(_or_weighted, "sqeuclidean", partial(_euclidean, squared=True)),
    "cosine": lambda X: CompiledSpace(X, Term.PRODUCT),
    "correlation": partial(_or_weighted, "correlation", _correlation),
    "haversine": lambda X: CompiledSpace(X, Term.SQUARE, _arc, coordinates=_on_sphere),
    "seuclidean": _standardised,
    "mahalanobis": _mahalanobis,
    "nan_euclidean": _nan_euclidean,
    "precomputed": PrecomputedSpace,
    "pyfunc": lambda X, func: FunctionSpace(X, func, {}),
    **{name: partial(_from_scipy, name) for name in ("braycurtis", "canberra")},
    **{name: _boolean(name) for name in BOOLEAN_METRICS},
    "sokalmichener": _boolean("rogerstanimoto"),
}

METRIC = one_of(*sorted(_METRICS)) | FUNCTION


@cache
def _parameters_of(metric: str) -> list[str]:
    return list(inspect.signature(_METRICS[metric]).parameters)[1:]


def make_space(X: Matrix, metric: str | Callable[..., float], params: dict[str, Any]) -> Space:
    """The rows of X, from `as_floats`, under a metric that has passed `METRIC`."""
    if callable(metric):
        return FunctionSpace(X, metric, params)
    if params and (unknown := sorted(set(params) - set(_parameters_of(metric)))):
        raise ParameterError(
            f"The {metric} metric has no parameter {unknown[0]!r}. "
            f"It takes: {', '.join(_parameters_of(metric)) or 'none'}."
        )
    if metric == "pyfunc" and "func" not in params:
        raise ParameterError("The pyfunc metric needs its function, as the parameter 'func'.")
    return _METRICS[metric](X, **params)
