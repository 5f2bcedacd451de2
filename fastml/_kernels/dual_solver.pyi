from collections.abc import Callable
from typing import Any

from fastml._core.inputs.arrays import Array
from fastml._kernels.banks import Bank

def working_size(size: int, or_smaller: bool) -> int: ...
def solve_problems(
    banks: list[Bank],
    chosen: Array,
    problems: tuple[Array, ...],
    alpha: Array,
    slope: Array,
    results: Array,
    settings: dict[str, Any],
    cache_bytes: int,
    threads: int,
    report: Callable[[float], None] | None,
) -> None: ...
