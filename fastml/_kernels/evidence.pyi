from typing import Any

from fastml._core.inputs.arrays import Array, Matrix

def fill_evidence(
    X: Matrix,
    reading: int,
    guide: Any,
    table: Array,
    floor: float,
    priors: Array,
    answer: int,
    out: Array,
    threads: int,
) -> bool: ...
