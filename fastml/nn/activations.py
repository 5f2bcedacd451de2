"""The activations, as functions of arrays. A layer takes one of these, or its name."""

import numpy as np
from scipy import special

from fastml._core.inputs.arrays import Data
from fastml.nn._tape.results import as_result

__all__ = ["linear", "relu", "sigmoid", "softmax", "tanh"]


def linear(x: Data) -> Data:
    """x itself.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.activations.linear(-2.0)
    -2.0
    """
    return x


def relu(x: Data) -> Data:
    """``max(x, 0)``.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.activations.relu([-2.0, 3.0])
    array([0., 3.])
    """
    return as_result(np.maximum(x, 0))


def sigmoid(x: Data) -> Data:
    """``1 / (1 + exp(-x))``, without overflow.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.sigmoid([-1000.0, 0.0])
    array([0. , 0.5])
    """
    return as_result(special.expit(x))


def tanh(x: Data) -> Data:
    """The hyperbolic tangent.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.activations.tanh([0.0, 50.0])
    array([0., 1.])
    """
    return as_result(np.tanh(x))


def softmax(x: Data, axis: int = -1) -> Data:
    """Probabilities along `axis`, in proportion to ``exp(x)``, without overflow.

    Examples
    --------
    >>> from fastml import nn
    >>> nn.softmax([1000.0, 1000.0])
    array([0.5, 0.5])
    """
    powers = np.exp(np.subtract(x, np.max(x, axis=axis, keepdims=True)))
    return as_result(powers / np.sum(powers, axis=axis, keepdims=True))
