"""Declarative rules for parameters."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has a value, or a type, that is not allowed."""


@dataclass(frozen=True)
class Rule:
    """A test of one value, and the words for what passes it. Join alternatives with ``|``."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, value: Any, name: str, owner: str) -> None:
        if not self.accepts(value):
            excess = isinstance(value, Integral) and int(value) > sys.maxsize
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. "
                f"Got {value!r}{', which is too large' if excess else ''}."
            )


def integer(least: int, most: float = sys.maxsize) -> Rule:
    """By default it must fit a machine word, as kernels and array shapes need."""
    bounds = f"from {least} to {most}" if most < sys.maxsize else f"of at least {least}"
    return Rule(
        f"an integer {bounds}",
        lambda value: isinstance(value, (int, Integral)) and least <= int(value) <= most,
    )


def one_of(*options: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, options))}",
        lambda value: isinstance(value, str) and value in options,
    )


def instance(description: str, *types: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, types))


NONE = Rule("None", lambda value: value is None)
FUNCTION = Rule("a function", callable)
BOOLEAN = instance("True or False", bool, np.bool_)
ARRAY = Rule(
    "an array",
    lambda value: (
        not isinstance(value, (str, np.generic))
        and (hasattr(value, "__len__") or hasattr(value, "__array__"))
    ),
)
POSITIVE = Rule("a number above 0", lambda value: isinstance(value, Real) and float(value) > 0)
NOT_NEGATIVE = Rule(
    "a number of at least 0", lambda value: isinstance(value, Real) and float(value) >= 0
)
FINITE_NOT_NEGATIVE = Rule(
    "a finite number of at least 0", lambda value: NOT_NEGATIVE.accepts(value) and value < math.inf
)
FINITE = Rule("a finite number", lambda value: isinstance(value, Real) and math.isfinite(value))
FINITE_POSITIVE = Rule(
    "a finite number above 0", lambda value: POSITIVE.accepts(value) and value < math.inf
)
FRACTION = Rule("a fraction between 0 and 1", lambda value: POSITIVE.accepts(value) and value < 1)
SHARE = Rule("a number above 0 and at most 1", lambda value: POSITIVE.accepts(value) and value <= 1)
ZERO_TO_ONE = Rule("a number from 0 to 1", lambda value: NOT_NEGATIVE.accepts(value) and value <= 1)
BELOW_ONE = Rule(
    "a number of at least 0 and below 1", lambda value: NOT_NEGATIVE.accepts(value) and value < 1
)
SIZES = Rule(
    "a tuple of positive integers",
    lambda value: isinstance(value, (tuple, list)) and all(map(integer(1).accepts, value)),
)
N_JOBS = NONE | Rule("a non-zero integer", lambda value: isinstance(value, Integral) and value != 0)
RANDOM_STATE = (
    NONE | integer(0, 2**32 - 1) | instance("a numpy.random.RandomState", np.random.RandomState)
)


def _holds_numbers(value: Any) -> bool:
    try:
        return ARRAY.accepts(value) and np.asarray(value, np.float64) is not None
    except (TypeError, ValueError):
        return False


def _gives_splits(value: Any) -> bool:
    if isinstance(value, (str, Mapping)):
        return False
    if isinstance(value, (list, tuple)):
        return all(ARRAY.accepts(split) and len(split) == 2 for split in value)
    return hasattr(value, "split") or hasattr(value, "__iter__")


NUMBERS = Rule("an array of numbers", _holds_numbers)
CV = NONE | integer(2) | Rule("a splitter or an iterable of (train, test) splits", _gives_splits)


def list_of(rule: Rule) -> Rule:
    return Rule(
        f"a non-empty list in which each value is {rule.description}",
        lambda values: (
            ARRAY.accepts(values)
            and np.ndim(values) == 1
            and len(values) > 0
            and all(map(rule.accepts, values))
        ),
    )


def check_parameters(owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        rule.check(values[name], name, owner)
