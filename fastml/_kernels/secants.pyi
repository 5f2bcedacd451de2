from fastml._core.inputs.arrays import Array

def dots(rows: Array, vector: Array, threads: int) -> Array: ...
def combine(
    scale: float, vector: Array, shares: Array, rows: Array, out: Array, threads: int
) -> None: ...
def divide(
    gradient: Array,
    means: Array,
    last: Array,
    squares: Array,
    strengths: Array,
    l2: Array,
    out: Array,
    threads: int,
) -> Array: ...
