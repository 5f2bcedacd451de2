"""Conjugate gradients on sparse X, for one output, in the notation of `problem`."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.progress import Progress
from fastml.linear_model._squares.problem import Squares

_WARY_TOL = 1e-7


def iterate(
    data: Squares, alpha: float, output: int, tol: float, limit: int, unscaled: int
) -> tuple[Array, int, bool]:
    """The coefficients, the count of iterations, and whether they reached the goal.

    That is a gradient on scaled columns which is `tol` of what it was at zero. It shrinks with the
    cost, or one column that explains most of y would hide the others. The first so many steps
    are `unscaled`.
    """
    # Only heavy columns are scaled down: the many eigenvalues near alpha are best left together.
    squares, total = data.moments.squares[: data.d], data.moments.squares[data.d + output]
    scale = 1 / np.where(squares > 0, 100 * alpha + squares, np.inf)
    w, cost = np.zeros(data.d), total
    pull = data.pulls(w[None], np.array([output]))[0][0]
    first, direction, size = pull @ (scale * pull), np.zeros(data.d), np.inf
    # Without a penalty the cost may fall to zero, which the goal must not follow.
    least = max(0 if alpha else tol * tol / 1e6, 1e-26)
    with Progress("Conjugate gradients", limit, "it") as progress:
        for iteration in range(limit + 1):
            scaled = scale * pull
            left = pull @ scaled
            # Nearly equal columns can hide much behind a small gradient, unless alpha bounds it.
            bounded = not alpha or pull @ pull <= 10 * tol * alpha * cost
            goal = tol if bounded else min(tol, _WARY_TOL)
            reached = not left or left / first <= max(goal * goal * cost / total, least)
            if reached or iteration == limit:
                break
            last = np.inf if iteration == unscaled else size
            size, downhill = (pull @ pull, pull) if iteration < unscaled else (left, scaled)
            direction *= size / last
            direction += downhill
            pushed, curvature = data.pulls(direction[None], None)
            step = size / (curvature[0] + alpha * (direction @ direction))
            w += step * direction
            pull += step * (pushed[0] - alpha * direction)
            cost -= step * size
            progress.advance(1)
    return w, iteration, reached


def conjugate_gradients(
    data: Squares, alpha: float, output: int, tol: float, limit: int
) -> tuple[Array, int]:
    """As `iterate`, with a warning if the answer is in doubt."""
    # Without a penalty, scaled steps lead away from the least norm, so they are the last resort.
    unscaled = 0 if alpha else limit // 5
    w, iteration, reached = iterate(data, alpha, output, tol, limit, unscaled)
    if not reached:
        message = f"Conjugate gradients did not reach tol={tol:g} in {limit} iterations. "
        cure = "Raise tol, or Ridge's alpha or max_iter."
        warnings.warn(message + cure, ConvergenceWarning, stacklevel=2)
    elif iteration > unscaled > 0:
        message = "The fit is the best, but if others are as good it may not have the least norm. "
        warnings.warn(message + "Scale the columns, or use Ridge.", ConvergenceWarning, 2)
    return w, iteration
