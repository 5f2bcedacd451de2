from typing import Any

from fastml._core.inputs.arrays import Array, Matrix

def sum_by_class(
    X: Matrix,
    codes: Array,
    weights: Array | None,
    k: int,
    reading: int,
    guide: Any,
    segments: int,
    threads: int,
) -> tuple[Array, bool]: ...
