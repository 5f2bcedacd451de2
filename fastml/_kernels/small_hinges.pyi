from fastml._core.inputs.arrays import Array, Matrix

def solve_small(
    X: Matrix,
    bias: float,
    signs: Array,
    prices: Array,
    l1: bool,
    least_gain: float,
    limit: int,
    threads: int,
) -> tuple[Array, list[list[float]], Array]: ...
