"""The losses of one score, by name or as the user's function, for src_ext/linear/losses.pxd.

With the error e = score - y, or the margin m = y * score for targets of -1 and 1:

===========================  ==========================================================
squared_error                e^2 / 2
huber                        e^2 / 2 up to |e| = epsilon, then epsilon (|e| - epsilon / 2)
epsilon_insensitive          max(0, |e| - epsilon)
squared_epsilon_insensitive  max(0, |e| - epsilon)^2
log_loss                     log(1 + exp(-m))
hinge                        max(0, 1 - m)
perceptron                   max(0, -m)
squared_hinge                max(0, 1 - m)^2
modified_huber               max(0, 1 - m)^2 down to m = -1, then -4 m
===========================  ==========================================================
"""

import ctypes
import warnings
from enum import IntEnum

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.maths.user_losses import LossFunction, compiled_loss, interpreted_loss
from fastml._core.runtime.compiling import CompilationError, compile_function
from fastml._core.runtime.threads import threads_for
from fastml._kernels.loss_terms import fill_terms


class Kind(IntEnum):
    SQUARED_ERROR = 0
    HUBER = 1
    EPSILON_INSENSITIVE = 2
    SQUARED_EPSILON_INSENSITIVE = 3
    LOGISTIC = 4
    HINGE = 5
    SQUARED_HINGE = 6
    MODIFIED_HUBER = 7
    USER = 8


# Each name's kind, its largest Hessian, and its margin if it classifies.
_NAMED = {
    "squared_error": (Kind.SQUARED_ERROR, 1.0, None),
    "huber": (Kind.HUBER, 1.0, None),
    "epsilon_insensitive": (Kind.EPSILON_INSENSITIVE, None, None),
    "squared_epsilon_insensitive": (Kind.SQUARED_EPSILON_INSENSITIVE, 2.0, None),
    "log_loss": (Kind.LOGISTIC, 0.25, 0.0),
    "hinge": (Kind.HINGE, None, 1.0),
    "perceptron": (Kind.HINGE, None, 0.0),
    "squared_hinge": (Kind.SQUARED_HINGE, 2.0, 1.0),
    "modified_huber": (Kind.MODIFIED_HUBER, 2.0, 1.0),
}
REGRESSION_LOSSES = tuple(name for name, (*_, margin) in _NAMED.items() if margin is None)
CLASSIFICATION_LOSSES = tuple(name for name in _NAMED if name not in REGRESSION_LOSSES)


class Loss:
    """A loss for the kernels of one fit. Call `check` after each kernel that has used it.

    Attributes
    ----------
    curvature : float or None
        The largest Hessian, or None if the loss has a corner or is the user's.
    in_python : bool
        Whether kernels call it through Python, so that more threads would not help.
    """

    def __init__(self, loss: str | LossFunction, epsilon: float = 0.1) -> None:
        self.address, self.in_python = 0, False
        # Whether the user's function has failed, and at which target and score.
        self.failure = np.zeros(3)
        self._errors: list[BaseException] = []
        if isinstance(loss, str):
            self.kind, self.curvature, margin = _NAMED[loss]
            self.threshold = float(epsilon) if margin is None else margin
        else:
            self.kind, self.curvature, self.threshold = Kind.USER, None, 0.0
            self._adopt(loss)

    def _adopt(self, function: LossFunction) -> None:
        self._function = function
        try:
            self._callback = compile_function(function, 2, {}, compiled_loss)
            self.address = self._callback.address
        except CompilationError as error:
            warnings.warn(
                f"The loss {getattr(function, '__name__', function)!r} will be slow, because it "
                f"has to be called through Python: {error}",
                RuntimeWarning,
                stacklevel=3,
            )
            self._callback, self.in_python = interpreted_loss(function, self._errors), True
            self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def check(self) -> None:
        """Raise what the user's function raised inside a kernel, which then saw NaN terms."""
        if self._errors:
            raise self._errors[0]
        if self.failure[0]:
            # Compiled code cannot raise, so Python repeats the call to show the error.
            y, score = self.failure[1:].tolist()
            found = self._function(y, score)
            raise ValueError(
                f"The loss must be defined, with its derivatives, at and near every score. For "
                f"the target {y} and the score {score} it returned {found}."
            )

    def terms(self, y: Array, scores: Array) -> Array:
        """The values, gradients and Hessians at a vector of scores, as three rows."""
        y, scores = (np.ascontiguousarray(each, np.float64) for each in (y, scores))
        if y.shape != scores.shape:
            raise ValueError(f"There are {y.shape} targets for {scores.shape} scores.")
        out = np.empty((3, len(y)))
        fill_terms(self, y, scores, out, 1 if self.in_python else threads_for(4 * len(y)))
        self.check()
        return out
