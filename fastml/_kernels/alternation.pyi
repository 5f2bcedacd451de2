from typing import Any

from fastml._core.inputs.arrays import Array

LANES: int
RATINGS: int
LABELS: int
COUNTS: int

def improve(
    side: Any,
    other: Any,
    kind: int,
    gram: Array | None,
    steps: int,
    slopes: Array | None,
    costs: Array,
    threads: int,
) -> None: ...
