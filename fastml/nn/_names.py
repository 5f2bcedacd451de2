"""Keras's strings for optimisers, losses and the like."""

from collections.abc import Mapping
from typing import TypeVar

_T = TypeVar("_T")


def snake_case(name: str) -> str:
    """As Keras names a layer after its class: "MaxPooling2D" gives "max_pooling2d"."""
    return "".join(
        f"_{letter}" if letter.isupper() and at and name[at - 1].islower() else letter
        for at, letter in enumerate(name)
    ).lower()


def look_up(name: object, known: Mapping[str, _T], what: str) -> _T:
    for key, value in known.items():
        if isinstance(name, str) and key.replace("_", "") == name.replace("_", "").lower():
            return value
    raise ValueError(f"Unknown {what} {name!r}. Use one of: {', '.join(known)}.")
