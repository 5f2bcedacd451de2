"""The memory of L-BFGS, which linear models and perceptrons share."""

from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.threads import threads_for
from fastml._kernels.secants import combine, dots

_ONE = np.ones(1)


def dot(a: Array, b: Array) -> float:
    """Of two arrays of one shape. Not by BLAS, whose sums depend on its thread count."""
    return float(dots(a.reshape(1, -1), b.ravel(), threads_for(b.size))[0])


class Secants:
    """The last few steps S and changes of gradient Y, in a ring, for L-BFGS in matrix form.

    With R the upper triangle of S Y' in order of age, D its diagonal and M the model,
    a = R^-1 S g, r = M^-1 (g - Y'a), and the corrected M^-1 g is r + S' R^-T (D a - Y r).
    """

    def __init__(self, size: int) -> None:
        slots = 20 if size < 20_000 else 10 if size < 200_000 else 4
        self._steps, self._changes = np.empty((2, slots, size))
        self._diagonal, self._along = np.zeros((2, slots))
        self._inverse, self._threads = np.zeros((slots, slots)), threads_for(size)
        self.clear()

    def clear(self) -> None:
        self._count, self._scale = 0, 1.0
        self._inverse[:] = 0

    def add(self, old: Any, new: Any, model: Any) -> None:
        """The points have a `theta` and a `gradient`, and the model a `solve`."""
        slot, threads = self._count % len(self._steps), self._threads
        step, change, gradient = self._steps[slot], self._changes[slot], new.gradient.ravel()
        combine(-1, old.theta.ravel(), _ONE, new.theta.reshape(1, -1), step, threads)
        combine(-1, old.gradient.ravel(), _ONE, gradient[None], change, threads)
        bend = dot(step, change)
        modelled = dot(change, model.solve(change.reshape(old.theta.shape)))
        if not (bend > 1e-300 and modelled > 1e-300):
            self.clear()
            return
        self._count, self._scale = self._count + 1, bend / modelled
        before, self._along = self._along, np.zeros(len(self._steps))
        self._along[: self._count] = dots(self._steps[: self._count], gradient, threads)
        self._inverse[slot] = self._inverse[:, slot] = 0
        self._inverse[:, slot] = self._inverse @ (before - self._along) / bend
        self._inverse[slot, slot], self._diagonal[slot] = 1 / bend, bend

    def step(self, gradient: Array, model: Any) -> tuple[Array, float]:
        """The quasi-Newton step from the point that was added last, and the slope along it."""
        used, threads = self._count, self._threads
        inverse, changes = self._inverse[:used, :used], self._changes[:used]
        shares, rest = inverse @ self._along[:used], np.empty_like(gradient)
        combine(
            -self._scale, gradient.ravel(), self._scale * shares, changes, rest.ravel(), threads
        )
        step = model.solve(rest).ravel()
        shares = (self._diagonal[:used] * shares + dots(changes, step, threads)) @ inverse
        combine(1, step, -shares, self._steps[:used], step, threads)
        return step.reshape(gradient.shape), dot(step, gradient)
