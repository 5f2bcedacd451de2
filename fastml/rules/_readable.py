"""Rules as a user reads them."""

from typing import Any, NamedTuple


class Condition(NamedTuple):
    """One test. `operator` is ==, !=, <=, >, "is missing" or "is not missing"."""

    column: str
    operator: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.column} {self.operator}" + ("" if self.value is None else f" {self.value!r}")


class Rule(NamedTuple):
    """`coverage` weighs the training rows that it decides, and `precision` is the right share."""

    conditions: tuple[Condition, ...]
    label: Any
    coverage: float
    precision: float

    def __str__(self) -> str:
        tests = " and ".join(map(str, self.conditions))
        head = f"if {tests} then" if tests else "otherwise"
        record = f"covers {self.coverage:.10g}, precision {self.precision:.3f}"
        return f"{head} {self.label!r}  ({record})"
