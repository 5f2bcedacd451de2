"""Penalties on weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Data
from fastml._core.rules import FINITE_NOT_NEGATIVE
from fastml.nn._names import look_up
from fastml.nn._tape.recording import is_followed

__all__ = ["L2", "l2"]


@dataclass(frozen=True)
class L2:
    """Add `l2` times the sum of a weight's squares to each batch's mean loss.

    Examples
    --------
    >>> from fastml import nn
    >>> layer = nn.Dense(8, kernel_regularizer=nn.L2(0.5))
    >>> nn.L2(0.5)([1, 3])
    5.0
    """

    l2: float = 0.01

    def __post_init__(self) -> None:
        FINITE_NOT_NEGATIVE.check(self.l2, "l2", "L2")

    def __call__(self, values: Data) -> Any:
        penalty = self.l2 * np.square(values, dtype=np.float64).sum()
        return penalty if is_followed(penalty) else float(penalty)


l2 = L2


def get(identifier: Any) -> L2 | None:
    """The penalty that a name or an instance stands for."""
    if identifier is None or isinstance(identifier, L2):
        return identifier
    return look_up(identifier, {"l2": L2}, "regularizer")()
