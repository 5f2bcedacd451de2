from fastml._core.inputs.arrays import Array

def solve_small(
    Z: Array,
    signs: Array,
    prices: Array,
    l1: bool,
    least_gain: float,
    limit: int,
    threads: int,
) -> tuple[Array, list[list[float]], Array]: ...
