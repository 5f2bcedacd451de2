"""What the gradient-descent estimators check before they take a step."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.targets import as_values, as_vector, as_weights
from fastml._core.runtime.seeds import draw_seed


class Rows(NamedTuple):
    """`y` has the targets, or the classes' numbers, as float64."""

    X: Matrix
    y: Array
    weights: Array | None


def regression_rows(X: Matrix, y: Data, sample_weight: Data) -> Rows:
    return Rows(X, as_values(as_vector(y, X.shape[0])), as_weights(sample_weight, X.shape[0]))


def seed_of(random_state: Any) -> int:
    """A seed for `shuffle`. Making a RandomState from an integer would outlast a small fit."""
    if isinstance(random_state, Integral):
        return int(random_state) % 2**64
    return draw_seed(random_state)


def drawn_rows(n_rows: int, weights: Array | None) -> Array:
    """The numbers of the rows that have any weight."""
    return np.arange(n_rows) if weights is None else np.flatnonzero(weights)


def given_start(given: Data, shape: tuple[int, ...], name: str, trusted: bool = False) -> Array:
    """Coefficients or intercepts to start from, of a shape whose first axis counts the models."""
    if given is None:
        return np.zeros(shape)
    values = np.asarray(given.toarray() if sparse.issparse(given) else given)
    if values.shape != shape and not (shape[0] == 1 and values.size == shape[-1]):
        raise ValueError(
            f"The provided {name} does not match the data: it has shape {values.shape}, and "
            f"this fit needs {shape}. Start afresh, or pass the same columns and classes."
        )
    if values.dtype.kind not in "fiub" or not (trusted or np.isfinite(values).all()):
        raise ValueError(f"The provided {name} must hold finite numbers.")
    return values.reshape(shape)
