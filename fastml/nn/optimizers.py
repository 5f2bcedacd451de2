"""Optimisers: the settings and moments of the rules in ``src_ext/nn/nn_updates.pyx``."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data
from fastml._core.rules import BELOW_ONE, BOOLEAN, FINITE_NOT_NEGATIVE, POSITIVE, Rule
from fastml._core.runtime.alignment import aligned_zeros
from fastml._core.state import Saved
from fastml._kernels.nn_updates import Parameter, Updater
from fastml.nn._engine.weights import Weight
from fastml.nn._names import look_up
from fastml.nn._tape.tensor import Variable

__all__ = ["SGD", "Adam", "RMSprop"]

_COMPILED = ("_kind", "learning_rate", "_first_decay", "_second_decay", "_epsilon", "iterations")


class Kind(IntEnum):
    KEEP = 0
    PLAIN = 1
    MOMENTUM = 2
    NESTEROV = 3
    RMSPROP = 4
    ADAM = 5


class Optimizer(Saved, Updater):
    """The base of the optimisers. `learning_rate` may be changed between steps."""

    _penalised = True

    def __init__(self, kind: Kind, learning_rate: float, name: str) -> None:
        self._check(FINITE_NOT_NEGATIVE, learning_rate=learning_rate)
        self._kind, self.learning_rate, self.name = kind, learning_rate, name
        self._moments: dict[Any, Array] = {}

    def _check(self, rule: Rule, **values: Any) -> None:
        for name, value in values.items():
            rule.check(value, name, type(self).__name__)

    def _moments_of(self, owner: Any, size: int) -> Array:
        if owner not in self._moments:
            count = {Kind.PLAIN: 0, Kind.ADAM: 2}.get(Kind(self._kind), 1)
            self._moments[owner] = aligned_zeros((count * size,))
        return self._moments[owner]

    def _parameter(self, weight: Weight) -> Parameter:
        l2 = weight.regularizer.l2 if weight.regularizer and self._penalised else 0
        moments = self._moments_of(weight, len(weight.storage))
        return Parameter(weight.storage, weight.pitch, l2, self, moments)

    def _forget(self) -> None:
        self.iterations = 0
        for moments in self._moments.values():
            moments[:] = 0

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Data, Any]]) -> None:
        """Take one step, from pairs of a gradient and its variable. None is skipped."""
        parameters, gradients, moves = [], [], []
        for gradient, variable in grads_and_vars:
            if gradient is None:
                continue
            if np.shape(gradient) != variable.shape:
                raise ValueError(
                    f"A variable of shape {variable.shape} was given a gradient of shape "
                    f"{np.shape(gradient)}. Pair each gradient with its own variable."
                )
            # For a variable the rule moves a weight of zeros, so float64 keeps its precision.
            moved = variable if isinstance(variable, Weight) else Weight(variable.shape, "move")
            gradients.append(np.zeros(len(moved.storage), np.float32))
            moved.view_of(gradients[-1])[...] = gradient
            if not np.isfinite(gradients[-1]).all():
                raise FloatingPointError(
                    f"The gradient of {variable.name!r} is NaN or beyond float32, so no step was "
                    "taken. Lower the learning rate, or look for a log or a root of 0."
                )
            moments = self._moments_of(variable, len(moved.storage))
            parameters.append(Parameter(moved.storage, moved.pitch, 0, self, moments))
            if moved is not variable:
                moves.append((variable.value, moved))
        if not parameters:
            raise ValueError("No variable has a gradient. Compute the cost while the tape records.")
        self._apply(parameters, gradients)
        for value, move in moves:
            value += move.value

    def _unpadded(self, owner: Any) -> list[Array]:
        """Views of each of the moments of a weight or a variable, in its shape."""
        layout = owner if isinstance(owner, Weight) else Weight(owner.shape, "layout")
        moments = self._moments_of(owner, (size := len(layout.storage)))
        return [layout.view_of(moments[at:]) for at in range(0, len(moments), size or 1)]

    def _resume(self, owner: Any, saved: list[Array]) -> None:
        """Take the moments that `_unpadded` gave."""
        for moments, values in zip(self._unpadded(owner), saved, strict=True):
            Check(self).array(np.float32, moments.shape, moments=values)
            moments[...] = values

    def __getstate__(self) -> dict[str, Any]:
        moments = [(owner, list(map(np.array, self._unpadded(owner)))) for owner in self._moments]
        compiled = {name: getattr(self, name) for name in _COMPILED}
        return super().__getstate__() | compiled | {"_moments": moments}

    def _reopen(self, check: Check) -> None:
        for name in _COMPILED:
            setattr(self, name, vars(self).pop(name))
        check.count(min(Kind), max(Kind), "_kind")
        check.count(0, 1 << 62, "iterations")
        saved, self._moments = vars(self)["_moments"], {}
        for owner, moments in saved:
            check.instance(Variable, owner=owner)
            self._resume(owner, moments)


class Gradients(Optimizer):
    """An optimiser that moves nothing, and keeps the last batch's gradients."""

    def __init__(self, penalised: bool = True) -> None:
        super().__init__(Kind.KEEP, 0, "gradients")
        self._penalised = penalised

    def of(self, weight: Weight) -> Array:
        """A view, which the next batch overwrites."""
        return weight.view_of(self._moments_of(weight, len(weight.storage)))


