"""Declarative rules for parameters."""

import math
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
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. Got {value!r}."
            )


def integer(least: int) -> Rule:
    return Rule(
        f"an integer of at least {least}",
        lambda value: isinstance(value, (int, Integral)) and int(value) >= least,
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
        not isinstance(value, str) and (hasattr(value, "__len__") or hasattr(value, "__array__"))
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
BELOW_ONE = Rule(
    "a number of at least 0 and below 1", lambda value: NOT_NEGATIVE.accepts(value) and value < 1
)
N_JOBS = NONE | Rule("a non-zero integer", lambda value: isinstance(value, Integral) and value != 0)
RANDOM_STATE = NONE | integer(0) | instance("a numpy.random.RandomState", np.random.RandomState)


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
