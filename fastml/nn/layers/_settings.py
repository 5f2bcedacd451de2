"""A loaded layer's settings are checked by the constructor that first checked them."""

import inspect
from functools import cache
from typing import Any

from fastml._core.state import name_of

# What a layer has come to hold since it was constructed.
_ACQUIRED = ("built", "_trainable", "_given_shape", "_generator", "_weights", "_fixed", "_layers")


@cache
def _parameters(cls: Any) -> list[str]:
    """Those of its constructor, and of each that it passes ``*args`` on to."""
    names: list[str] = []
    for constructor in (base.__init__ for base in cls.__mro__ if "__init__" in vars(base)):
        found = inspect.getfullargspec(constructor)
        names += found.args[1:]
        if found.varargs is None:
            break
    return names


def check_settings(layer: Any) -> None:
    """Pass the layer's settings to a new one of its built-in class, and take what that derives."""
    cls, held = next(filter(name_of, type(layer).__mro__)), vars(layer)
    settings = {name: held[name] for name in _parameters(cls) if name in held}
    if "shape" in settings:  # of an Input, which has put the batch's axis in front
        settings["shape"] = layer._given_shape
    fresh = cls(**settings | {"name": str(layer.name)})
    held.update({name: value for name, value in vars(fresh).items() if name not in _ACQUIRED})