class SGD(Optimizer):
    """Gradient descent, with momentum.

    Parameters
    ----------
    learning_rate : float, default=0.01
    momentum : float, default=0.0
        From 0 to 1. The velocity becomes ``momentum * velocity - learning_rate * gradient``.
    nesterov : bool, default=False
        Whether to move by the velocity that the same gradient would give one step later.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Sequential([nn.Dense(1)]).compile(nn.SGD(0.1, momentum=0.9), "mse")
    """

    def __init__(
        self,
        learning_rate: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *,
        name: str = "SGD",
    ) -> None:
        self._check(BELOW_ONE | Rule("1", lambda value: value == 1), momentum=momentum)
        self._check(BOOLEAN, nesterov=nesterov)
        kind = Kind.PLAIN if not momentum else Kind.NESTEROV if nesterov else Kind.MOMENTUM
        super().__init__(kind, learning_rate, name)
        self._first_decay = momentum


class RMSprop(Optimizer):
    """Gradient descent, scaled by the root of a running mean of squared gradients.

    Parameters
    ----------
    learning_rate : float, default=0.001
    rho : float, default=0.9
        The decay of that mean.
    epsilon : float, default=1e-7
        Added to the mean, under the root.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Sequential([nn.Dense(1)]).compile(nn.RMSprop(0.01), "mse")
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        rho: float = 0.9,
        *,
        epsilon: float = 1e-7,
        name: str = "rmsprop",
    ) -> None:
        self._check(BELOW_ONE, rho=rho)
        self._check(POSITIVE, epsilon=epsilon)
        super().__init__(Kind.RMSPROP, learning_rate, name)
        self._second_decay, self._epsilon = rho, epsilon


class Adam(Optimizer):
    """Adam, with both bias corrections folded into the rate, as in Keras.

    Parameters
    ----------
    learning_rate : float, default=0.001
    beta_1, beta_2 : float, default=0.9 and 0.999
        The decays of the running means of the gradient and of its square.
    epsilon : float, default=1e-7
        Added to the root of the second mean.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.Sequential([nn.Dense(1)]).compile(nn.Adam(learning_rate=0.01), "mse")
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        *,
        name: str = "adam",
    ) -> None:
        self._check(BELOW_ONE, beta_1=beta_1, beta_2=beta_2)
        self._check(POSITIVE, epsilon=epsilon)
        super().__init__(Kind.ADAM, learning_rate, name)
        self._first_decay, self._second_decay, self._epsilon = beta_1, beta_2, epsilon


def as_optimizer(identifier: Any) -> Optimizer:
    if isinstance(identifier, Optimizer):
        return identifier
    known: dict[str, Any] = {"adam": Adam, "rmsprop": RMSprop, "sgd": SGD}
    return look_up(identifier, known, "optimizer")()
