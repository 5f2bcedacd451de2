"""A user's loss as the C function that kernels call, with any derivatives that it leaves out."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# ``function(y, score)`` returns the value, (value, gradient) or (value, gradient, Hessian).
LossFunction: TypeAlias = Callable[[float, float], Any]

_DOUBLES = ctypes.POINTER(ctypes.c_double)
_USER_LOSS = ctypes.CFUNCTYPE(None, ctypes.c_double, ctypes.c_double, _DOUBLES, _DOUBLES)
# The relative step of the central differences that stand in for a missing derivative.
_STEP = 2.0**-17


def _completed(call: Any, n_given: int) -> Any:
    """All three terms from a function that returns a number, or a tuple of `n_given` of them."""

    def from_value(y: float, score: float) -> tuple[float, float, float]:
        step = _STEP * max(1.0, abs(score))
        below, value, above = call(y, score - step), call(y, score), call(y, score + step)
        return value, (above - below) / (2 * step), (above - 2 * value + below) / step**2

    def from_gradient(y: float, score: float) -> tuple[float, float, float]:
        step = _STEP * max(1.0, abs(score))
        value, gradient = call(y, score)
        return value, gradient, (call(y, score + step)[1] - call(y, score - step)[1]) / (2 * step)

    def from_all(y: float, score: float) -> tuple[float, float, float]:
        value, gradient, hessian = call(y, score)
        return value, gradient, hessian

    if n_given not in (0, 2, 3):
        raise TypeError(
            "A loss must return its value, (value, gradient) or (value, gradient, Hessian)."
        )
    return {0: from_value, 2: from_gradient, 3: from_all}[n_given]


def _as_user_loss(all_terms: Any) -> Any:
    """The body of a ``UserLoss``, which Numba and Python can both run."""

    def user_loss(y: float, score: float, terms: Any, failure: Any) -> None:
        try:
            terms[0], terms[1], terms[2] = all_terms(y, score)
        except Exception:
            terms[0] = terms[1] = terms[2] = math.nan
        # A score that is not finite is the solver's failure, which it reports itself.
        if (math.isnan(terms[0]) or math.isnan(terms[1])) and abs(score) < 1e100 and not failure[0]:
            failure[0], failure[1], failure[2] = 1.0, y, score

    return user_loss


def compiled_loss(call: Any) -> Any:
    import numba
    from numba import float64, types

    typed = numba.njit((float64, float64))(lambda y, score: call(y, score))
    result = typed.nopython_signatures[0].return_type
    n_given = len(result) if isinstance(result, types.BaseTuple) else 0
    all_terms = numba.njit(_completed(typed, n_given))
    doubles = types.CPointer(float64)
    return numba.cfunc(types.void(float64, float64, doubles, doubles))(_as_user_loss(all_terms))


def interpreted_loss(function: LossFunction, errors: list[BaseException]) -> Any:
    """A ``UserLoss`` that keeps the first error, even Ctrl-C, and then calls Python no more."""
    completed: list[LossFunction] = []

    def all_terms(y: float, score: float) -> tuple[float, ...]:
        if not errors:
            try:
                if not completed:
                    found = function(y, score)
                    completed.append(_completed(function, len(found) if np.ndim(found) else 0))
                return tuple(map(float, completed[0](y, score)))
            except BaseException as error:
                errors.append(error)
        return math.nan, math.nan, math.nan

    return _USER_LOSS(_as_user_loss(all_terms))
