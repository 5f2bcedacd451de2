from typing import Any

from fastml._core.inputs.arrays import Array

def fit_planes(
    tiles: Any,
    Q: Array,
    own: Array | None,
    tricube: bool,
    bandwidth: float,
    k: int,
    out: Array,
    gaps: Array,
    threads: int,
) -> None: ...
